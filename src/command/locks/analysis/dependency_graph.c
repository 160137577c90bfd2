#include "command/locks/analysis/dependency_graph.h"

constexpr guint NO_INDEX = G_MAXUINT;

/* The first vertices are the snapshot's backends, by their index. */
typedef struct {
    guint first_edge; /* head of the list of edges to its dependents */
    guint dependency_count;
    guint component;    /* a union-find link */
    int blocked_count;  /* cached count, or 0 */
    guint marked_pass;  /* the pass in which it was last marked */
    guint counted_pass; /* the pass for which `satisfied_count` is valid */
    guint satisfied_count;
    const LockRequest *wait; /* the wait that the vertex represents, or nullptr */
} Vertex;

typedef struct {
    guint to;
    guint next;
} Edge;

struct DependencyGraph {
    const Snapshot *snapshot;
    GArray *vertices;
    GArray *edges;
    GArray *stack;
    GHashTable *vertex_by_wait;
    guint pass; /* generation counter: incrementing it clears all marks */
};

static Vertex *get_vertex(const DependencyGraph *graph, guint index)
{
    return &g_array_index(graph->vertices, Vertex, index);
}

static const Edge *get_edge(const DependencyGraph *graph, guint index)
{
    return index == NO_INDEX ? nullptr : &g_array_index(graph->edges, Edge, index);
}

static guint add_vertex(DependencyGraph *graph, const LockRequest *wait)
{
    Vertex vertex = {.first_edge = NO_INDEX, .component = graph->vertices->len, .wait = wait};

    g_array_append_val(graph->vertices, vertex);
    return vertex.component;
}

static guint find_component(const DependencyGraph *graph, guint index)
{
    for (Vertex *vertex; (vertex = get_vertex(graph, index))->component != index;)
        index = vertex->component = get_vertex(graph, vertex->component)->component;
    return index;
}

static void add_dependency(DependencyGraph *graph, guint dependent, guint dependency)
{
    if (dependency == NO_INDEX)
        return;

    Edge edge = {dependent, get_vertex(graph, dependency)->first_edge};

    get_vertex(graph, dependency)->first_edge = graph->edges->len;
    g_array_append_val(graph->edges, edge);
    get_vertex(graph, dependent)->dependency_count++;
    get_vertex(graph, find_component(graph, dependent))->component = find_component(graph, dependency);
}

static guint ensure_wait_vertex(DependencyGraph *graph, const LockRequest *wait)
{
    gpointer existing = g_hash_table_lookup(graph->vertex_by_wait, wait);

    if (existing)
        return GPOINTER_TO_UINT(existing);

    guint index = add_vertex(graph, wait);

    g_hash_table_insert(graph->vertex_by_wait, (gpointer)wait, GUINT_TO_POINTER(index));
    add_dependency(graph, wait->backend->index, index);
    return index;
}

/* Adds a vertex for the holders of `mode` other than `excluded`. Returns NO_INDEX if there are none. */
static guint add_holders_vertex(DependencyGraph *graph, const Lock *lock, LockMode mode,
                                const Backend *excluded)
{
    guint aggregate = NO_INDEX;

    for (guint i = 0; i < lock->holders->len; i++) {
        const LockRequest *held = lock->holders->pdata[i];

        if (held->mode != mode || held->backend == excluded)
            continue;
        if (aggregate == NO_INDEX)
            aggregate = add_vertex(graph, nullptr);
        add_dependency(graph, aggregate, held->backend->index);
        for (guint j = 0; j < held->backend->waits->len; j++) {
            const LockRequest *wait = held->backend->waits->pdata[j];

            if (lock->kind == WAIT_ON_TUPLE && wait->lock->kind == WAIT_ON_TRANSACTION)
                add_dependency(graph, aggregate, ensure_wait_vertex(graph, wait));
        }
    }
    return aggregate;
}

