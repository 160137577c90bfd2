/* Decides how a search uses its time. */
#include "engine/search/exploration.h"

/* A search that has used BOUNDED_SEARCH_START of its time may not finish. It then spends BOUNDED_SEARCH_SHARE
 * on the schedules with few preemptions, so that an incomplete verdict can state the bound that it has
 * covered. */
constexpr double BOUNDED_SEARCH_START = 2.0 / 3;
constexpr double BOUNDED_SEARCH_SHARE = 1.0 / 6;

/* Covers the bounds from 0 to `max_bound` in turn, each with every set of faults. Sets *covers_all if one of
 * them left out no schedule. */
static bool explore_bounds(Search *search, const TraceChecker *checker, WorkerPool *pool, int max_bound,
                           double max_time_share, bool *covers_all, GError **error)
{
    const GArray *fault_sets = fault_search_get_sets(search->fault_search);
    FaultSet current_faults = search->faults;
    bool is_complete = true;

    for (int bound = 0; bound <= max_bound && is_complete && !*covers_all; bound++) {
        bool has_reached_bound = false;

        for (guint i = 0; i < fault_sets->len && is_complete; i++) {
            search->faults = g_array_index(fault_sets, FaultSet, i);

            g_autoptr(Exploration) exploration =
                exploration_new(search, checker, pool, EXPLORE_PREEMPTIONS, bound);

            if (!exploration_run(exploration, max_time_share, &is_complete, error))
                return false;
            has_reached_bound |= exploration_get_status(exploration).has_reached_bound;
        }
        *covers_all = is_complete && !has_reached_bound;
        if (is_complete)
            search->verdict.preemption_bound = bound;
    }
    search->faults = current_faults;
    return true;
}

bool search_explore(Search *search, const TraceChecker *checker, GError **error)
{
    const SearchOptions *options = &search->options;
    g_autoptr(WorkerPool) pool =
        worker_pool_new(search->runner, options->create_driver ? nullptr : options->idle_jobs);
    bool is_complete = false;

    /* The call for the empty set of faults covers all sets. */
    if (options->limits_preemptions)
        return search->faults.count > 0 ||
               explore_bounds(search, checker, pool, options->max_preemptions, 1, &is_complete, error);

    bool reports_bound = options->reports_bound && !options->is_exhaustive && !search->has_explored_bounds;
    g_autoptr(Exploration) exploration =
        exploration_new(search, checker, pool, options->is_exhaustive ? EXPLORE_EXHAUSTIVE : EXPLORE_RACES,
                        options->max_pauses);
    bool is_successful =
        exploration_run(exploration, reports_bound ? BOUNDED_SEARCH_START : 1, &is_complete, error);

    if (is_successful && !is_complete) {
        search->has_explored_bounds = true;
        is_successful =
            explore_bounds(search, checker, pool, G_MAXINT - 1,
                           search_get_used_time_share(search) + BOUNDED_SEARCH_SHARE, &is_complete, error) &&
            (is_complete || exploration_run(exploration, 1, &is_complete, error));
    }
    search->has_pruned_deadlocks = exploration_get_status(exploration).has_pruned;
    search->is_partial |= exploration_get_status(exploration).skips_tasks;
    return is_successful;
}
