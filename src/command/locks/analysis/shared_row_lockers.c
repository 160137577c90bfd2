#include "command/locks/analysis/shared_row_lockers.h"

#include "command/locks/snapshot/lock_names.h"

static bool has_row_share_lock(const Lock *table, const Backend *backend)
{
    for (guint i = 0; i < table->holders->len; i++) {
        const LockRequest *held = table->holders->pdata[i];

        if (held->backend == backend && held->mode == LOCK_ROW_SHARE)
            return true;
    }
    return false;
}

/* Returns true if a holder of `other_table_mode` on the table may share the row with the known blocker and
 * also block `requested`. Two explicit row lockers can both hold FOR SHARE. A writer can share a row only
 * with FOR KEY SHARE, and two writers never do. */
static bool may_also_block(const LockRequest *requested, bool blocker_locks_rows, LockMode other_table_mode)
{
    RowLockMode row_mode = row_lock_mode_from_tuple_lock(requested->mode);

    if (other_table_mode == LOCK_ROW_SHARE && blocker_locks_rows)
        return row_lock_modes_conflict(row_mode, ROW_LOCK_SHARE);
    return row_lock_modes_conflict(row_mode, ROW_LOCK_KEY_SHARE) &&
           (other_table_mode == LOCK_ROW_SHARE ||
            (other_table_mode == LOCK_ROW_EXCLUSIVE && blocker_locks_rows));
}

static void add_shared_row_lockers(const LockAnalysis *analysis, const BlockingTreeNode *waiter,
                                   GHashTable *seen, GPtrArray *shared_row_lockers)
{
    const LockRequest *requested = waiter->backend->tuple_lock;
    const Lock *table = requested->lock->table;
    bool blocker_locks_rows = has_row_share_lock(table, waiter->parent->backend);

    for (guint i = 0; i < table->holders->len; i++) {
        const LockRequest *held = table->holders->pdata[i];
        BlockingTreeNode *node = lock_analysis_get_node(analysis, held->backend->index);
        bool waits_for_same_row =
            node->wait && lock_request_get_reported_request(node->wait)->lock == requested->lock;

        if ((held->backend->has_xid || held->backend->gid) && !waits_for_same_row &&
            may_also_block(requested, blocker_locks_rows, held->mode) && g_hash_table_add(seen, node))
            g_ptr_array_add(shared_row_lockers, node);
    }
}

GPtrArray *shared_row_lockers_find(const LockAnalysis *analysis, const GPtrArray *ended_nodes)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
    GPtrArray *shared_row_lockers = g_ptr_array_new();

    for (guint i = 0; i < ended_nodes->len; i++)
        g_hash_table_add(seen, ended_nodes->pdata[i]);
    for (guint i = 0; i < ended_nodes->len; i++) {
        const GPtrArray *children = ((BlockingTreeNode *)ended_nodes->pdata[i])->children;

        for (guint j = 0; children && j < children->len; j++) {
            const BlockingTreeNode *waiter = children->pdata[j];
            const LockRequest *reported_request = lock_request_get_reported_request(waiter->wait);

            if (reported_request != waiter->wait && reported_request->lock->table)
                add_shared_row_lockers(analysis, waiter, seen, shared_row_lockers);
        }
    }
    return shared_row_lockers;
}
