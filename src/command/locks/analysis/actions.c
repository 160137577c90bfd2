#include "command/locks/analysis/actions.h"

#include <string.h>

#include "command/locks/analysis/shared_row_lockers.h"
#include "sql/quote.h"

constexpr int MAX_WAITERS_EVALUATED = 200;
constexpr int MAX_QUEUE_BLOCKERS = 3;

static const Remediation PREPARED = {"prepared", REMEDIATION_RESOLVE, TRISTATE_NO};
static const Remediation IDLE_IN_TRANSACTION = {"idle_in_transaction", REMEDIATION_TERMINATE, TRISTATE_NO};
static const Remediation SESSION_LOCK = {"session_lock", REMEDIATION_TERMINATE, TRISTATE_NO};
static const Remediation ADVISORY = {"advisory", REMEDIATION_TERMINATE, TRISTATE_UNKNOWN};
static const Remediation HIDDEN = {"hidden", REMEDIATION_TERMINATE, TRISTATE_UNKNOWN};
static const Remediation SLOW_CLIENT = {"slow_client", REMEDIATION_TERMINATE, TRISTATE_UNKNOWN};
static const Remediation SYNCHRONOUS_COMMIT = {"synchronous_commit", REMEDIATION_NONE, TRISTATE_YES};
static const Remediation RUNNING = {"running", REMEDIATION_CANCEL, TRISTATE_YES};
static const Remediation QUEUE_BLOCKER = {"queue_blocker", REMEDIATION_CANCEL, TRISTATE_YES};
static const Remediation WAITING = {"waiting", REMEDIATION_CANCEL, TRISTATE_YES};
static const Remediation IN_CYCLE = {"in_cycle", REMEDIATION_CANCEL, TRISTATE_YES};
static const Remediation AUTOVACUUM = {"autovacuum", REMEDIATION_CANCEL, TRISTATE_YES};
static const Remediation WRAPAROUND = {"wraparound", REMEDIATION_NONE, TRISTATE_YES};
static const Remediation RECOVERY = {"recovery", REMEDIATION_NONE, TRISTATE_NO};

/* Returns true if the node blocks others by its queue position, as an ALTER TABLE does ahead of readers. */
static bool blocks_queue(const BlockingTreeNode *node)
{
    for (guint i = 0; node->wait && node->children && i < node->children->len; i++) {
        const LockRequest *wait = ((BlockingTreeNode *)node->children->pdata[i])->wait;

        if (wait->lock == node->wait->lock && lock_requests_conflict(wait, node->wait))
            return true;
    }
    return false;
}

const Remediation *remediation_select(const BlockingTreeNode *node)
{
    const Backend *backend = node->backend;
    /* Outside a transaction the local part of the virtual transaction id is 0. Every role can see that id. */
    bool is_outside_transaction = backend->virtual_xid && g_str_has_suffix(backend->virtual_xid, "/0");

    if (backend->gid)
        return &PREPARED;
    if (g_strcmp0(backend->type, "startup") == 0 ||
        (backend->is_activity_hidden && !backend->user && !backend->database))
        return &RECOVERY;
    if (g_strcmp0(backend->type, "autovacuum worker") == 0 || (backend->is_activity_hidden && !backend->user))
        return backend->raw_query && strstr(backend->raw_query, "to prevent wraparound") ? &WRAPAROUND
                                                                                         : &AUTOVACUUM;
    if (backend_is_idle_in_transaction(backend))
        return &IDLE_IN_TRANSACTION;
    if (g_strcmp0(backend->wait_event, "SyncRep") == 0)
        return &SYNCHRONOUS_COMMIT;
    if (node->holds_advisory_lock)
        return is_outside_transaction ? &SESSION_LOCK : &ADVISORY;
    if (backend->wait_event && g_str_has_prefix(backend->wait_event, "Client") && !node->wait)
        return &SLOW_CLIENT;
    if (node->wait)
        return node->is_in_cycle ? &IN_CYCLE : blocks_queue(node) ? &QUEUE_BLOCKER : &WAITING;
    return backend->state && strcmp(backend->state, "disabled") != 0 ? &RUNNING : &HIDDEN;
}

const char *remediation_get_method_name(RemediationMethod method)
{
    return (const char *const[]){"cancel", "terminate", "resolve", "none"}[method];
}

static int count_unblocked_by(DependencyGraph *graph, const BlockingTreeNode *node)
{
    dependency_graph_clear_marks(graph);
    return dependency_graph_release(graph, node->backend, false);
}

static Action *add_action(WaitComponent *component, const BlockingTreeNode *node, int unblocked_count)
{
    Action *action = g_new0(Action, 1);

    action->nodes = g_ptr_array_new();
    action->unblocked_count = unblocked_count;
    if (node)
        g_ptr_array_add(action->nodes, (gpointer)node);
    g_ptr_array_add(component->actions, action);
    return action;
}

