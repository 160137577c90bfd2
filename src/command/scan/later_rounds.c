/* Searches pairs again after the first round. A round is one pass over the pairs, with a limit on the runs of
 * each. A call can be repeated only while its suite runs, so each round runs the suite again. */
#include "base/text.h"
#include "command/scan/pairing_state.h"

/* Each round multiplies `max_runs` by this. A round repeats the runs of the previous one, which therefore are
 * a small part of it. */
constexpr int MAX_RUNS_GROWTH_FACTOR = 8;

/* A scan that fails anyway runs the suite for this many groups of unconfirmed pairs. */
constexpr int MAX_GROUPS_AFTER_FINDING = 4;

typedef struct {
    Pairing *pairing;
    bool is_confirmation; /* its pairs have an unconfirmed finding from their recorded SQL */
    int max_runs;         /* of each pair */
    int group_count;

    /* For the pairs that are searched with one run of the suite: */
    GArray *group;       /* PendingPair: those that have not been searched */
    GHashTable *reached; /* an operation of the inventory -> its copy, once this run has reached it */
} Round;

/* A scan that has a finding cannot pass, and the first schedules of a pair show most findings. */
static bool should_skip_later_rounds(const Pairing *pairing)
{
    return !pairing->options->runs_later_rounds_after_finding &&
           scan_result_count_findings(pairing->result, true) > 0;
}

static bool should_continue(const Round *round)
{
    return !pairing_has_timed_out(round->pairing) &&
           (!should_skip_later_rounds(round->pairing) ||
            (round->is_confirmation && round->group_count <= MAX_GROUPS_AFTER_FINDING));
}

/* `first` and `second` are the operations of `pair`, or their copies. */
static void search_again(const Round *round, PendingPair pair, const ScanOperation *first,
                         const ScanOperation *second)
{
    Pairing *pairing = round->pairing;

    if (pair.runs_code)
        scan_result_remove_candidates(pairing->result, pair.operations[0], pair.operations[1]);
    pairing->result->pair_count -= pair.is_counted;

    PairOutcome outcome = pairing_check_pair(pairing, first, second, round->max_runs);

    pair.run_count = outcome.run_count;
    pair.is_counted = false;
    if (outcome.is_unfinished)
        g_array_append_val(pairing->unfinished_pairs, pair);
}

/* This run's fixtures may differ from the earlier one's. A pair whose operations now get other row counts
 * must not count as searched. */
static bool can_search(Pairing *pairing, const ScanOperation *first, const ScanOperation *second)
{
    return scan_operation_is_callable(first) && scan_operation_is_callable(second) &&
           pairing_check_row_counts(pairing, second, second->state) &&
           (first == second || pairing_check_row_counts(pairing, first, second->state));
}

static void release_unused_callable(gpointer original, gpointer copy, gpointer group)
{
    const GArray *pairs = group;

    for (guint i = 0; i < pairs->len; i++) {
        const PendingPair *pair = &g_array_index(pairs, PendingPair, i);

        if (pair->operations[0] == original || pair->operations[1] == original)
            return;
    }
    g_clear_pointer(&((ScanOperation *)copy)->callable, callable_unref);
}

/* Searches the pairs whose other operation was reached before `operation`. */
static void search_reached_pairs(const Round *round, ScanOperation *operation)
{
    g_hash_table_insert(round->reached, (gpointer)operation->original, operation);
    for (guint i = round->group->len; i-- > 0 && should_continue(round);) {
        PendingPair pair = g_array_index(round->group, PendingPair, i);
        const ScanOperation *first = g_hash_table_lookup(round->reached, pair.operations[0]);
        const ScanOperation *second = g_hash_table_lookup(round->reached, pair.operations[1]);

        if (!first || !second || (first != operation && second != operation) ||
            !can_search(round->pairing, first, second))
            continue;
        g_array_remove_index(round->group, i);
        search_again(round, pair, first, second);
    }
    g_hash_table_foreach(round->reached, release_unused_callable, round->group);
}

/* The calls of two Node.js processes are never alive at once. Returns the process that a second, simultaneous
 * run of the suite must then keep suspended (the held process), or else 0. */
static pid_t get_held_process(const PendingPair *pair)
{
    pid_t first = pair->operations[0]->shared_process;
    pid_t second = pair->operations[1]->shared_process;

    return first == second ? 0 : first && second ? MIN(first, second) : MAX(first, second);
}

/* Starts the suite for copies of the group's operations: those in the held process, or the others. Sets
 * *operation_count to their number. */
static Rerun *start_suite(const Round *round, bool is_held, guint *operation_count, GError **error)
{
    const Pairing *pairing = round->pairing;
    g_autoptr(GPtrArray) copies = g_ptr_array_new();
    g_autoptr(GHashTable) originals = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < round->group->len; i++) {
        const PendingPair *pair = &g_array_index(round->group, PendingPair, i);
        pid_t held_process = get_held_process(pair);

        for (int actor = 0; actor < 2; actor++) {
            const ScanOperation *operation = pair->operations[actor];

            if ((held_process && operation->shared_process == held_process) == is_held &&
                g_hash_table_add(originals, (gpointer)operation))
                g_ptr_array_add(copies, scan_operation_copy(operation));
        }
    }
    g_ptr_array_extend(pairing->result->operation_copies, copies, nullptr, nullptr);
    *operation_count = copies->len;
    return rerun_start(&pairing->options->suite, copies, true,
                       pairing->options->runner.search.sandbox.deadline, error);
}

