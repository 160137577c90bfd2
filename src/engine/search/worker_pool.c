#include "engine/search/worker_pool.h"

#include "engine/script/script_driver.h"

/* A run that diverges from its task's prefix is repeated up to this many times in all. */
constexpr int MAX_ATTEMPTS = 4;

struct WorkerPool {
    int *idle_jobs;
    Tracking tracking;
    GPtrArray *runners; /* the main one first */
    GPtrArray *clones;  /* the sandboxes of the others */
    int claimed_jobs;
};

typedef struct {
    const GPtrArray *tasks;
    RunOptions options;
    GPtrArray *traces;
    int next_index;
} Batch;

typedef struct {
    Batch *batch;
    Runner *runner;
    GThread *thread;
    GError *error;
} Worker;

WorkerPool *worker_pool_new(Runner *main_runner, int *idle_jobs)
{
    WorkerPool *pool = g_new(WorkerPool, 1);

    *pool = (WorkerPool){.idle_jobs = idle_jobs,
                         .runners = g_ptr_array_new(),
                         .clones = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_free)};
    g_ptr_array_add(pool->runners, main_runner);
    return pool;
}

void worker_pool_free(WorkerPool *pool)
{
    for (guint i = 1; i < pool->runners->len; i++)
        runner_free(pool->runners->pdata[i]);
    g_ptr_array_unref(pool->runners);
    g_ptr_array_unref(pool->clones);
    if (pool->claimed_jobs > 0)
        g_atomic_int_add(pool->idle_jobs, pool->claimed_jobs);
    g_free(pool);
}

static int claim_jobs(int *idle_jobs, int max_count)
{
    int idle_count = 0;

    do
        idle_count = g_atomic_int_get(idle_jobs);
    while (idle_count > 0 &&
           !g_atomic_int_compare_and_exchange(idle_jobs, idle_count, MAX(0, idle_count - max_count)));
    return CLAMP(idle_count, 0, max_count);
}

bool worker_pool_grow(WorkerPool *pool, guint max_count, GError **error)
{
    Runner *main_runner = pool->runners->pdata[0];
    int count = pool->idle_jobs && max_count > pool->runners->len
                    ? claim_jobs(pool->idle_jobs, (int)(max_count - pool->runners->len))
                    : 0;

    if (count == 0)
        return true;
    pool->claimed_jobs += count;
    runner_disconnect(main_runner);
    if (!sandbox_clone(runner_get_sandbox(main_runner), count, pool->clones, error))
        return false;
    for (guint i = pool->runners->len - 1; i < pool->clones->len; i++)
        g_ptr_array_add(pool->runners,
                        runner_new(pool->clones->pdata[i], script_driver_new(pool->clones->pdata[i])));
    worker_pool_set_tracking(pool, &pool->tracking);
    return true;
}

void worker_pool_set_tracking(WorkerPool *pool, const Tracking *tracking)
{
    pool->tracking = *tracking;
    for (guint i = 0; i < pool->runners->len; i++)
        runner_set_tracking(pool->runners->pdata[i], tracking);
}

static Move choose_task_move(void *task, const SchedulingPoint *point)
{
    if (point->trace->moves->len == 0)
        task_rewind(task);
    return task_choose_move(task, point->enabled);
}

static Trace *run_task(Runner *runner, Task *task, RunOptions options, GError **error)
{
    EventOptions event_options = *options.events;

    event_options.prescribed_event_count = task_get_prescribed_event_count(task);
    options.events = &event_options;
    options.choose = choose_task_move;
    options.context = task;
    for (int attempt = 1;; attempt++) {
        g_autoptr(Trace) trace = runner_run(runner, &options, error);

        if (!trace || attempt == MAX_ATTEMPTS || task_was_followed(task, trace->events))
            return g_steal_pointer(&trace);
    }
}

static gpointer run_worker(gpointer data)
{
    Worker *worker = data;
    Batch *batch = worker->batch;
    int task_count = (int)batch->tasks->len;

    for (int index = g_atomic_int_add(&batch->next_index, 1); index < task_count;
         index = g_atomic_int_add(&batch->next_index, 1)) {
        batch->traces->pdata[index] =
            run_task(worker->runner, batch->tasks->pdata[index], batch->options, &worker->error);
        if (worker->error) {
            server_explain_failure(runner_get_sandbox(worker->runner)->options.server, &worker->error);
            g_atomic_int_set(&batch->next_index, task_count);
        }
    }
    return nullptr;
}

static void unref_optional_trace(gpointer trace)
{
    if (trace)
        trace_unref(trace);
}

GPtrArray *worker_pool_run(WorkerPool *pool, const GPtrArray *tasks, RunOptions options, GError **error)
{
    g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func(unref_optional_trace);
    Batch batch = {tasks, options, traces, 0};
    guint count = MIN(pool->runners->len, tasks->len);
    g_autofree Worker *workers = g_new(Worker, count);
    bool has_failed = false;

    g_ptr_array_set_size(traces, (int)tasks->len);
    for (guint i = 0; i < count; i++) {
        workers[i] = (Worker){&batch, .runner = pool->runners->pdata[i]};
        workers[i].thread = i > 0 ? g_thread_new("worker", run_worker, &workers[i]) : nullptr;
    }
    run_worker(&workers[0]);
    for (guint i = 0; i < count; i++) {
        if (workers[i].thread)
            g_thread_join(workers[i].thread);
        if (workers[i].error)
            g_propagate_error(has_failed ? nullptr : error, workers[i].error);
        has_failed |= workers[i].error != nullptr;
    }
    return has_failed ? nullptr : g_steal_pointer(&traces);
}
