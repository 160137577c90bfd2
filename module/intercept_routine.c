/* Observes PL/pgSQL routines, and names the routine or foreign key that causes an operation. */
#include "migration.h"
#include "wait_counters.h"

#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "utils/datum.h"

/* A routine's plugin_info holds the number of its invocation, and below that this flag: the statement that
 * last set FOUND or ROW_COUNT was a write. */
constexpr uintptr_t LAST_QUERY_WRITES = 1;

static PLpgSQL_plugin plugin;
static void **plugin_pointer;

/* The routine whose latest statement sets FOUND or ROW_COUNT, and the depth at which its own query starts. */
static const PLpgSQL_execstate *querying_routine;
static int querying_depth;

static const PLpgSQL_stmt *latest_statement;
static uint64 invocation_count;
static bool is_write_dynamic; /* the latest write is that of an EXECUTE, which does not set FOUND */

/* The variables that hold the row count of a write: a bit for each datum number of one routine call. */
static uint64 row_count_variables;
static uint64 row_count_invocation; /* the number of that call */

/* Each running routine has an entry in the error context stack, which the server unwinds after an error too.
 */
static PLpgSQL_execstate *find_routine(bool is_innermost)
{
    PLpgSQL_execstate *state = nullptr;

    for (const ErrorContextCallback *entry = error_context_stack; entry && !(state && is_innermost);
         entry = entry->previous) {
        if (entry->callback == plugin.error_callback)
            state = entry->arg;
    }
    return state;
}

List *list_running_routines(void)
{
    List *routines = NIL;

    for (const ErrorContextCallback *entry = error_context_stack; entry; entry = entry->previous) {
        if (entry->callback == plugin.error_callback)
            routines = lcons(entry->arg, routines);
    }
    return routines;
}

uint64 get_routine_invocation(void)
{
    const PLpgSQL_execstate *state = find_routine(true);

    return state ? (uintptr_t)state->plugin_info / 2 : 0;
}

static uint64 hash_value(uint64 hash, Datum value, Oid type, bool is_by_value, int length, bool skips_times)
{
    return skips_times && (type == TIMESTAMPTZOID || type == TIMESTAMPOID)
               ? hash
               : observer_hash(hash, datum_image_hash(value, is_by_value, length));
}

/* Returns `hash` combined with the value of a scalar or a record. Other datums only refer to those. */
static uint64 hash_variable(uint64 hash, const PLpgSQL_datum *datum, bool skips_times)
{
    const PLpgSQL_var *scalar = (const PLpgSQL_var *)datum;
    ExpandedRecordHeader *record =
        datum->dtype == PLPGSQL_DTYPE_REC ? ((const PLpgSQL_rec *)datum)->erh : nullptr;

    hash = observer_hash(hash, datum->dno);
    if (datum->dtype == PLPGSQL_DTYPE_VAR && !scalar->isnull)
        return hash_value(hash, scalar->value, scalar->datatype->typoid, scalar->datatype->typbyval,
                          scalar->datatype->typlen, skips_times);
    if (!record || ExpandedRecordIsEmpty(record))
        return hash;
    deconstruct_expanded_record(record);
    for (int i = 0; i < record->nfields; i++) {
        const FormData_pg_attribute *field = TupleDescAttr(expanded_record_get_tupdesc(record), i);

        if (!record->dnulls[i] && !field->attisdropped)
            hash = hash_value(hash + i, record->dvalues[i], field->atttypid, field->attbyval, field->attlen,
                              skips_times);
    }
    return hash;
}

uint64 hash_loop_variables(void)
{
    uint64 hash = 0;
    ListCell *cell;

    foreach (cell, list_running_routines()) {
        const PLpgSQL_execstate *state = lfirst(cell);

        /* A loop that waits may store the time in each iteration. */
        for (int i = 0; i < state->ndatums; i++) {
            if (!polling_has_waited() || !is_ignorable_wait_counter(state, i))
                hash = hash_variable(hash, state->datums[i], true);
        }
    }
    return hash;
}

bool is_wait_counter_parameter(ParamListInfo parameters, int index)
{
    const PLpgSQL_execstate *state = polling_has_waited() ? find_routine(true) : nullptr;

    return state && state->paramLI == parameters && is_ignorable_wait_counter(state, index);
}