static bool search_with_suite(const Round *round, GError **error)
{
    guint operation_count = 0;
    Rerun *rerun = start_suite(round, false, &operation_count, error);

    if (!rerun)
        return false;
    for (ScanOperation *operation;
         (operation = rerun_wait_for_operation(rerun)) && !pairing_has_timed_out(round->pairing);)
        search_reached_pairs(round, operation);
    return rerun_finish(rerun, error);
}

static bool search_with_two_suites(const Round *round, GError **error)
{
    guint unreached_count = 0;
    Rerun *held_rerun = start_suite(round, true, &unreached_count, error);

    if (!held_rerun)
        return false;
    for (ScanOperation *operation; unreached_count > 0 && (operation = rerun_wait_for_operation(held_rerun));
         unreached_count--)
        g_hash_table_insert(round->reached, (gpointer)operation->original, operation);

    bool has_succeeded = unreached_count > 0 || search_with_suite(round, error);

    /* The suite runs to its end, so that it removes its own files. */
    rerun_wait_for_operation(held_rerun);
    return rerun_finish(held_rerun, has_succeeded ? error : nullptr) && has_succeeded;
}

/* Moves the first of `pairs`, and those that are searched in the same way, to the result. The caller owns it.
 */
static GArray *take_group(GArray *pairs)
{
    GArray *group = g_array_new(FALSE, FALSE, sizeof(PendingPair));
    PendingPair first = g_array_index(pairs, PendingPair, 0);

    for (guint i = pairs->len; i-- > 0;) {
        PendingPair pair = g_array_index(pairs, PendingPair, i);

        if (pair.runs_code == first.runs_code &&
            (!pair.runs_code || get_held_process(&pair) == get_held_process(&first))) {
            g_array_append_val(group, pair);
            g_array_remove_index(pairs, i);
        }
    }
    return group;
}

/* Removes the pairs that it searches from `round->group`. */
static void search_group(const Round *round, GError **suite_error)
{
    PendingPair first = g_array_index(round->group, PendingPair, 0);

    operation_runner_set_runs_code(round->pairing->runner, first.runs_code);
    if (first.runs_code) {
        (get_held_process(&first) ? search_with_two_suites : search_with_suite)(round, suite_error);
        return;
    }
    for (guint i = round->group->len; i-- > 0 && should_continue(round);) {
        PendingPair pair = g_array_index(round->group, PendingPair, i);

        g_array_remove_index(round->group, i);
        search_again(round, pair, pair.operations[0], pair.operations[1]);
    }
}

/* Empties `pairs`. */
static void run_round(Round *round, GArray *pairs, GError **suite_error)
{
    Pairing *pairing = round->pairing;

    pairing->round += pairs->len > 0;
    while (pairs->len > 0) {
        g_autoptr(GArray) group = take_group(pairs);
        g_autoptr(GHashTable) reached = g_hash_table_new(nullptr, nullptr);

        round->group = group;
        round->reached = reached;
        round->group_count++;
        if (!*suite_error && should_continue(round))
            search_group(round, suite_error);
        for (guint i = 0; i < group->len; i++) {
            const PendingPair *pair = &g_array_index(group, PendingPair, i);

            if (should_continue(round))
                pairing_record_interruption(pairing, pair->operations[0], pair->operations[1],
                                            "a further run of the suite did not repeat its calls");
            else if (!round->is_confirmation)
                g_array_append_vals(pairing->unfinished_pairs, pair, 1);
        }
    }
}

void pairing_run_later_rounds(Pairing *pairing, GError **suite_error)
{
    Round round = {pairing, .is_confirmation = true, .max_runs = pairing->options->first_round_runs};

    run_round(&round, pairing->unconfirmed_pairs, suite_error);
    round.is_confirmation = false;
    while (!*suite_error && pairing->unfinished_pairs->len > 0 && should_continue(&round)) {
        g_autoptr(GArray) pairs = g_array_copy(pairing->unfinished_pairs);

        g_array_set_size(pairing->unfinished_pairs, 0);
        round.max_runs = (int)MIN((gint64)round.max_runs * MAX_RUNS_GROWTH_FACTOR, G_MAXINT);
        run_round(&round, pairs, suite_error);
    }
    for (guint i = 0; i < pairing->unfinished_pairs->len; i++) {
        const PendingPair *pair = &g_array_index(pairing->unfinished_pairs, PendingPair, i);
        g_autofree char *reason = pair->run_count == 0
                                      ? g_strdup("it waits for a later round")
                                      : g_strdup_printf("it needs more than %d run%s", pair->run_count,
                                                        text_get_plural_suffix(pair->run_count));

        pairing_record_interruption(pairing, pair->operations[0], pair->operations[1], reason);
    }
    if (pairing->unfinished_pairs->len > 0 && should_skip_later_rounds(pairing))
        scan_result_add_note(pairing->result, "deferred_rounds",
                             "the unfinished pairs are searched further once there is no finding outside the "
                             "baseline, or if you give --max-runs");
}
