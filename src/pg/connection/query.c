#include "pg/connection/query.h"

#include <sys/socket.h>

#include "base/error.h"
#include "pg/connection/canceller.h"
#include "pg/connection/deadline.h"

constexpr double MIN_QUERY_TIMEOUT_SECONDS = 600;

bool query_is_connection_lost(PGconn *connection, const PGresult *result)
{
    return PQstatus(connection) == CONNECTION_BAD ||
           g_strcmp0(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED), "FATAL") == 0;
}

bool query_fail(PGconn *connection, const PGresult *result, GError **error)
{
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    if (query_is_connection_lost(connection, result))
        return error_set(
            error, TANGLE_ERROR_SERVER, "check whether the server is still running, and try again",
            "the connection to the server was lost: %s", message ? message : PQerrorMessage(connection));
    return error_set(error, TANGLE_ERROR_INPUT, PQresultErrorField(result, PG_DIAG_MESSAGE_HINT), "%s",
                     message ? message : PQerrorMessage(connection));
}

double query_get_default_timeout(void)
{
    return MAX(deadline_get_timeout_flag(), MIN_QUERY_TIMEOUT_SECONDS);
}

/* Leaves `connection` in the state CONNECTION_BAD, so that it cannot be reused with a result pending. */
static void abandon_query(PGconn *connection)
{
    connection_cancel(connection, CANCEL_ON_CLOSE_TIMEOUT_US);
    shutdown(PQsocket(connection), SHUT_RDWR);
    while (PQconsumeInput(connection))
        ;
}

/* PQgetResult() returns these statuses repeatedly until the COPY ends. */
static bool is_copy_in_progress(const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

PGresult *query_wait_for_result(PGconn *connection, bool is_sent, double timeout_seconds, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + (gint64)(timeout_seconds * G_USEC_PER_SEC);
    g_autoptr(PGresult) last_result = nullptr;

    while (is_sent && !is_copy_in_progress(last_result)) {
        InputStatus status = connection_wait_for_input(connection, deadline);

        if (status == INPUT_TIMED_OUT) {
            abandon_query(connection);
            deadline_fail_after(timeout_seconds, error);
            return nullptr;
        }
        if (status == INPUT_CONNECTION_LOST) {
            query_fail(connection, last_result, error);
            return nullptr;
        }

        PGresult *result = PQgetResult(connection);

        if (!result)
            break;
        PQclear(last_result);
        last_result = result;
    }
    if (!last_result)
        query_fail(connection, nullptr, error);
    return g_steal_pointer(&last_result);
}

PGresult *query_fetch_rows(PGconn *connection, const char *sql, GError **error)
{
    /* As PQexec() does, discard the unread results of an earlier request. */
    if (PQtransactionStatus(connection) == PQTRANS_ACTIVE && PQpipelineStatus(connection) == PQ_PIPELINE_OFF)
        PQclear(query_wait_for_result(connection, true, query_get_default_timeout(), nullptr));

    g_autoptr(PGresult) result =
        query_wait_for_result(connection, PQsendQuery(connection, sql), query_get_default_timeout(), error);

    if (!result)
        return nullptr;

    ExecStatusType status = PQresultStatus(result);

    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK || status == PGRES_EMPTY_QUERY)
        return g_steal_pointer(&result);
    query_fail(connection, result, error);
    return nullptr;
}

bool query_run(PGconn *connection, GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autoptr(PGresult) result = query_fetch_rows(connection, sql, error);
    return result != nullptr;
}

gint64 query_get_int(const PGresult *result, int row, int column)
{
    return g_ascii_strtoll(PQgetvalue(result, row, column), nullptr, 10);
}

double query_get_double(const PGresult *result, int row, int column)
{
    return g_ascii_strtod(PQgetvalue(result, row, column), nullptr);
}

bool query_get_bool(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}

const char *query_get_text(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? nullptr : PQgetvalue(result, row, column);
}
