/* Finds data, notifications and results that no serial order gives. */
#include "base/hash.h"
#include "base/text.h"
#include "engine/oracle/conflict_graph.h"
#include "engine/oracle/fault_references.h"
#include "engine/oracle/history.h"
#include "engine/oracle/iteration_orders.h"
#include "engine/oracle/migration_data.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/procedure_loops.h"
#include "engine/oracle/replayed_values.h"
#include "engine/oracle/value_order.h"

/* With more actors, a comparison that can only yield a note costs too many serial runs. */
constexpr guint MAX_ACTORS_FOR_NOTES = 4;

/* Of the random values, for one serial order. */
constexpr guint MAX_ROTATION_COUNT = 64;

/* The search for a serial run that has the outcome of one trace. */
typedef struct {
    Oracle *oracle;
    TimedRun run;
    const Iterations *iterations;
    guint64 effects_hash;
    ActorSet compared_actors;   /* their results must match too */
    GArray *conditions;         /* SerialConditions, likeliest first */
    bool normalizes;            /* serial runs are repeated, which reveals their generated values */
    bool rotates_random_values; /* each order is also tried with replayed_values_rotate() */
    bool compares_cells;        /* another actor has committed a write during the migration */

    bool is_matched;
    OrderCoverage coverage;
    SerialRun *nearest;        /* the first with the fewest differing tables */
    GPtrArray *nearest_tables; /* empty if only results differ */
    GError *error;
} Comparison;

static bool replays_times(const Oracle *oracle)
{
    return !scenario_has_programs(oracle->scenario);
}

static bool has_same_results(const Comparison *comparison, const SerialRun *serial_run)
{
    GHashTable *nondeterministic_statements = comparison->oracle->nondeterministic_statements;

    return outcome_hash_results(comparison->run.trace, comparison->compared_actors,
                                nondeterministic_statements) ==
           outcome_hash_results(serial_run->trace, comparison->compared_actors, nondeterministic_statements);
}

static bool matches_unmodified_run(const Comparison *comparison)
{
    const GPtrArray *unmodified_runs = serial_runs_list_unmodified(comparison->oracle->serial_runs);

    for (guint i = 0; i < unmodified_runs->len; i++) {
        const SerialRun *serial_run = unmodified_runs->pdata[i];

        if (serial_run->effects_hash == comparison->effects_hash && !serial_run->trace->stuck_actors &&
            has_same_results(comparison, serial_run))
            return true;
    }
    return false;
}

static bool repeat_serial_run(Comparison *comparison, SerialRun *serial_run, bool starts_cold)
{
    Oracle *oracle = comparison->oracle;

    if (!serial_runs_repeat(oracle->serial_runs, serial_run, starts_cold, &comparison->error))
        return false;

    const GPtrArray *columns = outcome_normalizer_get_columns(serial_run->normalizer);

    for (guint i = 0; i < columns->len; i++) {
        if (!g_ptr_array_find(oracle->normalized_columns, columns->pdata[i], nullptr))
            g_ptr_array_add(oracle->normalized_columns, columns->pdata[i]);
    }
    outcome_find_unstable_statements(serial_run->trace,
                                     serial_run->executions[serial_run->execution_count - 1].trace,
                                     oracle->nondeterministic_statements);
    oracle->expects_generated_values |= outcome_normalizer_has_generated_values(serial_run->normalizer) ||
                                        g_hash_table_size(oracle->nondeterministic_statements) > 0;
    return true;
}

static bool repeat_after_clock_tick(Comparison *comparison, SerialRun *serial_run)
{
    return replays_times(comparison->oracle) || !serial_run_wait_for_clock_tick(serial_run) ||
           repeat_serial_run(comparison, serial_run, true);
}

static GPtrArray *find_differing_tables(const TimedRun *run, const SerialRun *serial_run)
{
    if (serial_run->normalizer && outcome_hash_effects(run->trace) != serial_run->effects_hash)
        return outcome_normalizer_compare(serial_run->normalizer, run);
    return outcome_compare_exactly(run->trace, serial_run->trace);
}

GPtrArray *oracle_find_differing_tables(const Oracle *oracle, const Trace *trace, const SerialRun *serial_run)
{
    TimedRun run = serial_runs_get_timed_run(oracle->serial_runs, trace);

    return find_differing_tables(&run, serial_run);
}

/* Returns `serial_run`, or the same order with its own values if it depends on the order of replayed ones.
 * Returns nullptr after an error. */
