/* Counts the rows that reach a plan node whose result depends on their order. Fewer than two rows have no
 * order. See "Unused row order" in src/engine/dpor/README.md. */
#include "observer.h"

#include "executor/executor.h"
#include "lib/ilist.h"

typedef struct {
    dlist_node link;
    MemoryContextCallback reset_callback;
    PlanState *node;
    ExecProcNodeMtd fetch_row; /* the node's own method */
    uint32 step_number;
    uint8 number;        /* identifies it in the step's records; 0 for none */
    bool has_latest_row; /* the latest fetch returned a row */
    bool is_order_used;
    bool is_cte;
    List *cte_consumers; /* RowCounter, for each CteScan whose order matters; nullptr if it has no counter */
} RowCounter;

/* Each counter is in the memory of its query. */
static dlist_head counters = DLIST_STATIC_INIT(counters);

static RowCounter *find_counter(const PlanState *node)
{
    dlist_iter iterator;

    dlist_foreach(iterator, &counters)
    {
        RowCounter *counter = dlist_container(RowCounter, link, iterator.cur);

        if (counter->node == node)
            return counter;
    }
    return nullptr;
}

/* A rescan clears `running`. If it follows a row, that row may have been the first of several. */
static TupleTableSlot *fetch_and_count_row(PlanState *node)
{
    RowCounter *counter = find_counter(node);
    bool is_rescanned = !node->instrument->running;
    TupleTableSlot *row = counter->fetch_row(node);

    counter->is_order_used |= counter->has_latest_row && (is_rescanned || !TupIsNull(row));
    counter->has_latest_row = !TupIsNull(row);
    return row;
}

static void remove_counter(void *counter)
{
    dlist_delete(&((RowCounter *)counter)->link);
}

/* Returns 0 once the step has used all numbers. */
static uint8 allocate_number(void)
{
    static uint32 step_number;
    static uint8 last_number;

    if (step_number != observer_slot->step_number)
        last_number = 0;
    step_number = observer_slot->step_number;
    return last_number < UINT8_MAX ? ++last_number : 0;
}

/* Returns nullptr if the node's rows cannot be counted. */
static RowCounter *ensure_counter(PlanState *node)
{
    /* A Hash node passes its rows on in a hash table, and parallel workers have nodes of their own. */
    if (!has_option(OBSERVE_RESULT_ORDER) || execution_context.depth > 0 || IsA(node, HashState) ||
        node->state->es_plannedstmt->parallelModeNeeded)
        return nullptr;

    RowCounter *counter = find_counter(node);

    if (counter)
        return counter;

    MemoryContext previous_context = MemoryContextSwitchTo(node->state->es_query_cxt);

    counter = palloc(sizeof *counter);
    if (!node->instrument)
        node->instrument = InstrAlloc(1, 0, false);
    MemoryContextSwitchTo(previous_context);
    *counter = (RowCounter){.reset_callback = {.func = remove_counter, .arg = counter},
                            .node = node,
                            .fetch_row = node->ExecProcNodeReal,
                            .step_number = observer_slot->step_number,
                            .number = allocate_number()};
    MemoryContextRegisterResetCallback(node->state->es_query_cxt, &counter->reset_callback);
    dlist_push_head(&counters, &counter->link);
    ExecSetExecProcNode(node, fetch_and_count_row);
    return counter;
}

uint8 attach_row_counter(PlanState *node)
{
    const RowCounter *counter = ensure_counter(node);

    return counter ? counter->number : 0;
}

void note_cte_scan(CteScanState *scan, PlanState *row_source)
{
    RowCounter *counter = ensure_counter(scan->cteplanstate);
    bool has_effects = has_row_effects(&scan->ss.ps);

    if (!counter)
        return;

    MemoryContext previous_context = MemoryContextSwitchTo(scan->ss.ps.state->es_query_cxt);

    counter->is_cte = true;
    if (row_source || has_effects)
        counter->cte_consumers =
            lappend(counter->cte_consumers, has_effects ? nullptr : ensure_counter(row_source));
    MemoryContextSwitchTo(previous_context);
}

/* A consumer that stops after one row may have got the first of several. A CTE only passes its rows on. */
static bool is_order_unused(const RowCounter *counter)
{
    bool are_consumers_unordered = counter->is_cte;
    ListCell *cell;

    foreach (cell, counter->cte_consumers)
        are_consumers_unordered &= lfirst(cell) && is_order_unused(lfirst(cell));
    return are_consumers_unordered || (!counter->is_order_used && !counter->has_latest_row);
}

void log_unused_row_orders(const QueryDesc *query)
{
    dlist_iter iterator;

    dlist_foreach(iterator, &counters)
    {
        const RowCounter *counter = dlist_container(RowCounter, link, iterator.cur);

        if (is_observing() && counter->node->state == query->estate && counter->number > 0 &&
            counter->step_number == observer_slot->step_number && is_order_unused(counter))
            observer_log((Record){.kind = RECORD_ROW_ORDER_UNUSED, .mode = counter->number}, nullptr, 0);
    }
}
