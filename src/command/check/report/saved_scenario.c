#include "command/check/report/saved_scenario.h"

#include "base/error.h"
#include "base/resource.h"
#include "command/check/report/saved_actor.h"
#include "scenario/scenario_writer.h"

static bool append_setup(GString *out, const CheckInputs *inputs, GError **error)
{
    if (inputs->dump)
        g_string_append_printf(out, "\n%sRESET ALL;\n", inputs->dump);
    for (char **file = inputs->flags->setup_files; file && *file; file++) {
        if (!scenario_writer_append_file(out, *file, false, error))
            return false;
    }
    return true;
}

static bool append_invariants(GString *out, const CheckInputs *inputs, GError **error)
{
    if (inputs->path && !scenario_writer_append_file(out, inputs->path, true, error))
        return false;
    for (char **sql = inputs->flags->invariants; sql && *sql; sql++) {
        scenario_writer_append_directive(out, "invariant", *sql);
        scenario_writer_append_statement(out, *sql, nullptr);
    }
    for (char **allowed = inputs->flags->allowed; allowed && *allowed; allowed++)
        scenario_writer_append_directive(out, "allow", *allowed);
    if (inputs->flags->max_attempts) {
        g_autofree char *count = g_strdup_printf("%d", inputs->flags->max_attempts);

        scenario_writer_append_directive(out, "retry", count);
    }
    return true;
}

/* Returns the verdict's interruption, or the title of the finding that it has instead of the expected one. */
static const char *describe_other_result(const Verdict *verdict)
{
    for (guint i = 0; i < verdict->findings->findings->len; i++) {
        const Finding *finding = verdict->findings->findings->pdata[i];

        if (!finding->is_note)
            return finding->title;
    }
    return verdict->interruption ? verdict->interruption : "it passes";
}

static bool has_finding(const Verdict *verdict, const Finding *expected, bool accepts_anomaly)
{
    for (guint i = 0; i < verdict->findings->findings->len; i++) {
        const Finding *finding = verdict->findings->findings->pdata[i];

        /* A script that lacks the statements after a fault may fail for that reason alone. */
        if (verdict->scenario->fault_kinds && expected->trace->faulted_actors &&
            !finding->trace->faulted_actors)
            continue;
        if (!finding->is_note && ((accepts_anomaly && finding->violation.kind == FINDING_ANOMALY) ||
                                  (finding->violation.kind == expected->violation.kind &&
                                   g_strcmp0(finding->sqlstate, expected->sqlstate) == 0)))
            return true;
    }
    return false;
}

/* Checks `text` as "pgtangle check PATH" would, and fails unless a finding has the kind and SQLSTATE of
 * `expected`, or is an anomaly and `accepts_anomaly` is true. */
static bool verify_scenario(const char *path, const char *text, const CheckInputs *inputs,
                            const Finding *expected, bool accepts_anomaly, GError **error)
{
    g_autoptr(GError) check_error = nullptr;
    g_autoptr(Scenario) scenario = scenario_load_text(path, text, nullptr, &check_error);
    ServerOptions server_options = *inputs->server_options;
    Source source = server_options.source ? *server_options.source : (Source){};
    SearchOptions options = {.sandbox = {.server_options = &server_options,
                                         .scenario = scenario,
                                         .deadline = g_get_monotonic_time() + inputs->timeout_us},
                             .has_pauses = true,
                             .fails_fast = true};

    /* `text` already contains the dump of --template, so the server must not restore it again. */
    source.dump_fd = -1;
    server_options.source = server_options.source ? &source : nullptr;

    g_autoptr(Search) search = scenario ? search_run(&options, &check_error) : nullptr;

    /* The first finding may be of another kind. */
    if (search && findings_count_failing(search_get_verdict(search)->findings) > 0 &&
        !has_finding(search_get_verdict(search), expected, accepts_anomaly)) {
        search_free(search);
        options.fails_fast = false;
        search = search_run(&options, &check_error);
    }
    if (search && has_finding(search_get_verdict(search), expected, accepts_anomaly))
        return true;

    const char *result = search ? describe_other_result(search_get_verdict(search)) : check_error->message;

    return error_set(error, TANGLE_ERROR_INPUT, "omit --save, and keep the finding's Replay command instead",
                     "--save: %s was not written, since the SQL alone does not reproduce the finding: %.*s",
                     path, (int)strcspn(result, "\n"), result);
}

