#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/oracle/iteration_orders.h"
#include "engine/oracle/migration.h"
#include "sql/normalize.h"

constexpr int MAX_UNMATCHED_WRITE_NOTES = 5;
constexpr int MAX_SHOWN_SQL_COLUMNS = 60;

Oracle *oracle_new(Runner *runner, const GArray *permutation, bool is_strict, Findings *findings)
{
    const Scenario *scenario = runner_get_sandbox(runner)->options.scenario;
    Oracle *oracle = g_new(Oracle, 1);

    *oracle = (Oracle){.scenario = scenario,
                       .runner = runner,
                       .permutation = permutation,
                       .serial_runs = serial_runs_new(runner, permutation),
                       .findings = findings,
                       .is_strict = is_strict,
                       .violations = g_array_new(FALSE, FALSE, sizeof(Violation)),
                       .serial_failures = g_ptr_array_new(),
                       .invariant_violations = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                       .anomaly_verdicts = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                       .compares_results = is_strict || scenario_get_migration_actor(scenario) < 0,
                       .expects_generated_values = scenario_has_programs(scenario),
                       .nondeterministic_statements = g_hash_table_new(nullptr, nullptr),
                       .tested_control_flows = g_hash_table_new(nullptr, nullptr),
                       .hazard_test_keys = g_hash_table_new(nullptr, nullptr),
                       .untested_locks = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                       .schema_change_verdicts = g_hash_table_new(nullptr, nullptr),
                       .rollover_failures = g_ptr_array_new_with_free_func(g_free),
                       .normalized_columns = g_ptr_array_new()};
    return oracle;
}

void oracle_free(Oracle *oracle)
{
    serial_runs_free(oracle->serial_runs);
    g_array_unref(oracle->violations);
    g_ptr_array_unref(oracle->serial_failures);
    g_hash_table_unref(oracle->invariant_violations);
    g_hash_table_unref(oracle->anomaly_verdicts);
    g_hash_table_unref(oracle->nondeterministic_statements);
    g_ptr_array_unref(oracle->normalized_columns);
    g_ptr_array_unref(oracle->rollover_failures);
    g_hash_table_unref(oracle->tested_control_flows);
    g_hash_table_unref(oracle->hazard_test_keys);
    g_hash_table_unref(oracle->untested_locks);
    g_hash_table_unref(oracle->schema_change_verdicts);
    g_free(oracle);
}

void oracle_trim_caches(Oracle *oracle)
{
    if (serial_runs_trim(oracle->serial_runs))
        g_hash_table_remove_all(oracle->anomaly_verdicts);
}

/* The hash is the same for any order and number of statements that differ only in their literals. */
static guint64 hash_statements(const GPtrArray *steps)
{
    g_autoptr(GHashTable) fingerprints = g_hash_table_new(nullptr, nullptr);
    guint64 sum = 0;

    for (guint i = 0; i < steps->len; i++) {
        g_autofree char *fingerprint = sql_normalize(((const Step *)steps->pdata[i])->sql);
        guint64 hash = hash_text(0, fingerprint);

        sum += g_hash_table_add(fingerprints, HASH_KEY(hash)) ? hash : 0;
    }
    return sum;
}

static bool is_queued_behind_stuck_actor(const Trace *trace, const Step *step)
{
    const TimelineEntry *entry = trace_find_last_entry(trace, step, G_MAXINT);

    return entry && entry->blockers && !(entry->blockers & ~trace->stuck_actors) &&
           step != trace_find_first_incomplete_step(trace);
}

/* Returns true if some actor is stuck outside the server, which also explains the waits for its locks. */
static bool examine_outside_waits(Oracle *oracle, const Trace *trace)
{
    int actor = 0;

    for (int other = 1; other < MAX_ACTORS; other++)
        actor = trace->outside_waits[other] > trace->outside_waits[actor] ? other : actor;

    Violation violation = {
        .kind = FINDING_STUCK, .key = hash_mix(FINDING_STUCK, trace->outside_waits[actor]), .actor = actor};

    if (trace->outside_waits[actor])
        g_array_append_val(oracle->violations, violation);
    return trace->outside_waits[actor];
}

static void examine_waits(Oracle *oracle, const Trace *trace)
{
    bool has_outside_wait = examine_outside_waits(oracle, trace);

    for (guint i = 0; i < trace->steps->len; i++) {
        Step *step = trace->steps->pdata[i];

        if (!step->is_deadlock_victim &&
            (step->is_completed || has_outside_wait || is_queued_behind_stuck_actor(trace, step)))
            continue;
        if (step->is_deadlock_victim && deadlock_ends_by_migration_timeout(trace, step))
            continue;

        g_autoptr(GPtrArray) members =
            step->is_deadlock_victim ? trace_get_deadlock_members(trace, step) : g_ptr_array_new();
        Violation violation = {.kind = step->is_deadlock_victim ? FINDING_DEADLOCK : FINDING_STUCK,
                               .step = step};

        g_ptr_array_add(members, step);
        violation.key = hash_mix(violation.kind, hash_statements(members));
        g_array_append_val(oracle->violations, violation);
    }
}

