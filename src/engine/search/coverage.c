/* Describes what a complete search has left out. */
#include "base/text.h"
#include "engine/search/search_state.h"

static const struct {
    CoverageGap gap;
    const char *kind;
    const char *message;
} gap_descriptions[] = {
    {GAP_TIMEOUTS, "timeouts",
     "a timeout ended a wait only if it was at most 100 ms, if the holder slept that long, or if no other "
     "actor could continue"},
    {GAP_PARALLEL_CONNECTIONS, "own_order",
     "statements that one program sent on several connections at once ran in one order among themselves"},
    {GAP_POLLING, "polls",
     "a polling loop was interleaved with the other actors only in its first iterations; a program's loop "
     "then waited "
     "until no other actor was runnable, so its retry limit was never reached"},
    {GAP_RANDOM, "random", "random() returned fixed series of values"},
    {GAP_ROLLOVER_POSITIONS, "clock",
     "a statement reads the clock more than 16 times, and a second, a day or another period ended only "
     "before each of the first 16"},
    {GAP_SERVICE, "service",
     "requests were interleaved only at their statements; a pool of one connection also exposes a "
     "transaction that is "
     "sent through the pool"},
    {GAP_WARM_UP, "warm_up",
     "the service's first requests, which are not checked, wrote with a statement that later requests did "
     "not send, "
     "perhaps because of a cache"},
    {GAP_BACKGROUND, "background",
     "the service's own statements, as from a poller or a heartbeat, were delayed until the end of each run; "
     "to check one against the requests, make its work an actor"},
    {GAP_OUTSIDE_WAIT, "outside_wait",
     "a program waited for another outside the server; only their statements were interleaved, and only the "
     "database was restored between runs"},
    {GAP_RECORDED, "recorded",
     "some orders were played back from the programs' recorded traffic; --no-recordings starts the programs "
     "for each"},
    {GAP_INFERRED_REQUEST, "guess",
     "a request blocked inside the service, probably on an exhausted connection pool; pgtangle did not "
     "control when it "
     "resumed, and attributed the next statement heuristically"},
};

/* Takes ownership of `message`. */
static void add_scope_line(Search *search, const char *kind, char *message)
{
    g_ptr_array_add(search->verdict.scope, g_memdup2(&(Note){kind, message}, sizeof(Note)));
}

void search_describe_scope(Search *search)
{
    guint permutation_count = search->verdict.scenario->permutations->len;

    if (permutation_count > 0)
        add_scope_line(
            search, "permutations",
            g_strdup_printf("only the %u listed permutation%s ran, with each statement as one step",
                            permutation_count, text_get_plural_suffix(permutation_count)));
    else if (!search->options.has_pauses)
        add_scope_line(search, "one_step", g_strdup("no statement was paused (--no-pauses)"));
    else if (search->options.max_pauses > 0)
        add_scope_line(search, "one_step",
                       g_strdup_printf("statements were paused at most %d time%s in a run (--max-pauses)",
                                       search->options.max_pauses,
                                       text_get_plural_suffix(search->options.max_pauses)));
    if (search->verdict.scenario->fault_kinds)
        add_scope_line(search, "faults", fault_search_describe_scope(search));
    if (search->options.limits_preemptions && permutation_count == 0)
        add_scope_line(
            search, "preemptions",
            g_strdup_printf("only schedules with at most %d preemption%s were searched (--max-preemptions)",
                            search->options.max_preemptions,
                            text_get_plural_suffix(search->options.max_preemptions)));
    if (search->is_partial)
        add_scope_line(search, "shard",
                       g_strdup_printf(
                           "this is part %u of %u of one search, which passes only if all parts do (--shard)",
                           search->options.shard.index + 1, search->options.shard.count));
    if (search->has_pruned_deadlocks)
        add_scope_line(
            search, "deadlock_rows",
            g_strdup(
                "two statements that deadlock were not made to conflict at each of their rows; check again "
                "once that is fixed"));
    for (guint i = 0; i < G_N_ELEMENTS(gap_descriptions); i++) {
        if (search->coverage_gaps & gap_descriptions[i].gap)
            add_scope_line(search, gap_descriptions[i].kind, g_strdup(gap_descriptions[i].message));
    }
}
