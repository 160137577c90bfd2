/* The first round: chooses the pairs, while the suite runs for the second time. An operation's *partner* is
 * the earlier operation of a pair. README.md defines the other terms. */
#include "base/error.h"
#include "base/hash.h"
#include "command/scan/footprint.h"
#include "command/scan/pairing_state.h"

/* These limits make the scan's duration depend on the number of functions, and not on the number of tests. */
constexpr guint MAX_SELF_PAIRS_PER_FINGERPRINT = 2;
constexpr guint MAX_PAIRS_IN_ONE_FUNCTION = 12;
constexpr guint MAX_PAIRS_OF_TWO_FUNCTIONS = 4;
constexpr guint CONSIDERED_PAIRS_PER_SEARCH =
    3; /* an operation may not apply to the state, or use other rows */

/* For low-priority pairs, those limits and the first round's runs are divided by this. */
constexpr int LOW_PRIORITY_DIVISOR = 4;

/* The limit, in the whole scan, on dissimilar pairs: those whose states have different row counts. They
 * rarely access the same row, and their number grows with the square of the functions. */
constexpr guint MAX_DISSIMILAR_PAIRS = 32;

constexpr guint MAX_PARTNERS_OF_EARLY_EXIT = 2;
constexpr guint MAX_PAIRS_AFTER_FINDING = 8;
constexpr guint COST_OF_LONG_PAIR = 8; /* the weight in MAX_PAIRS_AFTER_FINDING; see footprints_are_long() */

/* In Python and Ruby, each callable operation is a process. */
constexpr guint MAX_CALLABLE_COUNT = 48;

static bool has_finding(Pairing *pairing, const ScanOperation *operation)
{
    return pairing_has_finding(pairing, operation, operation);
}

static bool has_unfinished_pair(Pairing *pairing, const ScanOperation *operation)
{
    return pairing_add_to_counter(pairing, COUNT_UNFINISHED, operation->function_id, 0) > 0;
}

static guint get_max_pairs(const ScanOperation *first, const ScanOperation *second)
{
    return first->function_id == second->function_id ? MAX_PAIRS_IN_ONE_FUNCTION : MAX_PAIRS_OF_TWO_FUNCTIONS;
}

/* Returns the pair's runs in the first round, or 0 if it waits for the second. If a function's search against
 * itself is unfinished, its other pairs rarely finish either, so they only look for the findings of the first
 * schedules. */
static int get_first_round_runs(Pairing *pairing, const ScanOperation *first, const ScanOperation *second)
{
    int run_count = pairing->options->first_round_runs;

    if (first == second
            ? pairing_add_to_counter(pairing, COUNT_UNFINISHED_FINGERPRINT, first->fingerprint, 0) > 0
            : pairing_add_to_counter(pairing, COUNT_UNFINISHED_DISTINCT_PAIRS,
                                     pairing_hash_functions(first, second),
                                     0) >= get_max_pairs(first, second) / LOW_PRIORITY_DIVISOR)
        return 0;
    if (first->function_id != second->function_id && has_unfinished_pair(pairing, first) &&
        has_unfinished_pair(pairing, second))
        return 0;
    if (has_unfinished_pair(pairing, first) || has_unfinished_pair(pairing, second) ||
        (first->function_id == second->function_id && has_finding(pairing, first)))
        return MAX(run_count / LOW_PRIORITY_DIVISOR, 1);
    return run_count;
}

static void add_unfinished_pair(Pairing *pairing, PendingPair pair)
{
    const ScanOperation *first = pair.operations[0];
    const ScanOperation *second = pair.operations[1];

    g_array_append_val(pairing->unfinished_pairs, pair);
    pairing_add_to_counter(pairing, COUNT_UNFINISHED, first->function_id, first == second);
    pairing_add_to_counter(pairing, COUNT_UNFINISHED_FINGERPRINT, first->fingerprint, first == second);
    pairing_add_to_counter(pairing, COUNT_UNFINISHED_DISTINCT_PAIRS, pairing_hash_functions(first, second),
                           first != second);
}

