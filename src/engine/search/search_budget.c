/* Counts the runs of a search against its limits. */
#include "base/error.h"
#include "base/hash.h"
#include "engine/oracle/outcome.h"
#include "engine/search/search_state.h"

/* The first comparisons of key orders may take this part of the remaining time. */
constexpr int KEY_SAMPLE_TIME_DIVISOR = 3;

/* A finding may be a consequence of a refused connection, which makes the search an error. */
static bool report_new_findings(Search *search, GError **error)
{
    const Findings *findings = search->verdict.findings;
    bool has_failure = false;

    for (; search->reported_finding_count < findings->findings->len; search->reported_finding_count++) {
        Finding *finding = findings->findings->pdata[search->reported_finding_count];

        if (finding->is_note || !(finding->is_confirmed || search->options.skips_confirmation) ||
            findings_subsume(findings, finding))
            continue;
        if (!server_check_remote_access(search->sandbox->options.server, error))
            return false;
        if (search->options.report)
            search->options.report(search->options.listener, &search->verdict, finding);
        has_failure = true;
    }
    return !has_failure || !search->options.fails_fast ||
           error_set(error, TANGLE_ERROR_TIMEOUT, "omit --fail-fast to search for further findings",
                     "--fail-fast ends the search at the first finding");
}

bool search_check_trace(Search *search, const TraceChecker *checker, Trace *trace, GError **error)
{
    Verdict *verdict = &search->verdict;
    gint64 now = g_get_monotonic_time();

    verdict->run_count++;
    search->coverage_gaps |= trace->coverage_gaps;
    if (scenario_has_programs(verdict->scenario))
        key_order_add_run(&search->key_order, trace);
    else
        clock_uses_add_run(&search->clock_uses, trace);
    if (search->seed_sampler)
        seed_sampler_add_run(search->seed_sampler, trace);
    if (verdict->run_count == 1 && !search->options.schedule && !search->options.is_fix_trial &&
        !key_order_sample(&search->key_order, search->runner, INITIAL_KEY_COMPARISON_COUNT,
                          now + (search->options.sandbox.deadline - now) / KEY_SAMPLE_TIME_DIVISOR, error))
        return false;
    if (search->fault_search)
        fault_search_plan_sets(search->fault_search, trace);
    if (verdict->outcomes) {
        g_hash_table_add(
            verdict->outcomes,
            HASH_KEY(outcome_hash(trace, search->options.lists_classes ? &search->symmetry : &NO_SYMMETRY)));
        g_hash_table_add(verdict->final_states, HASH_KEY(outcome_hash_data(trace->diff)));
    }
    if (search->options.progress)
        search->options.progress(
            search->options.listener,
            (SearchProgress){verdict->run_count, findings_count_failing(verdict->findings),
                             search->preemption_count,
                             g_get_monotonic_time() - search->start_time - search->setup_duration_us});
    if (!search->key_order.sql || search->key_order_message)
        return trace_checker_check_long_deadlock(checker, trace, error) &&
               report_new_findings(search, error) && trace_checker_check(checker, trace, error) &&
               report_new_findings(search, error);

    /* The serial runs would have other key orders too. search.c continues with fixed hash seeds. */
    TraceChecker wait_checker = *checker;

    wait_checker.checks_only_waits = true;
    if (trace_checker_check(&wait_checker, trace, error) && report_new_findings(search, error))
        g_set_error_literal(error, RUN_ERROR, RUN_ERROR_INCOMPLETE, "the order of a program's keys varies");
    return false;
}

double search_get_used_time_share(const Search *search)
{
    gint64 start_time = search->start_time + search->setup_duration_us;

    return (double)(g_get_monotonic_time() - start_time) /
           (double)MAX(search->options.sandbox.deadline - start_time, 1);
}

guint search_count_remaining_runs(const Search *search, GError **error)
{
    int limit = search->options.max_runs;

    if (limit > 0 && search->verdict.run_count >= limit)
        return error_set(error, TANGLE_ERROR_TIMEOUT, "raise --max-runs, or omit it",
                         "search stopped at --max-runs=%d, with schedules still unexplored", limit);
    if (g_get_monotonic_time() >= search->options.sandbox.deadline)
        return error_set(error, TANGLE_ERROR_TIMEOUT, "raise --timeout", "timed out after %g s (--timeout)",
                         deadline_get_timeout_flag());
    return limit > 0 ? (guint)(limit - search->verdict.run_count) : G_MAXUINT;
}
