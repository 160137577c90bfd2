#include "command/locks/snapshot/snapshot_read.h"

#include <stdlib.h>
#include <string.h>

#include "base/resource.h"
#include "command/locks/snapshot/lock_names.h"
#include "command/locks/snapshot/queue_order.h"

/* The results of data/live/snapshot.sql, and their columns. */
enum {
    RESULT_LOCKS,
    RESULT_ACTIVITY,
    RESULT_PREPARED,
    RESULT_DEADLOCKS,
    RESULT_SESSION
};
enum {
    LOCKS_PID,
    LOCKS_VIRTUAL_XID,
    LOCKS_MODE,
    LOCKS_GRANTED,
    LOCKS_WAIT_START,
    LOCKS_TYPE,
    LOCKS_TRANSACTION,
    LOCKS_FIRST_TAG_NUMBER
};
enum {
    ACTIVITY_PID,
    ACTIVITY_LEADER,
    ACTIVITY_USER,
    ACTIVITY_APPLICATION,
    ACTIVITY_DATABASE,
    ACTIVITY_XMIN,
    ACTIVITY_HAS_XID,
    ACTIVITY_TYPE,
    ACTIVITY_CLIENT,
    ACTIVITY_STATE,
    ACTIVITY_WAIT_EVENT,
    ACTIVITY_QUERY,
    ACTIVITY_BACKEND_START,
    ACTIVITY_TRANSACTION_START,
    ACTIVITY_STATE_CHANGE,
    ACTIVITY_SNAPSHOT_BLOCKERS
};
enum {
    PREPARED_XID,
    PREPARED_GID,
    PREPARED_OWNER,
    PREPARED_DATABASE,
    PREPARED_TIME
};

static const char VIRTUAL_XIDS_QUERY[] =
    "SELECT pid, virtualxid FROM pg_locks WHERE virtualxid = virtualtransaction";

/* Adds the backend if it is missing: it may have exited between the queries of pg_locks and pg_stat_activity.
 */
static Backend *ensure_backend(Snapshot *snapshot, int pid)
{
    Backend *backend = snapshot_find_backend(snapshot, pid);

    return backend ? backend : snapshot_add_backend(snapshot, pid);
}

static void read_activity(Snapshot *snapshot, const PGresult *rows)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        Backend *backend = ensure_backend(snapshot, query_get_int(rows, row, ACTIVITY_PID));

        backend->user = query_get_text(rows, row, ACTIVITY_USER);
        backend->application = query_get_text(rows, row, ACTIVITY_APPLICATION);
        backend->database = query_get_text(rows, row, ACTIVITY_DATABASE);
        backend->xmin = query_get_text(rows, row, ACTIVITY_XMIN);
        backend->has_xid = query_get_bool(rows, row, ACTIVITY_HAS_XID);
        backend->is_activity_hidden = PQgetisnull(rows, row, ACTIVITY_TYPE);
        if (backend->is_activity_hidden) {
            if (backend->user && backend->database)
                snapshot_count_hidden_session(snapshot);
            continue;
        }
        backend->type = query_get_text(rows, row, ACTIVITY_TYPE);
        backend->client = query_get_text(rows, row, ACTIVITY_CLIENT);
        backend->state = query_get_text(rows, row, ACTIVITY_STATE);
        backend->wait_event = query_get_text(rows, row, ACTIVITY_WAIT_EVENT);
        backend->raw_query =
            PQgetlength(rows, row, ACTIVITY_QUERY) ? query_get_text(rows, row, ACTIVITY_QUERY) : nullptr;
        backend->start_time = query_get_double(rows, row, ACTIVITY_BACKEND_START);
        backend->transaction_start_time = query_get_double(rows, row, ACTIVITY_TRANSACTION_START);
        backend->state_change_time = query_get_double(rows, row, ACTIVITY_STATE_CHANGE);
        /* A parallel apply worker has a leader too, but does not share its locks. */
        if (g_strcmp0(backend->type, "parallel worker") == 0 && query_get_text(rows, row, ACTIVITY_LEADER))
            backend->leader = ensure_backend(snapshot, query_get_int(rows, row, ACTIVITY_LEADER));
    }
}

/* SERIALIZABLE READ ONLY DEFERRABLE waits outside the lock manager. The wait is represented as a lock of type
 * "safe snapshot". */
