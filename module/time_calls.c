/* Finds the calls of now() and statement_timestamp() whose result stays inside the server: it is only tested
 * in a condition, or only stored in one column. See "Unread times" in src/engine/dpor/README.md. */
#include "observer.h"

#include "lib/ilist.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

typedef struct {
    dlist_node link;
    MemoryContextCallback reset_callback;
    const Node *call; /* the FuncExpr in the plan */
    Oid relation;     /* InvalidOid in a condition */
    AttrNumber column_number;
    uint32 logged_step_number; /* a portal may continue in a later step, which has another start time */
} InternalTimeCall;

/* Each entry is in the memory of its query. */
static dlist_head internal_calls = DLIST_STATIC_INIT(internal_calls);

/* A subquery may do anything with its arguments, so a call in those is not listed. */
static bool list_time_calls(Node *node, void *context)
{
    List **calls = context;
    Oid function = node && IsA(node, FuncExpr) ? ((const FuncExpr *)node)->funcid : InvalidOid;

    if (function == F_NOW || function == F_TRANSACTION_TIMESTAMP || function == F_STATEMENT_TIMESTAMP)
        *calls = lappend(*calls, node);
    return node && !IsA(node, SubPlan) && expression_tree_walker(node, (void *)list_time_calls, context);
}

static void remove_call(void *call)
{
    dlist_delete(&((InternalTimeCall *)call)->link);
}

/* `target` is nullptr if `expression` is a condition. */
static void add_calls(const PlanState *state, Node *expression, Relation target, AttrNumber column_number)
{
    List *calls = NIL;
    ListCell *cell;

    list_time_calls(expression, &calls);
    if (!calls || contain_volatile_functions(expression) || calls_routine(expression, nullptr) ||
        (target && find_constrained_columns(target) & observer_get_column_bit(column_number)))
        return;
    foreach (cell, calls) {
        InternalTimeCall *entry = MemoryContextAlloc(state->state->es_query_cxt, sizeof *entry);

        *entry = (InternalTimeCall){.reset_callback = {.func = remove_call, .arg = entry},
                                    .call = lfirst(cell),
                                    .relation = target ? RelationGetRelid(target) : InvalidOid,
                                    .column_number = column_number,
                                    .logged_step_number = observer_slot->step_number - 1};
        MemoryContextRegisterResetCallback(state->state->es_query_cxt, &entry->reset_callback);
        dlist_push_head(&internal_calls, &entry->link);
    }
}

/* `column_numbers` has the column of each entry that is not junk. It is NIL for an INSERT's new row. */
static void add_assignments(const PlanState *state, Relation target, const List *entries,
                            const List *column_numbers)
{
    int index = 0;
    ListCell *cell;

    foreach (cell, entries) {
        const TargetEntry *entry = lfirst(cell);

        if (!entry->resjunk)
            add_calls(state, (Node *)entry->expr, target,
                      (AttrNumber)(column_numbers ? list_nth_int(column_numbers, index++) : entry->resno));
    }
}

static void add_stored_calls(const ModifyTableState *state)
{
    const ModifyTable *plan = (const ModifyTable *)state->ps.plan;
    Relation target = get_single_write_target(state);

    if (!target || target->rd_rel->relpersistence == RELPERSISTENCE_TEMP ||
        RelationGetRelid(target) < FirstNormalObjectId ||
        (plan->operation != CMD_INSERT && plan->operation != CMD_UPDATE))
        return;
    add_assignments(&state->ps, target, outerPlan(plan)->targetlist,
                    plan->operation == CMD_UPDATE ? linitial(plan->updateColnosLists) : NIL);
    add_assignments(&state->ps, target, plan->onConflictSet, plan->onConflictCols);
}

static List *list_conditions(const Plan *plan)
{
    AccessConditions access = get_access_conditions(plan);
    bool is_join = IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);

    return list_concat(list_concat_copy(plan->qual, is_join ? ((const Join *)plan)->joinqual : NIL),
                       list_concat_copy(access.on_index_keys, access.on_rows));
}

void find_internal_time_calls(const PlanState *state)
{
    ListCell *cell;

    foreach (cell, list_conditions(state->plan))
        add_calls(state, lfirst(cell), nullptr, InvalidAttrNumber);
    if (IsA(state, ModifyTableState))
        add_stored_calls((const ModifyTableState *)state);
}

static void log_internal_use(ValueSource source, Oid relation, AttrNumber column_number)
{
    observer_log((Record){.kind = RECORD_TIME_USED,
                          .mode = source,
                          .flags = TIME_USE_IS_INTERNAL,
                          .relation = relation,
                          .first = relation ? observer_get_column_bit(column_number) : 0},
                 nullptr, 0);
}

bool log_internal_time_call(FunctionCallInfo fcinfo, ValueSource source)
{
    /* The planner calls a stable function only for its estimates. */
    bool is_internal = has_option(OBSERVE_REAL_CLOCK) && is_called_by_planner();
    dlist_iter iterator;

    if (is_internal)
        log_internal_use(source, InvalidOid, InvalidAttrNumber);
    dlist_foreach(iterator, &internal_calls)
    {
        InternalTimeCall *entry = dlist_container(InternalTimeCall, link, iterator.cur);

        if (!fcinfo->flinfo || entry->call != fcinfo->flinfo->fn_expr)
            continue;
        if (entry->logged_step_number != observer_slot->step_number)
            log_internal_use(source, entry->relation, entry->column_number);
        entry->logged_step_number = observer_slot->step_number;
        is_internal = true;
    }
    return is_internal;
}
