/* Searches one pair, and decides which of its findings are confirmed. */
#include "base/error.h"
#include "base/hash.h"
#include "command/common/progress.h"
#include "command/scan/footprint.h"
#include "command/scan/pairing_state.h"

guint pairing_add_to_counter(Pairing *pairing, Counter counter, guint64 key_hash, guint increment)
{
    gpointer key = HASH_KEY(hash_mix(counter, key_hash));
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(pairing->counts, key));

    if (increment > 0)
        g_hash_table_insert(pairing->counts, key, GUINT_TO_POINTER(count + increment));
    return count;
}

bool pairing_has_timed_out(const Pairing *pairing)
{
    return g_get_monotonic_time() >= pairing->options->runner.search.sandbox.deadline;
}

guint64 pairing_hash_functions(const ScanOperation *first, const ScanOperation *second)
{
    return hash_mix(MIN(first->function_id, second->function_id),
                    MAX(first->function_id, second->function_id));
}

void pairing_show_progress(const Pairing *pairing)
{
    const ScanResult *result = pairing->result;
    g_autofree char *progress_label =
        pairing->round > 1 ? g_strdup_printf("%d pairs, round %d", result->pair_count, pairing->round)
                           : g_strdup_printf("%d pairs, operation %d of %u", result->pair_count,
                                             result->operation_count, result->inventory->operations->len);

    progress_show(progress_label, result->run_count, scan_result_count_findings(result, true), nullptr);
}

bool pairing_has_finding(Pairing *pairing, const ScanOperation *first, const ScanOperation *second)
{
    return pairing_add_to_counter(pairing, COUNT_FINDINGS, pairing_hash_functions(first, second), 0) > 0;
}

bool pairing_check_row_counts(Pairing *pairing, const ScanOperation *operation, const DatabaseState *state)
{
    g_autoptr(Trace) trace =
        operation_runner_run_serially(pairing->runner, operation, nullptr, state, nullptr);
    g_autoptr(Footprint) footprint = trace ? footprint_from_trace(trace) : nullptr;

    return footprint && footprint->tags_hash == operation->footprint->tags_hash;
}

/* Recorded SQL is what the application sends only as long as it receives the results that it was recorded
 * with. */
static bool is_proved_by_recording(Pairing *pairing, const PairSearch *pair, const Finding *finding)
{
    const Violation *violation = &finding->violation;
    bool is_provable =
        violation->kind == FINDING_DEADLOCK || violation->migration_cause != MIGRATION_NO_CAUSE;
    int last_move =
        violation->step ? MIN(violation->step->last_move, finding->last_move) : finding->last_move;

    for (int actor = 0; actor < (pairing->has_migration ? 1 : 2) && is_provable; actor++) {
        g_autoptr(Trace) alone = operation_runner_run_serially(pairing->runner, pair->operations[actor],
                                                               nullptr, pair->state, nullptr);

        if (!alone || !trace_has_results_of_lone_run(finding->trace, actor, last_move, alone))
            return false;
    }
    return is_provable;
}

static bool have_same_rejection(const Trace *trace, int actor, const Trace *other, int other_actor)
{
    return g_strcmp0(trace->process_results[actor].error_output,
                     other->process_results[other_actor].error_output) == 0;
}

/* Two uses of a single-use token may leave the data of one use. The race then shows only in the calls'
 * results. */
static bool is_double_success(Pairing *pairing, const PairSearch *pair, const Finding *finding)
{
    if (!pair->runs_code || !finding->violation.is_results_only ||
        !have_same_rejection(finding->trace, 0, finding->trace, 1) ||
        finding->trace->writing_actors != (ACTOR_BIT(0) | ACTOR_BIT(1)) || finding->trace->faulted_actors ||
        pair->operations[0]->function_id != pair->operations[1]->function_id)
        return false;
    for (int first = 0; first < (pair->operations[0] == pair->operations[1] ? 1 : 2); first++) {
        g_autoptr(Trace) trace = operation_runner_run_serially(
            pairing->runner, pair->operations[first], pair->operations[!first], pair->state, nullptr);

        /* A function without a result returns null also when it succeeds. */
        if (!trace || !have_same_rejection(trace, 0, finding->trace, 0) ||
            have_same_rejection(trace, 0, trace, 1))
            return false;
    }
    return true;
}

