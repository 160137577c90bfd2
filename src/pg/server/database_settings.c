#include "pg/server/database_settings.h"

#include "sql/quote.h"

#define INSUFFICIENT_PRIVILEGE "42501"

/* default_transaction_read_only protects a template from changes; the application does not run with it. */
static const char list_sql[] =
    "SELECT setrole <> 0, option_name, option_value "
    "FROM pg_catalog.pg_db_role_setting, pg_catalog.pg_options_to_table(setconfig) "
    "WHERE setdatabase = (SELECT oid FROM pg_catalog.pg_database WHERE datname = $1) "
    "AND setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user)) "
    "AND option_name <> 'default_transaction_read_only'";

/* For these settings, a string literal would become a list of one element. */
static const char *const list_settings[] = {"search_path", "temp_tablespaces", "local_preload_libraries",
                                            "session_preload_libraries", nullptr};

static char *format_alter_statement(bool is_for_role, const char *database, const char *name,
                                    const char *value)
{
    g_autofree char *quoted_database = sql_quote_name(database);
    g_autofree char *quoted_name = sql_quote_name(name);
    g_autofree char *literal = sql_quote_literal(value);
    g_autofree char *alter =
        g_strdup_printf("ALTER %sDATABASE %s SET %s", is_for_role ? "ROLE SESSION_USER IN " : "",
                        quoted_database, quoted_name);

    if (g_strv_contains(list_settings, name))
        return g_strdup_printf("SELECT pg_catalog.set_config('%s', %s, true); %s FROM CURRENT", name, literal,
                               alter);
    return g_strdup_printf("%s = %s", alter, literal);
}

bool database_settings_copy(PGconn *connection, const char *source, const char *copy, GError **error)
{
    g_autoptr(PGresult) settings = query_wait_for_result(
        connection, PQsendQueryParams(connection, list_sql, 1, nullptr, &source, nullptr, nullptr, 0),
        query_get_default_timeout(), error);

    if (!settings)
        return false;
    if (PQresultStatus(settings) != PGRES_TUPLES_OK)
        return query_fail(connection, settings, error);
    for (int i = 0; i < PQntuples(settings); i++) {
        const char *name = query_get_text(settings, i, 1);
        g_autofree char *sql = format_alter_statement(query_get_bool(settings, i, 0), copy, name,
                                                      query_get_text(settings, i, 2));
        g_autoptr(PGresult) result = query_wait_for_result(connection, PQsendQuery(connection, sql),
                                                           query_get_default_timeout(), error);

        if (!result)
            return false;
        if (PQresultStatus(result) != PGRES_COMMAND_OK &&
            g_strcmp0(PQresultErrorField(result, PG_DIAG_SQLSTATE), INSUFFICIENT_PRIVILEGE) != 0) {
            query_fail(connection, result, error);
            g_prefix_error(error, "could not copy the setting %s of the database \"%s\": ", name, source);
            return false;
        }
    }
    return true;
}
