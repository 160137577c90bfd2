#include "engine/oracle/iteration_orders.h"

#include "base/hash.h"
#include "engine/oracle/history.h"

/* A graph whose nodes are the states between two iterations. A state is a hash of the data and of each
 * actor's number of iterations, and the first is 0. */
typedef struct {
    SerialRunCache *cache;
    const SerialOrder *likeliest;
    const SerialConditions *conditions;
    const SerialQuery *query;
    GHashTable *successors; /* a state and an actor -> the state after that actor's iteration */
    GHashTable *visited_states;
    GHashTable *varying_columns; /* column key -> nonzero if it differs between executions of one order */
    SerialOrder prefix;
    int run_count;
    bool is_matched;
    bool is_inconclusive;
} StateGraph;

static bool has_too_many_orders(const SerialOrder *order)
{
    int counts[MAX_ACTORS] = {};
    double order_count = 1;

    for (int i = 0; i < order->count; i++)
        order_count = order_count * (i + 1) / ++counts[order->actors[i]];
    return order_count > MAX_ITERATION_ORDERS;
}

static gpointer get_column_key(const RowChange *change, guint32 column)
{
    return HASH_KEY(hash_mix(change->relation, column));
}

static const RowChange *get_committed_change(const Trace *trace, guint index)
{
    const Operation *operation = trace->operations->pdata[index];

    return operation->kind == OPERATION_WRITE && write_is_committed(operation) ? operation->write.change
                                                                               : nullptr;
}

static void add_column_values(GHashTable *sums, const Trace *trace, guint64 sign)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const RowChange *change = get_committed_change(trace, i);
        guint32 column_count =
            change && change->has_version[VERSION_NEW] ? row_change_get_column_count(change) : 0;

        for (guint32 column = 1; column <= column_count; column++) {
            gpointer key = get_column_key(change, column);

            g_hash_table_insert(sums, key,
                                HASH_KEY(GPOINTER_TO_SIZE(g_hash_table_lookup(sums, key)) +
                                         sign * row_change_get_value_hash(change, VERSION_NEW, column)));
        }
    }
}

/* Returns 0 for a version that does not exist. */
static guint64 hash_version(StateGraph *graph, const RowChange *change, RowVersion version)
{
    guint64 hash = change->relation;
    bool has_unknown_value = row_change_get_column_count(change) == 0;

    if (!change->has_version[version])
        return 0;
    for (guint32 column = 1; column <= row_change_get_column_count(change); column++) {
        guint32 value_hash = row_change_get_value_hash(change, version, column);

        has_unknown_value |= value_hash == VALUE_HASH_UNKNOWN;
        if (!g_hash_table_lookup(graph->varying_columns, get_column_key(change, column)))
            hash = hash_mix(hash, value_hash);
    }
    graph->is_inconclusive |= has_unknown_value && !row_change_hash_version(change, version, &hash);
    return hash;
}

/* Returns the index of the order's element that made `move`. */
static int find_element(const SerialRun *run, int move)
{
    int index = run->order.count - 1;

    while (index > 0 && (run->first_moves[index] == 0 || run->first_moves[index] > move))
        index--;
    return index;
}

static gpointer get_edge_key(guint64 state, int actor)
{
    return HASH_KEY(hash_mix(state, actor));
}