static SerialRun *validate_replay(Comparison *comparison, SerialRun *serial_run)
{
    SerialRunCache *cache = comparison->oracle->serial_runs;
    SerialConditions conditions = serial_run->conditions;
    bool has_rollover = runner_get_sandbox(comparison->oracle->runner)->options.values.rollover.period;
    bool depends_on_order = false;

    if (!value_order_test_run(cache, serial_run, replays_times(comparison->oracle), has_rollover,
                              &depends_on_order, &comparison->error))
        return nullptr;
    conditions.replayed_values = nullptr;
    return depends_on_order ? serial_runs_get(cache, &serial_run->order, &conditions, &comparison->error)
                            : serial_run;
}

/* In `anti_dependency`, a read did not see another actor's write. Returns true if `write` updates that row
 * afterwards, with a result of the read, and in a column that the read returned and the unseen write changed.
 */
static bool overwrites_unseen_write(const Operation *write, const AntiDependency *anti_dependency)
{
    const Step *reader = anti_dependency->read->step;
    const Predicate *predicate = anti_dependency->read->read.predicate;

    return write->kind == OPERATION_WRITE && anti_dependency->write->kind == OPERATION_WRITE &&
           write->step->actor == reader->actor && write->object == anti_dependency->write->object &&
           write->moment.position > anti_dependency->write->moment.position &&
           write->write.change->has_version[VERSION_NEW] && !(predicate->flags & READ_LOCKS_ROWS) &&
           (write->step == reader || write->step->input_bits & reader->result_bit) &&
           predicate->columns & predicate->named_columns &
               row_change_get_modified_columns(write->write.change) &
               row_change_get_modified_columns(anti_dependency->write->write.change);
}

static bool has_stale_overwrite(const Trace *trace)
{
    g_autoptr(History) history = history_new(trace, nullptr);

    for (guint i = 0; i < history->anti_dependencies->len; i++) {
        for (guint j = 0; j < history->writes->len; j++) {
            if (overwrites_unseen_write(history->writes->pdata[j],
                                        &g_array_index(history->anti_dependencies, AntiDependency, i)))
                return true;
        }
    }
    return false;
}

/* Updates is_matched and the nearest run. */
static void compare_with_serial_run(Comparison *comparison, SerialRun *serial_run)
{
    g_autoptr(GPtrArray) tables = find_differing_tables(&comparison->run, serial_run);

    if (tables->len == 0 && serial_run->conditions.replayed_values) {
        serial_run = validate_replay(comparison, serial_run);
        if (!serial_run)
            return;
        g_ptr_array_unref(tables);
        tables = find_differing_tables(&comparison->run, serial_run);
    }
    comparison->is_matched =
        tables->len == 0 && !serial_run->trace->stuck_actors && has_same_results(comparison, serial_run);
    /* Normalization would hide a lost update of a value that is computed from a generated one. A program's
     * data flow is unknown, and its ORM overwrites its own timestamps in every update. */
    if (comparison->is_matched && serial_run->effects_hash != comparison->effects_hash &&
        !scenario_has_programs(comparison->oracle->scenario))
        comparison->oracle->has_masked_overwrite |= has_stale_overwrite(comparison->run.trace);
    if (comparison->nearest && tables->len >= comparison->nearest_tables->len)
        return;
    g_clear_pointer(&comparison->nearest_tables, g_ptr_array_unref);
    comparison->nearest = serial_run;
    comparison->nearest_tables = g_steal_pointer(&tables);
}

static bool is_comparison_finished(const Comparison *comparison)
{
    return comparison->is_matched || comparison->error;
}

static void compare_normalized(Comparison *comparison, SerialRun *serial_run)
{
    if (serial_run->effects_hash == comparison->effects_hash || serial_run->normalizer ||
        !comparison->normalizes)
        compare_with_serial_run(comparison, serial_run);
    if (comparison->is_matched || comparison->error || !comparison->normalizes)
        return;
    if (!outcome_has_same_row_counts(comparison->run.trace, serial_run->trace)) {
        compare_with_serial_run(comparison, serial_run);
        return;
    }
    /* A repetition that shows fewer generated values is cheaper, and only makes the comparison stricter. */
    if (!serial_run->normalizer && repeat_serial_run(comparison, serial_run, false))
        compare_with_serial_run(comparison, serial_run);
    if (!is_comparison_finished(comparison) && !serial_run->has_cold_repetition &&
        repeat_serial_run(comparison, serial_run, true))
        compare_with_serial_run(comparison, serial_run);
    if (!is_comparison_finished(comparison) && serial_run->effects_hash != comparison->effects_hash &&
        repeat_after_clock_tick(comparison, serial_run))
        compare_with_serial_run(comparison, serial_run);
}

