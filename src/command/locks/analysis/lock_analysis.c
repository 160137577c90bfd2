#include "command/locks/analysis/lock_analysis.h"

#include "command/locks/analysis/actions.h"
#include "command/locks/analysis/cycles.h"
#include "command/locks/analysis/dependency_graph.h"
#include "command/locks/snapshot/snapshot_read.h"

struct LockAnalysis {
    Snapshot *snapshot;
    bool show_values;
    BlockingTreeNode *nodes; /* by backend index */
    GPtrArray *components;   /* WaitComponent */
    WaitTotals totals;
};

typedef struct {
    LockAnalysis *analysis;
    DependencyGraph *graph;
    GHashTable *by_component; /* component id -> WaitComponent */
} AnalysisBuilder;

static void action_free(gpointer data)
{
    g_ptr_array_unref(((Action *)data)->nodes);
    g_ptr_array_unref(((Action *)data)->shared_row_lockers);
    g_free(data);
}

static void component_free(gpointer data)
{
    WaitComponent *component = data;

    g_ptr_array_unref(component->roots);
    g_ptr_array_unref(component->cycles);
    g_ptr_array_unref(component->waiters);
    g_ptr_array_unref(component->actions);
    g_free(component);
}

void lock_analysis_free(LockAnalysis *analysis)
{
    for (guint i = 0; i < snapshot_get_backends(analysis->snapshot)->len; i++)
        g_clear_pointer(&analysis->nodes[i].children, g_ptr_array_unref);
    g_free(analysis->nodes);
    g_ptr_array_unref(analysis->components);
    snapshot_free(analysis->snapshot);
    g_free(analysis);
}

const Snapshot *lock_analysis_get_snapshot(const LockAnalysis *analysis)
{
    return analysis->snapshot;
}

const WaitTotals *lock_analysis_get_totals(const LockAnalysis *analysis)
{
    return &analysis->totals;
}

const GPtrArray *lock_analysis_get_components(const LockAnalysis *analysis)
{
    return analysis->components;
}

BlockingTreeNode *lock_analysis_get_node(const LockAnalysis *analysis, guint backend_index)
{
    g_assert(backend_index < snapshot_get_backends(analysis->snapshot)->len);

    return &analysis->nodes[backend_index];
}

bool lock_analysis_shows_values(const LockAnalysis *analysis)
{
    return analysis->show_values;
}

double lock_analysis_get_wait_seconds(const LockAnalysis *analysis, const BlockingTreeNode *node)
{
    g_assert(node->wait);

    return MAX(0, snapshot_get_age_seconds(analysis->snapshot, node->wait->wait_start_time));
}

static WaitComponent *ensure_component(AnalysisBuilder *builder, const Backend *backend)
{
    gpointer component_id = GUINT_TO_POINTER(dependency_graph_get_component(builder->graph, backend));
    WaitComponent *component = g_hash_table_lookup(builder->by_component, component_id);

    if (!component) {
        component = g_new0(WaitComponent, 1);
        component->roots = g_ptr_array_new();
        component->cycles = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
        component->waiters = g_ptr_array_new();
        component->actions = g_ptr_array_new_with_free_func(action_free);
        g_hash_table_insert(builder->by_component, component_id, component);
        g_ptr_array_add(builder->analysis->components, component);
    }
    return component;
}

static void record_blocking_holders(LockAnalysis *analysis, const Lock *lock)
{
    bool is_blocking_mode[LOCK_MODE_COUNT] = {false};

    for (guint i = 0; i < lock->queue->len; i++) {
        for (LockMode mode = 0; mode < LOCK_MODE_COUNT; mode++)
            is_blocking_mode[mode] |= lock_modes_conflict(((LockRequest *)lock->queue->pdata[i])->mode, mode);
    }
    for (guint i = 0; i < lock->holders->len; i++) {
        const LockRequest *held = lock->holders->pdata[i];
        BlockingTreeNode *node = &analysis->nodes[held->backend->index];
        bool is_same_backend =
            i > 0 && ((LockRequest *)lock->holders->pdata[i - 1])->backend == held->backend;

        if (!is_blocking_mode[held->mode] || (is_same_backend && node->blocking_request))
            continue;
        node->blocking_request = node->blocking_request ? node->blocking_request : held;
        node->blocking_lock_count++;
        node->holds_advisory_lock |= lock->kind == WAIT_ON_ADVISORY;
    }
}

/* Sorts by blocked_count, descending. On a tie, the backend with the oldest state change comes first: it is
 * the least likely to finish without intervention. */
static int compare_roots(gconstpointer a, gconstpointer b)
{
    const BlockingTreeNode *x = *(BlockingTreeNode *const *)a;
    const BlockingTreeNode *y = *(BlockingTreeNode *const *)b;

    if (x->blocked_count != y->blocked_count)
        return y->blocked_count - x->blocked_count;
    if (x->backend->state_change_time != y->backend->state_change_time)
        return x->backend->state_change_time < y->backend->state_change_time ? -1 : 1;
    return x->backend->pid - y->backend->pid;
}

