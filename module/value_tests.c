/* Distinguishes the conditions that can form a compare-and-set from guards such as "balance >= 10", and finds
 * those that may raise an error. */
#include "observer.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* Returns true if the expression computes a number from a column, as "sign(n)" does, as opposed to extracting
 * a field or converting a value. */
static bool is_arithmetic(Node *node, void *context)
{
    const FuncExpr *call = node && IsA(node, FuncExpr) ? (const FuncExpr *)node : nullptr;
    const List *arguments = call && call->funcformat == COERCE_EXPLICIT_CALL ? call->args
                            : node && IsA(node, OpExpr)                      ? ((const OpExpr *)node)->args
                                                                             : NIL;
    ListCell *cell;

    foreach (cell, arguments) {
        if (contain_var_clause(lfirst(cell)) && TypeCategory(exprType(lfirst(cell))) == TYPCATEGORY_NUMERIC)
            return true;
    }
    return node && expression_tree_walker(node, (void *)is_arithmetic, context);
}

/* Returns true if the condition holds only for particular values, as "version = 3" and "owner IS NULL" do. */
static bool is_value_test(const Node *condition)
{
    ListCell *cell;

    switch (nodeTag(condition)) {
    case T_Var:
        return true;
    case T_BooleanTest:
        return IsA(((const BooleanTest *)condition)->arg, Var);
    case T_NullTest:
        return ((const NullTest *)condition)->nulltesttype == IS_NULL;
    case T_OpExpr:
        return get_oprrest(((const OpExpr *)condition)->opno) == F_EQSEL &&
               !is_arithmetic((Node *)((const OpExpr *)condition)->args, nullptr);
    case T_ScalarArrayOpExpr:
        return get_oprrest(((const ScalarArrayOpExpr *)condition)->opno) == F_EQSEL &&
               !contain_var_clause(lsecond(((const ScalarArrayOpExpr *)condition)->args)) &&
               !is_arithmetic(linitial(((const ScalarArrayOpExpr *)condition)->args), nullptr);
    case T_BoolExpr:
        if (is_notclause(condition))
            return IsA(get_notclausearg(condition), Var) || IsA(get_notclausearg(condition), DistinctExpr);
        foreach (cell, ((const BoolExpr *)condition)->args) {
            if (!is_value_test(lfirst(cell)))
                return false;
        }
        return true;
    default:
        return false;
    }
}

List *select_value_tests(const List *conjuncts)
{
    List *tests = NIL;
    ListCell *cell;

    foreach (cell, conjuncts) {
        if (is_value_test(lfirst(cell)))
            tests = lappend(tests, lfirst(cell));
    }
    return tests;
}

/* A comparison of a column itself is assumed not to fail, although few are marked LEAKPROOF. An operator
 * without a commutator may compile its right operand, as ~ does. */
bool may_fail_for_some_row(Node *conjunct)
{
    if (IsA(conjunct, OpExpr) && !OidIsValid(get_commutator(((OpExpr *)conjunct)->opno)) &&
        contain_var_clause(llast(((OpExpr *)conjunct)->args)))
        return true;
    return contain_leaked_vars(IsA(conjunct, OpExpr) ? (Node *)((OpExpr *)conjunct)->args
                               : IsA(conjunct, ScalarArrayOpExpr)
                                   ? (Node *)((ScalarArrayOpExpr *)conjunct)->args
                                   : conjunct);
}
