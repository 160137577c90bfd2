#include "engine/oracle/conflict_graph.h"

#include "base/hash.h"
#include "engine/oracle/value_order.h"

/* Beyond this many pairs of a read and a write, a serial run is cheaper. */
constexpr guint64 MAX_COMPARED_PAIRS = 200'000;

typedef struct {
    const Iterations *iterations;
    guint64 predecessors[MAX_ITERATIONS]; /* for each iteration, a bit for each that must precede it */
} ConflictGraph;

static bool is_fully_observed(const Trace *trace)
{
    constexpr guint16 UNMODELLED_EFFECTS = EFFECT_CHANGES_CATALOG | EFFECT_IS_OPAQUE | EFFECT_FAILS_TRY_LOCK |
                                           EFFECT_USES_SEQUENCE_STATE | EFFECT_OMITS_OPERATIONS;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->effects & UNMODELLED_EFFECTS || step_has_failed(step) || step->is_deadlock_victim)
            return false;
    }
    /* No operation shows the order of transaction ids. */
    return !trace->required_tracking.has_transaction_ids;
}

static void add_edge(ConflictGraph *graph, int earlier, int later)
{
    if (earlier != later)
        graph->predecessors[later] |= (guint64)1 << earlier;
}

static int get_iteration(const ConflictGraph *graph, const Operation *operation)
{
    return iterations_get_index(graph->iterations, operation->step);
}

/* A read follows each write that it saw, and precedes each that it would have seen later. If the physical
 * order of its rows matters, their writers keep their order. */
static bool add_read_edges(ConflictGraph *graph, const Trace *trace)
{
    g_autoptr(GPtrArray) reads = g_ptr_array_new();
    g_autoptr(GPtrArray) writes = g_ptr_array_new();
    g_autoptr(GHashTable) sequences = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->generated_values->len; i++)
        g_hash_table_add(
            sequences, GUINT_TO_POINTER(g_array_index(trace->generated_values, GeneratedValue, i).sequence));
    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];

        if (operation->kind == OPERATION_READ &&
            g_hash_table_contains(sequences, GUINT_TO_POINTER(operation->relation)))
            return false;
        if (operation->kind == OPERATION_READ)
            g_ptr_array_add(reads, operation);
        if (operation->kind == OPERATION_WRITE &&
            operation->write.committed.position != MOMENT_NEVER.position)
            g_ptr_array_add(writes, operation);
    }
    if ((guint64)reads->len * writes->len > MAX_COMPARED_PAIRS)
        return false;
    for (guint i = 0; i < reads->len; i++) {
        const Operation *read = reads->pdata[i];
        const Predicate *predicate = read->read.predicate;
        int reader = get_iteration(graph, read);
        int previous_writer = -1; /* of the latest version that the scan may return */

        for (guint j = 0; j < writes->len; j++) {
            const Operation *write = writes->pdata[j];
            const RowChange *change = write->write.change;

            if (!(predicate_may_match(predicate, change, VERSION_OLD) ||
                  predicate_may_match(predicate, change, VERSION_NEW)) ||
                !predicate_is_sensitive_to(predicate, change))
                continue;

            int writer = get_iteration(graph, write);
            bool is_visible = write->write.committed.position < read->read.snapshot.position;

            add_edge(graph, is_visible ? writer : reader, is_visible ? reader : writer);
            if (!(predicate->flags & READ_DEPENDS_ON_ROW_ORDER) ||
                !predicate_may_match(predicate, change, VERSION_NEW) ||
                !(is_visible || (writer == reader && write->moment.position < read->moment.position)))
                continue;
            if (previous_writer >= 0)
                add_edge(graph, previous_writer, writer);
            previous_writer = writer;
        }
    }
    return true;
}

static int get_lock_position(const Operation *lock)
{
    return lock->lock.result == RESULT_GRANTED ? lock->lock.granted.position : lock->moment.position;
}

static gint compare_lock_positions(gconstpointer a, gconstpointer b)
{
    int first = get_lock_position(*(const Operation *const *)a);
    int second = get_lock_position(*(const Operation *const *)b);

    return (first > second) - (first < second);
}

