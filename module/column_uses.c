/* Finds the columns whose values a query uses. A test for NULL uses no value, and neither does a copy into an
 * intermediate result that nothing else uses. When in doubt, a column is used. */
#include "observer.h"

#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "catalog/pg_partitioned_table.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/syscache.h"

/* Masks of columns. */
typedef struct {
    uint64 own; /* of the node's relation or CTE */
    uint64 outer;
    uint64 inner;
} ColumnUses;

typedef struct {
    const PlanState *parent;
    ColumnUses parent_uses;
    uint64 *cte_uses; /* for each subplan, the columns that its CteScans use */
    bool *is_cte;     /* for each subplan */
} PlanWalk;

static bool add_column_uses(Node *node, void *context)
{
    ColumnUses *uses = context;

    if (!node || (IsA(node, NullTest) && IsA(((NullTest *)node)->arg, Var)))
        return false;
    if (!IsA(node, Var))
        return expression_tree_walker(node, (void *)add_column_uses, context);

    const Var *variable = (const Var *)node;
    uint64 *mask = variable->varno == OUTER_VAR   ? &uses->outer
                   : variable->varno == INNER_VAR ? &uses->inner
                                                  : &uses->own;

    if (variable->varattno >= 0)
        *mask |= variable->varattno > 0 ? observer_get_column_bit(variable->varattno) : UINT64_MAX;
    return false;
}

static void add_list_uses(ColumnUses *uses, const List *expressions)
{
    add_column_uses((Node *)expressions, uses);
}

static void add_index_uses(ColumnUses *uses, Relation index)
{
    for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++) {
        if (index->rd_index->indkey.values[i] > 0)
            uses->own |= observer_get_column_bit(index->rd_index->indkey.values[i]);
    }
}

/* Other partition keys are compared only with constants. The partition's constraint would lock its parent. */
static bool is_partitioned_by_expression(Relation relation)
{
    bool has_expression = false;
    ListCell *cell;

    foreach (cell,
             relation->rd_rel->relispartition ? get_partition_ancestors(RelationGetRelid(relation)) : NIL) {
        HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(lfirst_oid(cell)));

        has_expression |= !tuple || !heap_attisnull(tuple, Anum_pg_partitioned_table_partexprs, nullptr);
        if (tuple)
            ReleaseSysCache(tuple);
    }
    return has_expression;
}

uint64 find_constrained_columns(Relation relation)
{
    const TupleConstr *constraints = RelationGetDescr(relation)->constr;
    ColumnUses uses = {};
    ListCell *cell;

    if (relation->rd_rel->relrowsecurity || has_user_trigger(relation) ||
        is_partitioned_by_expression(relation) || (constraints && constraints->has_generated_stored))
        return UINT64_MAX;
    for (int i = 0; constraints && i < constraints->num_check; i++)
        add_column_uses(stringToNode(constraints->check[i].ccbin), &uses);
    foreach (cell, RelationGetIndexList(relation)) {
        Relation index = RelationIdGetRelation(lfirst_oid(cell));

        if (!index)
            continue;
        add_list_uses(&uses, RelationGetIndexExpressions(index));
        add_list_uses(&uses, RelationGetIndexPredicate(index));
        if (index->rd_index->indisunique || index->rd_index->indisexclusion)
            add_index_uses(&uses, index);
        RelationClose(index);
    }
    return uses.own;
}

void log_used_columns(Oid relation, uint64 columns)
{
    if (columns && has_option(OBSERVE_REAL_CLOCK))
        observer_log((Record){.kind = RECORD_COLUMNS_USED, .relation = relation, .first = columns}, nullptr,
                     0);
}

Relation get_single_write_target(const ModifyTableState *state)
{
    Relation relation = state->resultRelInfo->ri_RelationDesc;

    return state->mt_nrels == 1 && state->rootResultRelInfo == state->resultRelInfo &&
                   relation->rd_rel->relkind == RELKIND_RELATION
               ? relation
               : nullptr;
}

/* In ON CONFLICT, the inner columns are those of EXCLUDED. */
static void log_write_target_uses(const ModifyTableState *state)
{
    const ModifyTable *plan = (const ModifyTable *)state->ps.plan;
    Relation target = get_single_write_target(state);
    bool is_merge =
        plan->operation != CMD_INSERT && plan->operation != CMD_UPDATE && plan->operation != CMD_DELETE;
    ColumnUses uses = {.own = is_merge ? UINT64_MAX : 0};

    add_list_uses(&uses, plan->returningLists);
    add_list_uses(&uses, plan->withCheckOptionLists);
    add_list_uses(&uses, plan->onConflictSet);
    add_column_uses(plan->onConflictWhere, &uses);
    /* A partitioned table routes rows to tables that the plan does not name, and its triggers see theirs. */
    if (target)
        log_used_columns(RelationGetRelid(target), uses.own | uses.inner);
    else if (uses.own || uses.inner || plan->operation != CMD_INSERT)
        log_used_columns(InvalidOid, UINT64_MAX);
}