/* Compares with the order of `serial_run` when it receives `values`. */
static void compare_with_values(Comparison *comparison, const SerialRun *serial_run, GArray *values)
{
    SerialConditions conditions = serial_run->conditions;

    conditions.replayed_values = values;

    SerialRun *run =
        serial_runs_get(comparison->oracle->serial_runs, &serial_run->order, &conditions, &comparison->error);

    if (run)
        compare_normalized(comparison, run);
}

/* Returns true if the search is over, with a match or with an error. */
static bool test_serial_run(SerialRun *serial_run, void *context)
{
    Comparison *comparison = context;
    const Trace *trace = comparison->run.trace;

    compare_normalized(comparison, serial_run);
    if (is_comparison_finished(comparison) || !outcome_has_same_row_counts(trace, serial_run->trace))
        return is_comparison_finished(comparison);

    g_autoptr(GArray) values =
        replayed_values_align(trace, serial_run->trace, replays_times(comparison->oracle));
    bool rotates = comparison->rotates_random_values && serial_run->conditions.replayed_values;

    if (values)
        compare_with_values(comparison, serial_run, values);
    for (guint variant = 1; rotates && variant < MAX_ROTATION_COUNT && !is_comparison_finished(comparison);
         variant++) {
        g_autoptr(GArray) rotated_values =
            replayed_values_rotate(serial_run->conditions.replayed_values, serial_run->trace, variant);

        if (!rotated_values)
            break;
        compare_with_values(comparison, serial_run, rotated_values);
    }
    return is_comparison_finished(comparison);
}

static void test_likeliest_orders(Comparison *comparison)
{
    for (OrderCriterion criterion = 0; criterion < ORDER_CRITERION_COUNT; criterion++) {
        for (guint i = 0; i < comparison->conditions->len && !is_comparison_finished(comparison); i++) {
            const SerialConditions *conditions = &g_array_index(comparison->conditions, SerialConditions, i);
            SerialOrder order = serial_order_from_trace(comparison->run.trace, comparison->iterations,
                                                        conditions->excluded_actors, criterion);
            SerialRun *serial_run =
                serial_runs_get(comparison->oracle->serial_runs, &order, conditions, &comparison->error);

            if (serial_run)
                test_serial_run(serial_run, comparison);
        }
    }
}

static void test_permutations(Comparison *comparison, const Iterations *iterations)
{
    SerialRunCache *cache = comparison->oracle->serial_runs;
    SerialQuery query = {test_serial_run, comparison, .compares_results = comparison->compared_actors != 0};

    for (guint i = 0; i < comparison->conditions->len && !is_comparison_finished(comparison); i++) {
        const SerialConditions *conditions = &g_array_index(comparison->conditions, SerialConditions, i);
        SerialOrder order = serial_order_from_trace(comparison->run.trace, iterations,
                                                    conditions->excluded_actors, ORDER_BY_COMMIT);
        SerialRun *match = nullptr;
        GError *error = nullptr;

        if (!(iterations->count > (int)comparison->oracle->scenario->actors->len
                  ? iteration_orders_search(cache, &order, conditions, &query, &comparison->coverage, &error)
                  : serial_runs_find(cache, &order, conditions, &query, &match, &error)))
            comparison->error = error;
    }
}

static void test_all_orders(Comparison *comparison)
{
    Iterations actors = serial_order_get_unsplit_actors((int)comparison->oracle->scenario->actors->len);

    test_permutations(comparison, &actors);
    if (comparison->iterations->count > actors.count)
        test_permutations(comparison, comparison->iterations);
}

static Violation describe_mismatch(const Comparison *comparison)
{
    const GPtrArray *tables = comparison->nearest_tables;
    Violation violation = {.kind = FINDING_ANOMALY,
                           .key = hash_mix(FINDING_ANOMALY, tables->len == 0),
                           .is_results_only = tables->len == 0,
                           .serial = comparison->nearest};

    for (guint i = 0; i < tables->len; i++)
        violation.key = hash_text(violation.key, tables->pdata[i]);
    return violation;
}

