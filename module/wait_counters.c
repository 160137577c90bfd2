/* Finds the variables of a PL/pgSQL routine that only bound or delay a waiting loop (wait counters).
 *
 * A wait counter occurs only in comparisons with one limit, in the argument of pg_sleep(), in RAISE, and in
 * assignments to variables that only delay the loop. Names are matched in the expressions' text, so a column
 * with a variable's name counts as a use of the variable. */
#include "wait_counters.h"

#include <math.h>

#include "catalog/pg_type.h"

constexpr int MAX_VARIABLE_COUNT = 64;
constexpr int CACHE_SIZE = 8;

static const char SPACES[] = " \t\r\n";
static const char OPERATOR_CHARACTERS[] = "+-*/%^<>=!|&:.[";

typedef struct {
    const char *text; /* inside an expression of the routine; nullptr for no limit */
    size_t length;
} CounterLimit;

typedef struct {
    const PLpgSQL_execstate *state;
    uintptr_t invocation;
    uint64 used_variables; /* a bit for each datum that is no wait counter */
    CounterLimit limits[MAX_VARIABLE_COUNT];
} Analysis;

static bool is_identifier_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || IS_HIGHBIT_SET(character);
}

bool is_identifier_at(const char *text, const char *position, const char *name)
{
    return (position == text || !is_identifier_character(position[-1])) &&
           pg_strncasecmp(position, name, strlen(name)) == 0 &&
           !is_identifier_character(position[strlen(name)]);
}

static const char *get_variable_name(const PLpgSQL_execstate *state, int number)
{
    const PLpgSQL_datum *datum = state->datums[number];

    return datum->dtype == PLPGSQL_DTYPE_VAR ? ((const PLpgSQL_var *)datum)->refname : nullptr;
}

/* Returns the datum number of the scalar variable that `limit` names, or -1. */
static int find_limit_variable(const PLpgSQL_execstate *state, CounterLimit limit)
{
    for (int i = 0; i < state->ndatums; i++) {
        const char *name = get_variable_name(state, i);

        if (name && strlen(name) == limit.length && pg_strncasecmp(name, limit.text, limit.length) == 0)
            return i;
    }
    return -1;
}

/* Returns the constant or variable with which the name from `start` to `end` of `text` is compared. The
 * result has no text if the name has another use. */
static CounterLimit parse_limit(const PLpgSQL_execstate *state, const char *text, const char *start,
                                const char *end)
{
    while (start > text && isspace((unsigned char)start[-1]))
        start--;
    end += strspn(end, SPACES);

    size_t operator_length = strspn(end, "<>=!");
    CounterLimit limit = {.text = end + operator_length + strspn(end + operator_length, SPACES)};
    bool is_number = isdigit((unsigned char)*limit.text);

    if (operator_length == 0 || (start > text && strchr(OPERATOR_CHARACTERS, start[-1])))
        return (CounterLimit){};
    if (*limit.text == '\'' || pg_strncasecmp(limit.text, "interval '", strlen("interval '")) == 0)
        return (CounterLimit){limit.text, strlen(limit.text)};
    while (is_identifier_character(limit.text[limit.length]) ||
           (is_number && limit.text[limit.length] == '.'))
        limit.length++;
    end = limit.text + limit.length;
    end += strspn(end, SPACES);
    return (*end && strchr(OPERATOR_CHARACTERS, *end)) ||
                   (!is_number && find_limit_variable(state, limit) < 0)
               ? (CounterLimit){}
               : limit;
}

/* A variable without a limit, or with two different ones, is no wait counter. */
static void add_use(Analysis *analysis, int number, CounterLimit limit)
{
    if (number < 0 || number >= MAX_VARIABLE_COUNT)
        return;

    CounterLimit *known_limit = &analysis->limits[number];

    if (!limit.text ||
        (known_limit->text && (known_limit->length != limit.length ||
                               pg_strncasecmp(known_limit->text, limit.text, limit.length) != 0)))
        analysis->used_variables |= (uint64)1 << number;
    else
        *known_limit = limit;
}

/* `expression` may be nullptr. The datum `ignored_number` is skipped. */
static void add_expression(Analysis *analysis, const PLpgSQL_expr *expression, bool is_condition,
                           int ignored_number)
{
    const char *text = expression ? expression->query : "";

    /* "$1" names an argument by its position. */
    for (int i = 0; strchr(text, '$') && i < analysis->state->func->fn_nargs; i++)
        add_use(analysis, analysis->state->func->fn_argvarnos[i], (CounterLimit){});
    for (int i = 0; i < Min(analysis->state->ndatums, MAX_VARIABLE_COUNT); i++) {
        const char *name = i == ignored_number ? nullptr : get_variable_name(analysis->state, i);
        size_t length = name ? strlen(name) : 0;

        for (const char *next = text; name && *next; next++) {
            if (is_identifier_at(text, next, name))
                add_use(analysis, i,
                        is_condition ? parse_limit(analysis->state, text, next, next + length)
                                     : (CounterLimit){});
        }
    }
}