/* Returns true if `query_text` is the routine's current statement, and that assigns the datum `number`. */
static bool is_overwritten_by_query(const PLpgSQL_execstate *state, int number, const char *query_text)
{
    const PLpgSQL_stmt_execsql *statement = (const PLpgSQL_stmt_execsql *)state->err_stmt;

    if (!statement || statement->cmd_type != PLPGSQL_STMT_EXECSQL || !query_text ||
        strcmp(statement->sqlstmt->query, query_text) != 0)
        return false;

    const PLpgSQL_row *target = statement->into ? (const PLpgSQL_row *)statement->target : nullptr;

    for (int i = 0; target && target->dtype == PLPGSQL_DTYPE_ROW && i < target->nfields; i++) {
        if (target->varnos[i] == number)
            return true;
    }
    return number == state->found_varno || (target && target->dno == number);
}

uint64 hash_procedure_state(const char *query_text)
{
    uint64 hash = polling_get_session_write_count();
    ListCell *cell;

    foreach (cell, list_running_routines()) {
        const PLpgSQL_execstate *state = lfirst(cell);

        hash = observer_hash(hash, state->err_stmt ? state->err_stmt->stmtid : 0);
        for (int i = 0; i < state->ndatums; i++) {
            if (!is_overwritten_by_query(state, i, query_text))
                hash = hash_variable(hash, state->datums[i], false);
        }
    }
    return hash;
}

bool is_in_nonatomic_routine(void)
{
    const PLpgSQL_execstate *state = find_routine(false);

    return state && !state->atomic && state->err_stmt;
}

/* SQL functions have no plugin, and are known only from the text of the error context. */
static char *find_sql_function(void)
{
    static const char prefix[] = "SQL function \"";
    const char *context = execution_context.depth > 0 ? GetErrorContextStack() : nullptr;
    const char *name = nullptr;

    while (context && (context = strstr(context, prefix)))
        name = context += strlen(prefix);
    return name ? psprintf("function %.*s", (int)strcspn(name, "\""), name) : "";
}

static const char *describe_origin(void)
{
    const PLpgSQL_execstate *state = find_routine(false);

    if (execution_context.foreign_key)
        return psprintf("foreign key %s", execution_context.foreign_key);
    if (state && state->trigdata)
        return psprintf("trigger %s", state->trigdata->tg_trigger->tgname);
    if (state && OidIsValid(state->func->fn_oid))
        return psprintf("function %.*s", (int)strcspn(state->func->fn_signature, "("),
                        state->func->fn_signature);
    return find_sql_function();
}

void log_origin(void)
{
    if (!has_option(OBSERVE_REPORT_TEXT))
        return;
    observer_internal_depth++;
    observer_log_text(RECORD_ORIGIN, InvalidOid, describe_origin());
    observer_internal_depth--;
}

static void set_plugin_info(PLpgSQL_execstate *state, uintptr_t value)
{
    state->plugin_info = (void *)value; /* NOLINT(performance-no-int-to-ptr) */
}

static void begin_routine(PLpgSQL_execstate *state, [[maybe_unused]] PLpgSQL_function *function)
{
    set_plugin_info(state, 2 * ++invocation_count);
}

void note_routine_write(void)
{
    PLpgSQL_execstate *state = find_routine(true);

    if (!state || state != querying_routine || execution_context.depth != querying_depth)
        return;
    set_plugin_info(state, (uintptr_t)state->plugin_info | LAST_QUERY_WRITES);
    is_write_dynamic = latest_statement->cmd_type == PLPGSQL_STMT_DYNEXECUTE;
}

/* `expression` may be nullptr. */
static bool names_variable(const PLpgSQL_expr *expression, const char *name)
{
    const char *text = expression ? expression->query : "";
    bool is_in_literal = false;

    for (const char *next = text; *next; next++) {
        is_in_literal ^= *next == '\'';
        if (!is_in_literal && (next == text || next[-1] != '.') && is_identifier_at(text, next, name))
            return true;
    }
    return false;
}

static bool holds_row_count(const PLpgSQL_execstate *state, int datum_number)
{
    uintptr_t info = (uintptr_t)state->plugin_info;

    if (datum_number == state->found_varno)
        return info & LAST_QUERY_WRITES && !is_write_dynamic;
    return info / 2 == row_count_invocation && datum_number >= 0 && datum_number < 64 &&
           row_count_variables >> datum_number & 1;
}