/* Searches the pair on the state of `second`. Returns true if the operations conflict. */
static bool search_pair(Pairing *pairing, const ScanOperation *first, const ScanOperation *second)
{
    guint cost = footprints_are_long(first->footprint, second->footprint) ? COST_OF_LONG_PAIR : 1;

    if (first->function_id == second->function_id && has_finding(pairing, first) &&
        pairing_add_to_counter(pairing, COUNT_AFTER_FINDING, first->function_id, cost) + cost >=
            MAX_PAIRS_AFTER_FINDING &&
        pairing->rerun)
        rerun_defer_function(pairing->rerun, first->function_id);

    int max_runs = get_first_round_runs(pairing, first, second);
    PairOutcome outcome = max_runs > 0 ? pairing_check_pair(pairing, first, second, max_runs)
                                       : (PairOutcome){.is_unfinished = true, .has_conflict = true};
    /* A function's own confirmed finding explains its unconfirmed ones. */
    bool needs_code = outcome.has_candidate && !pairing->rerun && first->runs_code && second->runs_code &&
                      !has_finding(pairing, first) && !has_finding(pairing, second);
    PendingPair pair = {{first, second}, pairing->rerun || needs_code, outcome.run_count, outcome.is_counted};

    if (outcome.is_unfinished)
        add_unfinished_pair(pairing, pair);
    else if (needs_code)
        g_array_append_val(pairing->unconfirmed_pairs, pair);
    return outcome.has_conflict;
}

/* Returns true if the pair belongs to this shard, and is not deferred until a finding is fixed. */
static bool should_search_pair(Pairing *pairing, const ScanOperation *first, const ScanOperation *second)
{
    const PairingOptions *options = pairing->options;

    if (pairing_has_timed_out(pairing) || pairing->migration_error ||
        pairing_hash_functions(first, second) % options->shard_count != options->shard_index)
        return false;

    bool is_deferred = first->function_id == second->function_id
                           ? pairing_add_to_counter(pairing, COUNT_AFTER_FINDING, first->function_id, 0) >=
                                 MAX_PAIRS_AFTER_FINDING
                           : pairing_has_finding(pairing, first, second) ||
                                 (has_finding(pairing, first) && has_finding(pairing, second));

    pairing->deferred_count += is_deferred;
    return !is_deferred;
}

/* Returns true if `operation` behaves on `state` as it did in its own test. */
static bool applies_to_state(Pairing *pairing, const ScanOperation *operation, const DatabaseState *state)
{
    return footprint_compare_states(operation->footprint, operation->state, state) == STATES_EQUAL ||
           pairing_check_row_counts(pairing, operation, state);
}

/* Returns true if the two functions may have another pair, and counts it as considered. Most calls do not
 * apply to a state with other row counts, so those have a lower limit. */
static bool count_considered_pair(Pairing *pairing, const ScanOperation *first, const ScanOperation *second,
                                  bool is_dissimilar)
{
    guint limit = get_max_pairs(first, second);
    guint64 functions = pairing_hash_functions(first, second);

    limit /= is_dissimilar ? LOW_PRIORITY_DIVISOR : 1;
    return pairing_add_to_counter(pairing, COUNT_PAIRS, functions, 0) < limit &&
           should_search_pair(pairing, first, second) &&
           pairing_add_to_counter(pairing, is_dissimilar ? COUNT_DISSIMILAR_PAIRS : COUNT_CONSIDERED_PAIRS,
                                  functions, 1) < limit * CONSIDERED_PAIRS_PER_SEARCH &&
           (!is_dissimilar || pairing->dissimilar_count++ < MAX_DISSIMILAR_PAIRS);
}

static void search_with_partner(Pairing *pairing, const ScanOperation *partner,
                                const ScanOperation *operation)
{
    bool is_dissimilar =
        footprint_compare_states(partner->footprint, partner->state, operation->state) == STATES_DIFFERENT;

    /* An operation with the same statements and the same effect adds nothing to the pair of this one with
     * itself. */
    if ((partner->fingerprint == operation->fingerprint &&
         partner->footprint->data_hash == operation->footprint->data_hash) ||
        partner->state->schema != operation->state->schema ||
        !(is_dissimilar ? footprints_conflict_mutually : footprints_conflict)(partner->footprint,
                                                                              operation->footprint) ||
        !count_considered_pair(pairing, partner, operation, is_dissimilar))
        return;

    /* The state of the next call may already have the partner's effect. */
    bool is_next_call = partner->function_id == operation->function_id &&
                        partner == pairing->searched->pdata[pairing->searched->len - 2];
    const ScanOperation *operations[] = {partner, operation};

    for (int attempt = 0; attempt < 2; attempt++) {
        const ScanOperation *first = operations[attempt != is_next_call];
        const ScanOperation *second = operations[attempt == is_next_call];

        if (applies_to_state(pairing, first, second->state)) {
            pairing_add_to_counter(pairing, COUNT_PAIRS, pairing_hash_functions(first, second),
                                   search_pair(pairing, first, second));
            break;
        }
    }
}