/* Returns true if the pair has a finding that ends its search: a confirmed one that is not accepted. */
static bool add_findings(Pairing *pairing, PairSearch *pair, bool *has_candidate)
{
    const GPtrArray *findings = search_get_verdict(pair->search)->findings->findings;
    bool is_failing = false;

    for (guint i = 0; i < findings->len; i++) {
        Finding *finding = findings->pdata[i];

        if (is_double_success(pairing, pair, finding)) {
            g_free(finding->title);
            finding->title = g_strdup("anomaly, both calls succeed, and in a serial order one is refused");
            finding->is_note = false;
        }
        if (finding->is_note && !finding_is_unconfirmed(finding))
            continue;

        bool is_confirmed =
            finding->is_confirmed && (pair->runs_code || is_proved_by_recording(pairing, pair, finding));
        const ScanFinding *entry = scan_result_add_finding(pairing->result, pair, finding, is_confirmed);

        *has_candidate |= !is_confirmed && !entry->is_accepted && !entry->is_confirmed;
        is_failing |= is_confirmed && !entry->is_accepted && !pairing->options->finds_all;
    }
    pairing_add_to_counter(pairing, COUNT_FINDINGS,
                           pairing_hash_functions(pair->operations[0], pair->operations[1]), is_failing);
    *has_candidate &= !is_failing;
    return is_failing;
}

void pairing_record_interruption(Pairing *pairing, const ScanOperation *first, const ScanOperation *second,
                                 const char *reason)
{
    g_autofree char *first_text = scan_operation_describe(first);
    g_autofree char *second_text = first == second
                                       ? g_strdup(pairing->has_migration ? "the migration" : "itself")
                                       : scan_operation_describe(second);

    pairing->result->interrupted_count++;
    if (pairing_add_to_counter(pairing, COUNT_NOTES, pairing_hash_functions(first, second), 1) == 0 &&
        pairing->note_count++ < MAX_NOTES_OF_ONE_KIND && !pairing_has_timed_out(pairing))
        scan_result_add_note(pairing->result, "incomplete_pair",
                             "%s against %s was not searched to the end: %.*s", first_text, second_text,
                             (int)strcspn(reason, "\n"), reason);
}

/* Recorded SQL sends its INSERT even after its check has found the row. The duplicate key of a race then
 * occurs in the serial orders too, and is no finding. So such a pair is searched once more, with checks that
 * end the script. */
static PairSearch *search_pair(Pairing *pairing, const ScanOperation *first, const ScanOperation *second,
                               PairLimits limits, GError **error)
{
    g_autoptr(PairSearch) pair = operation_runner_search(pairing->runner, first, second, limits, error);
    const Verdict *verdict = pair ? search_get_verdict(pair->search) : nullptr;

    if (!pair || pair->runs_code || pairing->has_migration || verdict->interruption ||
        verdict->run_count < 2 || findings_count_failing(verdict->findings) > 0 ||
        !(first->footprint->absence_check || second->footprint->absence_check))
        return g_steal_pointer(&pair);
    pairing->result->run_count += verdict->run_count;
    limits.obeys_absence_checks = true;
    return operation_runner_search(pairing->runner, first, second, limits, error);
}

PairOutcome pairing_check_pair(Pairing *pairing, const ScanOperation *first, const ScanOperation *second,
                               int max_runs)
{
    ScanResult *result = pairing->result;
    g_autoptr(GError) error = nullptr;
    /* A pair with a function that has a finding usually repeats it, and the repetition is not reported. */
    PairLimits limits = {max_runs, .skips_shrinking = pairing_has_finding(pairing, first, first) ||
                                                      pairing_has_finding(pairing, second, second)};
    g_autoptr(PairSearch) pair = search_pair(pairing, first, second, limits, &error);

    if (!pair) {
        pairing_record_interruption(pairing, first, second, error->message);
        if (pairing->has_migration && result->pair_count == 0 && error->code == TANGLE_ERROR_INPUT)
            pairing->migration_error = g_steal_pointer(&error);
        return (PairOutcome){.has_conflict = true};
    }

    const Verdict *verdict = search_get_verdict(pair->search);
    PairOutcome outcome = {verdict->run_count, .has_conflict = verdict->run_count > 1};

    outcome.is_counted = add_findings(pairing, pair, &outcome.has_candidate) || !verdict->interruption;
    if (outcome.is_counted)
        result->pair_count++;
    else if (verdict->run_count >= limits.max_runs &&
             verdict->run_count < pairing->options->runner.search.max_runs)
        outcome.is_unfinished = true;
    else
        pairing_record_interruption(pairing, first, second, verdict->interruption);
    result->run_count += verdict->run_count;
    g_debug("%s and %s: %d runs, %d findings, %" G_GINT64_FORMAT " ms%s", first->name, second->name,
            verdict->run_count, findings_count_failing(verdict->findings), verdict->duration_us / 1000,
            outcome.is_unfinished ? ", unfinished" : "");
    pairing_show_progress(pairing);
    return outcome;
}