bool oracle_attribute_failure_to_rollover(Oracle *oracle, SourceLocation location)
{
    Period period = runner_get_sandbox(oracle->runner)->options.values.rollover.period;

    if (!period)
        return false;

    g_autofree char *location_text = source_location_format(location);
    g_autofree char *message = g_strdup_printf(
        "%s fails in a serial order too if the actors run %s%s, so it was not checked for that case",
        location_text, period == PERIOD_MILLISECOND ? "within one millisecond" : "across the end of the ",
        period == PERIOD_MILLISECOND ? "" : get_period_name(period));

    if (!g_ptr_array_find_with_equal_func(oracle->rollover_failures, message, g_str_equal, nullptr))
        g_ptr_array_add(oracle->rollover_failures, g_steal_pointer(&message));
    return true;
}

static bool breaks_invariant(SerialRun *serial_run, void *index)
{
    return !serial_run->trace->stuck_actors &&
           !g_array_index(serial_run->trace->invariants, InvariantResult, *(const int *)index).holds;
}

/* Returns the violation of a broken invariant, which the oracle owns. */
static const Violation *get_invariant_violation(Oracle *oracle, const Trace *trace, int index, GError **error)
{
    Violation violation = {
        .kind = FINDING_INVARIANT, .key = hash_mix(FINDING_INVARIANT, index), .invariant = index};
    Violation *stored = g_hash_table_lookup(oracle->invariant_violations, HASH_KEY(violation.key));
    SerialRun *match = nullptr;

    if (stored)
        return stored;
    if (!serial_runs_find_unmodified(oracle->serial_runs, trace,
                                     (SerialQuery){.is_match = breaks_invariant, .context = &index}, &match,
                                     error))
        return nullptr;

    const char *error_message =
        match ? g_array_index(match->trace->invariants, InvariantResult, index).error_message : nullptr;
    SourceLocation location =
        ((const ScenarioInvariant *)oracle->scenario->invariants->pdata[index])->location;

    if (match && !oracle_attribute_failure_to_rollover(oracle, location) && error_message) {
        error_set_at_location(
            error, location,
            "an invariant is one query that returns one boolean; aggregate with bool_and() or count()",
            "the invariant %s", error_message);
        return nullptr;
    }
    violation.serial = match;
    violation.occurs_serially = match != nullptr;
    stored = g_memdup2(&violation, sizeof violation);
    g_hash_table_insert(oracle->invariant_violations, HASH_KEY(violation.key), stored);
    return stored;
}

static void add_trace_notes(Oracle *oracle, const Trace *trace)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (trace->actors_in_transaction & ACTOR_BIT(actor))
            findings_add_note(
                oracle->findings, "open_transaction", actor,
                g_strdup_printf(trace->coverage_gaps & GAP_SERVICE
                                    ? "%s leaves a transaction open in the service: it keeps its "
                                      "locks, and a later request may wait forever"
                                    : "%s ends inside a transaction, which is rolled back",
                                scenario_get_actor_name(oracle->scenario, actor)));
    }
    for (guint i = 0; i < trace->notes->len; i++) {
        const TraceNote *note = trace->notes->pdata[i];

        findings_add_note(oracle->findings, note->kind, note->key, g_strdup(note->message));
    }
}

bool oracle_examine(Oracle *oracle, Trace *trace, ExaminationMode mode, GError **error)
{
    MigrationVerdict verdict;
    bool has_racy_invariant = false;

    g_array_set_size(oracle->violations, 0);
    g_ptr_array_set_size(oracle->serial_failures, 0);
    serial_runs_add_if_serial(oracle->serial_runs, trace);
    write_coverage_add_trace(oracle->findings->write_coverage, trace);
    add_trace_notes(oracle, trace);
    examine_waits(oracle, trace);
    if (mode == EXAMINE_WAITS)
        return true;
    if (!oracle_examine_migration(oracle, trace, &verdict, error) ||
        !oracle_examine_scripts(oracle, trace, verdict.examined_actors, error))
        return false;
    for (int actor = 0; actor < (int)oracle->scenario->actors->len; actor++) {
        if (oracle_is_program(oracle, actor) && !(verdict.examined_actors & ACTOR_BIT(actor)) &&
            !oracle_examine_program(oracle, trace, actor, error))
            return false;
    }
    if (trace->stuck_actors || verdict.skips_invariants)
        return true;
    for (guint i = 0; i < trace->invariants->len; i++) {
        if (g_array_index(trace->invariants, InvariantResult, i).holds)
            continue;

        const Violation *violation = get_invariant_violation(oracle, trace, (int)i, error);

        if (!violation)
            return false;
        g_array_append_vals(oracle->violations, violation, 1);
        has_racy_invariant |= !violation->occurs_serially;
    }
    /* The invariant describes the same race better than an anomaly would. */
    return has_racy_invariant || oracle_examine_outcome(oracle, trace, mode, error);
}