/* With a migration, the second actor is the migration. */
static void search_with_itself(Pairing *pairing, const ScanOperation *operation)
{
    if (should_search_pair(pairing, operation, operation) &&
        pairing_add_to_counter(pairing, COUNT_SELF_PAIRS, operation->fingerprint, 1) <
            (pairing->has_migration || has_finding(pairing, operation) ? 1 : MAX_SELF_PAIRS_PER_FINGERPRINT))
        search_pair(pairing, operation, operation);
}

/* Runs the operation alone, and sets its footprint, or else its `failure_reason`. Returns true if it is worth
 * a search. */
static bool record_footprint(Pairing *pairing, ScanOperation *operation)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Trace) trace =
        operation_runner_run_serially(pairing->runner, operation, nullptr, operation->state, &error);

    if (!trace || !trace_check_lone_run(trace, operation, &error)) {
        g_debug("%s: %s", operation->name, error->message);
        g_free(operation->failure_reason);
        operation->failure_reason = g_strndup(error->message, strcspn(error->message, "\n"));
        return false;
    }
    operation->footprint = footprint_from_trace(trace);
    operation->runs_code = pairing->rerun != nullptr;
    pairing->result->operation_count++;
    pairing->result->recorded_count += !operation->runs_code;
    pairing_show_progress(pairing);
    /* A test may expect an error of the database. */
    if (trace->process_results[0].status != 0 ||
        (!pairing->has_migration && g_hash_table_size(operation->footprint->modified_tables) == 0))
        return false;
    if (!pairing->has_migration)
        g_ptr_array_add(pairing->searched, operation);
    return true;
}

static guint64 hash_operations(const ScanOperation *partner, const ScanOperation *operation)
{
    return hash_mix(GPOINTER_TO_SIZE(partner), GPOINTER_TO_SIZE(operation));
}

/* Keeps only the MAX_CALLABLE_COUNT most recent operations callable. */
static void release_old_callables(const Pairing *pairing)
{
    guint callable_count = 0;

    for (guint i = pairing->searched->len; i-- > 0;) {
        ScanOperation *operation = pairing->searched->pdata[i];

        if (operation->callable &&
            (!callable_is_alive(operation->callable) || callable_count++ >= MAX_CALLABLE_COUNT))
            g_clear_pointer(&operation->callable, callable_unref);
    }
}

/* A test may make one call, and then check that a second fails a validation, as when it orders the last item
 * again. Pairs that second `call` with the most recent operation on whose state it writes. */
static void search_early_exit_call(Pairing *pairing, ScanOperation *call)
{
    guint count = pairing->searched->len;

    for (guint i = count; i-- > count - MIN(count, MAX_PARTNERS_OF_EARLY_EXIT) && !call->footprint;) {
        const ScanOperation *partner = pairing->searched->pdata[i];

        if (!scan_operation_is_callable(partner) || partner->state->schema != call->state->schema ||
            !should_search_pair(pairing, call, partner))
            continue;

        g_autoptr(Trace) trace =
            operation_runner_run_serially(pairing->runner, call, nullptr, partner->state, nullptr);
        g_autoptr(Footprint) footprint = trace ? footprint_from_trace(trace) : nullptr;

        if (!footprint || !trace->writing_actors || trace->stuck_actors ||
            trace->process_results[0].status != 0 || !footprints_conflict(footprint, partner->footprint))
            continue;
        call->footprint = g_steal_pointer(&footprint);
        if (call->function_id != partner->function_id ||
            call->footprint->data_hash != partner->footprint->data_hash)
            search_pair(pairing, call, partner);
    }
    g_clear_pointer(&call->callable, callable_unref);
}

static void search_callable_operation(Pairing *pairing, ScanOperation *operation)
{
    release_old_callables(pairing);
    if (operation->is_early_exit) {
        search_early_exit_call(pairing, operation);
        return;
    }
    if (!record_footprint(pairing, operation)) {
        g_clear_pointer(&operation->callable, callable_unref);
        return;
    }
    search_with_itself(pairing, operation);
    if (pairing->has_migration)
        g_clear_pointer(&operation->callable, callable_unref);
    for (guint i = 0; i + 1 < pairing->searched->len; i++) {
        const ScanOperation *partner = pairing->searched->pdata[i];

        if (scan_operation_is_callable(partner)) {
            pairing_add_to_counter(pairing, COUNT_CALLABLE_PAIRS, hash_operations(partner, operation), 1);
            search_with_partner(pairing, partner, operation);
        }
    }
}

static bool has_script(const ScanOperation *operation)
{
    return operation->statements && operation->statements->len > 0 && !operation->overlaps_connections;
}

