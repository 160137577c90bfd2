#include "command/locks/snapshot/blocking_pids.h"

#include <stdlib.h>
#include <string.h>

constexpr int MAX_CALLS = 256;
constexpr int MAX_SAME_MODE_WAITERS_QUERIED = 64;
constexpr int MAX_REQUESTS_COPIED = 12000; /* in all calls: a few milliseconds of server time */

struct BlockingPids {
    GHashTable *blockers;       /* pid -> set of Backend */
    GHashTable *unchanged_pids; /* set of pids in the same transaction and wait as in the snapshot */
};

/* The waiters for one lock in one mode. */
typedef struct {
    const Lock *lock;
    LockMode mode;
    guint size;
} WaiterGroup;

typedef struct {
    GString *pids;
    guint call_count;
    guint copied_request_count;
} BlockingPidsQuery;

static bool is_within_budget(const BlockingPidsQuery *query, guint call_count, guint requests_per_call)
{
    return query->call_count + call_count <= MAX_CALLS &&
           query->copied_request_count + call_count * requests_per_call <= MAX_REQUESTS_COPIED;
}

static void add_pid(BlockingPidsQuery *query, int pid, guint request_count)
{
    if (!is_within_budget(query, 1, request_count))
        return;
    g_string_append_printf(query->pids, "%s%d", query->call_count++ ? "," : "", pid);
    query->copied_request_count += request_count;
}

static int compare_group_sizes(gconstpointer a, gconstpointer b)
{
    return (int)((const WaiterGroup *)a)->size - (int)((const WaiterGroup *)b)->size;
}

/* Order matters only between waiters that conflict. */
static void add_conflicting_groups(const Lock *lock, GArray *groups)
{
    guint sizes[LOCK_MODE_COUNT] = {0};

    for (guint i = 0; i < lock->queue->len; i++)
        sizes[((LockRequest *)lock->queue->pdata[i])->mode]++;
    for (LockMode mode = 0; mode < LOCK_MODE_COUNT; mode++) {
        /* The deadlock detector does not reorder waiters that all request the same mode, so the arrival order
         * can be wrong only for equal timestamps. */
        if (sizes[mode] == lock->queue->len && sizes[mode] > MAX_SAME_MODE_WAITERS_QUERIED)
            return;
        for (LockMode other = 0; sizes[mode] && other < LOCK_MODE_COUNT; other++) {
            if (sizes[other] > (other == mode) && lock_modes_conflict(mode, other)) {
                g_array_append_vals(groups, &(WaiterGroup){lock, mode, sizes[mode]}, 1);
                break;
            }
        }
    }
}

/* Small groups come first: one call gives the position of an ALTER TABLE among a thousand readers. */
static void add_pids_for_queue_order(const Snapshot *snapshot, BlockingPidsQuery *query)
{
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(WaiterGroup));

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++)
        add_conflicting_groups(snapshot_get_locks(snapshot)->pdata[i], groups);
    g_array_sort(groups, compare_group_sizes);
    for (guint i = 0; i < groups->len; i++) {
        const WaiterGroup *group = &g_array_index(groups, WaiterGroup, i);

        if (!is_within_budget(query, group->size, lock_count_requests(group->lock)))
            continue;
        for (guint j = 0; j < group->lock->queue->len; j++) {
            const LockRequest *wait = group->lock->queue->pdata[j];

            if (wait->mode == group->mode)
                add_pid(query, wait->pid, lock_count_requests(group->lock));
        }
    }
}

/* A backend whose pg_stat_activity columns the role may not read (`is_activity_hidden`) may be a parallel
 * worker. The only evidence is that pg_blocking_pids() reports its leader's pid instead of its own. */
static void add_pids_for_hidden_workers(const Snapshot *snapshot, BlockingPidsQuery *query)
{
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        if (!lock->queue->len)
            continue;

        const LockRequest *first = lock->queue->pdata[0];
        bool has_hidden_backend = first->backend->is_activity_hidden;

        for (guint j = 0; j < lock->holders->len; j++) {
            const LockRequest *held = lock->holders->pdata[j];

            has_hidden_backend |= held->backend->is_activity_hidden;
        }
        if (has_hidden_backend)
            add_pid(query, first->pid, lock_count_requests(lock));
        for (guint j = 0; j < lock->holders->len; j++) {
            const LockRequest *held = lock->holders->pdata[j];

            if (held->backend->is_activity_hidden && lock_requests_conflict(first, held))
                add_pid(query, held->pid, 1);
        }
    }
}

