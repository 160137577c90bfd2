/* Runs queries on a background thread, one job at a time, so that the terminal stays responsive while the
 * server is not. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"

typedef struct {
    char *signal_statement; /* from backend_signal_build_statement(); nullptr for a lock analysis */
    LockAnalysis *analysis; /* the result of a lock analysis */
    GError *error;
} QueryJob;

void query_job_free(QueryJob *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QueryJob, query_job_free)

typedef struct QueryWorker QueryWorker;

/* The worker has exclusive use of `connection` until it is freed. The caller owns the worker. */
[[nodiscard]] QueryWorker *query_worker_new(MonitorConnection *connection, bool show_values);

/* Waits for the pending jobs, then frees the worker. */
void query_worker_free(QueryWorker *worker);

/* Queues a job that runs `signal_statement`, or a lock analysis if that is nullptr. */
void query_worker_submit(QueryWorker *worker, const char *signal_statement);
bool query_worker_is_busy(const QueryWorker *worker);

/* Returns a finished job, which the caller owns, or nullptr if none finishes within `timeout_us`. */
[[nodiscard]] QueryJob *query_worker_wait_for_result(QueryWorker *worker, GTimeSpan timeout_us);