static bool is_mismatch_recorded(const Comparison *comparison)
{
    return g_hash_table_contains(comparison->oracle->findings->keys,
                                 HASH_KEY(describe_mismatch(comparison).key));
}

static void clear_nearest_run(Comparison *comparison)
{
    comparison->nearest = nullptr;
    g_clear_pointer(&comparison->nearest_tables, g_ptr_array_unref);
}

/* Before a new kind of mismatch is reported, rules out that generated values alone cause it. */
static void verify_mismatch(Comparison *comparison)
{
    bool has_repeated_runs = comparison->normalizes;

    if (!has_repeated_runs) {
        comparison->normalizes = true;
        clear_nearest_run(comparison);
        test_all_orders(comparison);
    }

    SerialRun *nearest = comparison->nearest;

    /* The number of rows may be random, a random value may have been equal by chance so far, and a date may
     * have changed. */
    if (is_comparison_finished(comparison) || (nearest->normalizer && !has_repeated_runs) ||
        nearest->execution_count == MAX_SERIAL_EXECUTIONS || !repeat_serial_run(comparison, nearest, true))
        return;
    clear_nearest_run(comparison);
    compare_with_serial_run(comparison, nearest);
}

/* Returns true if the nearest run differs only in tables that differ between its own executions. */
static bool is_undecidable(const Comparison *comparison)
{
    const OutcomeNormalizer *normalizer = comparison->nearest->normalizer;
    const GPtrArray *tables = comparison->nearest_tables;

    for (guint i = 0; normalizer && i < tables->len; i++) {
        if (!g_ptr_array_find((GPtrArray *)outcome_normalizer_get_unstable_tables(normalizer),
                              tables->pdata[i], nullptr))
            return false;
    }
    return normalizer && tables->len > 0;
}

/* Normalization repeats each serial run, so an exact match is tried first until some column has needed it. */
static void test_without_normalization(Comparison *comparison)
{
    if (!comparison->normalizes || comparison->oracle->normalized_columns->len > 0)
        return;
    comparison->normalizes = false;
    test_likeliest_orders(comparison);
    comparison->normalizes = true;
    clear_nearest_run(comparison);
}

/* Returns false if the search stopped early, because the mismatch resembles a recorded finding. */
static bool search_serial_runs(Comparison *comparison, ExaminationMode mode)
{
    test_without_normalization(comparison);
    test_likeliest_orders(comparison);
    if (!is_comparison_finished(comparison) && mode == EXAMINE_NEW && is_mismatch_recorded(comparison))
        return false;
    if (!is_comparison_finished(comparison) && comparison->compares_cells &&
        !oracle_match_migrated_cells(comparison->oracle, comparison->run.trace, comparison->iterations,
                                     comparison->conditions, &comparison->is_matched, &comparison->error))
        return true;
    if (!is_comparison_finished(comparison))
        test_all_orders(comparison);
    comparison->rotates_random_values = comparison->run.trace->coverage_gaps & GAP_RANDOM;
    if (!is_comparison_finished(comparison) && comparison->rotates_random_values)
        test_all_orders(comparison);
    comparison->rotates_random_values = false;
    if (!is_comparison_finished(comparison) && !is_mismatch_recorded(comparison))
        verify_mismatch(comparison);
    if (!is_comparison_finished(comparison) && is_undecidable(comparison)) {
        comparison->oracle->unstable_table = comparison->nearest_tables->pdata[0];
        comparison->is_matched = true;
    }
    if (!is_comparison_finished(comparison) &&
        comparison->coverage >=
            (comparison->nearest_tables->len > 0 ? COVERAGE_LACKS_DATA : COVERAGE_LACKS_RESULTS)) {
        comparison->oracle->has_undecided_run |=
            comparison->nearest_tables->len > 0 || comparison->oracle->is_strict;
        comparison->is_matched = true;
    }
    return true;
}

static void add_conditions(Comparison *comparison, GArray *const *values, ActorSet excluded_actors,
                           GArray *injected_failures)
{
    for (ReplaySelection i = 0; i < REPLAY_SELECTION_COUNT; i++) {
        if (i > 0 && replayed_values_hash(values[i]) == replayed_values_hash(values[i - 1]))
            continue;

        SerialConditions conditions = {.excluded_actors = excluded_actors,
                                       .injected_failures = injected_failures,
                                       .replayed_values = values[i]};

        memcpy(conditions.heads, comparison->iterations->heads, sizeof conditions.heads);
        g_array_append_val(comparison->conditions, conditions);
    }
}