static void read_unchanged_pids(BlockingPids *blocking_pids, const Snapshot *snapshot, const PGresult *rows)
{
    g_autofree double *wait_start_times = g_new0(double, snapshot_get_backends(snapshot)->len);

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        for (guint j = 0; j < lock->queue->len; j++) {
            const LockRequest *wait = lock->queue->pdata[j];

            wait_start_times[snapshot_find_backend(snapshot, wait->pid)->index] =
                wait->wait_start_time ? wait->wait_start_time : -1;
        }
    }
    for (int row = 0; row < PQntuples(rows); row++) {
        Backend *backend = snapshot_find_backend(snapshot, query_get_int(rows, row, 0));

        if (backend &&
            (!backend->virtual_xid || strcmp(backend->virtual_xid, PQgetvalue(rows, row, 1)) == 0) &&
            wait_start_times[backend->index] == query_get_double(rows, row, 2))
            g_hash_table_add(blocking_pids->unchanged_pids, &backend->pid);
    }
}

static void read_blockers(BlockingPids *blocking_pids, const Snapshot *snapshot, const PGresult *rows)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        Backend *backend = snapshot_find_backend(snapshot, query_get_int(rows, row, 0));

        if (!g_hash_table_contains(blocking_pids->unchanged_pids, &backend->pid))
            continue;

        GHashTable *blockers = g_hash_table_new(nullptr, nullptr);

        for (char *cursor = PQgetvalue(rows, row, 1); *cursor;) {
            Backend *blocker = snapshot_find_backend(snapshot, strtol(cursor, &cursor, 10));

            if (blocker)
                g_hash_table_add(blockers, blocker);
        }
        g_hash_table_insert(blocking_pids->blockers, &backend->pid, blockers);
    }
}

BlockingPids *blocking_pids_fetch(const Snapshot *snapshot, MonitorConnection *connection)
{
    BlockingPids *blocking_pids = g_new0(BlockingPids, 1);
    g_autoptr(GString) pids = g_string_new(nullptr);
    BlockingPidsQuery query = {.pids = pids};

    blocking_pids->blockers =
        g_hash_table_new_full(g_int_hash, g_int_equal, nullptr, (GDestroyNotify)g_hash_table_unref);
    blocking_pids->unchanged_pids = g_hash_table_new(g_int_hash, g_int_equal);
    add_pids_for_queue_order(snapshot, &query);
    add_pids_for_hidden_workers(snapshot, &query);
    if (!query.call_count)
        return blocking_pids;

    g_autofree char *sql =
        g_strdup_printf("SELECT pid, array_to_string(pg_blocking_pids(pid), ' ')"
                        " FROM (SELECT DISTINCT unnest(ARRAY[%s])) AS queried (pid);"
                        "SELECT pid, virtualtransaction, date_part('epoch', max(waitstart)) FROM pg_locks"
                        " WHERE NOT granted OR locktype IN ('virtualxid', 'advisory') GROUP BY 1, 2",
                        pids->str);
    g_autoptr(GPtrArray) results = monitor_connection_query(connection, sql, nullptr);

    if (results) {
        read_unchanged_pids(blocking_pids, snapshot, results->pdata[1]);
        read_blockers(blocking_pids, snapshot, results->pdata[0]);
    }
    return blocking_pids;
}

void blocking_pids_free(BlockingPids *blocking_pids)
{
    g_hash_table_unref(blocking_pids->blockers);
    g_hash_table_unref(blocking_pids->unchanged_pids);
    g_free(blocking_pids);
}

GHashTable *blocking_pids_get_blockers(const BlockingPids *blocking_pids, int pid)
{
    return g_hash_table_lookup(blocking_pids->blockers, &pid);
}

bool blocking_pids_is_valid_for_lock(const BlockingPids *blocking_pids, const Lock *lock)
{
    for (guint i = 0; i < lock_count_requests(lock); i++) {
        const LockRequest *request = lock_get_request(lock, i);

        if (request->pid && !g_hash_table_contains(blocking_pids->unchanged_pids, &request->pid))
            return false;
    }
    return true;
}
