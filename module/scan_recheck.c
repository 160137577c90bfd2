/* Finds the condition under which a scan of one row reaches that row's lock without an error. See "Rechecked
 * rows" in src/engine/dpor/README.md. */
#include "observer.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

static Expr *make_not_null_test(Expr *argument)
{
    NullTest *test = makeNode(NullTest);

    test->arg = argument;
    test->nulltesttype = IS_NOT_NULL;
    return (Expr *)test;
}

/* An expression without a column has the same result for each version of the row. */
static List *add_condition(List *conditions, Expr *condition)
{
    return contain_var_clause((Node *)condition) ? lappend(conditions, condition) : conditions;
}

/* `context` has the new value of each column that the update assigns, and nullptr for the others. */
static Node *substitute_new_values(Node *node, void *context)
{
    Expr **new_values = context;

    if (node && IsA(node, Var) && ((Var *)node)->varattno > 0 && new_values[((Var *)node)->varattno - 1])
        return (Node *)new_values[((Var *)node)->varattno - 1];
    return expression_tree_mutator(node, (void *)substitute_new_values, context);
}

/* The executor tests the constraints on the row that it has computed from the snapshot's version. */
static List *add_constraints(List *conditions, const ModifyTable *update, TupleDesc descriptor)
{
    Expr **new_values = palloc0(descriptor->natts * sizeof *new_values);
    const ListCell *column_cell;
    const ListCell *target_cell;

    forboth(column_cell, (List *)linitial(update->updateColnosLists), target_cell,
            outerPlan(update)->targetlist) new_values[lfirst_int(column_cell) - 1] =
        lfirst_node(TargetEntry, target_cell)->expr;
    for (int i = 0; i < descriptor->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, i);

        if (column->attnotnull)
            conditions = add_condition(
                conditions, make_not_null_test(
                                new_values[i] ? new_values[i]
                                              : (Expr *)makeVar(1, column->attnum, column->atttypid,
                                                                column->atttypmod, column->attcollation, 0)));
    }
    for (int i = 0; descriptor->constr && i < descriptor->constr->num_check; i++) {
        BooleanTest *test = makeNode(BooleanTest);

        test->arg = (Expr *)substitute_new_values(
            (Node *)expression_planner(stringToNode(descriptor->constr->check[i].ccbin)), new_values);
        test->booltesttype = IS_NOT_FALSE;
        conditions = add_condition(conditions, (Expr *)test);
    }
    return conditions;
}

/* A recheck locks more strongly than a first attempt if the update assigns a key without changing it. */
static bool is_plain_update(const ModifyTableState *update)
{
    ResultRelInfo *target = update->resultRelInfo;
    TupleDesc descriptor = RelationGetDescr(target->ri_RelationDesc);

    for (int i = 0; i < descriptor->natts; i++) {
        if (TupleDescAttr(descriptor, i)->attgenerated)
            return false;
    }
    return update->operation == CMD_UPDATE && update->mt_nrels == 1 && !target->ri_WithCheckOptions &&
           !target->ri_RelationDesc->rd_rel->relispartition &&
           ExecUpdateLockMode(update->ps.state, target) == LockTupleNoKeyExclusive;
}

/* FOR KEY SHARE returns the snapshot's version even if a later one exists. */
static bool locks_latest_version(const LockRows *lock)
{
    return list_length(lock->rowMarks) == 1 &&
           linitial_node(PlanRowMark, lock->rowMarks)->strength > LCS_FORKEYSHARE;
}

bool find_lock_conditions(const ScanState *scan, const PlanState *parent, List **conditions)
{
    List *targets = scan->ps.plan->targetlist;
    const ListCell *cell;

    if (!parent || outerPlanState(parent) != &scan->ps || IsolationUsesXactSnapshot() ||
        !(IsA(parent, LockRowsState)
              ? locks_latest_version((const LockRows *)parent->plan)
              : IsA(parent, ModifyTableState) && is_plain_update((const ModifyTableState *)parent)) ||
        contain_volatile_functions((Node *)targets) || contain_subplans((Node *)targets))
        return false;
    foreach (cell, targets) {
        Expr *value = lfirst_node(TargetEntry, cell)->expr;

        /* This holds unless the evaluation raises an error. */
        if (!IsA(value, Var))
            *conditions = add_condition(*conditions, make_not_null_test(make_not_null_test(value)));
    }
    if (IsA(parent, ModifyTableState))
        *conditions = add_constraints(*conditions, (const ModifyTable *)parent->plan,
                                      RelationGetDescr(scan->ss_currentRelation));
    return true;
}
