/* Runs a batch of tasks, in parallel once there are workers. Each worker has a thread and a server of its
 * own. */
#pragma once

#include "engine/dpor/explorer.h"
#include "engine/scheduler/runner.h"

typedef struct WorkerPool WorkerPool;

/* Borrows `main_runner`. Workers are taken from, and returned to, the count `idle_jobs`; nullptr for none. */
[[nodiscard]] WorkerPool *worker_pool_new(Runner *main_runner, int *idle_jobs);
void worker_pool_free(WorkerPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WorkerPool, worker_pool_free)

/* Adds workers for the idle jobs, up to `max_count` runners in all. That restarts the main runner's server.
 */
[[nodiscard]] bool worker_pool_grow(WorkerPool *pool, guint max_count, GError **error);

/* As runner_set_tracking(), for all present and future runners. */
void worker_pool_set_tracking(WorkerPool *pool, const Tracking *tracking);

/* Returns the trace of each task, which the array owns, or nullptr after an error. `options.events` must be
 * set. */
[[nodiscard]] GPtrArray *worker_pool_run(WorkerPool *pool, const GPtrArray *tasks, RunOptions options,
                                         GError **error);
