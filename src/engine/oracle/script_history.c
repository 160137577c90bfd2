#include "engine/oracle/script_history.h"

#include "base/error.h"
#include "base/hash.h"
#include "engine/oracle/outcome.h"

bool step_has_sqlstate(const Step *step, const char *prefix)
{
    return g_str_has_prefix(step->failure.sqlstate, prefix);
}

bool script_history_is_new_failure(const ScriptHistory *history, const Step *step)
{
    const Step *earlier = history->unhandled_failure;

    /* A variable that an earlier failure left unset causes a syntax error. */
    if (step_has_sqlstate(step, "42"))
        return !earlier || !step_has_sqlstate(step, "42601");
    return step_has_failed(step) && !step_has_sqlstate(step, "25P02") &&
           !(earlier && earlier->first_in_transaction == step->first_in_transaction);
}

void script_history_add_step(ScriptHistory *history, const Step *step, Findings *findings)
{
    history->has_failed |= step_has_failed(step);
    if (step->script_warning && !history->has_failed)
        findings_add_note(findings, "script", step->location.line,
                          g_strndup(step->script_warning, strcspn(step->script_warning, "\n")));
    if (step_has_failed(step) && !step->is_failure_handled)
        history->unhandled_failure = step;
    if (!history->script_warning)
        history->script_warning = step->script_warning;
}

bool script_history_reject_invalid_sql(const ScriptHistory *history, const Step *step, GError **error)
{
    /* The syntax error is a variable that was left unset, and the warning says why. */
    if (history->script_warning && step_has_sqlstate(step, "42601") && strchr(step->sql, ':')) {
        g_set_error_literal(error, TANGLE_ERROR, TANGLE_ERROR_INPUT, history->script_warning);
        return false;
    }
    return error_set_at_location(error, step->location,
                                 "it fails in every serial order, so correct the statement or the setup",
                                 "%s (%s)", step->failure.message, step->failure.sqlstate);
}

bool trace_has_invalid_sql_at(const Trace *trace, SourceLocation location)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step_has_sqlstate(step, "42") && step->location.line == location.line &&
            g_strcmp0(step->location.file, location.file) == 0)
            return true;
    }
    return false;
}

void findings_add_serial_failure(Findings *findings, const Step *step)
{
    g_autofree char *location = source_location_format(step->location);

    findings_add_note(findings, "serial_failure",
                      hash_mix(failure_hash_kind(&step->failure), step->location.line),
                      g_strdup_printf("%s fails in a serial order too: %s (%s)", location,
                                      step->failure.message, step->failure.sqlstate));
}
