#include "pg/connection/monitor_connection.h"

#include <poll.h>
#include <string.h>

#include "base/error.h"
#include "pg/connection/connect.h"
#include "pg/connection/deadline.h"

constexpr int MIN_SERVER_VERSION = 140'000; /* has pg_locks.waitstart */

#define CONNECTION_LOST_HINT                                                                                 \
    "check whether the server is restarting; its log says why it closed the connection"

struct MonitorConnection {
    const ConnectionParameters *parameters;
    PGconn *connection;
    Connector connector;
    bool uses_sql_ascii; /* text is received without conversion, and may not be valid UTF-8 */
};

MonitorConnection *monitor_connection_new(const ConnectionParameters *parameters)
{
    g_assert(parameters->timeout_seconds > 0);

    MonitorConnection *monitor = g_new0(MonitorConnection, 1);

    monitor->parameters = parameters;
    return monitor;
}

static void close_connection(MonitorConnection *monitor)
{
    g_clear_pointer(&monitor->connection, PQfinish);
}

void monitor_connection_free(MonitorConnection *monitor)
{
    close_connection(monitor);
    connector_clear(&monitor->connector);
    g_free(monitor);
}

/* An idle connection is readable only when the server has closed it. */
static bool is_usable(const PGconn *connection)
{
    return PQstatus(connection) == CONNECTION_OK && !socket_wait_for_events(PQsocket(connection), POLLIN, 0);
}

static const char *get_connect_hint(const Connector *connector, const char *error_message)
{
    if (connector->has_timed_out)
        return MONITOR_TIMEOUT_HINT;
    if (strstr(error_message, "too many") || strstr(error_message, "connection slots"))
        return "the connections have run out; a superuser may still get one of those that are reserved";
    return "name the server as for psql: -d CONNINFO, or PGHOST, PGPORT, PGUSER, PGDATABASE and PGPASSWORD";
}

static bool open_connection(MonitorConnection *monitor, GError **error)
{
    const ConnectionParameters *parameters = monitor->parameters;
    const char *const defaults[] = {
        "host",
        parameters->host,
        "port",
        parameters->port,
        "user",
        parameters->user,
        "password",
        parameters->password,
        "fallback_application_name",
        "pgtangle",
        nullptr,
    };
    ConnectOptions options = {.conninfo = parameters->database,
                              .defaults = defaults,
                              .variables = VARIABLES_ALL,
                              .timeout_seconds = parameters->timeout_seconds};
    g_autofree char *error_message = nullptr;

    monitor->connection = connector_connect(&monitor->connector, &options, &error_message);
    return monitor->connection ||
           error_set(error, TANGLE_ERROR_SERVER, get_connect_hint(&monitor->connector, error_message), "%s",
                     error_message);
}

bool monitor_connection_open(MonitorConnection *monitor, GError **error)
{
    if (is_usable(monitor->connection))
        return true;
    close_connection(monitor);
    if (!open_connection(monitor, error))
        return false;
    if (PQserverVersion(monitor->connection) >= MIN_SERVER_VERSION)
        return true;
    error_set(error, TANGLE_ERROR_SERVER, "this command needs PostgreSQL 14 or later",
              "the server has version %s", PQparameterStatus(monitor->connection, "server_version"));
    close_connection(monitor);
    return false;
}

bool monitor_connection_needs_password(const MonitorConnection *monitor)
{
    return monitor->connector.needs_password;
}

/* Waits until PQgetResult() will not block. Closes the connection on failure. */
static bool wait_for_result(MonitorConnection *monitor, gint64 deadline, GError **error)
{
    InputStatus status = connection_wait_for_input(monitor->connection, deadline);

    if (status == INPUT_READY)
        return true;
    if (status == INPUT_TIMED_OUT)
        error_set(error, TANGLE_ERROR_TIMEOUT, MONITOR_TIMEOUT_HINT,
                  "timed out after %d s (--timeout) while waiting for the server",
                  monitor->parameters->timeout_seconds);
    else
        error_set(error, TANGLE_ERROR_SERVER, CONNECTION_LOST_HINT, "%s",
                  PQerrorMessage(monitor->connection));
    close_connection(monitor);
    return false;
}

static void set_query_error(const PGresult *result, GError **error)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    bool is_timeout = g_strcmp0(sqlstate, "57014") == 0 || g_strcmp0(sqlstate, "55P03") == 0;
    const char *hint = message ? detail : CONNECTION_LOST_HINT;

    error_set(error, is_timeout ? TANGLE_ERROR_TIMEOUT : TANGLE_ERROR_SERVER,
              is_timeout ? MONITOR_TIMEOUT_HINT : hint, "%s",
              message ? message : PQresultErrorMessage(result));
}

static bool send_statements(MonitorConnection *monitor, const char *statements, GError **error)
{
    /* Statements in one message share a transaction. It is READ COMMITTED because a role's default of
     * SERIALIZABLE DEFERRABLE would wait for the transactions under inspection. work_mem keeps a large
     * pg_locks out of temporary files. */
    g_autofree char *sql = g_strdup_printf(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY; SET LOCAL statement_timeout = '%ds';"
        "SET LOCAL search_path = pg_catalog; SET LOCAL jit = off; SET LOCAL extra_float_digits = 1;"
        "SET LOCAL work_mem = '64MB'; SET LOCAL client_encoding = %s;\n%s",
        monitor->parameters->timeout_seconds, monitor->uses_sql_ascii ? "SQL_ASCII" : "UTF8", statements);

    return PQsendQuery(monitor->connection, sql) ||
           error_set(error, TANGLE_ERROR_SERVER, CONNECTION_LOST_HINT, "%s",
                     PQerrorMessage(monitor->connection));
}

/* pg_stat_activity mixes the encodings of all databases. SQL_ASCII accepts any bytes. */
static bool is_encoding_error(const PGresult *result)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    return g_strcmp0(sqlstate, "22021") == 0 || g_strcmp0(sqlstate, "22P05") == 0;
}

GPtrArray *monitor_connection_query(MonitorConnection *monitor, const char *statements, GError **error)
{
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)PQclear);
    g_autoptr(GError) first_error = nullptr;
    bool used_sql_ascii = monitor->uses_sql_ascii;
    PGresult *result;

    if (!monitor_connection_open(monitor, error) || !send_statements(monitor, statements, error))
        return nullptr;

    /* One second longer than statement_timeout, because that error leaves the connection usable. */
    gint64 deadline =
        g_get_monotonic_time() + (monitor->parameters->timeout_seconds + 1) * G_TIME_SPAN_SECOND;

    while (wait_for_result(monitor, deadline, first_error ? nullptr : &first_error) &&
           (result = PQgetResult(monitor->connection))) {
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && !first_error)
            set_query_error(result, &first_error);
        monitor->uses_sql_ascii |= is_encoding_error(result);
        if (PQresultStatus(result) == PGRES_TUPLES_OK)
            g_ptr_array_add(results, result);
        else
            PQclear(result);
    }
    if (!first_error)
        return g_steal_pointer(&results);
    if (monitor->uses_sql_ascii != used_sql_ascii)
        return monitor_connection_query(monitor, statements, error);
    g_propagate_error(error, g_steal_pointer(&first_error));
    return nullptr;
}
