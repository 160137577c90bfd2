#include "engine/oracle/evidence.h"

#include "base/text.h"
#include "base/traceback.h"
#include "engine/oracle/diff_summary.h"
#include "engine/oracle/finding_locations.h"

constexpr guint MAX_SHOWN_NOTIFICATIONS = 4;
constexpr guint MAX_SHOWN_OUTPUT_LINES = 24;
constexpr int MAX_SQL_COLUMNS = 60;

#define ALLOW_HINT "If that is intended, @allow anomaly and state an invariant."

static void add_notifications(GPtrArray *lines, const GArray *notifications)
{
    for (guint i = 0; i < MIN(notifications->len, MAX_SHOWN_NOTIFICATIONS); i++) {
        const Notification *notification = &g_array_index(notifications, Notification, i);

        g_ptr_array_add(lines,
                        g_strdup_printf("  NOTIFY %s, '%s'", notification->channel, notification->message));
    }
    if (notifications->len > MAX_SHOWN_NOTIFICATIONS)
        g_ptr_array_add(lines,
                        g_strdup_printf("  and %u more", notifications->len - MAX_SHOWN_NOTIFICATIONS));
    if (notifications->len == 0)
        g_ptr_array_add(lines, g_strdup("  no notification"));
}

static void add_unmatched_write_hint(Finding *finding, const Scenario *scenario)
{
    for (guint i = 0; i < finding->trace->steps->len; i++) {
        const Step *step = finding->trace->steps->pdata[i];

        if (step_changed_no_row(step) && step->is_committed &&
            finding->trace->writing_actors & ACTOR_BIT(step->actor)) {
            g_ptr_array_add(finding->evidence,
                            g_strdup_printf("%s writes although its %.6s finds no row. " ALLOW_HINT,
                                            scenario_get_actor_name(scenario, step->actor), step->tag));
            return;
        }
    }
}

static void add_missed_lock_hint(Finding *finding)
{
    for (guint i = 0; i < finding->trace->operations->len; i++) {
        const Operation *operation = finding->trace->operations->pdata[i];

        if (operation->kind == OPERATION_LOCK && operation->lock.result == RESULT_NOT_AVAILABLE &&
            !step_has_failed(operation->step)) {
            g_ptr_array_add(finding->evidence,
                            g_strconcat(operation->lock.target == TARGET_ROW ? "SKIP LOCKED" : "A try-lock",
                                        " permits such outcomes. " ALLOW_HINT, nullptr));
            return;
        }
    }
}

static void add_data_comparison(Finding *finding, const Scenario *scenario,
                                const SerialComparison *comparison)
{
    const GPtrArray *tables = comparison->differing_tables;
    bool shows_notifications = (!tables || tables->len == 0) && (finding->trace->notifications->len > 0 ||
                                                                 comparison->trace->notifications->len > 0);
    const char *verb = shows_notifications ? "delivers" : "leaves";
    const Trace *traces[] = {finding->trace, comparison->trace};

    for (size_t i = 0; i < G_N_ELEMENTS(traces); i++) {
        g_ptr_array_add(finding->evidence, i == 0 ? g_strdup_printf("This order %s:", verb)
                                                  : g_strdup_printf("The nearest serial order (%s) %s:",
                                                                    comparison->order_text, verb));
        if (shows_notifications)
            add_notifications(finding->evidence, traces[i]->notifications);
        else
            diff_summary_add(finding->evidence, traces[i]->diff, traces[!i]->diff, tables);
    }
    if (finding->involved_steps)
        return;
    add_unmatched_write_hint(finding, scenario);
    add_missed_lock_hint(finding);
}

static void add_result_comparison(GPtrArray *lines, const Scenario *scenario,
                                  const SerialComparison *comparison)
{
    const Step *step = comparison->differing_result;
    g_autofree char *sql = text_to_single_line(step->sql, MAX_SQL_COLUMNS);

    g_ptr_array_add(
        lines,
        g_strdup_printf("The data is as in the serial order %s, but there %s gets another result from:",
                        comparison->order_text, scenario_get_actor_name(scenario, step->actor)));
    g_ptr_array_add(lines, g_strconcat("  ", sql, nullptr));
    if (step->rows_text && step->rows_text->len > 0)
        g_ptr_array_add(lines, g_strconcat("  This order returns ", step->rows_text->str, nullptr));
    else
        g_ptr_array_add(lines, g_strdup_printf("  This order gives %" G_GINT64_FORMAT " row%s.",
                                               step->row_count, text_get_plural_suffix(step->row_count)));
}

static void add_output(GPtrArray *lines, const char *output)
{
    g_autofree char *shortened = traceback_shorten(output ? output : "", MAX_SHOWN_OUTPUT_LINES);
    g_auto(GStrv) output_lines = g_strsplit(shortened, "\n", -1);

    for (char **line = output_lines; *line; line++)
        g_ptr_array_add(lines, g_strconcat("  ", *line, nullptr));
}

static void add_process_results(Finding *finding, const Scenario *scenario)
{
    for (int actor = 0; actor < (int)scenario->actors->len; actor++) {
        const ProcessResult *result = &finding->trace->process_results[actor];
        bool has_output =
            (result->output && *result->output) || (result->error_output && *result->error_output);

        if (!has_output && result->status == 0)
            continue;
        if (result->is_call) {
            g_ptr_array_add(finding->evidence,
                            g_strdup_printf("%s's call ends with %s.",
                                            scenario_get_actor_name(scenario, actor), result->error_output));
            continue;
        }
        g_ptr_array_add(finding->evidence,
                        g_strdup_printf("%s exits with status %d%s", scenario_get_actor_name(scenario, actor),
                                        result->status, has_output ? ", and prints:" : "."));
        add_output(finding->evidence, result->output);
        add_output(finding->evidence, result->error_output);
    }
}

static void add_invariant_evidence(Finding *finding)
{
    const char *error_message =
        g_array_index(finding->trace->invariants, InvariantResult, finding->violation.invariant)
            .error_message;

    if (error_message)
        g_ptr_array_add(finding->evidence, g_strconcat("The invariant ", error_message, nullptr));
    g_ptr_array_add(finding->evidence, g_strdup("This order leaves:"));
    diff_summary_add(finding->evidence, finding->trace->diff, nullptr, nullptr);
}

void evidence_add(Finding *finding, const Scenario *scenario, const SerialComparison *comparison)
{
    const Violation *violation = &finding->violation;
    bool is_compared = violation->kind == FINDING_ANOMALY && comparison && comparison->trace;

    if (violation->kind == FINDING_INVARIANT)
        add_invariant_evidence(finding);
    if (is_compared && !violation->is_results_only)
        add_data_comparison(finding, scenario, comparison);
    if (is_compared && violation->is_results_only && comparison->differing_result)
        add_result_comparison(finding->evidence, scenario, comparison);
    if (violation->kind == FINDING_ERROR && violation->step && violation->step->failure.detail)
        g_ptr_array_add(finding->evidence,
                        g_strconcat("The server adds: ", violation->step->failure.detail, nullptr));
    finding_add_call_stacks(finding, scenario);
    add_process_results(finding, scenario);
}