/* Returns a hash of all that decides the comparison's verdict. */
static gpointer get_verdict_key(const Comparison *comparison, const ExclusionSet *exclusions)
{
    const GArray *failures = exclusions->injected_failures;
    guint64 key = hash_mix(comparison->effects_hash,
                           outcome_hash_results(comparison->run.trace, comparison->compared_actors,
                                                comparison->oracle->nondeterministic_statements));

    key = hash_mix(hash_mix(key, comparison->compared_actors), exclusions->excluded_actors);
    key = hash_mix(key, comparison->compares_cells);
    key = hash_bytes(key, (const char *)&comparison->run.trace->faults, sizeof(FaultSet));
    key = hash_bytes(key, (const char *)comparison->iterations->actors, comparison->iterations->count);
    for (guint i = 0; failures && i < failures->len; i++)
        key += hash_mix(g_array_index(failures, InjectedFailure, i).step_id,
                        g_array_index(failures, InjectedFailure, i).transaction_id);
    return HASH_KEY(key);
}

/* What is compared, for one trace. */
typedef struct {
    const Trace *trace;
    const Iterations *iterations;
    const ExclusionSet *exclusions;
    ActorSet compared_actors;
    ExaminationMode mode;
    const Iterations *serial_iterations; /* `iterations`, and those inside procedures */
} ComparisonRequest;

/* The key of *violation is 0 if some serial run matches. */
static bool find_anomaly(Oracle *oracle, ComparisonRequest request, Violation *violation, GError **error)
{
    const ExclusionSet *exclusions = request.exclusions;
    Comparison comparison = {.oracle = oracle,
                             .run = serial_runs_get_timed_run(oracle->serial_runs, request.trace),
                             .iterations = request.serial_iterations,
                             .effects_hash = outcome_hash_effects(request.trace),
                             .compared_actors = request.compared_actors,
                             .normalizes = oracle->expects_generated_values,
                             .compares_cells =
                                 trace_has_writes_across_migration(request.trace, oracle->scenario)};
    gpointer verdict_key = get_verdict_key(&comparison, exclusions);
    const Violation *verdict = g_hash_table_lookup(oracle->anomaly_verdicts, verdict_key);

    *violation = verdict ? *verdict : (Violation){};
    if (verdict || matches_unmodified_run(&comparison))
        return true;

    g_autoptr(GArray) kept_values = replayed_values_select(request.trace, REPLAY_KEPT, replays_times(oracle));
    g_autoptr(GArray) all_values = replayed_values_select(request.trace, REPLAY_ALL, replays_times(oracle));
    GArray *const values[] = {[REPLAY_KEPT] = kept_values, [REPLAY_ALL] = all_values};
    g_autoptr(GArray) conditions = g_array_new(FALSE, FALSE, sizeof(SerialConditions));
    g_autoptr(GArray) references = fault_references_list(
        oracle->serial_runs, request.trace, (int)oracle->scenario->actors->len, exclusions, error);

    if (!references)
        return false;
    comparison.conditions = conditions;
    for (guint i = 0; i < references->len; i++) {
        const ExclusionSet *reference = &g_array_index(references, ExclusionSet, i);

        add_conditions(&comparison, values, reference->excluded_actors, nullptr);
        if (reference->injected_failures)
            add_conditions(&comparison, values, reference->excluded_actors, reference->injected_failures);
    }
    if (exclusions->excluded_actors)
        add_conditions(&comparison, values, 0, nullptr);

    bool is_decided = search_serial_runs(&comparison, request.mode);

    if (is_decided && !is_comparison_finished(&comparison))
        *violation = describe_mismatch(&comparison);
    clear_nearest_run(&comparison);
    if (comparison.error) {
        g_propagate_error(error, comparison.error);
        return false;
    }
    if (is_decided)
        g_hash_table_insert(oracle->anomaly_verdicts, verdict_key, g_memdup2(violation, sizeof *violation));
    return true;
}

/* Nothing shows whether a program tests a row count, so a note names each statement for which the verdict
 * assumes that it does. */
