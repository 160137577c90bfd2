#include "command/locks/analysis/cycles.h"

#include "command/locks/snapshot/lock_names.h"

/* An unmarked backend always has an unmarked blocker. Holders are preferred to earlier waiters. */
static CycleLink find_unresolved_blocker(const Backend *backend, const DependencyGraph *graph)
{
    for (guint i = 0; i < backend->waits->len; i++) {
        const LockRequest *wait = backend->waits->pdata[i];

        for (guint j = 0; j < wait->lock->holders->len + wait->position; j++) {
            const LockRequest *other = lock_get_request(wait->lock, j);

            if (lock_requests_conflict(wait, other) && !dependency_graph_is_marked(graph, other->backend))
                return (CycleLink){wait, other};
        }
    }
    g_assert_not_reached();
}

static GArray *find_cycle_from(const Backend *backend, const DependencyGraph *graph)
{
    g_autoptr(GHashTable) path_indexes = g_hash_table_new(nullptr, nullptr);
    GArray *path = g_array_new(FALSE, FALSE, sizeof(CycleLink));
    gpointer cycle_start;

    while (!g_hash_table_lookup_extended(path_indexes, backend, nullptr, &cycle_start)) {
        CycleLink link = find_unresolved_blocker(backend, graph);

        g_hash_table_insert(path_indexes, (gpointer)backend, GUINT_TO_POINTER(path->len));
        g_array_append_val(path, link);
        backend = link.blocker->backend;
    }
    return g_array_remove_range(path, 0, GPOINTER_TO_UINT(cycle_start));
}

GPtrArray *cycles_find(const Snapshot *snapshot, DependencyGraph *graph)
{
    GPtrArray *cycles = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

    /* A backend that still waits after all that can finish have finished is in a cycle, or is blocked by one.
     */
    dependency_graph_clear_marks(graph);
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        const Backend *backend = snapshot_get_backends(snapshot)->pdata[i];

        if (!backend->waits->len)
            dependency_graph_release(graph, backend, true);
    }
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++) {
        while (!dependency_graph_is_marked(graph, snapshot_get_backends(snapshot)->pdata[i])) {
            GArray *cycle = find_cycle_from(snapshot_get_backends(snapshot)->pdata[i], graph);

            for (guint j = 0; j < cycle->len; j++)
                dependency_graph_release(graph, g_array_index(cycle, CycleLink, j).wait->backend, true);
            g_ptr_array_add(cycles, cycle);
        }
    }
    return cycles;
}

bool cycle_is_soft(const GArray *cycle)
{
    for (guint i = 0; i < cycle->len; i++) {
        if (!g_array_index(cycle, CycleLink, i).blocker->is_granted)
            return true;
    }
    return false;
}

static GPtrArray *add_cycle_edges(const GArray *cycle, WaitGraph *graph)
{
    GPtrArray *edges = g_ptr_array_new();

    for (guint i = 0; i < cycle->len; i++) {
        const CycleLink *link = &g_array_index(cycle, CycleLink, i);
        const Backend *waiter = link->wait->backend;
        const Lock *reported_lock = lock_request_get_reported_request(link->wait)->lock;
        WaitEdge *edge = wait_graph_add_edge(graph, waiter->pid, link->blocker->backend->pid);

        edge->waiter->query = g_strdup(waiter->raw_query);
        edge->kind = link->wait->lock->kind;
        edge->mode = link->wait->mode;
        edge->relation = lock_format_relation(reported_lock);
        edge->is_only_queued = link->blocker->is_granted ? TRISTATE_NO : TRISTATE_YES;
        if (reported_lock->kind == WAIT_ON_TUPLE)
            edge->object = g_strdup_printf("(%u,%u)", reported_lock->page, reported_lock->tuple);
        if (reported_lock->kind == WAIT_ON_ADVISORY)
            edge->object = lock_format_advisory_key(reported_lock);
        if (reported_lock->kind == WAIT_ON_RELATION || reported_lock->kind == WAIT_ON_ADVISORY)
            edge->waiter_holds_weaker =
                lock_requests_include_backend(reported_lock->holders, waiter) ? TRISTATE_YES : TRISTATE_NO;
        g_ptr_array_add(edges, edge);
    }
    return edges;
}

DiagnosedCycle cycle_diagnose(const GArray *cycle, bool show_values)
{
    DiagnosedCycle result = {.graph = wait_graph_new()};

    result.edges = add_cycle_edges(cycle, result.graph);
    /* Masking comes second because it collapses an IN list, which is evidence of a batch update. */
    result.diagnosis = cause_classify(result.edges);
    for (guint i = 0; i < cycle->len; i++) {
        WaitEdge *edge = result.edges->pdata[i];

        g_free(edge->waiter->query);
        edge->waiter->query =
            backend_format_query(g_array_index(cycle, CycleLink, i).wait->backend, show_values);
        if (edge->kind == WAIT_ON_ADVISORY && !show_values)
            g_clear_pointer(&edge->object, g_free);
    }
    return result;
}

void diagnosed_cycle_clear(DiagnosedCycle *cycle)
{
    g_clear_pointer(&cycle->edges, g_ptr_array_unref);
    g_clear_pointer(&cycle->graph, wait_graph_free);
}
