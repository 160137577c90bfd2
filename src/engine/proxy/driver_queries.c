#include "engine/proxy/driver_queries.h"

#include "sql/lexer.h"

static bool is_catalog_name(const SqlToken *token)
{
    g_autofree char *name = sql_token_is_name(token) ? sql_token_get_value(token) : nullptr;

    return name && (g_str_has_prefix(name, "pg_") || strcmp(name, "information_schema") == 0);
}

/* Returns true for a call of a user's routine, or of a built-in function whose order among the actors
 * matters. */
static bool is_shared_function(const Sandbox *sandbox, const GArray *tokens, int index)
{
    const SqlToken *token = sql_token_get(tokens, index);
    g_autofree char *name = sql_token_is_name(token) && sql_token_is(sql_token_get(tokens, index + 1), "(")
                                ? sql_token_get_value(token)
                                : nullptr;

    return name &&
           (sandbox_has_routine(sandbox, name) || strstr(name, "advisory") ||
            sql_token_in(
                token, "nextval setval txid_current pg_current_xact_id pg_notify pg_sleep clock_timestamp"));
}

static bool reads_only_catalog(const Sandbox *sandbox, const GArray *tokens)
{
    bool has_from_clause = false;
    bool has_catalog_source = false;

    for (int i = 0; i < (int)tokens->len && !has_catalog_source; i++) {
        if (!sql_token_in(sql_token_get(tokens, i), "from join"))
            continue;
        has_from_clause = true;
        has_catalog_source = is_catalog_name(sql_token_get(tokens, i + 1));
    }
    if (has_from_clause && !has_catalog_source)
        return false;
    for (int i = 0; i < (int)tokens->len; i++) {
        if (sql_token_in(sql_token_get(tokens, i), "insert update delete merge") ||
            is_shared_function(sandbox, tokens, i))
            return false;
    }
    return true;
}

bool transaction_has_only_driver_queries(const ConnectionState *connection)
{
    for (guint i = 0; i < connection->steps->len; i++) {
        const Step *step = connection->steps->pdata[i];

        if (!step->is_auxiliary && step->control.kind != CONTROL_BEGIN)
            return false;
    }
    return true;
}

bool driver_query_matches(const Sandbox *sandbox, const ConnectionState *connection, const char *sql,
                          Control control)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    const SqlToken *first = sql_token_get(tokens, 0);

    /* A pool sends these whenever a connection is returned. They matter only if they release a lock. */
    if (sql_tokens_match(tokens, 0, "discard all") ||
        (tokens->len == 4 && sql_tokens_match(tokens, 0, "select pg_advisory_unlock_all")))
        return connection->session_lock_count == 0;
    if (control.kind == CONTROL_COMMIT || control.kind == CONTROL_ROLLBACK)
        return transaction_has_only_driver_queries(connection) && sql_tokens_find(tokens, "chain") < 0;
    if (control.kind == CONTROL_SESSION)
        return !sql_token_in(first, "savepoint release listen notify") && !control.timeout_ms &&
               (sql_token_is(first, "show") || (connection->block != BLOCK_OPEN && !control.isolation));
    return !control.isolation && !control.timeout_ms &&
           (sql_token_in(first, "deallocate close discard") ||
            (sql_token_in(first, "select with") && reads_only_catalog(sandbox, tokens)));
}

static bool names_schema_information(const SqlToken *token)
{
    g_autofree char *name = sql_token_is_name(token) ? sql_token_get_value(token) : nullptr;

    if (!name || sql_token_in(token, "pg_catalog pg_backend_pid pg_is_in_recovery pg_advisory_unlock_all "
                                     "pg_settings pg_timezone_names pg_client_encoding"))
        return false;
    return is_catalog_name(token) || g_str_has_prefix(name, "to_reg") ||
           g_str_has_suffix(name, "_privilege") ||
           sql_token_in(token, "regclass regtype regproc regprocedure regnamespace regrole obj_description "
                               "col_description");
}

bool driver_query_reads_catalog(const char *sql, bool ignores_types)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);

    if (!sql_token_in(sql_token_get(tokens, 0), "select with") ||
        (ignores_types && sql_tokens_find(tokens, "pg_type") >= 0))
        return false;
    for (int i = 0; i < (int)tokens->len; i++) {
        if (names_schema_information(sql_token_get(tokens, i)))
            return true;
    }
    return false;
}

bool driver_queries_detect_catalog_race(ServerPool *pool, const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        pool->catalog_writers |= step->effects & EFFECT_CHANGES_CATALOG ? ACTOR_BIT(step->actor) : 0;
    }
    if (pool->schedules_catalog_reads || !pool->catalog_writers)
        return false;
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        pool->schedules_catalog_reads |= step->is_auxiliary &&
                                         pool->catalog_writers & ~ACTOR_BIT(step->actor) &&
                                         driver_query_reads_catalog(step->sql, false);
    }
    return pool->schedules_catalog_reads;
}