static void add_queue(DependencyGraph *graph, const Lock *lock)
{
    g_autoptr(GHashTable) held_modes_by_backend =
        g_hash_table_new(nullptr, nullptr);       /* Backend -> bit mask */
    guint holder_vertices[LOCK_MODE_COUNT] = {0}; /* 0 until first needed */
    guint queue_vertices[LOCK_MODE_COUNT] = {0};
    guint next_position[LOCK_MODE_COUNT] = {0}; /* earlier positions are covered by `queue_vertices` */

    for (guint i = 0; i < lock->holders->len; i++) {
        const LockRequest *held = lock->holders->pdata[i];
        guint modes = GPOINTER_TO_UINT(g_hash_table_lookup(held_modes_by_backend, held->backend));

        g_hash_table_insert(held_modes_by_backend, held->backend, GUINT_TO_POINTER(modes | 1U << held->mode));
    }
    for (guint i = 0; i < lock->queue->len; i++) {
        const LockRequest *wait = lock->queue->pdata[i];
        guint own_modes = GPOINTER_TO_UINT(g_hash_table_lookup(held_modes_by_backend, wait->backend));

        if (!g_ptr_array_find(wait->backend->waits, wait, nullptr))
            continue;

        guint wait_vertex = ensure_wait_vertex(graph, wait);

        for (LockMode mode = 0; mode < LOCK_MODE_COUNT; mode++) {
            if (!lock_modes_conflict(wait->mode, mode))
                continue;
            if (own_modes & 1U << mode)
                add_dependency(graph, wait_vertex, add_holders_vertex(graph, lock, mode, wait->backend));
            else
                add_dependency(graph, wait_vertex,
                               holder_vertices[mode] ? holder_vertices[mode]
                                                     : (holder_vertices[mode] =
                                                            add_holders_vertex(graph, lock, mode, nullptr)));
            for (; next_position[mode] < i; next_position[mode]++) {
                const LockRequest *earlier = lock->queue->pdata[next_position[mode]];

                if (earlier->mode != mode)
                    continue;

                guint aggregate = add_vertex(graph, nullptr);

                add_dependency(graph, aggregate, earlier->backend->index);
                add_dependency(graph, aggregate, queue_vertices[mode] ? queue_vertices[mode] : NO_INDEX);
                queue_vertices[mode] = aggregate;
            }
            add_dependency(graph, wait_vertex, queue_vertices[mode] ? queue_vertices[mode] : NO_INDEX);
        }
    }
}

DependencyGraph *dependency_graph_new(const Snapshot *snapshot)
{
    DependencyGraph *graph = g_new0(DependencyGraph, 1);

    graph->snapshot = snapshot;
    graph->vertices = g_array_new(FALSE, FALSE, sizeof(Vertex));
    graph->edges = g_array_new(FALSE, FALSE, sizeof(Edge));
    graph->stack = g_array_new(FALSE, FALSE, sizeof(guint));
    graph->vertex_by_wait = g_hash_table_new(nullptr, nullptr);
    graph->pass = 1;
    for (guint i = 0; i < snapshot_get_backends(snapshot)->len; i++)
        add_vertex(graph, nullptr);
    for (guint i = 0; i < snapshot_get_locks(snapshot)->len; i++) {
        const Lock *lock = snapshot_get_locks(snapshot)->pdata[i];

        if (lock->queue->len)
            add_queue(graph, lock);
    }
    return graph;
}

void dependency_graph_free(DependencyGraph *graph)
{
    g_array_unref(graph->vertices);
    g_array_unref(graph->edges);
    g_array_unref(graph->stack);
    g_hash_table_unref(graph->vertex_by_wait);
    g_free(graph);
}

guint dependency_graph_get_component(DependencyGraph *graph, const Backend *backend)
{
    return find_component(graph, backend->index);
}

void dependency_graph_clear_marks(DependencyGraph *graph)
{
    graph->pass++;
}

bool dependency_graph_is_marked(const DependencyGraph *graph, const Backend *backend)
{
    return get_vertex(graph, backend->index)->marked_pass == graph->pass;
}