static int compare_wait_start_times(gconstpointer a, gconstpointer b)
{
    double x = (*(BlockingTreeNode *const *)a)->wait->wait_start_time;
    double y = (*(BlockingTreeNode *const *)b)->wait->wait_start_time;

    return (x > y) - (x < y);
}

static int compare_component_sizes(gconstpointer a, gconstpointer b)
{
    return (int)(*(WaitComponent *const *)b)->waiters->len - (int)(*(WaitComponent *const *)a)->waiters->len;
}

static void add_roots(AnalysisBuilder *builder, GPtrArray *top_level_backends)
{
    g_autoptr(GPtrArray) roots = g_ptr_array_new();

    for (guint i = 0; i < snapshot_get_backends(builder->analysis->snapshot)->len; i++) {
        BlockingTreeNode *node = &builder->analysis->nodes[i];

        if (!node->backend->waits->len)
            node->blocked_count = dependency_graph_count_blocked(builder->graph, node->backend);
        if (node->blocked_count)
            g_ptr_array_add(roots, node);
    }
    g_ptr_array_sort(roots, compare_roots);
    for (guint i = 0; i < roots->len; i++) {
        BlockingTreeNode *root = roots->pdata[i];

        g_ptr_array_add(ensure_component(builder, root->backend)->roots, root);
        g_ptr_array_add(top_level_backends, (gpointer)root->backend);
    }
}

static BlockingTreeNode *add_waiter(AnalysisBuilder *builder, const LockRequest *wait, int depth)
{
    LockAnalysis *analysis = builder->analysis;
    BlockingTreeNode *node = &analysis->nodes[wait->backend->index];

    node->wait = wait;
    node->depth = depth;
    g_ptr_array_add(ensure_component(builder, node->backend)->waiters, node);
    analysis->totals.waiter_count++;
    analysis->totals.longest_wait_seconds =
        MAX(analysis->totals.longest_wait_seconds, lock_analysis_get_wait_seconds(analysis, node));
    analysis->totals.longest_chain = MAX(analysis->totals.longest_chain, depth);
    return node;
}

static void add_cycles(AnalysisBuilder *builder, GPtrArray *top_level_backends)
{
    g_autoptr(GPtrArray) cycles = cycles_find(builder->analysis->snapshot, builder->graph);

    for (guint i = 0; i < cycles->len; i++) {
        GArray *cycle = cycles->pdata[i];

        for (guint j = 0; j < cycle->len; j++) {
            const LockRequest *wait = g_array_index(cycle, CycleLink, j).wait;

            add_waiter(builder, wait, 1)->is_in_cycle = true;
            g_ptr_array_add(top_level_backends, wait->backend);
        }
        g_ptr_array_add(
            ensure_component(builder, top_level_backends->pdata[top_level_backends->len - 1])->cycles,
            g_array_ref(cycle));
    }
}

static void add_child(const Backend *blocker, const LockRequest *wait, gpointer data)
{
    AnalysisBuilder *builder = data;
    BlockingTreeNode *parent = &builder->analysis->nodes[blocker->index];
    BlockingTreeNode *child = add_waiter(builder, wait, parent->depth + 1);

    child->parent = parent;
    if (!parent->children)
        parent->children = g_ptr_array_new();
    g_ptr_array_add(parent->children, child);
}

LockAnalysis *lock_analysis_run(MonitorConnection *connection, bool show_values, GError **error)
{
    Snapshot *snapshot = snapshot_read(connection, error);

    if (!snapshot)
        return nullptr;

    LockAnalysis *analysis = g_new0(LockAnalysis, 1);
    g_autoptr(DependencyGraph) graph = dependency_graph_new(snapshot);
    g_autoptr(GHashTable) by_component = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GPtrArray) top_level_backends = g_ptr_array_new();
    AnalysisBuilder builder = {analysis, graph, by_component};

    analysis->snapshot = snapshot;
    analysis->show_values = show_values;
    analysis->nodes = g_new0(BlockingTreeNode, snapshot_get_backends(snapshot)->len);
    analysis->components = g_ptr_array_new_with_free_func(component_free);
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++)
        analysis->nodes[i].backend = snapshot_get_backends(snapshot)->pdata[i];
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++)
        record_blocking_holders(analysis, snapshot_get_locks(snapshot)->pdata[i]);
    add_roots(&builder, top_level_backends);
    add_cycles(&builder, top_level_backends);
    dependency_graph_clear_marks(graph);
    dependency_graph_visit_waiters(graph, top_level_backends, add_child, &builder);
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        if (analysis->nodes[i].children)
            g_ptr_array_sort(analysis->nodes[i].children, compare_wait_start_times);
    }
    g_ptr_array_sort(analysis->components, compare_component_sizes);
    for (guint i = 0; i < analysis->components->len; i++)
        actions_plan(analysis->components->pdata[i], analysis, graph);
    return analysis;
}
