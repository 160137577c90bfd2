#include "command/locks/report/locks_format.h"

#include "base/duration.h"
#include "base/text.h"
#include "command/locks/snapshot/lock_names.h"

constexpr int MAX_LISTED_BACKENDS = 3;

static void append_backend_ids(GString *out, const GPtrArray *backends, bool has_more)
{
    guint shown_count = MIN(backends->len, MAX_LISTED_BACKENDS);
    bool is_after_pid = false;

    for (guint i = 0; i < shown_count; i++) {
        const Backend *backend = backends->pdata[i];

        g_string_append(out, i ? ", " : "");
        if (backend->gid)
            g_string_append_printf(out, "prepared transaction '%s'", backend->gid);
        else
            g_string_append_printf(out, "%s%d",
                                   is_after_pid          ? ""
                                   : shown_count - i > 1 ? "pids "
                                                         : "pid ",
                                   backend->pid);
        is_after_pid = !backend->gid;
    }
    if (backends->len > shown_count)
        g_string_append_printf(out, " and %u more", backends->len - shown_count);
    else if (has_more)
        g_string_append(out, " and more");
}

char *locks_format_backend_ids(const GPtrArray *nodes)
{
    g_autoptr(GPtrArray) backends = g_ptr_array_new();
    GString *out = g_string_new(nullptr);

    for (guint i = 0; i < nodes->len; i++)
        g_ptr_array_add(backends, (gpointer)((BlockingTreeNode *)nodes->pdata[i])->backend);
    append_backend_ids(out, backends, false);
    return g_string_free(out, FALSE);
}

static void append_state(GString *out, const LockAnalysis *analysis, const BlockingTreeNode *node)
{
    const Backend *backend = node->backend;
    double age = snapshot_get_age_seconds(lock_analysis_get_snapshot(analysis), backend->state_change_time);

    if (backend->type && g_strcmp0(backend->type, "client backend") != 0)
        g_string_append_printf(out, ", %s", backend->type);
    if (backend->worker_count)
        g_string_append_printf(out, " with %d parallel worker%s", backend->worker_count,
                               text_get_plural_suffix(backend->worker_count));
    if (backend->state)
        g_string_append_printf(out, ", %s", backend->state);
    if (backend->state && !node->wait && age >= 0)
        g_string_append_printf(out, " for %s", duration_format(age).text);
    if (backend->wait_event && !node->wait && g_strcmp0(backend->state, "active") == 0)
        g_string_append_printf(out, " (in %s)", backend->wait_event);
}

char *locks_format_backends(const LockAnalysis *analysis, const GPtrArray *nodes)
{
    const Backend *backend = ((BlockingTreeNode *)nodes->pdata[0])->backend;
    GString *out = g_string_new(nullptr);
    g_autofree char *backend_ids = locks_format_backend_ids(nodes);
    double max_age_seconds = -1;

    g_string_append(out, backend_ids);
    append_state(out, analysis, nodes->pdata[0]);
    for (guint i = 0; i < nodes->len; i++)
        max_age_seconds = MAX(
            max_age_seconds,
            snapshot_get_age_seconds(lock_analysis_get_snapshot(analysis),
                                     ((BlockingTreeNode *)nodes->pdata[i])->backend->transaction_start_time));
    if (max_age_seconds >= 0)
        g_string_append_printf(out, ", xact %s", duration_format(max_age_seconds).text);
    if (backend->user || backend->database)
        g_string_append_printf(out, ", %s@%s", backend->user ?: "", backend->database ?: "");
    if (backend->application && *backend->application)
        g_string_append_printf(out, " (%s)", backend->application);
    return g_string_free(out, FALSE);
}

/* Follows "holds " or "waits for ". The blocker of a safe snapshot "holds up a safe snapshot". */
static void append_request(GString *out, const LockRequest *request, bool show_values)
{
    g_autofree char *object = lock_describe(request->lock, show_values);

    if (lock_request_get_row_clause(request))
        g_string_append_printf(out, "%s, %s", object, lock_request_get_row_clause(request));
    else if (g_strcmp0(request->lock->type, "safe snapshot") == 0)
        g_string_append_printf(out, "%s%s", request->is_granted ? "up " : "", object);
    else
        g_string_append_printf(out, "%s on %s", lock_mode_get_name(request->mode), object);
}

