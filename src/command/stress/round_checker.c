#include "command/stress/round_checker.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/resource.h"
#include "command/stress/serial_search.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/script_history.h"

/* Without --strict, differing results are only a note, so they are compared only up to this many iterations
 * (see serial_search.h), which limits the number of serial runs. */
constexpr int MAX_ITERATIONS_FOR_RESULT_NOTES = 4;

/* The number of serial runs that are searched for generated values before an anomaly is reported. */
constexpr guint MAX_REPEATED_RUNS = 64;

struct RoundChecker {
    const Scenario *scenario;
    bool is_strict;
    Findings *notes;
    DataMask *mask;
    SerialSearch *search;
    GHashTable *query_cache; /* hash of a StressSerialQuery -> whether some serial run passes its test */
    ActorSet all_actors;

    /* These describe the current round. */
    const Trace *round;
    GArray *injected_failures; /* nullptr for none */
    GArray *violations;
};

RoundChecker *round_checker_new(StressContext *context, bool is_strict, Findings *notes, GError **error)
{
    Sandbox *sandbox = context->sandbox;

    if (!session_run(sandbox->control, resource_get_text("sql/key_references.sql"), sandbox->options.deadline,
                     error))
        return nullptr;

    g_autoptr(RoundChecker) checker = g_new(RoundChecker, 1);

    *checker = (RoundChecker){.scenario = sandbox->options.scenario,
                              .is_strict = is_strict,
                              .notes = notes,
                              .mask = data_mask_new(session_get_result(sandbox->control)),
                              .query_cache = g_hash_table_new(nullptr, nullptr),
                              .all_actors = (ActorSet)((1U << context->actor_count) - 1)};
    checker->search = serial_search_new(context, checker->mask, error);
    return checker->search ? g_steal_pointer(&checker) : nullptr;
}

void round_checker_free(RoundChecker *checker)
{
    g_clear_pointer(&checker->search, serial_search_free);
    data_mask_free(checker->mask);
    g_hash_table_unref(checker->query_cache);
    g_free(checker);
}

static void add_violation(RoundChecker *checker, Violation violation)
{
    g_array_append_val(checker->violations, violation);
}

static bool has_committed_result(const Step *step)
{
    return step->is_committed && step->effects & EFFECT_READS && !step_has_failed(step);
}

/* Returns the actors that have a committed result. */
static ActorSet get_committing_actors(const Trace *trace)
{
    ActorSet actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        actors |= has_committed_result(step) ? ACTOR_BIT(step->actor) : 0;
    }
    return actors;
}

static void add_injected_failure(GArray *failures, StepId statement_id, const char *sqlstate)
{
    StressInjectedFailure failure = {.statement_id = statement_id};

    g_strlcpy(failure.sqlstate, sqlstate, sizeof failure.sqlstate);
    g_array_append_val(failures, failure);
}

/* Lists the transactions of `actors` that did not commit and were not retried. An actor that committed
 * nothing needs none, since it may be omitted. Returns nullptr if there are none; the caller owns the array.
 */
static GArray *list_injected_failures(const Trace *trace, ActorSet actors)
{
    g_autoptr(GArray) failures = g_array_new(false, false, sizeof(StressInjectedFailure));

    actors &= get_committing_actors(trace);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        for (guint i = 0; actors & ACTOR_BIT(actor) && i < trace->steps->len; i++) {
            const Step *step = trace->steps->pdata[i];
            /* A transaction that continues after an error must match a serial order without an injected
             * failure. */
            bool is_rolled_back =
                !step->is_failure_handled || (step->is_committed && step->is_deadlock_victim);

            if (step->actor != actor || !is_rolled_back)
                continue;
            if (step_has_failed(step) && !step_has_sqlstate(step, "25P02"))
                add_injected_failure(
                    failures, (step->kind == STEP_SYNC ? step->first_in_transaction : step)->statement_id,
                    step->failure.sqlstate);
            else if (step->is_aborted && step->transaction_end_move == step->last_move)
                add_injected_failure(failures, step->first_in_transaction->statement_id, "");
        }
    }
    return failures->len > 0 ? g_steal_pointer(&failures) : nullptr;
}

static guint64 hash_query(guint64 context_hash, const StressSerialQuery *query)
{
    const GArray *failures = query->injected_failures;
    guint64 hash = hash_mix(hash_mix(context_hash, (guintptr)query->test), query->required_actors);

    return failures ? hash_bytes(hash, failures->data, failures->len * sizeof(StressInjectedFailure)) : hash;
}