static void plan_for_roots(WaitComponent *component, DependencyGraph *graph)
{
    int individual_total = 0;
    int combined_count = 0;

    for (guint i = 0; i < component->roots->len; i++) {
        int unblocked_count = count_unblocked_by(graph, component->roots->pdata[i]);

        if (unblocked_count)
            add_action(component, component->roots->pdata[i], unblocked_count);
        individual_total += unblocked_count;
    }
    dependency_graph_clear_marks(graph);
    for (guint i = 0; i < component->roots->len; i++)
        combined_count +=
            dependency_graph_release(graph, ((BlockingTreeNode *)component->roots->pdata[i])->backend, false);
    if (combined_count > individual_total)
        g_ptr_array_extend(add_action(component, nullptr, combined_count)->nodes, component->roots, nullptr,
                           nullptr);
}

/* Selects the member whose cancellation unblocks the most waiters; on a tie, the newest transaction, which
 * loses the least work. */
static void plan_for_cycle(WaitComponent *component, const GArray *cycle, const LockAnalysis *analysis,
                           DependencyGraph *graph)
{
    const BlockingTreeNode *best = nullptr;
    int max_unblocked_count = -1;

    for (guint i = 0; i < MIN(cycle->len, MAX_WAITERS_EVALUATED); i++) {
        const BlockingTreeNode *node =
            lock_analysis_get_node(analysis, g_array_index(cycle, CycleLink, i).wait->backend->index);
        int unblocked_count = count_unblocked_by(graph, node);

        if (unblocked_count > max_unblocked_count ||
            (unblocked_count == max_unblocked_count &&
             node->backend->transaction_start_time > best->backend->transaction_start_time)) {
            best = node;
            max_unblocked_count = unblocked_count;
        }
    }
    add_action(component, best, max_unblocked_count);
}

/* Selects up to MAX_QUEUE_BLOCKERS waiters that block a queue and, of the rest, the one that unblocks the
 * most. */
static void plan_for_waiters(WaitComponent *component, DependencyGraph *graph)
{
    const BlockingTreeNode *best = nullptr;
    int max_unblocked_count = 0;
    int queue_blocker_count = 0;
    int evaluated_count = 0;

    for (guint i = 0; i < component->waiters->len && evaluated_count < MAX_WAITERS_EVALUATED; i++) {
        const BlockingTreeNode *node = component->waiters->pdata[i];

        if (!node->children || node->is_in_cycle)
            continue;

        int unblocked_count = count_unblocked_by(graph, node);

        evaluated_count++;
        if (unblocked_count && blocks_queue(node) && queue_blocker_count++ < MAX_QUEUE_BLOCKERS) {
            add_action(component, node, unblocked_count);
        } else if (unblocked_count > max_unblocked_count) {
            best = node;
            max_unblocked_count = unblocked_count;
        }
    }
    if (best)
        add_action(component, best, max_unblocked_count);
}

static int compare_actions(gconstpointer a, gconstpointer b)
{
    return (*(Action *const *)b)->unblocked_count - (*(Action *const *)a)->unblocked_count;
}

void actions_plan(WaitComponent *component, const LockAnalysis *analysis, DependencyGraph *graph)
{
    plan_for_roots(component, graph);
    for (guint i = 0; i < component->cycles->len; i++)
        plan_for_cycle(component, component->cycles->pdata[i], analysis, graph);
    plan_for_waiters(component, graph);
    g_ptr_array_sort(component->actions, compare_actions);
    for (guint i = 0; i < component->actions->len; i++) {
        Action *action = component->actions->pdata[i];

        action->shared_row_lockers = shared_row_lockers_find(analysis, action->nodes);
    }
}

static void add_signal_statement(GPtrArray *statements, const GPtrArray *nodes, RemediationMethod method)
{
    g_autoptr(GString) pids = g_string_new(nullptr);
    int count = 0;

    for (guint i = 0; i < nodes->len; i++) {
        const BlockingTreeNode *node = nodes->pdata[i];

        if (remediation_select(node)->method == method)
            g_string_append_printf(pids, "%s%d", count++ ? ", " : "", node->backend->pid);
    }
    if (count)
        g_ptr_array_add(statements, g_strdup_printf(count == 1 ? "SELECT pg_%s_backend(%s);"
                                                               : "SELECT pg_%s_backend(unnest(ARRAY[%s]));",
                                                    remediation_get_method_name(method), pids->str));
}

GPtrArray *action_build_statements(const GPtrArray *nodes)
{
    GPtrArray *statements = g_ptr_array_new_with_free_func(g_free);

    add_signal_statement(statements, nodes, REMEDIATION_TERMINATE);
    add_signal_statement(statements, nodes, REMEDIATION_CANCEL);
    for (guint i = 0; i < nodes->len; i++) {
        const Backend *backend = ((BlockingTreeNode *)nodes->pdata[i])->backend;
        g_autofree char *gid = backend->gid ? sql_quote_literal(backend->gid) : nullptr;

        if (gid)
            g_ptr_array_add(statements, g_strdup_printf("ROLLBACK PREPARED %s;", gid));
    }
    return statements;
}
