#include "command/locks/snapshot/snapshot.h"

#include "sql/lexer.h"
#include "sql/mask.h"
#include "sql/quote.h"

struct Snapshot {
    SnapshotInfo info;
    int hidden_session_count;
    GPtrArray *backends; /* Backend */
    GPtrArray *locks;    /* Lock */
    GHashTable *by_pid;
    GPtrArray *results; /* PGresult */
};

static void backend_free(gpointer data)
{
    g_ptr_array_unref(((Backend *)data)->waits);
    g_free(data);
}

static void lock_free(gpointer data)
{
    g_ptr_array_unref(((Lock *)data)->holders);
    g_ptr_array_unref(((Lock *)data)->queue);
    g_free(data);
}

Snapshot *snapshot_new(const SnapshotInfo *info)
{
    Snapshot *snapshot = g_new0(Snapshot, 1);

    snapshot->info = *info;
    snapshot->backends = g_ptr_array_new_with_free_func(backend_free);
    snapshot->locks = g_ptr_array_new_with_free_func(lock_free);
    snapshot->results = g_ptr_array_new_with_free_func((GDestroyNotify)PQclear);
    snapshot->by_pid = g_hash_table_new(g_int_hash, g_int_equal);
    return snapshot;
}

void snapshot_free(Snapshot *snapshot)
{
    g_ptr_array_unref(snapshot->backends);
    g_ptr_array_unref(snapshot->locks);
    g_ptr_array_unref(snapshot->results);
    g_hash_table_unref(snapshot->by_pid);
    g_free(snapshot);
}

const SnapshotInfo *snapshot_get_info(const Snapshot *snapshot)
{
    return &snapshot->info;
}

GPtrArray *snapshot_get_backends(const Snapshot *snapshot)
{
    return snapshot->backends;
}

GPtrArray *snapshot_get_locks(const Snapshot *snapshot)
{
    return snapshot->locks;
}

int snapshot_get_hidden_session_count(const Snapshot *snapshot)
{
    return snapshot->hidden_session_count;
}

void snapshot_count_hidden_session(Snapshot *snapshot)
{
    snapshot->hidden_session_count++;
}

void snapshot_take_results(Snapshot *snapshot, GPtrArray *results)
{
    g_ptr_array_extend_and_steal(snapshot->results, results);
}

Backend *snapshot_add_backend(Snapshot *snapshot, int pid)
{
    Backend *backend = g_new0(Backend, 1);

    backend->pid = pid;
    backend->index = snapshot->backends->len;
    backend->waits = g_ptr_array_new();
    g_ptr_array_add(snapshot->backends, backend);
    if (pid)
        g_hash_table_insert(snapshot->by_pid, &backend->pid, backend);
    return backend;
}

Lock *snapshot_add_lock(Snapshot *snapshot, const char *type)
{
    static const char *const types[] = {[WAIT_ON_TRANSACTION] = "transactionid",
                                        [WAIT_ON_TUPLE] = "tuple",
                                        [WAIT_ON_RELATION] = "relation",
                                        [WAIT_ON_ADVISORY] = "advisory",
                                        [WAIT_ON_VIRTUAL_TRANSACTION] = "virtualxid"};
    Lock *lock = g_new0(Lock, 1);

    lock->type = type;
    for (guint kind = 0; kind < G_N_ELEMENTS(types); kind++) {
        if (g_strcmp0(type, types[kind]) == 0)
            lock->kind = kind;
    }
    lock->holders = g_ptr_array_new_with_free_func(g_free);
    lock->queue = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(snapshot->locks, lock);
    return lock;
}

void lock_add_request(LockRequest request)
{
    g_ptr_array_add(request.is_granted ? request.lock->holders : request.lock->queue,
                    g_memdup2(&request, sizeof request));
}

Backend *snapshot_find_backend(const Snapshot *snapshot, int pid)
{
    return g_hash_table_lookup(snapshot->by_pid, &pid);
}

double snapshot_get_age_seconds(const Snapshot *snapshot, double time)
{
    return time > 0 ? MAX(0, snapshot->info.now - time) : -1;
}

guint lock_count_requests(const Lock *lock)
{
    return lock->holders->len + lock->queue->len;
}

LockRequest *lock_get_request(const Lock *lock, guint index)
{
    g_assert(index < lock_count_requests(lock));

    guint holder_count = lock->holders->len;

    return index < holder_count ? lock->holders->pdata[index] : lock->queue->pdata[index - holder_count];
}

bool lock_requests_conflict(const LockRequest *wait, const LockRequest *other)
{
    return wait->backend != other->backend && lock_modes_conflict(wait->mode, other->mode);
}

bool lock_requests_include_backend(const GPtrArray *requests, const Backend *backend)
{
    for (guint i = 0; i < requests->len; i++) {
        if (((LockRequest *)requests->pdata[i])->backend == backend)
            return true;
    }
    return false;
}

bool lock_request_list_blockers(const LockRequest *wait, guint limit, GPtrArray *blockers)
{
    g_assert(!wait->is_granted);

    for (guint i = 0; i < wait->lock->holders->len + wait->position; i++) {
        LockRequest *other = lock_get_request(wait->lock, i);

        if (!lock_modes_conflict(wait->mode, other->mode))
            i += other->same_mode_count;
        if (!lock_requests_conflict(wait, other) || lock_requests_include_backend(blockers, other->backend))
            continue;
        if (blockers->len == limit)
            return false;
        g_ptr_array_add(blockers, other);
    }
    return true;
}

bool backend_is_idle_in_transaction(const Backend *backend)
{
    return backend->state && g_str_has_prefix(backend->state, "idle in transaction");
}

bool backend_is_running_concurrent_ddl(const Backend *backend)
{
    g_autoptr(GArray) tokens = sql_tokenize(backend->raw_query ? backend->raw_query : "");

    return g_strcmp0(backend->state, "active") == 0 &&
           sql_token_in(sql_token_get(tokens, 0), "create reindex drop alter") &&
           sql_tokens_find(tokens, "concurrently") > 0;
}

char *backend_format_query(const Backend *backend, bool show_values)
{
    return show_values ? sql_redact_passwords(backend->raw_query) : sql_mask_values(backend->raw_query);
}

char *snapshot_build_grant_statement(const Snapshot *snapshot)
{
    g_autofree char *role = sql_quote_name(snapshot->info.role);

    return g_strdup_printf("GRANT pg_read_all_stats TO %s;", role);
}
