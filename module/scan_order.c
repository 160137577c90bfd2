/* Decides whether the physical order of a table's rows can affect a query. When in doubt, it can. */
#include "observer.h"

#include "catalog/pg_type.h"
#include "executor/nodeAgg.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

static bool is_commutative_aggregate(const Aggref *aggregate)
{
    static const char *const names[] = {"count",    "sum",     "avg",   "min",     "max",
                                        "bool_and", "bool_or", "every", "bit_and", "bit_or"};
    const char *name = get_func_name(aggregate->aggfnoid);

    if (aggregate->aggfnoid >= FirstNormalObjectId || aggregate->aggtype == FLOAT4OID ||
        aggregate->aggtype == FLOAT8OID)
        return false;
    for (size_t i = 0; i < lengthof(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    /* With DISTINCT, or sorted by its only argument, equal inputs cannot be told apart. */
    return aggregate->aggdistinct || (aggregate->aggorder && list_length(aggregate->args) == 1);
}

static bool is_aggregate_input_order_relevant(const AggState *state, bool is_output_ordered)
{
    ListCell *cell;

    foreach (cell, state->aggs) {
        if (!is_commutative_aggregate(lfirst(cell)))
            return true;
    }
    return is_output_ordered && state->aggstrategy != AGG_PLAIN;
}

static const SubPlan *find_subplan(const List *subplans, const PlanState *child)
{
    ListCell *cell;

    foreach (cell, subplans) {
        if (((const SubPlanState *)lfirst(cell))->planstate == child)
            return ((const SubPlanState *)lfirst(cell))->subplan;
    }
    return nullptr;
}

static bool has_effects(PlanState *state, void *context)
{
    return IsA(state, LockRowsState) || IsA(state, ModifyTableState) || has_row_effects(state) ||
           (IsA(state, FunctionScanState) &&
            contain_volatile_functions((Node *)((const FunctionScan *)state->plan)->functions)) ||
           planstate_tree_walker(state, (void *)has_effects, context);
}

bool has_row_effects(PlanState *state)
{
    bool is_join = IsA(state, NestLoopState) || IsA(state, HashJoinState) || IsA(state, MergeJoinState);
    ListCell *cell;

    foreach (cell, state->subPlan) {
        if (has_effects(((SubPlanState *)lfirst(cell))->planstate, nullptr))
            return true;
    }
    return contain_volatile_functions((Node *)state->plan->targetlist) ||
           contain_volatile_functions((Node *)state->plan->qual) ||
           (is_join && contain_volatile_functions((Node *)((const Join *)state->plan)->joinqual));
}

bool is_child_order_relevant(PlanState *parent, PlanState *child, bool is_parent_ordered)
{
    const SubPlan *subplan = find_subplan(list_concat_copy(parent->initPlan, parent->subPlan), child);

    if (subplan)
        return subplan->subLinkType == ARRAY_SUBLINK || subplan->subLinkType == CTE_SUBLINK;
    if (has_row_effects(parent) || (IsA(parent, NestLoopState) && child == outerPlanState(parent) &&
                                    has_effects(innerPlanState(parent), nullptr)))
        return true;
    switch (nodeTag(parent)) {
    case T_ModifyTableState:
    case T_LockRowsState:
    case T_LimitState:
    case T_WindowAggState:
    case T_UniqueState:
        return true;
    case T_AggState:
        return is_aggregate_input_order_relevant((const AggState *)parent, is_parent_ordered);
    case T_NestLoopState:
    case T_HashJoinState:
    case T_MergeJoinState:
        JoinType type = ((const JoinState *)parent)->jointype;

        return is_parent_ordered &&
               !(child == innerPlanState(parent) && (type == JOIN_SEMI || type == JOIN_ANTI));
    default:
        return is_parent_ordered;
    }
}

static Bitmapset *add_sort_columns(Bitmapset *columns, const ScanState *scan, const Sort *sort)
{
    for (int i = 0; i < sort->numCols; i++) {
        const Expr *key = get_tle_by_resno(scan->ps.plan->targetlist, sort->sortColIdx[i])->expr;

        if (IsA(key, Var) && ((const Var *)key)->varattno > 0 && !IsA(scan, IndexOnlyScanState))
            columns = bms_add_member(columns, ((const Var *)key)->varattno);
    }
    return columns;
}

bool is_scan_order_determined(ScanState *scan, const Sort *sort, const Bitmapset *equal_columns)
{
    Oid index = IsA(scan, IndexScanState)       ? ((const IndexScan *)scan->ps.plan)->indexid
                : IsA(scan, IndexOnlyScanState) ? ((const IndexOnlyScan *)scan->ps.plan)->indexid
                                                : InvalidOid;
    Bitmapset *columns = sort ? add_sort_columns(bms_copy(equal_columns), scan, sort) : nullptr;
    ListCell *cell;

    foreach (cell, get_relation_info(scan->ss_currentRelation)->keys) {
        const KeyInfo *key = lfirst(cell);
        int sorted_count = 0;

        while (sorted_count < key->column_count &&
               bms_is_member(key->columns[sorted_count].column_number, columns))
            sorted_count++;
        if (key->identifies_row && !key->is_nullable &&
            (key->index == index || sorted_count == key->column_count))
            return true;
    }
    return false;
}