/* Returns false if the request may have raised an error, or took effect at an unknown time after a wait. */
static bool has_known_position(const Operation *lock)
{
    return lock->lock.result == RESULT_GRANTED ||
           (lock->lock.result == RESULT_CHECKED &&
            (!lock->step->waits || lock->lock.flags & REQUEST_IS_IMPLIED));
}

/* Conflicting locks on a row or a key order their holders. This covers writes of the same row, and the checks
 * of unique keys, which see rows that no snapshot shows. Other locks affect no result. */
static bool add_lock_edges(ConflictGraph *graph, const Trace *trace)
{
    g_autoptr(GPtrArray) locks = g_ptr_array_new();
    g_autoptr(GHashTable) holders = g_hash_table_new(nullptr, nullptr); /* object and mode -> iterations */

    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *operation = trace->operations->pdata[i];

        if (operation->kind != OPERATION_LOCK)
            continue;
        if (!has_known_position(operation))
            return false;
        if (operation->lock.target == TARGET_ROW || operation->lock.target == TARGET_KEY)
            g_ptr_array_add(locks, operation);
    }
    g_ptr_array_sort(locks, compare_lock_positions);
    for (guint i = 0; i < locks->len; i++) {
        const Operation *lock = locks->pdata[i];
        guint64 iteration_bit = (guint64)1 << get_iteration(graph, lock);

        for (LockMode mode = 0; mode < LOCK_MODE_COUNT; mode++) {
            gpointer key = HASH_KEY(hash_mix(lock->object, mode));
            guint64 earlier = GPOINTER_TO_SIZE(g_hash_table_lookup(holders, key));

            if (lock->lock.target == TARGET_KEY || lock_modes_conflict(mode, lock->lock.mode))
                graph->predecessors[get_iteration(graph, lock)] |= earlier & ~iteration_bit;
            if (mode == lock->lock.mode)
                g_hash_table_insert(holders, key, HASH_KEY(earlier | iteration_bit));
        }
    }
    return true;
}

/* A GeneratedValue identifies its actor but not its iteration, so this returns false if the actor has a loop.
 */
static bool add_value_edges(ConflictGraph *graph, const Trace *trace)
{
    const Iterations *iterations = graph->iterations;
    g_autoptr(GHashTable) iterations_by_group = g_hash_table_new(nullptr, nullptr); /* group -> iterations */

    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);
        gpointer group = HASH_KEY(value_order_get_group(value));

        if (!group || !value->is_used)
            continue;
        if (iterations->heads[value->actor].key)
            return false;

        ptrdiff_t index =
            (const guint8 *)memchr(iterations->actors, value->actor, iterations->count) - iterations->actors;
        guint64 earlier = GPOINTER_TO_SIZE(g_hash_table_lookup(iterations_by_group, group));

        graph->predecessors[index] |= earlier & ~((guint64)1 << index);
        g_hash_table_insert(iterations_by_group, group, HASH_KEY(earlier | (guint64)1 << index));
    }
    return true;
}

static bool has_topological_order(const ConflictGraph *graph)
{
    guint64 ordered = 0;
    int ordered_count = 0;

    for (int previous_count = -1; ordered_count > previous_count;) {
        previous_count = ordered_count;
        for (int i = 0; i < graph->iterations->count; i++) {
            if (!(ordered >> i & 1) && !(graph->predecessors[i] & ~ordered)) {
                ordered |= (guint64)1 << i;
                ordered_count++;
            }
        }
    }
    return ordered_count == graph->iterations->count;
}

bool conflict_graph_is_acyclic(const Trace *trace, const Iterations *iterations, bool orders_values)
{
    ConflictGraph graph = {.iterations = iterations};

    for (int i = 1; i < iterations->count; i++) {
        if (iterations->actors[i - 1] == iterations->actors[i])
            add_edge(&graph, i - 1, i);
    }
    return is_fully_observed(trace) && add_read_edges(&graph, trace) && add_lock_edges(&graph, trace) &&
           (!orders_values || add_value_edges(&graph, trace)) && has_topological_order(&graph);
}
