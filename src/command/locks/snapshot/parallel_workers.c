#include "command/locks/snapshot/parallel_workers.h"

/* A backend is hidden if the connected role may not read its pg_stat_activity.leader_pid. This uses only the
 * columns that every role can see: a worker inherits the user, database and application name
 * from its leader, and has no transaction id. */
static bool may_be_worker_of(const Backend *worker, const Backend *leader)
{
    return worker != leader && worker->is_activity_hidden && leader->is_activity_hidden && !worker->leader &&
           !leader->leader && !worker->has_xid && g_strcmp0(worker->user, leader->user) == 0 &&
           g_strcmp0(worker->database, leader->database) == 0 &&
           g_strcmp0(worker->application, leader->application) == 0;
}

/* Returns the most likely leader of `worker` among `blockers`, or nullptr. `excluded` is a set of Backend to
 * skip, or nullptr. */
static Backend *find_leader(const Backend *worker, GHashTable *blockers, GHashTable *excluded)
{
    GHashTableIter iterator;
    gpointer blocker;
    Backend *leader = nullptr;

    g_hash_table_iter_init(&iterator, blockers);
    while (g_hash_table_iter_next(&iterator, &blocker, nullptr)) {
        if (!may_be_worker_of(worker, blocker) || (excluded && g_hash_table_contains(excluded, blocker)))
            continue;
        if (!leader || g_strcmp0(worker->xmin, ((Backend *)blocker)->xmin) == 0)
            leader = blocker;
    }
    return leader;
}

/* pg_blocking_pids() reports leaders only. A conflicting holder that it omits is therefore a worker. So is a
 * waiter that it omits while it reports a backend with no request on `lock`. */
static void find_blocking_workers(const Lock *lock, const BlockingPids *blocking_pids)
{
    g_autoptr(GHashTable) requesters = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < lock_count_requests(lock); i++)
        g_hash_table_add(requesters, lock_get_request(lock, i)->backend);
    for (guint i = 0; i < lock->queue->len; i++) {
        const LockRequest *wait = lock->queue->pdata[i];
        GHashTable *blockers = blocking_pids_get_blockers(blocking_pids, wait->pid);

        for (guint j = 0; blockers && j < lock->holders->len + i; j++) {
            const LockRequest *other = lock_get_request(lock, j);
            Backend *backend = other->backend;

            if (backend->is_activity_hidden && !backend->leader && lock_requests_conflict(wait, other) &&
                !g_hash_table_contains(blockers, backend))
                backend->leader = find_leader(backend, blockers, other->is_granted ? nullptr : requesters);
        }
    }
}

/* A backend that has blockers but no waiting request is the leader of a worker that waits for those blockers.
 */
static void find_waiting_worker(const Snapshot *snapshot, const BlockingPids *blocking_pids, Backend *leader)
{
    GHashTable *blockers = blocking_pids_get_blockers(blocking_pids, leader->pid);
    Backend *worker = nullptr;

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];
        bool blocks_leader = false;

        for (guint j = 0; j < lock_count_requests(lock); j++) {
            const LockRequest *request = lock_get_request(lock, j);
            Backend *backend = request->backend;

            if (!request->is_granted && (backend == leader || backend->leader == leader))
                return;
            if (!request->is_granted && blocks_leader && may_be_worker_of(backend, leader) &&
                blocking_pids_is_valid_for_lock(blocking_pids, lock) &&
                (!worker || g_strcmp0(backend->xmin, leader->xmin) == 0))
                worker = backend;
            blocks_leader |= g_hash_table_contains(blockers, backend);
        }
    }
    if (worker)
        worker->leader = leader;
}

static void find_hidden_workers(const Snapshot *snapshot, const BlockingPids *blocking_pids)
{
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        if (lock->queue->len && blocking_pids_is_valid_for_lock(blocking_pids, lock))
            find_blocking_workers(lock, blocking_pids);
    }
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        Backend *backend = snapshot_get_backends(snapshot)->pdata[i];
        GHashTable *blockers = blocking_pids_get_blockers(blocking_pids, backend->pid);

        if (backend->is_activity_hidden && !backend->leader && blockers && g_hash_table_size(blockers))
            find_waiting_worker(snapshot, blocking_pids, backend);
    }
}

/* A wait that began and ended between two queries can look like a worker's wait, so an inferred leader is
 * kept only if a second query also finds one. */
static void confirm_hidden_workers(const Snapshot *snapshot, MonitorConnection *connection)
{
    g_autoptr(GHashTable) inferred_leaders = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        Backend *backend = snapshot_get_backends(snapshot)->pdata[i];

        if (backend->is_activity_hidden && backend->leader)
            g_hash_table_insert(inferred_leaders, backend, g_steal_pointer(&backend->leader));
    }
    if (!g_hash_table_size(inferred_leaders))
        return;

    g_autoptr(BlockingPids) second_result = blocking_pids_fetch(snapshot, connection);

    find_hidden_workers(snapshot, second_result);
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        Backend *backend = snapshot_get_backends(snapshot)->pdata[i];

        if (backend->is_activity_hidden && !g_hash_table_contains(inferred_leaders, backend))
            backend->leader = nullptr;
    }
}

/* Keeps only the first wait of each parallel group, because its members do not block each other. */
static void reassign_requests_to_leaders(Lock *lock)
{
    g_autoptr(GHashTable) waiting_backends = lock->queue->len ? g_hash_table_new(nullptr, nullptr) : nullptr;

    for (guint i = 0; i < lock_count_requests(lock); i++) {
        LockRequest *request = lock_get_request(lock, i);

        while (request->backend->leader)
            request->backend = request->backend->leader;
        if (!request->is_granted && !g_hash_table_add(waiting_backends, request->backend))
            g_ptr_array_remove_index(lock->queue, i-- - lock->holders->len);
    }
}

void parallel_workers_merge(Snapshot *snapshot, const BlockingPids *blocking_pids,
                            MonitorConnection *connection)
{
    if (snapshot_get_hidden_session_count(snapshot)) {
        find_hidden_workers(snapshot, blocking_pids);
        confirm_hidden_workers(snapshot, connection);
    }
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++)
        reassign_requests_to_leaders(snapshot_get_locks(snapshot)->pdata[i]);
}
