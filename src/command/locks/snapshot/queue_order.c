#include "command/locks/snapshot/queue_order.h"

#include "command/locks/snapshot/blocking_pids.h"
#include "command/locks/snapshot/parallel_workers.h"

typedef struct {
    LockRequest *wait;
    GHashTable *blockers;   /* from pg_blocking_pids(), or nullptr */
    unsigned blocked_modes; /* bit mask of the modes that conflict with the modes it already holds */
    bool is_sorted;
} Waiter;

typedef struct {
    GPtrArray *waiters;     /* Waiter, in the order of arrival */
    GPtrArray *constrained; /* Waiter with `blockers` or `blocked_modes`: only these can move ahead */
    GPtrArray *queue;
    guint sorted_count;
} QueueSort;

/* An unknown time sorts last: waitstart is null for a wait that has only just begun. */
static int compare_times(double a, double b)
{
    return a == b ? 0 : !a || (b && a > b) ? 1 : -1;
}

static int compare_wait_start_times(gconstpointer a, gconstpointer b)
{
    return compare_times((*(LockRequest *const *)a)->wait_start_time,
                         (*(LockRequest *const *)b)->wait_start_time);
}

static int compare_holders(gconstpointer a, gconstpointer b)
{
    const LockRequest *x = *(LockRequest *const *)a;
    const LockRequest *y = *(LockRequest *const *)b;
    int by_age = compare_times(x->backend->transaction_start_time, y->backend->transaction_start_time);

    return by_age ? by_age : x->pid != y->pid ? x->pid - y->pid : (int)y->mode - (int)x->mode;
}

static bool is_ahead(const Waiter *a, const Waiter *b)
{
    bool holds_conflicting_mode = a->blocked_modes & 1U << b->wait->mode;

    if (!lock_requests_conflict(a->wait, b->wait))
        return holds_conflicting_mode && !a->blockers;
    if (a->blockers && !(b->blocked_modes & 1U << a->wait->mode))
        return !g_hash_table_contains(a->blockers, b->wait->backend);
    if (b->blockers && !holds_conflicting_mode)
        return g_hash_table_contains(b->blockers, a->wait->backend);
    return holds_conflicting_mode;
}

/* One step of a topological sort: appends the waiters that must precede `waiter`, then `waiter`.
 * Unconstrained waiters keep their arrival order. */
static void append_waiter(QueueSort *sort, Waiter *waiter)
{
    const GPtrArray *candidates = waiter->blockers ? sort->waiters : sort->constrained;

    waiter->is_sorted = true;
    for (guint i = 0; i < candidates->len; i++) {
        Waiter *candidate = candidates->pdata[i];

        if (!candidate->is_sorted && is_ahead(candidate, waiter))
            append_waiter(sort, candidate);
    }
    sort->queue->pdata[sort->sorted_count++] = waiter->wait;
}

static void sort_queue(Lock *lock, const BlockingPids *blocking_pids)
{
    g_autoptr(GPtrArray) waiters = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) constrained = g_ptr_array_new();
    g_autoptr(GHashTable) by_backend = g_hash_table_new(nullptr, nullptr);
    QueueSort sort = {waiters, constrained, lock->queue, 0};
    bool has_valid_result = blocking_pids_is_valid_for_lock(blocking_pids, lock);

    for (guint i = 0; i < lock->queue->len; i++) {
        Waiter *waiter = g_new0(Waiter, 1);

        waiter->wait = lock->queue->pdata[i];
        waiter->blockers =
            has_valid_result ? blocking_pids_get_blockers(blocking_pids, waiter->wait->pid) : nullptr;
        g_ptr_array_add(waiters, waiter);
        g_hash_table_insert(by_backend, waiter->wait->backend, waiter);
    }
    for (guint i = 0; i < lock->holders->len; i++) {
        const LockRequest *held = lock->holders->pdata[i];
        Waiter *waiter = g_hash_table_lookup(by_backend, held->backend);

        for (LockMode mode = 0; waiter && mode < LOCK_MODE_COUNT; mode++)
            waiter->blocked_modes |= (unsigned)lock_modes_conflict(held->mode, mode) << mode;
    }
    for (guint i = 0; i < waiters->len; i++) {
        Waiter *waiter = waiters->pdata[i];

        if (waiter->blockers || waiter->blocked_modes)
            g_ptr_array_add(constrained, waiter);
    }
    for (guint i = 0; i < waiters->len; i++) {
        if (!((Waiter *)waiters->pdata[i])->is_sorted)
            append_waiter(&sort, waiters->pdata[i]);
    }
}

void queue_order_resolve(Snapshot *snapshot, MonitorConnection *connection)
{
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++)
        g_ptr_array_sort(((Lock *)snapshot_get_locks(snapshot)->pdata[i])->queue, compare_wait_start_times);

    g_autoptr(BlockingPids) blocking_pids = blocking_pids_fetch(snapshot, connection);

    parallel_workers_merge(snapshot, blocking_pids, connection);
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        g_ptr_array_sort(lock->holders, compare_holders);
        if (lock->queue->len > 1)
            sort_queue(lock, blocking_pids);
    }
}