static bool uses_row_count(const PLpgSQL_execstate *state, const PLpgSQL_expr *expression)
{
    for (int i = 0; i < state->ndatums; i++) {
        if (holds_row_count(state, i) &&
            names_variable(expression, ((const PLpgSQL_variable *)state->datums[i])->refname))
            return true;
    }
    return false;
}

static bool branches_on_row_count(const PLpgSQL_execstate *state, const PLpgSQL_stmt *statement)
{
    ListCell *cell;

    switch (statement->cmd_type) {
    case PLPGSQL_STMT_IF:
        foreach (cell, ((const PLpgSQL_stmt_if *)statement)->elsif_list) {
            if (uses_row_count(state, ((const PLpgSQL_if_elsif *)lfirst(cell))->cond))
                return true;
        }
        return uses_row_count(state, ((const PLpgSQL_stmt_if *)statement)->cond);
    case PLPGSQL_STMT_CASE:
        foreach (cell, ((const PLpgSQL_stmt_case *)statement)->case_when_list) {
            if (uses_row_count(state, ((const PLpgSQL_case_when *)lfirst(cell))->expr))
                return true;
        }
        return uses_row_count(state, ((const PLpgSQL_stmt_case *)statement)->t_expr);
    case PLPGSQL_STMT_EXIT:
        return uses_row_count(state, ((const PLpgSQL_stmt_exit *)statement)->cond);
    case PLPGSQL_STMT_WHILE:
        return uses_row_count(state, ((const PLpgSQL_stmt_while *)statement)->cond);
    default:
        return false;
    }
}

/* Returns the number of the variable to which the statement assigns the row count of a write, or -1. */
static int find_count_target(const PLpgSQL_execstate *state, const PLpgSQL_stmt *statement)
{
    const PLpgSQL_stmt_assign *assignment = (const PLpgSQL_stmt_assign *)statement;
    ListCell *cell;

    if (statement->cmd_type == PLPGSQL_STMT_ASSIGN)
        /* The text of the expression begins with the target. */
        return uses_row_count(state, &(PLpgSQL_expr){.query = strchr(assignment->expr->query, '=')})
                   ? assignment->varno
                   : -1;
    if (statement->cmd_type != PLPGSQL_STMT_GETDIAG || !((uintptr_t)state->plugin_info & LAST_QUERY_WRITES))
        return -1;
    foreach (cell, ((const PLpgSQL_stmt_getdiag *)statement)->diag_items) {
        if (((const PLpgSQL_diag_item *)lfirst(cell))->kind == PLPGSQL_GETDIAG_ROW_COUNT)
            return ((const PLpgSQL_diag_item *)lfirst(cell))->target;
    }
    return -1;
}

static void set_count_variable(const PLpgSQL_execstate *state, int datum_number, bool holds_count)
{
    uint64 invocation = (uintptr_t)state->plugin_info / 2;

    if (datum_number >= 64 || state->datums[datum_number]->dtype != PLPGSQL_DTYPE_VAR)
        return;
    row_count_variables =
        (invocation == row_count_invocation ? row_count_variables : 0) & ~((uint64)1 << datum_number);
    row_count_variables |= (uint64)holds_count << datum_number;
    row_count_invocation = invocation;
}

/* Call it when the innermost routine returns a row count. Returns true if its caller may test that at once.
 */
static bool pass_count_to_caller(void)
{
    const List *routines = list_running_routines();
    const PLpgSQL_execstate *caller =
        list_length(routines) > 1 ? list_nth(routines, list_length(routines) - 2) : nullptr;
    const PLpgSQL_stmt *statement = caller ? caller->err_stmt : nullptr;

    if (statement && statement->cmd_type == PLPGSQL_STMT_ASSIGN)
        set_count_variable(caller, ((const PLpgSQL_stmt_assign *)statement)->varno, true);
    return statement && statement->cmd_type != PLPGSQL_STMT_PERFORM &&
           statement->cmd_type != PLPGSQL_STMT_ASSIGN;
}