static void add_value(Analysis *analysis, const PLpgSQL_expr *expression)
{
    add_expression(analysis, expression, false, -1);
}

static void add_condition(Analysis *analysis, const PLpgSQL_expr *expression)
{
    add_expression(analysis, expression, true, -1);
}

static void add_values(Analysis *analysis, const List *expressions)
{
    for (int i = 0; i < list_length(expressions); i++)
        add_value(analysis, list_nth(expressions, i));
}

static void add_result(Analysis *analysis, int number, const PLpgSQL_expr *expression)
{
    const PLpgSQL_row *row = number >= 0 ? (const PLpgSQL_row *)analysis->state->datums[number] : nullptr;

    for (int i = 0; row && row->dtype == PLPGSQL_DTYPE_ROW && i < row->nfields; i++)
        add_use(analysis, row->varnos[i], (CounterLimit){});
    add_use(analysis, number, (CounterLimit){});
    add_value(analysis, expression);
}

static void add_assignment(Analysis *analysis, const PLpgSQL_stmt_assign *assignment)
{
    int target = assignment->varno;

    if (target >= MAX_VARIABLE_COUNT || !get_variable_name(analysis->state, target) ||
        analysis->used_variables >> target & 1 || analysis->limits[target].text)
        add_expression(analysis, assignment->expr, false, target);
}

static void add_statements(Analysis *analysis, const List *statements);

static void add_block(Analysis *analysis, const PLpgSQL_stmt_block *block)
{
    for (int i = 0; i < block->n_initvars; i++)
        add_value(analysis,
                  ((const PLpgSQL_variable *)analysis->state->datums[block->initvarnos[i]])->default_val);
    add_statements(analysis, block->body);
    for (int i = 0; block->exceptions && i < list_length(block->exceptions->exc_list); i++)
        add_statements(analysis,
                       ((const PLpgSQL_exception *)list_nth(block->exceptions->exc_list, i))->action);
}

static void add_branches(Analysis *analysis, const PLpgSQL_stmt_if *statement)
{
    add_condition(analysis, statement->cond);
    add_statements(analysis, statement->then_body);
    for (int i = 0; i < list_length(statement->elsif_list); i++) {
        const PLpgSQL_if_elsif *branch = list_nth(statement->elsif_list, i);

        add_condition(analysis, branch->cond);
        add_statements(analysis, branch->stmts);
    }
    add_statements(analysis, statement->else_body);
}

static void add_case(Analysis *analysis, const PLpgSQL_stmt_case *statement)
{
    add_value(analysis, statement->t_expr);
    for (int i = 0; i < list_length(statement->case_when_list); i++) {
        const PLpgSQL_case_when *branch = list_nth(statement->case_when_list, i);

        add_condition(analysis, branch->expr);
        add_statements(analysis, branch->stmts);
    }
    add_statements(analysis, statement->else_stmts);
}

static void add_integer_loop(Analysis *analysis, const PLpgSQL_stmt_fori *loop)
{
    add_use(analysis, loop->var->dno, (CounterLimit){loop->upper->query, strlen(loop->upper->query)});
    add_value(analysis, loop->lower);
    add_value(analysis, loop->upper);
    add_value(analysis, loop->step);
    add_statements(analysis, loop->body);
}

#define AS_STATEMENT(type) ((const PLpgSQL_stmt_##type *)statement)