static void add_join_uses(ColumnUses *uses, const Plan *plan)
{
    ListCell *cell;

    add_list_uses(uses, ((const Join *)plan)->joinqual);
    if (IsA(plan, HashJoin)) {
        add_list_uses(uses, ((const HashJoin *)plan)->hashclauses);
        return;
    }
    foreach (cell, ((const NestLoop *)plan)->nestParams)
        add_column_uses((Node *)lfirst_node(NestLoopParam, cell)->paramval, uses);
}

static void add_grouping_uses(ColumnUses *uses, const Agg *plan)
{
    uses->outer |= plan->groupingSets ? UINT64_MAX : 0;
    for (int i = 0; i < plan->numCols; i++)
        uses->outer |= observer_get_column_bit(plan->grpColIdx[i]);
}

/* `used_outputs` is the mask of the node's result columns that its parent uses. */
static ColumnUses find_node_uses(const PlanState *state, uint64 used_outputs)
{
    const Plan *plan = state->plan;
    ColumnUses uses = {};
    ListCell *cell;

    switch (nodeTag(plan)) {
    case T_SeqScan:
    case T_CteScan:
        break;
    case T_IndexScan:
        add_list_uses(&uses, ((const IndexScan *)plan)->indexqualorig);
        add_index_uses(&uses, ((const IndexScanState *)state)->iss_RelationDesc);
        break;
    case T_BitmapHeapScan:
        add_list_uses(&uses, ((const BitmapHeapScan *)plan)->bitmapqualorig);
        break;
    case T_NestLoop:
    case T_HashJoin:
        add_join_uses(&uses, plan);
        break;
    case T_Agg:
        add_grouping_uses(&uses, (const Agg *)plan);
        break;
    default:
        return (ColumnUses){UINT64_MAX, UINT64_MAX, UINT64_MAX};
    }
    add_list_uses(&uses, plan->qual);
    foreach (cell, plan->targetlist) {
        const TargetEntry *entry = lfirst(cell);

        if (!IsA(entry->expr, Var) || used_outputs & observer_get_column_bit(entry->resno))
            add_column_uses((Node *)entry->expr, &uses);
    }
    return uses;
}

static bool walk_child(PlanState *state, void *context);

static void walk_node(PlanState *state, uint64 used_outputs, const PlanWalk *walk)
{
    ColumnUses uses = find_node_uses(state, used_outputs);

    if (is_table_scan(state))
        log_used_columns(RelationGetRelid(((ScanState *)state)->ss_currentRelation), uses.own);
    if (IsA(state, ModifyTableState))
        log_write_target_uses((const ModifyTableState *)state);
    if (IsA(state, CteScanState)) {
        int index = ((const CteScan *)state->plan)->ctePlanId - 1;

        walk->cte_uses[index] |= uses.own;
        walk->is_cte[index] = true;
    }
    find_internal_time_calls(state);

    PlanWalk child_walk = {state, uses, walk->cte_uses, walk->is_cte};

    planstate_tree_walker(state, (void *)walk_child, &child_walk);
}

static bool walk_child(PlanState *state, void *context)
{
    const PlanWalk *walk = context;

    if (!list_member_ptr(state->state->es_subplanstates, state))
        walk_node(state,
                  state == outerPlanState(walk->parent)   ? walk->parent_uses.outer
                  : state == innerPlanState(walk->parent) ? walk->parent_uses.inner
                                                          : UINT64_MAX,
                  walk);
    return false;
}

/* A CTE is planned before the subplans that scan it, so in reverse order its uses are known in time. */
void analyze_column_uses(QueryDesc *query)
{
    const List *subplans = query->estate->es_subplanstates;
    PlanWalk walk = {.cte_uses = palloc0(list_length(subplans) * sizeof(uint64)),
                     .is_cte = palloc0(list_length(subplans) * sizeof(bool))};

    walk_node(query->planstate, UINT64_MAX, &walk);
    for (int i = list_length(subplans); i-- > 0;) {
        if (list_nth(subplans, i))
            walk_node(list_nth(subplans, i), walk.is_cte[i] ? walk.cte_uses[i] : UINT64_MAX, &walk);
    }
}