static const LockRequest *get_reported_request(const BlockingTreeNode *node)
{
    return node->wait ? lock_request_get_reported_request(node->wait) : node->blocking_request;
}

static void append_other_locks(GString *out, const GPtrArray *nodes)
{
    g_autoptr(GHashTable) locks = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < nodes->len; i++)
        g_hash_table_add(locks, get_reported_request(nodes->pdata[i])->lock);
    if (g_hash_table_size(locks) > 1)
        g_string_append_printf(out, " (and %u more like it)", g_hash_table_size(locks) - 1);
}

/* The tree shows one blocker of each wait. This lists the other holders, or states that only the queue order
 * blocks the wait. */
static void append_holders(GString *out, const BlockingTreeNode *node)
{
    g_autoptr(GPtrArray) blockers = g_ptr_array_new();
    g_autoptr(GPtrArray) other_holders = g_ptr_array_new();
    bool is_complete = lock_request_list_blockers(node->wait, MAX_LISTED_BACKENDS, blockers);

    if (node->wait->lock->kind == WAIT_ON_TUPLE)
        return;
    if (!((LockRequest *)blockers->pdata[0])->is_granted)
        g_string_append(out, ", only by queue order");
    for (guint i = 0; i < blockers->len; i++) {
        const LockRequest *blocker = blockers->pdata[i];

        is_complete |= !blocker->is_granted;
        if (blocker->is_granted && (!node->parent || blocker->backend != node->parent->backend))
            g_ptr_array_add(other_holders, blocker->backend);
    }
    if (other_holders->len) {
        g_string_append(out, node->parent ? "; also held by " : "; held by ");
        append_backend_ids(out, other_holders, !is_complete);
    }
}

static void append_wait(GString *out, const LockAnalysis *analysis, const GPtrArray *nodes)
{
    const BlockingTreeNode *node = nodes->pdata[0];
    const LockRequest *request = get_reported_request(node);

    g_string_append_printf(out, "%s %s for ", nodes->len > 1 ? "wait up to" : "waits",
                           duration_format(lock_analysis_get_wait_seconds(analysis, node)).text);
    append_request(out, request, lock_analysis_shows_values(analysis));
    append_other_locks(out, nodes);
    if (request->lock->kind == WAIT_ON_TRANSACTION)
        g_string_append(out, ", which wrote the row or unique key");
    if (request->lock->kind == WAIT_ON_VIRTUAL_TRANSACTION)
        g_string_append(out, ", that is, for it to end");
    append_holders(out, node);
}

static void append_held_lock(GString *out, const LockAnalysis *analysis, const GPtrArray *nodes)
{
    const BlockingTreeNode *node = nodes->pdata[0];

    if (node->blocking_request) {
        g_string_append(out, nodes->len > 1 ? "each holds " : "holds ");
        if (node->blocking_request->lock->kind == WAIT_ON_TRANSACTION)
            g_string_append_printf(out, "the rows and keys of transaction %s",
                                   node->blocking_request->lock->transaction);
        else
            append_request(out, node->blocking_request, lock_analysis_shows_values(analysis));
        if (node->blocking_lock_count > 1)
            g_string_append_printf(out, ", and %d more that others need", node->blocking_lock_count - 1);
        g_string_append(out, "; ");
    }
    g_string_append_printf(out, "blocks %d%s", node->blocked_count, node->children ? "" : " of those above");
}

char *locks_format_lock(const LockAnalysis *analysis, const GPtrArray *nodes)
{
    GString *out = g_string_new(nullptr);

    if (((BlockingTreeNode *)nodes->pdata[0])->wait)
        append_wait(out, analysis, nodes);
    else
        append_held_lock(out, analysis, nodes);
    return g_string_free(out, FALSE);
}
