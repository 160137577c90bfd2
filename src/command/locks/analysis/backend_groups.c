#include "command/locks/analysis/backend_groups.h"

#include "command/locks/snapshot/lock_names.h"

static char *build_group_key(const BlockingTreeNode *node)
{
    const Backend *backend = node->backend;
    const LockRequest *request =
        node->wait ? lock_request_get_reported_request(node->wait) : node->blocking_request;
    g_autofree char *query = backend_format_query(backend, false);
    const char *fields[] = {backend->gid,
                            backend->user,
                            backend->application,
                            backend->database,
                            backend->state,
                            query,
                            request ? request->lock->type : nullptr};
    GString *key = g_string_new(nullptr);

    for (guint i = 0; i < G_N_ELEMENTS(fields); i++)
        g_string_append_c(g_string_append(key, fields[i] ? fields[i] : ""), '\037');
    g_string_append_printf(key, "%d %u %d", request ? request->mode : 0,
                           request ? request->lock->relation : 0, node->blocked_count);
    return g_string_free(key, FALSE);
}

GPtrArray *backend_groups_build(const GPtrArray *nodes, bool is_expanded)
{
    g_autoptr(GHashTable) groups_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

    for (guint i = 0; i < nodes->len; i++) {
        BlockingTreeNode *node = nodes->pdata[i];
        g_autofree char *key =
            is_expanded || node->children || node->is_in_cycle ? nullptr : build_group_key(node);
        GPtrArray *group = key ? g_hash_table_lookup(groups_by_key, key) : nullptr;

        if (!group) {
            group = g_ptr_array_new();
            g_ptr_array_add(groups, group);
            if (key)
                g_hash_table_insert(groups_by_key, g_steal_pointer(&key), group);
        }
        g_ptr_array_add(group, node);
    }
    return groups;
}

char *backend_group_format_query(const GPtrArray *group, bool show_values)
{
    const Backend *first = ((BlockingTreeNode *)group->pdata[0])->backend;

    for (guint i = 1; show_values && i < group->len; i++) {
        if (g_strcmp0(first->raw_query, ((BlockingTreeNode *)group->pdata[i])->backend->raw_query) != 0)
            return backend_format_query(first, false);
    }
    return backend_format_query(first, show_values);
}