static void read_snapshot_waits(Snapshot *snapshot, const PGresult *rows)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        if (!*PQgetvalue(rows, row, ACTIVITY_SNAPSHOT_BLOCKERS))
            continue;

        g_auto(GStrv) pids = g_strsplit(PQgetvalue(rows, row, ACTIVITY_SNAPSHOT_BLOCKERS), " ", -1);
        Backend *waiter = ensure_backend(snapshot, query_get_int(rows, row, ACTIVITY_PID));
        Lock *lock = snapshot_add_lock(snapshot, "safe snapshot");

        lock_add_request((LockRequest){waiter, lock, LOCK_SHARE, waiter->pid,
                                       .wait_start_time = waiter->state_change_time});
        for (char **pid = pids; *pid; pid++) {
            Backend *holder = ensure_backend(snapshot, strtol(*pid, nullptr, 10));

            lock_add_request((LockRequest){holder, lock, LOCK_EXCLUSIVE, holder->pid, .is_granted = true});
        }
    }
}

/* Returns a map from virtual transaction id to the Backend of a prepared transaction. Its rows in pg_locks
 * have no pid, so only that id associates them. The caller owns the map. */
static GHashTable *read_prepared(Snapshot *snapshot, const PGresult *rows, const PGresult *locks)
{
    g_autoptr(GHashTable) virtual_xid_by_xid = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTable *by_virtual_xid = g_hash_table_new(g_str_hash, g_str_equal);

    for (int row = 0; row < PQntuples(locks); row++) {
        if (PQgetisnull(locks, row, LOCKS_PID) &&
            strcmp(PQgetvalue(locks, row, LOCKS_TYPE), "transactionid") == 0)
            g_hash_table_insert(virtual_xid_by_xid, PQgetvalue(locks, row, LOCKS_TRANSACTION),
                                PQgetvalue(locks, row, LOCKS_VIRTUAL_XID));
    }
    for (int row = 0; row < PQntuples(rows); row++) {
        char *virtual_xid = g_hash_table_lookup(virtual_xid_by_xid, PQgetvalue(rows, row, PREPARED_XID));
        Backend *backend = snapshot_add_backend(snapshot, 0);

        backend->gid = query_get_text(rows, row, PREPARED_GID);
        backend->user = query_get_text(rows, row, PREPARED_OWNER);
        backend->database = query_get_text(rows, row, PREPARED_DATABASE);
        backend->state = "prepared";
        backend->state_change_time = query_get_double(rows, row, PREPARED_TIME);
        if (virtual_xid)
            g_hash_table_insert(by_virtual_xid, virtual_xid, backend);
    }
    return by_virtual_xid;
}

static Lock *ensure_lock(Snapshot *snapshot, GHashTable *by_tag, GString *tag, const PGresult *rows, int row)
{
    g_string_truncate(tag, 0);
    for (int column = LOCKS_TYPE; column < PQnfields(rows); column++)
        g_string_append_c(g_string_append(tag, PQgetvalue(rows, row, column)), ' ');

    Lock *lock = g_hash_table_lookup(by_tag, tag->str);

    if (!lock) {
        lock = snapshot_add_lock(snapshot, PQgetvalue(rows, row, LOCKS_TYPE));

        guint32 *numbers[] = {&lock->database, &lock->relation,  &lock->page,         &lock->tuple,
                              &lock->class_id, &lock->object_id, &lock->object_sub_id};

        for (guint i = 0; i < G_N_ELEMENTS(numbers); i++)
            *numbers[i] = query_get_int(rows, row, LOCKS_FIRST_TAG_NUMBER + i);
        lock->transaction = query_get_text(rows, row, LOCKS_TRANSACTION);
        g_hash_table_insert(by_tag, g_strdup(tag->str), lock);
    }
    return lock;
}

static void read_locks(Snapshot *snapshot, const PGresult *rows, GHashTable *prepared)
{
    g_autoptr(GHashTable) by_tag = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GString) tag = g_string_new(nullptr);

    for (int row = 0; row < PQntuples(rows); row++) {
        const char *virtual_xid = PQgetvalue(rows, row, LOCKS_VIRTUAL_XID);
        int pid = query_get_int(rows, row, LOCKS_PID);
        Backend *backend = pid ? ensure_backend(snapshot, pid) : g_hash_table_lookup(prepared, virtual_xid);

        if (!backend)
            continue; /* a prepared transaction that has just ended */
        backend->virtual_xid = virtual_xid;
        lock_add_request((LockRequest){.backend = backend,
                                       .lock = ensure_lock(snapshot, by_tag, tag, rows, row),
                                       .mode = lock_mode_parse(PQgetvalue(rows, row, LOCKS_MODE)),
                                       .pid = pid,
                                       .is_granted = query_get_bool(rows, row, LOCKS_GRANTED),
                                       .wait_start_time = query_get_double(rows, row, LOCKS_WAIT_START)});
    }
}