static bool note_blind_write(Oracle *oracle, ComparisonRequest request, GError **error)
{
    const Step *step = request.exclusions->blind_write;
    g_auto(ExclusionSet) exclusions = {};
    Violation violation = {};

    if (!step || request.trace->faulted_actors || oracle->scenario->actors->len > MAX_ACTORS_FOR_NOTES ||
        findings_has_note(oracle->findings, "missed_rows", step->statement_id))
        return true;
    exclusions = exclusions_find(request.trace, runner_get_sandbox(oracle->runner), request.iterations,
                                 ACTOR_BIT(step->actor));
    request.exclusions = &exclusions;
    request.compared_actors = 0;
    if (!find_anomaly(oracle, request, &violation, error))
        return false;

    g_autofree char *sql = text_to_single_line(step->sql, 60);
    g_autofree char *schedule = schedule_format(
        &(Schedule){request.trace->moves, -1, .faults = request.trace->faults}, oracle->scenario);

    if (violation.key)
        findings_add_note(
            oracle->findings, "missed_rows", step->statement_id,
            g_strdup_printf("in the schedule %s, %s's \"%s\" matches no row; the data is right only "
                            "if the program tests that row count and reports a failure",
                            schedule, scenario_get_actor_name(oracle->scenario, step->actor), sql));
    return true;
}

/* Returns true if the trace itself shows that it equals a serial order. */
static bool is_provably_serial(const Trace *trace, const Iterations *iterations, bool has_migration)
{
    bool orders_values = value_order_may_select_rows(trace);

    /* Both proofs rely on knowing which actor sent each statement, and on actors that do what they would
     * alone. */
    if (trace->coverage_gaps & GAP_INFERRED_REQUEST || trace->faulted_actors)
        return false;
    /* A step that seems local may have read the catalog. */
    if (trace_has_effect(trace, EFFECT_CHANGES_CATALOG) && !has_migration)
        return false;
    /* It may also hold a transaction id, or have a setting, that another actor inspects. */
    if (!has_migration &&
        (trace->required_tracking.has_transaction_ids || trace_has_effect(trace, EFFECT_IS_OPAQUE)))
        return false;
    /* An early BEGIN uses no shared data, but fixes now(). */
    return (iterations_are_sequential(iterations, trace) &&
            !(orders_values && trace_has_effect(trace, EFFECT_USES_CLOCK))) ||
           conflict_graph_is_acyclic(trace, iterations, orders_values);
}

bool oracle_examine_outcome(Oracle *oracle, const Trace *trace, ExaminationMode mode, GError **error)
{
    guint actor_count = oracle->scenario->actors->len;
    int migration = scenario_get_migration_actor(oracle->scenario);
    ActorSet unsplit_actors = migration < 0 ? 0 : ACTOR_BIT(migration);
    Iterations iterations = iterations_find(trace, (int)actor_count, unsplit_actors);

    if (is_provably_serial(trace, &iterations, scenario_get_migration_actor(oracle->scenario) >= 0))
        return true;
    if (trace->faulted_actors &&
        !fault_references_merge_retries(oracle->serial_runs, trace, (int)actor_count, &iterations, error))
        return false;

    ActorSet kept_actors = trace_get_unattributed_requests(trace) | unsplit_actors;

    for (guint i = 0; i < oracle->serial_failures->len; i++)
        kept_actors |= ACTOR_BIT(((const Step *)oracle->serial_failures->pdata[i])->actor);

    g_auto(ExclusionSet) exclusions =
        exclusions_find(trace, runner_get_sandbox(oracle->runner), &iterations, kept_actors);
    ComparisonRequest request = {trace, &iterations, &exclusions, .mode = mode};
    Violation violation = {};
    /* The exclusions and the conflict graph treat a step as a whole, so only the serial orders get these. */
    Iterations split_iterations = procedure_loops_split(trace, &iterations, unsplit_actors);

    request.serial_iterations = &split_iterations;
    /* Such a failure is the actor's intended result only in an order that produces it. */
    for (guint i = 0; i < oracle->serial_failures->len; i++)
        exclusions_keep_transaction(&exclusions, oracle->serial_failures->pdata[i]);
    if (oracle->compares_results && !exclusions.has_rolled_back_iteration &&
        (oracle->is_strict || actor_count <= MAX_ACTORS_FOR_NOTES))
        request.compared_actors = (ActorSet) ~(exclusions.excluded_actors | trace->faulted_actors);
    if (!find_anomaly(oracle, request, &violation, error))
        return false;
    if (violation.key)
        g_array_append_val(oracle->violations, violation);
    return (violation.key && !violation.is_results_only) || note_blind_write(oracle, request, error);
}
