#include "command/locks/watch/query_worker.h"

#include "command/locks/analysis/backend_signal.h"

struct QueryWorker {
    MonitorConnection *connection;
    bool show_values;
    GThreadPool *thread;
    GAsyncQueue *finished_jobs;
    int pending_count;
};

void query_job_free(QueryJob *job)
{
    g_free(job->signal_statement);
    g_clear_pointer(&job->analysis, lock_analysis_free);
    g_clear_error(&job->error);
    g_free(job);
}

static void run_job(gpointer task, gpointer data)
{
    QueryJob *job = task;
    QueryWorker *worker = data;

    if (job->signal_statement)
        backend_signal_send(worker->connection, job->signal_statement, &job->error);
    else
        job->analysis = lock_analysis_run(worker->connection, worker->show_values, &job->error);
    g_async_queue_push(worker->finished_jobs, job);
}

QueryWorker *query_worker_new(MonitorConnection *connection, bool show_values)
{
    QueryWorker *worker = g_new0(QueryWorker, 1);

    worker->connection = connection;
    worker->show_values = show_values;
    worker->finished_jobs = g_async_queue_new_full((GDestroyNotify)query_job_free);
    worker->thread = g_thread_pool_new(run_job, worker, 1, TRUE, nullptr);
    return worker;
}

void query_worker_free(QueryWorker *worker)
{
    g_thread_pool_free(worker->thread, FALSE, TRUE);
    g_async_queue_unref(worker->finished_jobs);
    g_free(worker);
}

void query_worker_submit(QueryWorker *worker, const char *signal_statement)
{
    QueryJob *job = g_new0(QueryJob, 1);

    job->signal_statement = g_strdup(signal_statement);
    worker->pending_count++;
    g_thread_pool_push(worker->thread, job, nullptr);
}

bool query_worker_is_busy(const QueryWorker *worker)
{
    return worker->pending_count > 0;
}

QueryJob *query_worker_wait_for_result(QueryWorker *worker, GTimeSpan timeout_us)
{
    QueryJob *job = g_async_queue_timeout_pop(worker->finished_jobs, timeout_us);

    worker->pending_count -= job != nullptr;
    return job;
}