/* The key is a relation lock or a tuple lock: both identify the database and the relation. */
static guint hash_relation(gconstpointer lock)
{
    return ((const Lock *)lock)->relation;
}

static gboolean is_same_relation(gconstpointer a, gconstpointer b)
{
    const Lock *x = a;
    const Lock *y = b;

    return x->relation == y->relation && x->database == y->database;
}

static void link_tuple_locks_to_tables(Snapshot *snapshot)
{
    g_autoptr(GHashTable) tables = g_hash_table_new(hash_relation, is_same_relation);

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        if (((Lock *)snapshot_get_locks(snapshot)->pdata[i])->kind == WAIT_ON_RELATION)
            g_hash_table_add(tables, snapshot_get_locks(snapshot)->pdata[i]);
    }
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        if (lock->kind == WAIT_ON_TUPLE)
            lock->table = g_hash_table_lookup(tables, lock);
    }
}

/* Sets each backend's waits and tuple lock. The queues must already be sorted. */
static void link_waits_to_backends(Snapshot *snapshot)
{
    g_autoptr(GPtrArray) no_blockers = g_ptr_array_new();

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        for (guint j = lock->queue->len; j > 1; j--) {
            const LockRequest *next = lock->queue->pdata[j - 1];
            LockRequest *wait = lock->queue->pdata[j - 2];

            wait->same_mode_count = wait->mode == next->mode ? next->same_mode_count + 1 : 0;
        }
        for (guint j = 0; j < lock->queue->len; j++) {
            LockRequest *wait = lock->queue->pdata[j];

            wait->position = j;
            /* A wait with no blocker is about to be granted, and is omitted. */
            if (!lock_request_list_blockers(wait, 0, no_blockers))
                g_ptr_array_add(wait->backend->waits, wait);
        }
        for (guint j = 0; lock->kind == WAIT_ON_TUPLE && j < lock->holders->len; j++) {
            LockRequest *held = lock->holders->pdata[j];

            held->backend->tuple_lock = held;
        }
    }
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        Backend *backend = snapshot_get_backends(snapshot)->pdata[i];

        if (backend->leader)
            backend->leader->worker_count++;
    }
}

/* The snapshot has no pg_locks row, and so no virtual transaction id, for a leader that is involved only
 * through its workers' locks, or for the participants in a wait for a safe snapshot. */
static void read_missing_virtual_xids(Snapshot *snapshot, MonitorConnection *connection)
{
    bool has_missing_xid = false;

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        for (guint j = 0; j < lock_count_requests(lock); j++)
            has_missing_xid |= !lock_get_request(lock, j)->backend->virtual_xid;
    }

    GPtrArray *results =
        has_missing_xid ? monitor_connection_query(connection, VIRTUAL_XIDS_QUERY, nullptr) : nullptr;

    for (int row = 0; results && row < PQntuples(results->pdata[0]); row++) {
        Backend *backend = snapshot_find_backend(snapshot, query_get_int(results->pdata[0], row, 0));

        if (backend && !backend->virtual_xid)
            backend->virtual_xid = query_get_text(results->pdata[0], row, 1);
    }
    if (results)
        snapshot_take_results(snapshot, results);
}

Snapshot *snapshot_read(MonitorConnection *connection, GError **error)
{
    GPtrArray *results = monitor_connection_query(connection, resource_get_text("live/snapshot.sql"), error);

    if (!results)
        return nullptr;

    const PGresult *locks = results->pdata[RESULT_LOCKS];
    const PGresult *session = results->pdata[RESULT_SESSION];
    Snapshot *snapshot = snapshot_new(&(SnapshotInfo){.now = query_get_double(session, 0, 0),
                                                      .role = query_get_text(session, 0, 1),
                                                      .database = query_get_text(session, 0, 2),
                                                      .max_query_bytes = query_get_int(session, 0, 3),
                                                      .database_oid = query_get_int(session, 0, 4),
                                                      .deadlocks = results->pdata[RESULT_DEADLOCKS]});

    read_activity(snapshot, results->pdata[RESULT_ACTIVITY]);

    g_autoptr(GHashTable) prepared = read_prepared(snapshot, results->pdata[RESULT_PREPARED], locks);

    read_locks(snapshot, locks, prepared);
    queue_order_resolve(snapshot, connection);
    read_snapshot_waits(snapshot, results->pdata[RESULT_ACTIVITY]);
    link_waits_to_backends(snapshot);
    link_tuple_locks_to_tables(snapshot);
    snapshot_take_results(snapshot, results);
    read_missing_virtual_xids(snapshot, connection);
    lock_names_read(snapshot, connection);
    return snapshot;
}
