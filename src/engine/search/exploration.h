/* The loop of a search: takes tasks from an explorer, runs them, and returns their events to it. It starts
 * again with a new explorer whenever more must be observed. Private to this directory. */
#pragma once

#include "engine/search/search_state.h"
#include "engine/search/worker_pool.h"

typedef struct Exploration Exploration;

/* Borrows the first three. `max_count` is as in ExplorerOptions. */
[[nodiscard]] Exploration *exploration_new(Search *search, const TraceChecker *checker, WorkerPool *pool,
                                           ExplorerStrategy strategy, int max_count);
void exploration_free(Exploration *exploration);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exploration, exploration_free)

/* Continues until no schedule is left, which sets *is_complete, or until the search has used the share
 * `max_time_share` of its time. It is an error to exhaust all of the time or the runs. */
[[nodiscard]] bool exploration_run(Exploration *exploration, double max_time_share, bool *is_complete,
                                   GError **error);

ExplorerStatus exploration_get_status(const Exploration *exploration);