/* Returns true if the vertex was not marked before. */
static bool mark_vertex(DependencyGraph *graph, guint index)
{
    Vertex *vertex = get_vertex(graph, index);
    bool was_unmarked = vertex->marked_pass != graph->pass;

    vertex->marked_pass = graph->pass;
    return was_unmarked;
}

static void push_vertex(DependencyGraph *graph, guint index)
{
    g_array_append_val(graph->stack, index);
}

static const Vertex *pop_vertex(DependencyGraph *graph)
{
    guint length = graph->stack->len;

    if (!length)
        return nullptr;

    guint index = g_array_index(graph->stack, guint, length - 1);

    g_array_set_size(graph->stack, length - 1);
    return get_vertex(graph, index);
}

int dependency_graph_release(DependencyGraph *graph, const Backend *backend, bool are_waits_granted)
{
    int unblocked_count = 0;

    if (mark_vertex(graph, backend->index))
        push_vertex(graph, backend->index);
    for (guint i = 0; are_waits_granted && i < backend->waits->len; i++) {
        guint wait_vertex = ensure_wait_vertex(graph, backend->waits->pdata[i]);

        if (mark_vertex(graph, wait_vertex))
            push_vertex(graph, wait_vertex);
    }
    for (const Vertex *released; (released = pop_vertex(graph));) {
        for (const Edge *edge = get_edge(graph, released->first_edge); edge;
             edge = get_edge(graph, edge->next)) {
            Vertex *dependent = get_vertex(graph, edge->to);

            dependent->satisfied_count =
                dependent->counted_pass == graph->pass ? dependent->satisfied_count + 1 : 1;
            dependent->counted_pass = graph->pass;
            if (dependent->satisfied_count == dependent->dependency_count && mark_vertex(graph, edge->to)) {
                unblocked_count += edge->to < snapshot_get_backends(graph->snapshot)->len;
                push_vertex(graph, edge->to);
            }
        }
    }
    return unblocked_count;
}

void dependency_graph_visit_waiters(DependencyGraph *graph, const GPtrArray *sources, WaiterVisitor *visit,
                                    gpointer data)
{
    g_autoptr(GPtrArray) frontier = g_ptr_array_new();

    for (guint i = 0; i < sources->len; i++) {
        if (mark_vertex(graph, ((Backend *)sources->pdata[i])->index))
            g_ptr_array_add(frontier, sources->pdata[i]);
    }
    for (guint i = 0; i < frontier->len; i++) {
        const Backend *blocker = frontier->pdata[i];

        push_vertex(graph, blocker->index);
        for (const Vertex *from; (from = pop_vertex(graph));) {
            for (const Edge *edge = get_edge(graph, from->first_edge); edge;
                 edge = get_edge(graph, edge->next)) {
                if (!mark_vertex(graph, edge->to))
                    continue;
                if (edge->to >= snapshot_get_backends(graph->snapshot)->len) {
                    push_vertex(graph, edge->to);
                    continue;
                }
                visit(blocker, from->wait, data);
                g_ptr_array_add(frontier, from->wait->backend);
            }
        }
    }
}

static void count_visit(const Backend *blocker G_GNUC_UNUSED, const LockRequest *wait G_GNUC_UNUSED,
                        gpointer count)
{
    ++*(int *)count;
}

int dependency_graph_count_blocked(DependencyGraph *graph, const Backend *backend)
{
    const Edge *edge = get_edge(graph, get_vertex(graph, backend->index)->first_edge);

    if (!edge)
        return 0;

    /* Hundreds of readers may hold one table and block the same waiters, so the count is cached in their
     * aggregate vertex. */
    bool is_cacheable = edge->next == NO_INDEX && !backend->waits->len;
    Vertex *aggregate = get_vertex(graph, edge->to);
    int count = is_cacheable ? aggregate->blocked_count : 0;

    if (!count) {
        g_autoptr(GPtrArray) source = g_ptr_array_new();

        g_ptr_array_add(source, (gpointer)backend);
        dependency_graph_clear_marks(graph);
        dependency_graph_visit_waiters(graph, source, count_visit, &count);
    }
    if (is_cacheable)
        aggregate->blocked_count = count;
    return count;
}
