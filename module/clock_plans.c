/* Finds the plans that may use the start time of their statement or transaction, and gives them a pause point
 * between that time and their snapshot. */
#include "generated_values.h"

#include "access/xact.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/syscache.h"

/* An arbitrary hash of a pg_proc entry. Its invalidation discards the plans that have it as a dependency. */
constexpr uint32 CLOCK_PLAN_HASH = 0x636c6f63;

static bool has_planned_new_time_use; /* of a start time that the current step has assigned */
static bool has_planned_time_use;     /* of any start time, by the latest top-level query */

void clock_plans_begin_step(void)
{
    has_planned_new_time_use = false;
}

/* A time keyword is CURRENT_TIMESTAMP, CURRENT_DATE, LOCALTIME or the like. */
static bool is_time_keyword(const Node *node)
{
    return IsA(node, SQLValueFunction) && ((const SQLValueFunction *)node)->op <= SVFOP_LOCALTIMESTAMP_N;
}

bool has_time_keyword(const char *serialized_expression)
{
    static const char tag[] = "{SQLVALUEFUNCTION :op ";

    for (const char *match = serialized_expression; (match = strstr(match, tag));) {
        long operation = strtol(match += strlen(tag), nullptr, 10);

        if (operation <= SVFOP_LOCALTIMESTAMP_N)
            return true;
    }
    return false;
}

typedef struct {
    bool has_time_keyword;
    bool has_transaction_time_call;
    bool has_statement_time_call;
} ClockUse;

static bool find_clock_uses(Node *node, void *context)
{
    ClockUse *use = context;

    if (!node)
        return false;
    if (is_time_keyword(node)) {
        use->has_time_keyword = true;
        log_keyword_period((const SQLValueFunction *)node);
    }
    if (IsA(node, FuncExpr)) {
        Oid function = ((const FuncExpr *)node)->funcid;

        /* These are defined in SQL, with CURRENT_DATE. */
        if (function == F_AGE_TIMESTAMP || function == F_AGE_TIMESTAMPTZ) {
            use->has_time_keyword = true;
            log_day_period();
        }
        use->has_transaction_time_call |= function == F_NOW || function == F_TRANSACTION_TIMESTAMP;
        use->has_statement_time_call |= function == F_STATEMENT_TIMESTAMP;
    }
    return IsA(node, Query) ? query_tree_walker((Query *)node, (void *)find_clock_uses, context, 0)
                            : expression_tree_walker(node, (void *)find_clock_uses, context);
}

void note_query_clock_use(Query *query)
{
    ClockUse use = {};

    apply_logical_clock();
    find_clock_uses((Node *)query, &use);
    if (use.has_time_keyword)
        note_time_keyword();
    if (execution_context.depth > 0)
        return;
    has_planned_time_use =
        use.has_time_keyword || use.has_statement_time_call || use.has_transaction_time_call;
    has_planned_new_time_use =
        use.has_statement_time_call || (get_transaction_time_state().is_new && use.has_transaction_time_call);
}

static bool writes_table_with_trigger(const PlannedStmt *plan)
{
    bool has_trigger = false;
    ListCell *cell;

    foreach (cell, plan->resultRelations) {
        Relation relation = RelationIdGetRelation(rt_fetch(lfirst_int(cell), plan->rtable)->relid);

        has_trigger |= has_user_trigger(relation);
        RelationClose(relation);
    }
    return has_trigger;
}

/* The server takes a statement's start time when the statement arrives, and under READ COMMITTED its snapshot
 * after planning it. So the statement can see a row that holds a later time than its own now(). */
static void separate_time_from_snapshot(const PlannedStmt *plan, bool has_trigger)
{
    TransactionTimeState time = get_transaction_time_state();
    bool has_scan = list_length(plan->relationOids) > (plan->commandType == CMD_INSERT);
    bool may_use_time = has_planned_new_time_use || (time.is_new && (time.is_used || has_trigger));

    /* The plan depends on the user's functions that it calls, which may scan under the same snapshot. */
    if (!IsolationUsesXactSnapshot() &&
        (plan->invalItems ? may_use_time || time.is_new : may_use_time && has_scan))
        observer_reach_point(POINT_AFTER);
}

static void mark_clock_plan(PlannedStmt *plan)
{
    PlanInvalItem *dependency = makeNode(PlanInvalItem);

    dependency->cacheId = PROCOID;
    dependency->hashValue = CLOCK_PLAN_HASH;
    plan->invalItems = lappend(plan->invalItems, dependency);
}

void note_planned_clock_use(PlannedStmt *plan)
{
    /* The planner may have inlined a user's function, on which the plan then depends. */
    const char *serialized_plan = plan->invalItems ? nodeToString(plan) : "";

    if (has_time_keyword(serialized_plan)) {
        note_time_keyword();
        if (strstr(serialized_plan, psprintf("{SQLVALUEFUNCTION :op %d ", SVFOP_CURRENT_DATE)))
            log_day_period();
        has_planned_time_use = true;
    }
    if (execution_context.depth > 0)
        return;

    bool has_trigger = writes_table_with_trigger(plan);

    separate_time_from_snapshot(plan, has_trigger);
    if (has_planned_time_use || has_trigger)
        mark_clock_plan(plan);
}

void invalidate_clock_plan(const PlannedStmt *plan)
{
    if (plan->invalItems && llast_node(PlanInvalItem, plan->invalItems)->hashValue == CLOCK_PLAN_HASH)
        CallSyscacheCallbacks(PROCOID, CLOCK_PLAN_HASH);
}
