#include "engine/scheduler/invariants.h"

constexpr Oid TYPE_BOOL = 16;

#define INVARIANT_HINT                                                                                       \
    "an invariant is one query that returns one boolean, as in SELECT count(*) <= 1 FROM tickets"

GPtrArray *invariants_get_sql(const Sandbox *sandbox)
{
    const GPtrArray *invariants = sandbox->options.scenario->invariants;
    GPtrArray *statements = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < invariants->len; i++) {
        const ScenarioInvariant *invariant = invariants->pdata[i];
        g_autoptr(ScriptCursor) cursor = script_cursor_new(invariant->script, sandbox->variables, nullptr);
        const Statement *statement = script_cursor_next(cursor);

        g_ptr_array_add(statements, g_strdup(statement ? statement->sql : ""));
    }
    return statements;
}

static bool read_invariant_result(const ScenarioInvariant *invariant, const PGresult *result,
                                  InvariantResult *invariant_result, GError **error)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    SourceLocation location = script_get_statement_count(invariant->script)
                                  ? script_get_location(invariant->script, 0)
                                  : invariant->location;

    if (sqlstate && (g_str_has_prefix(sqlstate, "42") || g_str_has_prefix(sqlstate, "25")))
        return error_set_at_location(error, location, INVARIANT_HINT, "the invariant fails: %s", message);
    if (!sqlstate && PQnfields(result) != 1)
        return error_set_at_location(error, location, INVARIANT_HINT,
                                     "the invariant returns %d columns, not one boolean", PQnfields(result));
    if (!sqlstate && PQftype(result, 0) != TYPE_BOOL)
        return error_set_at_location(error, location, INVARIANT_HINT,
                                     "the invariant returns a value that is not a boolean");
    if (sqlstate)
        invariant_result->error_message = g_strdup_printf("fails: %s", message);
    else if (PQntuples(result) != 1)
        invariant_result->error_message =
            g_strdup_printf("returns %d rows, not one boolean", PQntuples(result));
    else
        invariant_result->holds = query_get_bool(result, 0, 0);
    return true;
}

bool invariants_check(Sandbox *sandbox, const GPtrArray *statements, Trace *trace, GError **error)
{
    for (guint i = 0; i < statements->len; i++) {
        const char *const request[] = {"BEGIN READ ONLY", statements->pdata[i], "ROLLBACK", nullptr};
        InvariantResult result = {0};

        if (!session_send_each(sandbox->control, request, error) ||
            !session_wait_for_response(sandbox->control, sandbox->options.deadline, error) ||
            !read_invariant_result(sandbox->options.scenario->invariants->pdata[i],
                                   sandbox->control->results->pdata[1], &result, error))
            return false;
        g_array_append_val(trace->invariants, result);
    }
    return true;
}