/* Sets *exists if some serial run passes the test. `context_hash` identifies the query's context. */
static bool find_serial_run_cached(RoundChecker *checker, guint64 context_hash, StressSerialQuery query,
                                   bool *exists, GError **error)
{
    gpointer key = HASH_KEY(hash_query(context_hash, &query));
    gpointer cached_result = nullptr;
    StressSerialRun *match = nullptr;

    query.round = checker->round;
    if (!g_hash_table_lookup_extended(checker->query_cache, key, nullptr, &cached_result)) {
        if (!serial_search_find(checker->search, &query, &match, error))
            return false;
        cached_result = GINT_TO_POINTER(match != nullptr);
        g_hash_table_insert(checker->query_cache, key, cached_result);
    }
    *exists = cached_result != nullptr;
    return true;
}

static void add_open_transaction_notes(RoundChecker *checker)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (checker->round->actors_in_transaction & ACTOR_BIT(actor))
            findings_add_note(checker->notes, "open_transaction", actor,
                              g_strdup_printf("%s ends inside a transaction, which is rolled back",
                                              scenario_get_actor_name(checker->scenario, actor)));
    }
}

static void check_waits(RoundChecker *checker)
{
    const Trace *round = checker->round;

    for (guint i = 0; i < round->steps->len; i++) {
        const Step *step = round->steps->pdata[i];

        if (step->is_deadlock_victim)
            add_violation(checker, (Violation){.kind = FINDING_DEADLOCK, .step = step});
    }
    /* The timeline has one entry for the blocked step of each stuck actor. */
    for (guint i = 0; i < round->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(round->timeline, TimelineEntry, i);
        bool is_blocked_only_by_stuck_actors = entry->blockers && !(entry->blockers & ~round->stuck_actors);

        if (!is_blocked_only_by_stuck_actors || entry->step == trace_find_first_incomplete_step(round))
            add_violation(checker, (Violation){.kind = FINDING_STUCK, .step = entry->step});
    }
}

static bool has_same_failure(StressSerialRun *run, void *failed_step)
{
    const Step *expected = failed_step;

    for (guint i = 0; i < run->trace->steps->len; i++) {
        const Step *step = run->trace->steps->pdata[i];

        if (step_has_failed(step) && !step->is_failure_handled && !step->injected_sqlstate &&
            step->first_in_transaction->statement_id == expected->first_in_transaction->statement_id &&
            failure_hash_kind(&step->failure) == failure_hash_kind(&expected->failure))
            return true;
    }
    return false;
}

static bool lacks_invalid_sql(StressSerialRun *run, void *step)
{
    return !trace_has_invalid_sql_at(run->trace, ((const Step *)step)->location);
}

/* Fails if `step` has its syntax error or unknown name in every serial order. */
static bool reject_invalid_sql(RoundChecker *checker, Step *step, const ScriptHistory *history,
                               GError **error)
{
    StressSerialQuery query = {lacks_invalid_sql, step, .required_actors = checker->all_actors};
    bool is_valid = false;

    return find_serial_run_cached(checker, step->statement_id, query, &is_valid, error) &&
           (is_valid || script_history_reject_invalid_sql(history, step, error));
}

static bool runs_statement(StressSerialRun *run, void *step)
{
    return trace_has_statement(run->trace, ((const Step *)step)->statement_id);
}

/* A script has handled a failure if, on a branch that no serial order takes, it repeats and commits the
 * transaction's first query. After a constraint violation outside a block, any committed query counts, as in
 * "insert, or else read the row". */
static bool is_failure_handled(RoundChecker *checker, guint index, bool *is_handled, GError **error)
{
    const GPtrArray *steps = checker->round->steps;
    const Step *failure = steps->pdata[index];
    bool accepts_any_query = failure->first_in_transaction == failure && step_has_sqlstate(failure, "23");
    const Step *first_query = nullptr;

    *is_handled = false;
    for (guint i = 0; i < steps->len && !*is_handled; i++) {
        Step *step = steps->pdata[i];
        bool runs_serially = false;

        if (!first_query && step->first_in_transaction == failure->first_in_transaction &&
            step->control.kind == CONTROL_NONE)
            first_query = step;
        if (!first_query || i <= index || step->actor != failure->actor || !has_committed_result(step) ||
            !(accepts_any_query || strcmp(step->sql, first_query->sql) == 0))
            continue;
        if (!find_serial_run_cached(checker, step->statement_id,
                                    (StressSerialQuery){.test = runs_statement, .context = step},
                                    &runs_serially, error))
            return false;
        *is_handled = !runs_serially;
    }
    return true;
}