static void add_statement(Analysis *analysis, const PLpgSQL_stmt *statement)
{
    static const char sleep_prefix[] = "SELECT pg_sleep";

    switch (statement->cmd_type) {
    case PLPGSQL_STMT_BLOCK:
        add_block(analysis, AS_STATEMENT(block));
        break;
    case PLPGSQL_STMT_ASSIGN:
        add_assignment(analysis, AS_STATEMENT(assign));
        break;
    case PLPGSQL_STMT_IF:
        add_branches(analysis, AS_STATEMENT(if));
        break;
    case PLPGSQL_STMT_CASE:
        add_case(analysis, AS_STATEMENT(case));
        break;
    case PLPGSQL_STMT_LOOP:
        add_statements(analysis, AS_STATEMENT(loop)->body);
        break;
    case PLPGSQL_STMT_WHILE:
        add_condition(analysis, AS_STATEMENT(while)->cond);
        add_statements(analysis, AS_STATEMENT(while)->body);
        break;
    case PLPGSQL_STMT_FORI:
        add_integer_loop(analysis, AS_STATEMENT(fori));
        break;
    case PLPGSQL_STMT_FORS:
        add_value(analysis, AS_STATEMENT(fors)->query);
        add_statements(analysis, AS_STATEMENT(fors)->body);
        break;
    case PLPGSQL_STMT_FOREACH_A:
        add_value(analysis, AS_STATEMENT(foreach_a)->expr);
        add_statements(analysis, AS_STATEMENT(foreach_a)->body);
        break;
    case PLPGSQL_STMT_EXIT:
        add_condition(analysis, AS_STATEMENT(exit)->cond);
        break;
    case PLPGSQL_STMT_ASSERT:
        add_condition(analysis, AS_STATEMENT(assert)->cond);
        break;
    case PLPGSQL_STMT_RETURN:
        add_result(analysis, AS_STATEMENT(return)->retvarno, AS_STATEMENT(return)->expr);
        break;
    case PLPGSQL_STMT_RETURN_NEXT:
        add_result(analysis, AS_STATEMENT(return_next)->retvarno, AS_STATEMENT(return_next)->expr);
        break;
    case PLPGSQL_STMT_RETURN_QUERY:
        add_value(analysis, AS_STATEMENT(return_query)->query);
        add_value(analysis, AS_STATEMENT(return_query)->dynquery);
        add_values(analysis, AS_STATEMENT(return_query)->params);
        break;
    case PLPGSQL_STMT_PERFORM:
        if (pg_strncasecmp(AS_STATEMENT(perform)->expr->query, sleep_prefix, strlen(sleep_prefix)) != 0)
            add_value(analysis, AS_STATEMENT(perform)->expr);
        break;
    case PLPGSQL_STMT_EXECSQL:
        add_value(analysis, AS_STATEMENT(execsql)->sqlstmt);
        break;
    case PLPGSQL_STMT_DYNEXECUTE:
        add_value(analysis, AS_STATEMENT(dynexecute)->query);
        add_values(analysis, AS_STATEMENT(dynexecute)->params);
        break;
    case PLPGSQL_STMT_CALL:
        add_value(analysis, AS_STATEMENT(call)->expr);
        break;
    case PLPGSQL_STMT_RAISE:
    case PLPGSQL_STMT_GETDIAG:
    case PLPGSQL_STMT_COMMIT:
    case PLPGSQL_STMT_ROLLBACK:
        break;
    default:
        analysis->used_variables = UINT64_MAX;
    }
}

static void add_statements(Analysis *analysis, const List *statements)
{
    for (int i = 0; i < list_length(statements); i++)
        add_statement(analysis, list_nth(statements, i));
}

static const Analysis *analyze_routine(const PLpgSQL_execstate *state)
{
    static Analysis cache[CACHE_SIZE];
    uintptr_t invocation = (uintptr_t)state->plugin_info / 2;
    Analysis *analysis = &cache[invocation % CACHE_SIZE];

    if (analysis->state == state && analysis->invocation == invocation)
        return analysis;
    *analysis = (Analysis){.state = state, .invocation = invocation};
    /* The first pass finds the limits. Each further one propagates the uses through assignments. */
    add_block(analysis, state->func->action);
    for (uint64 previous = ~analysis->used_variables; previous != analysis->used_variables;) {
        previous = analysis->used_variables;
        add_block(analysis, state->func->action);
    }
    return analysis;
}

/* Returns NAN unless the datum `number`, which may be -1, is an integer. */
static double read_integer(const PLpgSQL_execstate *state, int number)
{
    const PLpgSQL_var *variable = number >= 0 ? (const PLpgSQL_var *)state->datums[number] : nullptr;
    Oid type = variable && !variable->isnull ? variable->datatype->typoid : InvalidOid;

    return type == INT2OID || type == INT4OID ? (double)DatumGetInt32(variable->value)
           : type == INT8OID                  ? (double)DatumGetInt64(variable->value)
                                              : (double)NAN;
}

bool is_ignorable_wait_counter(const PLpgSQL_execstate *state, int number)
{
    if (number >= Min(state->ndatums, MAX_VARIABLE_COUNT) || !get_variable_name(state, number))
        return false;

    const Analysis *analysis = analyze_routine(state);
    CounterLimit limit = analysis->limits[number];

    if (analysis->used_variables >> number & 1)
        return false;
    if (!limit.text)
        return true;

    double limit_value = isdigit((unsigned char)*limit.text)
                             ? strtod(limit.text, nullptr)
                             : read_integer(state, find_limit_variable(state, limit));

    return !(fabs(read_integer(state, number) - limit_value) <= 1);
}