static void observe_row_count_use(const PLpgSQL_execstate *state, const PLpgSQL_stmt *statement)
{
    const PLpgSQL_stmt_return *result = (const PLpgSQL_stmt_return *)statement;
    int target = find_count_target(state, statement);
    bool is_returned = statement->cmd_type == PLPGSQL_STMT_RETURN &&
                       (holds_row_count(state, result->retvarno) || uses_row_count(state, result->expr));

    if (target >= 0)
        set_count_variable(state, target, true);
    else if (statement->cmd_type == PLPGSQL_STMT_ASSIGN)
        set_count_variable(state, ((const PLpgSQL_stmt_assign *)statement)->varno, false);
    if (branches_on_row_count(state, statement) || (is_returned && pass_count_to_caller()))
        observer_log((Record){.kind = RECORD_ROW_COUNT_USE, .mode = ROW_COUNT_TESTED}, nullptr, 0);
    else if (target >= 0 || is_returned)
        observer_log((Record){.kind = RECORD_ROW_COUNT_USE, .mode = ROW_COUNT_KEPT}, nullptr, 0);
}

static bool sets_row_count(const PLpgSQL_stmt *statement)
{
    switch (statement->cmd_type) {
    case PLPGSQL_STMT_EXECSQL:
    case PLPGSQL_STMT_DYNEXECUTE:
    case PLPGSQL_STMT_PERFORM:
    case PLPGSQL_STMT_FETCH:
    case PLPGSQL_STMT_FORS:
    case PLPGSQL_STMT_FORC:
    case PLPGSQL_STMT_DYNFORS:
    case PLPGSQL_STMT_RETURN_QUERY:
        return true;
    default:
        return false;
    }
}

/* A loop over rows or array elements is bounded by its input, and so does not poll. */
static bool may_poll(const PLpgSQL_stmt *statement)
{
    return statement->cmd_type == PLPGSQL_STMT_LOOP || statement->cmd_type == PLPGSQL_STMT_WHILE ||
           statement->cmd_type == PLPGSQL_STMT_FORI;
}

static void begin_statement(PLpgSQL_execstate *state, PLpgSQL_stmt *statement)
{
    uintptr_t info = (uintptr_t)state->plugin_info;

    if (!is_observing())
        return;
    observer_synchronize();
    polling_note_statement(observer_hash(0, (uintptr_t)statement));
    observer_reach_point(POINT_ROUTINE);
    apply_logical_clock();
    if (info & LAST_QUERY_WRITES || info / 2 == row_count_invocation)
        observe_row_count_use(state, statement);
    querying_routine = sets_row_count(statement) ? state : nullptr;
    querying_depth = execution_context.depth;
    latest_statement = statement;
    if (querying_routine)
        set_plugin_info(state, info & ~LAST_QUERY_WRITES);
    if (may_poll(statement))
        polling_enter_loop();
}

static bool is_for_loop(const PLpgSQL_stmt *statement)
{
    return statement->cmd_type == PLPGSQL_STMT_FORI || statement->cmd_type == PLPGSQL_STMT_FORS ||
           statement->cmd_type == PLPGSQL_STMT_FORC || statement->cmd_type == PLPGSQL_STMT_DYNFORS ||
           statement->cmd_type == PLPGSQL_STMT_FOREACH_A;
}

static void end_statement(PLpgSQL_execstate *state, PLpgSQL_stmt *statement)
{
    /* The loop sets FOUND, whatever the statements of its body have done. */
    if (is_observing() && is_for_loop(statement) && statement != latest_statement)
        set_plugin_info(state, (uintptr_t)state->plugin_info & ~LAST_QUERY_WRITES);
    if (is_observing() && statement->cmd_type == PLPGSQL_STMT_WHILE)
        observe_row_count_use(state, statement);
    if (is_observing() && may_poll(statement))
        polling_leave_loop();
    if (statement->cmd_type == PLPGSQL_STMT_COMMIT)
        observer_pass_unlogged_point(POINT_TRANSACTION);
}

/* PL/pgSQL has one plugin. Those of other libraries are debuggers and profilers, which a search can do
 * without. */
void restore_routine_plugin(void)
{
    *plugin_pointer = &plugin;
}

void routine_interception_init(void)
{
    plugin =
        (PLpgSQL_plugin){.func_setup = begin_routine, .stmt_beg = begin_statement, .stmt_end = end_statement};
    plugin_pointer = find_rendezvous_variable("PLpgSQL_plugin");
    restore_routine_plugin();
}