static bool check_failure(RoundChecker *checker, guint index, GError **error)
{
    Step *step = checker->round->steps->pdata[index];
    guint64 key = failure_hash_kind(&step->failure);
    guint64 context_hash = hash_mix(key, step->first_in_transaction->statement_id);
    g_autoptr(GArray) other_failures = list_injected_failures(checker->round, ~ACTOR_BIT(step->actor));
    StressSerialQuery query = {.test = has_same_failure, .context = step};
    bool is_expected_failure = false;

    if (!find_serial_run_cached(checker, context_hash, query, &is_expected_failure, error))
        return false;
    if (is_expected_failure) {
        findings_add_serial_failure(checker->notes, step);
        return true;
    }
    query.injected_failures = other_failures;
    if (other_failures && !step_has_sqlstate(step, "40") &&
        !find_serial_run_cached(checker, context_hash, query, &is_expected_failure, error))
        return false;
    if (!is_expected_failure && !is_failure_handled(checker, index, &is_expected_failure, error))
        return false;
    if (!is_expected_failure)
        add_violation(checker, (Violation){.kind = FINDING_ERROR, .key = key, .step = step});
    return true;
}

static bool check_failures(RoundChecker *checker, GError **error)
{
    ScriptHistory histories[MAX_ACTORS] = {};

    for (guint i = 0; i < checker->round->steps->len; i++) {
        Step *step = checker->round->steps->pdata[i];
        ScriptHistory *history = &histories[step->actor];

        if (script_history_is_new_failure(history, step)) {
            if (step_has_sqlstate(step, "42") && !reject_invalid_sql(checker, step, history, error))
                return false;
            if (!step->is_failure_handled && !step->is_deadlock_victim && !check_failure(checker, i, error))
                return false;
        }
        script_history_add_step(history, step, checker->notes);
    }
    return true;
}

typedef struct {
    int index;
    const char *error_message; /* of the serial run that breaks the invariant */
} InvariantQuery;

static bool breaks_invariant(StressSerialRun *run, void *context)
{
    InvariantQuery *query = context;
    const InvariantResult *result = &g_array_index(run->trace->invariants, InvariantResult, query->index);

    if (run->trace->stuck_actors || result->holds)
        return false;
    query->error_message = result->error_message;
    return true;
}

/* Sets *is_broken_by_race unless a serial order breaks the invariant too. */
static bool check_invariant(RoundChecker *checker, int index, bool *is_broken_by_race, GError **error)
{
    const ScenarioInvariant *invariant = checker->scenario->invariants->pdata[index];
    Violation violation = {.kind = FINDING_INVARIANT, .key = index, .invariant = index};
    InvariantQuery context = {.index = index};
    StressSerialQuery query = {breaks_invariant, &context, .required_actors = checker->all_actors};

    if (!find_serial_run_cached(checker, index, query, &violation.occurs_serially, error))
        return false;
    if (context.error_message)
        return error_set_at_location(
            error, invariant->location,
            "an invariant is one query that returns one boolean; aggregate with bool_and() or count()",
            "the invariant %s", context.error_message);
    add_violation(checker, violation);
    *is_broken_by_race |= !violation.occurs_serially;
    return true;
}

typedef struct {
    RoundChecker *checker;
    ActorSet compared_actors; /* their results must match too */
    int mask_version;         /* of the two hashes */
    guint64 data_hash;
    guint64 results_hash;
    GPtrArray *tested_runs;
} OutcomeComparison;

static void update_hashes(OutcomeComparison *comparison)
{
    const RoundChecker *checker = comparison->checker;

    if (comparison->mask_version == data_mask_get_version(checker->mask))
        return;
    comparison->mask_version = data_mask_get_version(checker->mask);
    comparison->data_hash = data_mask_hash_data(checker->mask, checker->round->diff);
    comparison->results_hash =
        data_mask_hash_results(checker->mask, checker->round, comparison->compared_actors);
}

static bool has_same_outcome(StressSerialRun *run, void *context)
{
    OutcomeComparison *comparison = context;
    const RoundChecker *checker = comparison->checker;

    if (run->trace->stuck_actors)
        return false;
    update_hashes(comparison);
    if (comparison->tested_runs->len < MAX_REPEATED_RUNS &&
        !g_ptr_array_find(comparison->tested_runs, run, nullptr))
        g_ptr_array_add(comparison->tested_runs, run);
    return serial_search_hash_data(checker->search, run) == comparison->data_hash &&
           data_mask_hash_results(checker->mask, run->trace, comparison->compared_actors) ==
               comparison->results_hash;
}