bool oracle_has_violations(Oracle *oracle, Trace *trace, bool *has_violations, GError **error)
{
    oracle_trim_caches(oracle);
    if (!oracle_examine(oracle, trace, EXAMINE_ALL, error))
        return false;
    *has_violations = oracle->violations->len > 0;
    return true;
}

static void note_unmatched_writes(const Scenario *scenario, Findings *findings)
{
    const GPtrArray *statements = findings->write_coverage->statements;
    int note_count = 0;

    for (guint i = 0; i < statements->len && note_count < MAX_UNMATCHED_WRITE_NOTES; i++) {
        const CoveredStatement *statement = statements->pdata[i];

        if (statement->has_matched || !statement->is_write)
            continue;

        g_autofree char *sql = text_to_single_line(statement->sql, MAX_SHOWN_SQL_COLUMNS);

        note_count++;
        findings_add_note(findings, "unmatched_write", hash_text(0, statement->sql),
                          g_strdup_printf("%s's \"%s\" matches no row in any run, so it was not tested",
                                          scenario_get_actor_name(scenario, statement->actor), sql));
    }
}

static bool reject_untested_scenario(const Scenario *scenario, const Findings *findings, GError **error)
{
    static const char hint[] = "does the setup insert the rows that the actors use?";
    const CoveredStatement *statement = findings->write_coverage->statements->pdata[0];
    g_autofree char *sql = text_to_single_line(statement->sql, MAX_SHOWN_SQL_COLUMNS);
    g_autofree char *message = g_strdup_printf(
        "nothing was tested: no write and no locking read matches a row in any run, such as %s's \"%s\"",
        scenario_get_actor_name(scenario, statement->actor), sql);

    if (((const ScenarioActor *)scenario->actors->pdata[statement->actor])->command)
        return error_set(error, TANGLE_ERROR_INPUT, hint, "%s", message);
    return error_set_at_location(error, statement->location, hint, "%s", message);
}

bool oracle_check_write_coverage(const Scenario *scenario, Findings *findings, GError **error)
{
    const WriteCoverage *coverage = findings->write_coverage;

    /* A migration is tested by table locks, which need no rows. */
    if (findings_count_failing(findings) == 0 && !coverage->has_matched && coverage->statements->len > 0 &&
        scenario_get_migration_actor(scenario) < 0)
        return reject_untested_scenario(scenario, findings, error);
    note_unmatched_writes(scenario, findings);
    return true;
}

bool oracle_finish(Oracle *oracle, GError **error)
{
    const GPtrArray *permutations = oracle->scenario->permutations;
    bool needs_comparison = findings_count_failing(oracle->findings) == 0 &&
                            !finding_name_is_allowed(oracle->scenario, "anomaly");

    if (needs_comparison && oracle->unstable_table) {
        g_set_error(error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
                    "the rows of %s differ between runs of one serial order, so they could not be compared\n"
                    "HINT: if the actors make random choices, allow anomaly and state an invariant",
                    oracle->unstable_table);
        return false;
    }
    if (needs_comparison && oracle->has_masked_overwrite) {
        g_set_error(
            error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
            "an actor overwrites a column from an outdated read, and the result could not be compared, "
            "because values differ between runs of one serial order\n"
            "HINT: read the row FOR UPDATE, or allow anomaly and state an invariant");
        return false;
    }
    if (needs_comparison && oracle->has_undecided_run) {
        g_set_error(error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
                    "a run matches no serial order that was tried, and the actors' loops have more than %d\n"
                    "HINT: use fewer iterations, or allow anomaly and state an invariant",
                    MAX_ITERATION_ORDERS);
        return false;
    }
    if (!oracle->permutation || oracle->permutation == permutations->pdata[permutations->len - 1])
        oracle_note_untested_locks(oracle);
    return true;
}

static void add_scope_line(GPtrArray *scope, const char *kind, const char *message)
{
    for (guint i = 0; i < scope->len; i++) {
        if (strcmp(((const Note *)scope->pdata[i])->message, message) == 0)
            return;
    }
    g_ptr_array_add(scope, g_memdup2(&(Note){kind, g_strdup(message)}, sizeof(Note)));
}

void oracle_describe_scope(const Oracle *oracle, GPtrArray *scope)
{
    const GPtrArray *columns = oracle->normalized_columns;
    g_autoptr(GString) message =
        g_string_new("values that differ between runs of one serial order were compared "
                     "only by their references and their offsets from the clock, in");

    for (guint i = 0; i < columns->len; i++)
        g_string_append_printf(message, "%s %s", i > 0 ? "," : "", (const char *)columns->pdata[i]);
    if (columns->len > 0)
        add_scope_line(scope, "masked_columns", message->str);
    for (guint i = 0; i < oracle->rollover_failures->len; i++)
        add_scope_line(scope, "clock", oracle->rollover_failures->pdata[i]);
}
