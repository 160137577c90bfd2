#include "command/locks/snapshot/lock_names.h"

#include "waitgraph/wait_format.h"

#include <string.h>

/* These functions read the catalog caches and do not open or lock a user relation. */
static const char NAMES_QUERY[] =
    "SET LOCAL lock_timeout = '200ms';"
    "SELECT n, CASE WHEN relation = 0 THEN pg_describe_object(class_id, object_id, sub_id)"
    "               ELSE nullif(relation::regclass::text, relation::text) END"
    " FROM (VALUES %s) AS locks (n, relation, class_id, object_id, sub_id)";

void lock_names_read(Snapshot *snapshot, MonitorConnection *connection)
{
    g_autoptr(GString) values = g_string_new(nullptr);

    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        if (lock->database && lock->database != snapshot_get_info(snapshot)->database_oid)
            continue;
        if (lock->relation || strcmp(lock->type, "object") == 0)
            g_string_append_printf(values, "%s(%u, '%u'::oid, '%u'::oid, '%u'::oid, %d)",
                                   values->len ? "," : "", i, lock->relation, lock->class_id, lock->object_id,
                                   (int)lock->object_sub_id);
    }
    if (!values->len)
        return;

    g_autofree char *sql = g_strdup_printf(NAMES_QUERY, values->str);
    GPtrArray *results = monitor_connection_query(connection, sql, nullptr);

    if (!results)
        return;
    for (int row = 0; row < PQntuples(results->pdata[0]); row++) {
        Lock *lock = snapshot_get_locks(snapshot)->pdata[query_get_int(results->pdata[0], row, 0)];

        lock->name = query_get_text(results->pdata[0], row, 1);
        if (lock->name && g_str_has_prefix(lock->name, "public."))
            lock->name += strlen("public.");
    }
    snapshot_take_results(snapshot, results);
}

const LockRequest *lock_request_get_reported_request(const LockRequest *wait)
{
    return wait->lock->kind == WAIT_ON_TRANSACTION && wait->backend->tuple_lock ? wait->backend->tuple_lock
                                                                                : wait;
}

char *lock_format_relation(const Lock *lock)
{
    if (!lock->relation)
        return nullptr;
    return lock->name ? g_strdup(lock->name) : g_strdup_printf("relation %u", lock->relation);
}

char *lock_format_advisory_key(const Lock *lock)
{
    return wait_format_advisory_key((guint64)lock->class_id << 32 | lock->object_id, lock->object_sub_id);
}

static char *describe_other_lock(const Lock *lock, const char *relation)
{
    if (strcmp(lock->type, "object") == 0)
        return lock->name ? g_strdup(lock->name)
                          : g_strdup_printf("object %u of class %u", lock->object_id, lock->class_id);
    if (strcmp(lock->type, "page") == 0)
        return g_strdup_printf("page %u of %s", lock->page, relation);
    if (strcmp(lock->type, "extend") == 0)
        return g_strdup_printf("the extension of %s", relation);
    if (strcmp(lock->type, "spectoken") == 0)
        return g_strdup("a speculative insertion");
    return g_strdup_printf("a %s%s", lock->type, strcmp(lock->type, "safe snapshot") == 0 ? "" : " lock");
}

char *lock_describe(const Lock *lock, bool show_values)
{
    g_autofree char *relation = lock_format_relation(lock);
    g_autofree char *key = lock->kind == WAIT_ON_ADVISORY ? lock_format_advisory_key(lock) : nullptr;

    switch (lock->kind) {
    case WAIT_ON_RELATION:
        return g_steal_pointer(&relation);
    case WAIT_ON_TUPLE:
        return g_strdup_printf("row (%u,%u) of %s", lock->page, lock->tuple, relation);
    case WAIT_ON_TRANSACTION:
        return g_strdup_printf("transaction %s", lock->transaction);
    case WAIT_ON_VIRTUAL_TRANSACTION:
        return g_strdup_printf("virtual transaction %s", lock->transaction);
    case WAIT_ON_ADVISORY:
        if (!show_values)
            return g_strdup("an advisory lock");
        return g_strdup_printf(lock->object_sub_id == 2 ? "advisory lock (%s)" : "advisory lock %s", key);
    default:
        return describe_other_lock(lock, relation);
    }
}

const char *lock_request_get_row_clause(const LockRequest *request)
{
    if (request->lock->kind != WAIT_ON_TUPLE)
        return nullptr;
    return row_lock_mode_get_clause(row_lock_mode_from_tuple_lock(request->mode));
}