/* Searches the serial runs that repeat the round's failures, and then those without injected failures. */
static bool find_same_outcome(OutcomeComparison *comparison, StressSerialQuery query, bool *is_found,
                              GError **error)
{
    SerialSearch *search = comparison->checker->search;
    StressSerialRun *match = nullptr;

    g_ptr_array_set_size(comparison->tested_runs, 0);
    if (query.injected_failures && !serial_search_find(search, &query, &match, error))
        return false;
    query.injected_failures = nullptr;
    if (!match && !serial_search_find(search, &query, &match, error))
        return false;
    /* If every serial order has a stuck actor, there is nothing to compare with. */
    *is_found = match || comparison->tested_runs->len == 0;
    return true;
}

/* Adds a violation unless some serial run has the round's data, and the results of `compared_actors`. An
 * actor that is not known to have written may be omitted: its compare-and-set may have failed, as its script
 * intends. */
static bool compare_outcome(RoundChecker *checker, ActorSet compared_actors, GError **error)
{
    g_autoptr(GPtrArray) tested_runs = g_ptr_array_new();
    OutcomeComparison comparison = {checker, compared_actors, .mask_version = -1, .tested_runs = tested_runs};
    StressSerialQuery query = {.test = has_same_outcome,
                               .context = &comparison,
                               .round = checker->round,
                               .required_actors = checker->round->writing_actors | compared_actors,
                               .injected_failures = checker->injected_failures,
                               .depends_on_results = compared_actors != 0};
    gpointer cached_result = nullptr;

    for (;;) {
        update_hashes(&comparison);

        int version = comparison.mask_version;
        guint64 context_hash = hash_mix(hash_mix(comparison.data_hash, comparison.results_hash),
                                        (guint64)version << MAX_ACTORS | compared_actors);
        gpointer key = HASH_KEY(hash_query(context_hash, &query));
        bool is_found = false;

        if (g_hash_table_lookup_extended(checker->query_cache, key, nullptr, &cached_result))
            break;
        if (!find_same_outcome(&comparison, query, &is_found, error) ||
            (!is_found && !serial_search_extend_mask(checker->search, tested_runs, error)))
            return false;
        if (version == data_mask_get_version(checker->mask))
            g_hash_table_insert(checker->query_cache, key, GINT_TO_POINTER(is_found));
    }
    if (!cached_result)
        add_violation(checker, (Violation){.kind = FINDING_ANOMALY, .is_results_only = compared_actors != 0});
    return true;
}

/* Returns the actors that wrote, and those that committed queries without attempting a write. */
static ActorSet get_actors_with_results(const Trace *trace)
{
    ActorSet readers = get_committing_actors(trace);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->effects & EFFECT_ATTEMPTS_WRITE || (step_has_failed(step) && !step->is_failure_handled))
            readers &= ~ACTOR_BIT(step->actor);
    }
    return readers | trace->writing_actors;
}

/* No serial run can repeat a deadlock that an exception handler caught. */
static bool has_caught_deadlock(const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->is_deadlock_victim && !step_has_failed(step))
            return true;
    }
    return false;
}

static bool check_data(RoundChecker *checker, GError **error)
{
    const Trace *round = checker->round;
    bool is_broken_by_race = false;

    for (guint i = 0; i < round->invariants->len; i++) {
        if (!g_array_index(round->invariants, InvariantResult, i).holds &&
            !check_invariant(checker, (int)i, &is_broken_by_race, error))
            return false;
    }
    if (is_broken_by_race || has_caught_deadlock(round))
        return true;

    guint violation_count = checker->violations->len;
    ActorSet compared_actors = get_actors_with_results(round);
    bool compares_results =
        compared_actors && (checker->is_strict || serial_search_get_iteration_count(checker->search) <=
                                                      MAX_ITERATIONS_FOR_RESULT_NOTES);

    return compare_outcome(checker, 0, error) &&
           (checker->violations->len > violation_count || !compares_results ||
            compare_outcome(checker, compared_actors, error));
}

GArray *round_checker_check(RoundChecker *checker, const Trace *round, GError **error)
{
    g_autoptr(GArray) violations = g_array_new(false, false, sizeof(Violation));
    g_autoptr(GArray) injected_failures = list_injected_failures(round, checker->all_actors);

    checker->round = round;
    checker->injected_failures = injected_failures;
    checker->violations = violations;
    serial_search_trim(checker->search);
    add_open_transaction_notes(checker);
    check_waits(checker);
    if (!check_failures(checker, error) || (!round->stuck_actors && !check_data(checker, error)))
        return nullptr;
    return g_steal_pointer(&violations);
}