static bool is_saved_actor(const Scenario *scenario, int actor)
{
    const ScenarioActor *definition = scenario->actors->pdata[actor];

    return definition->command || definition->is_migration;
}

/* Returns true if a program sends a statement of its own after a fault, as a retry does. */
static bool has_reaction_to_fault(const Scenario *scenario, const Trace *trace)
{
    ActorSet faulted_actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (faulted_actors & ACTOR_BIT(step->actor) && is_saved_actor(scenario, step->actor) &&
            !step->is_auxiliary && !step_is_session_local(step))
            return true;
        faulted_actors |= step->fault ? ACTOR_BIT(step->actor) : 0;
    }
    return false;
}

/* Appends a directive for each kind of fault that the search must inject. Returns true if there is one. */
static bool append_fault_directives(GString *out, const Scenario *scenario, const FaultSet *faults,
                                    bool repeats_faults)
{
    unsigned kinds = 0;

    for (int i = 0; i < faults->count; i++) {
        Fault fault = faults->faults[i];

        if (kinds & FAULT_BIT(fault.kind) || (repeats_faults && is_saved_actor(scenario, fault.actor)))
            continue;
        kinds |= FAULT_BIT(fault.kind);
        scenario_writer_append_directive(out, "fault", fault_kind_get_name(fault.kind));
    }
    return kinds != 0;
}

/* See SavedActorOptions for `repeats_faults`. */
static bool write_scenario(const char *path, const CheckInputs *inputs, const Verdict *verdict,
                           const Finding *finding, bool repeats_faults, GError **error)
{
    g_autoptr(GString) directives = g_string_new(nullptr);
    bool injects_faults =
        append_fault_directives(directives, verdict->scenario, &finding->trace->faults, repeats_faults);
    FindingKind kind = finding->violation.kind;
    g_autoptr(GString) out = g_string_new(nullptr);
    /* The statements alone reproduce a deadlock or a stuck actor. Any other finding depends on the results
     * that the programs read. If neither an invariant nor a server error shows it, the actors must record
     * that they completed. */
    SavedActorOptions options = {
        .isolation = verdict->isolation,
        .role = inputs->role,
        .has_result_guards = kind != FINDING_DEADLOCK && kind != FINDING_STUCK,
        /* A fault before that insertion would be a finding of its own. */
        .records_completion = !injects_faults && (kind == FINDING_ANOMALY ||
                                                  (kind == FINDING_ERROR && !finding->violation.step)),
        .repeats_faults = repeats_faults,
    };

    scenario_writer_append_comment(out, "Saved by pgtangle check, which found:", finding->title);
    g_string_append(out, resource_get_text("saved/head.sql"));
    if (options.has_result_guards)
        g_string_append(out, resource_get_text("saved/guards.sql"));
    if (!append_setup(out, inputs, error))
        return false;
    if (options.records_completion)
        g_string_append(out, resource_get_text("saved/ends.sql"));
    if (!append_invariants(out, inputs, error))
        return false;
    g_string_append(out, directives->str);
    for (int actor = 0; actor < (int)verdict->scenario->actors->len; actor++) {
        /* The scenario's file, which is already copied, has the other actors. */
        if (is_saved_actor(verdict->scenario, actor) &&
            !saved_actor_append(out, verdict->scenario, finding->trace, actor, &options, error))
            return false;
    }
    return verify_scenario(path, out->str, inputs, finding, options.records_completion, error) &&
           scenario_writer_save(path, out->str, error);
}

bool saved_scenario_write(const char *path, const CheckInputs *inputs, const Verdict *verdict,
                          const Finding *finding, GError **error)
{
    const Trace *trace = finding->trace;

    /* A script ends when its connection drops, so it can represent only a program that does not retry. */
    return (trace->faulted_actors && !has_reaction_to_fault(verdict->scenario, trace) &&
            write_scenario(path, inputs, verdict, finding, false, nullptr)) ||
           write_scenario(path, inputs, verdict, finding, true, error);
}