/* An iteration that has two different effects on one state depends on more than that state. */
static void add_edges(StateGraph *graph, const SerialRun *run)
{
    constexpr guint16 UNTRACED_EFFECTS =
        EFFECT_CHANGES_CATALOG | EFFECT_NOTIFIES | EFFECT_OMITS_OPERATIONS | EFFECT_USES_SEQUENCE_STATE;
    const Trace *trace = run->trace;
    guint64 differences[MAX_ITERATIONS] = {};
    guint64 state = 0;

    for (guint i = 0; i < trace->steps->len; i++)
        graph->is_inconclusive |= (((const Step *)trace->steps->pdata[i])->effects & UNTRACED_EFFECTS) != 0;
    for (guint i = 0; i < trace->operations->len; i++) {
        const RowChange *change = get_committed_change(trace, i);

        if (change)
            differences[find_element(run, ((const Operation *)trace->operations->pdata[i])->moment.move)] +=
                hash_version(graph, change, VERSION_NEW) - hash_version(graph, change, VERSION_OLD);
    }
    for (int i = 0; i < run->order.count; i++) {
        gpointer key = get_edge_key(state, run->order.actors[i]);
        gpointer known_state = g_hash_table_lookup(graph->successors, key);

        state += differences[i] + hash_mix(1, run->order.actors[i]);
        if (!known_state)
            g_hash_table_insert(graph->successors, key, HASH_KEY(state));
        graph->is_inconclusive |= known_state && known_state != HASH_KEY(state);
    }
}

/* Returns the elements of the likeliest order that the prefix lacks. */
static SerialOrder get_remainder(const StateGraph *graph)
{
    int used_counts[MAX_ACTORS] = {};
    SerialOrder remainder = {};

    for (int i = 0; i < graph->prefix.count; i++)
        used_counts[graph->prefix.actors[i]]++;
    for (int i = 0; i < graph->likeliest->count; i++) {
        if (used_counts[graph->likeliest->actors[i]]-- <= 0)
            remainder.actors[remainder.count++] = graph->likeliest->actors[i];
    }
    return remainder;
}

/* Runs an order that begins with the prefix. */
static bool run_prefix(StateGraph *graph, GError **error)
{
    SerialOrder order = graph->prefix;
    SerialOrder remainder = get_remainder(graph);

    memcpy(order.actors + order.count, remainder.actors, remainder.count);
    order.count += remainder.count;

    SerialRun *run = serial_runs_get(graph->cache, &order, graph->conditions, error);

    if (!run)
        return false;
    if (graph->run_count++ == 0) {
        if (!run->has_cold_repetition && !serial_runs_repeat(graph->cache, run, true, error))
            return false;
        add_column_values(graph->varying_columns, run->trace, 1);
        add_column_values(graph->varying_columns, run->executions[1].trace, G_MAXUINT64);
    }
    graph->is_matched = graph->query->is_match(run, graph->query->context);
    add_edges(graph, run);
    return true;
}

static bool visit_state(StateGraph *graph, guint64 state, GError **error)
{
    SerialOrder remainder = get_remainder(graph);

    if (!g_hash_table_add(graph->visited_states, HASH_KEY(state)))
        return true;
    for (int i = 0; i < remainder.count && !graph->is_matched; i++) {
        gpointer key = get_edge_key(state, remainder.actors[i]);
        bool is_known = g_hash_table_contains(graph->successors, key);

        if (!is_known && graph->run_count == MAX_ITERATION_ORDERS) {
            graph->is_inconclusive = true;
            return true;
        }
        graph->prefix.actors[graph->prefix.count++] = remainder.actors[i];
        if (!is_known && !run_prefix(graph, error))
            return false;

        gpointer successor = g_hash_table_lookup(graph->successors, key);

        if (successor && !visit_state(graph, GPOINTER_TO_SIZE(successor), error))
            return false;
        graph->prefix.count--;
    }
    return true;
}

bool iteration_orders_search(SerialRunCache *cache, const SerialOrder *likeliest,
                             const SerialConditions *conditions, const SerialQuery *query,
                             OrderCoverage *coverage, GError **error)
{
    if (!has_too_many_orders(likeliest))
        return serial_runs_find(cache, likeliest, conditions, query, &(SerialRun *){}, error);

    g_autoptr(GHashTable) successors = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) visited_states = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) varying_columns = g_hash_table_new(nullptr, nullptr);
    StateGraph graph = {
        cache, likeliest, conditions, query, successors, visited_states, .varying_columns = varying_columns};
    bool has_succeeded = visit_state(&graph, 0, error);

    *coverage = MAX(*coverage, graph.is_inconclusive ? COVERAGE_LACKS_DATA : COVERAGE_LACKS_RESULTS);
    return has_succeeded;
}