/* Searches the operations whose code could not be repeated, and the pairs that were not callable at one time.
 */
static void search_recordings(Pairing *pairing)
{
    const GPtrArray *operations = pairing->result->inventory->operations;

    for (guint i = 0; i < operations->len && !pairing_has_timed_out(pairing); i++) {
        ScanOperation *operation = operations->pdata[i];

        if (!operation->is_early_exit && !operation->footprint && operation->state && has_script(operation) &&
            record_footprint(pairing, operation))
            search_with_itself(pairing, operation);
    }
    for (guint i = 0; i < pairing->searched->len; i++) {
        const ScanOperation *operation = pairing->searched->pdata[i];

        for (guint j = 0; j < i && has_script(operation); j++) {
            const ScanOperation *partner = pairing->searched->pdata[j];

            if (has_script(partner) && pairing_add_to_counter(pairing, COUNT_CALLABLE_PAIRS,
                                                              hash_operations(partner, operation), 0) == 0)
                search_with_partner(pairing, partner, operation);
        }
    }
}

static void add_operation_notes(Pairing *pairing)
{
    ScanResult *result = pairing->result;
    int note_count = 0;

    for (guint i = 0; i < result->inventory->operations->len; i++) {
        const ScanOperation *operation = result->inventory->operations->pdata[i];
        g_autofree char *description = scan_operation_describe(operation);

        pairing->deferred_count += operation->is_deferred && has_finding(pairing, operation);
        if (operation->runs_code || operation->is_deferred || operation->is_early_exit ||
            (operation->footprint && !result->inventory->has_calls))
            continue;
        result->unsearched_count += !operation->footprint;
        if (result->interruption || note_count++ >= MAX_NOTES_OF_ONE_KIND)
            continue;
        if (operation->footprint)
            scan_result_add_note(
                result, "recorded_operation", "%s was searched only as recorded SQL: %s", description,
                operation->failure_reason ? operation->failure_reason : "its call cannot be repeated");
        else
            scan_result_add_note(result, "unsearched_operation", "%s was not searched: %s", description,
                                 operation->failure_reason ? operation->failure_reason
                                 : operation->is_reached   ? "its statements do not form one script"
                                                           : "the second run of the suite did not reach it");
    }
    if (pairing->deferred_count > 0)
        scan_result_add_note(
            result, "deferred",
            "further pairs of the functions that have a finding were left out; scan again after "
            "the fixes");
}

bool pairing_search_operations(const PairingOptions *options, ScanResult *result, GError **error)
{
    g_autoptr(GPtrArray) searched = g_ptr_array_new();
    g_autoptr(GHashTable) counts = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GArray) unfinished_pairs = g_array_new(FALSE, FALSE, sizeof(PendingPair));
    g_autoptr(GArray) unconfirmed_pairs = g_array_new(FALSE, FALSE, sizeof(PendingPair));
    g_autoptr(GError) suite_error = nullptr;
    Pairing pairing = {options,
                       result,
                       .searched = searched,
                       .unfinished_pairs = unfinished_pairs,
                       .unconfirmed_pairs = unconfirmed_pairs,
                       .counts = counts,
                       .round = 1,
                       .has_migration = runner_options_have_migration(&options->runner)};

    pairing.rerun = rerun_start(&options->suite, result->inventory->operations, result->inventory->has_calls,
                                options->runner.search.sandbox.deadline, error);
    if (!pairing.rerun)
        return false;
    pairing.runner = operation_runner_new(&options->runner);
    operation_runner_set_runs_code(pairing.runner, true);
    for (ScanOperation *operation;
         (operation = rerun_wait_for_operation(pairing.rerun)) && !pairing_has_timed_out(&pairing);)
        search_callable_operation(&pairing, operation);
    operation_runner_set_runs_code(pairing.runner, false);
    if (rerun_finish(g_steal_pointer(&pairing.rerun), &suite_error))
        search_recordings(&pairing);
    pairing_run_later_rounds(&pairing, &suite_error);
    operation_runner_free(pairing.runner);
    if (pairing.migration_error) {
        g_propagate_error(error, pairing.migration_error);
        return false;
    }
    if (suite_error && !g_error_matches(suite_error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT)) {
        g_propagate_error(error, g_steal_pointer(&suite_error));
        return false;
    }
    if (suite_error || pairing_has_timed_out(&pairing))
        result->interruption =
            g_strdup_printf("timed out after %g s (--timeout)", deadline_get_timeout_flag());
    add_operation_notes(&pairing);
    return true;
}
