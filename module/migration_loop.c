/* Finds the PL/pgSQL loop around the current statement. With the few rows of a setup it has one iteration, so
 * only its syntax tree shows whether the next batch would still hold the locks of this one. */
#include "migration.h"

#include "plpgsql.h"

static List *list_block_children(const PLpgSQL_stmt_block *block)
{
    List *children = list_copy(block->body);
    ListCell *cell;

    foreach (cell, block->exceptions ? block->exceptions->exc_list : NIL)
        children = list_concat(children, ((const PLpgSQL_exception *)lfirst(cell))->action);
    return children;
}

static List *list_if_children(const PLpgSQL_stmt_if *statement)
{
    List *children = list_concat_copy(statement->then_body, statement->else_body);
    ListCell *cell;

    foreach (cell, statement->elsif_list)
        children = list_concat(children, ((const PLpgSQL_if_elsif *)lfirst(cell))->stmts);
    return children;
}

static List *list_case_children(const PLpgSQL_stmt_case *statement)
{
    List *children = list_copy(statement->else_stmts);
    ListCell *cell;

    foreach (cell, statement->case_when_list)
        children = list_concat(children, ((const PLpgSQL_case_when *)lfirst(cell))->stmts);
    return children;
}

/* Returns NIL for a statement that is no loop. */
static List *get_loop_body(const PLpgSQL_stmt *statement)
{
    switch (statement->cmd_type) {
    case PLPGSQL_STMT_LOOP:
        return ((const PLpgSQL_stmt_loop *)statement)->body;
    case PLPGSQL_STMT_WHILE:
        return ((const PLpgSQL_stmt_while *)statement)->body;
    case PLPGSQL_STMT_FORI:
        return ((const PLpgSQL_stmt_fori *)statement)->body;
    case PLPGSQL_STMT_FORS:
    case PLPGSQL_STMT_FORC:
    case PLPGSQL_STMT_DYNFORS:
        return ((const PLpgSQL_stmt_forq *)statement)->body;
    case PLPGSQL_STMT_FOREACH_A:
        return ((const PLpgSQL_stmt_foreach_a *)statement)->body;
    default:
        return NIL;
    }
}

static List *list_children(const PLpgSQL_stmt *statement)
{
    switch (statement->cmd_type) {
    case PLPGSQL_STMT_BLOCK:
        return list_block_children((const PLpgSQL_stmt_block *)statement);
    case PLPGSQL_STMT_IF:
        return list_if_children((const PLpgSQL_stmt_if *)statement);
    case PLPGSQL_STMT_CASE:
        return list_case_children((const PLpgSQL_stmt_case *)statement);
    default:
        return get_loop_body(statement);
    }
}

static bool has_commit(const PLpgSQL_stmt *statement)
{
    const List *children = list_children(statement);
    ListCell *cell;

    foreach (cell, children) {
        if (has_commit(lfirst(cell)))
            return true;
    }
    return statement->cmd_type == PLPGSQL_STMT_COMMIT;
}

/* Returns true if `target` is `statement` or inside it. *loop is then the outermost loop around `target`, if
 * there is one. */
static bool find_outermost_loop(const PLpgSQL_stmt *statement, const PLpgSQL_stmt *target,
                                const PLpgSQL_stmt **loop)
{
    const List *children = list_children(statement);
    ListCell *cell;

    foreach (cell, children) {
        if (find_outermost_loop(lfirst(cell), target, loop)) {
            *loop = get_loop_body(statement) ? statement : *loop;
            return true;
        }
    }
    return statement == target;
}

bool is_in_loop_without_commit(void)
{
    const List *routines = list_running_routines();
    const PLpgSQL_stmt *loop = nullptr;
    ListCell *cell;

    foreach (cell, routines) {
        const PLpgSQL_execstate *state = lfirst(cell);
        const PLpgSQL_stmt *body = (const PLpgSQL_stmt *)state->func->action;
        bool is_called_in_loop = loop != nullptr;

        if (!is_called_in_loop)
            find_outermost_loop(body, state->err_stmt, &loop);
        if (loop && !state->atomic && has_commit(is_called_in_loop ? body : loop))
            return false;
    }
    return loop != nullptr;
}
