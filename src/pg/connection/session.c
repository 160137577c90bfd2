#include "pg/connection/session.h"

#include <string.h>

#include "pg/connection/canceller.h"

Session *session_new(PGconn *connection)
{
    Session *session = g_new0(Session, 1);

    session->connection = connection;
    session->results = g_ptr_array_new_with_free_func((GDestroyNotify)PQclear);
    return session;
}

void session_free(Session *session)
{
    if (session_is_busy(session))
        connection_cancel(session->connection, CANCEL_ON_CLOSE_TIMEOUT_US);
    PQfinish(session->connection);
    g_ptr_array_unref(session->results);
    g_free(session);
}

bool session_is_busy(const Session *session)
{
    return session->pending_statement_count > 0 || session->pending_sync_count > 0;
}

static bool begin_request(Session *session, bool is_sent, int statement_count, int sync_count, GError **error)
{
    g_ptr_array_set_size(session->results, 0);
    if (!is_sent)
        return query_fail(session->connection, nullptr, error);
    session->pending_statement_count = statement_count;
    session->pending_sync_count = sync_count;
    return true;
}

static bool queue_statement(Session *session, const char *sql)
{
    return PQenterPipelineMode(session->connection) &&
           PQsendQueryParams(session->connection, sql, 0, nullptr, nullptr, nullptr, nullptr, 0);
}

bool session_send(Session *session, const char *sql, GError **error)
{
    return begin_request(session, PQsendQuery(session->connection, sql), 1, 0, error);
}

bool session_send_each(Session *session, const char *const *statements, GError **error)
{
    bool is_sent = true;
    int count = 0;

    for (; is_sent && statements[count]; count++)
        is_sent = queue_statement(session, statements[count]) && PQpipelineSync(session->connection);
    return begin_request(session, is_sent, count, count, error);
}

constexpr int TEXT_FORMAT = 0;
constexpr int BINARY_FORMAT = 1;

bool session_send_prepared_binary(Session *session, const char *name, int parameter_count,
                                  const char *const *values, const int *lengths, GError **error)
{
    g_autofree int *formats = g_new(int, parameter_count);

    for (int i = 0; i < parameter_count; i++)
        formats[i] = BINARY_FORMAT;

    bool is_sent = PQsendQueryPrepared(session->connection, name, parameter_count, values, lengths, formats,
                                       BINARY_FORMAT);
    return begin_request(session, is_sent, 1, 0, error);
}

bool session_send_binary_parameter(Session *session, const char *sql, Oid type, const char *value, int length,
                                   GError **error)
{
    bool is_sent = PQsendQueryParams(session->connection, sql, 1, &type, &value, &length,
                                     &(int){BINARY_FORMAT}, TEXT_FORMAT);

    return begin_request(session, is_sent, 1, 0, error);
}

bool session_send_uncommitted(Session *session, const char *sql, GError **error)
{
    bool is_sent = queue_statement(session, sql) && PQsendFlushRequest(session->connection) &&
                   PQflush(session->connection) == 0;

    return begin_request(session, is_sent, 1, 0, error);
}

bool session_send_sync(Session *session, GError **error)
{
    return begin_request(session, PQpipelineSync(session->connection), 0, 1, error);
}

/* Sends the data of a COPY FROM, or discards that of a COPY TO. Returns false if more has yet to arrive. */
static bool transfer_copy_data(Session *session, ExecStatusType status)
{
    char *row = nullptr;
    int length = 0;

    if (status == PGRES_COPY_IN) {
        if (session->copy_data)
            PQputCopyData(session->connection, session->copy_data, (int)strlen(session->copy_data));
        PQputCopyEnd(session->connection, nullptr);
        return true;
    }
    while ((length = PQgetCopyData(session->connection, &row, true)) > 0)
        PQfreemem(row);
    return length != 0;
}

bool session_receive(Session *session, bool *is_complete, GError **error)
{
    PGconn *connection = session->connection;
    bool is_connected = PQconsumeInput(connection);

    while (is_connected && !PQisBusy(connection) && session_is_busy(session)) {
        g_autoptr(PGresult) result = PQgetResult(connection);
        ExecStatusType status = PQresultStatus(result);

        if (!result) {
            session->pending_statement_count = MAX(0, session->pending_statement_count - 1);
        } else if (status == PGRES_PIPELINE_SYNC) {
            if (--session->pending_sync_count == 0)
                PQexitPipelineMode(connection);
        } else if (status != PGRES_COPY_IN && status != PGRES_COPY_OUT) {
            g_ptr_array_add(session->results, g_steal_pointer(&result));
        } else if (!transfer_copy_data(session, status)) {
            break;
        }
        is_connected = PQstatus(connection) == CONNECTION_OK;
    }
    *is_complete = !session_is_busy(session);
    return is_connected || query_fail(connection, session_get_result(session), error);
}

bool session_wait_for_response(Session *session, gint64 deadline, GError **error)
{
    int socket = PQsocket(session->connection);

    for (bool is_complete = !session_is_busy(session); !is_complete;) {
        /* libpq may have read the response while sending, in which case the socket never becomes readable. */
        if (PQisBusy(session->connection) &&
            (g_get_monotonic_time() > deadline || !sockets_wait_for_input(&socket, 1, deadline)))
            return deadline_fail_timeout(error);
        if (!session_receive(session, &is_complete, error))
            return false;
    }
    return true;
}

const PGresult *session_get_result(const Session *session)
{
    const PGresult *result = nullptr;

    for (guint i = 0; i < session->results->len; i++) {
        result = session->results->pdata[i];
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            break;
    }
    return result;
}

bool session_run(Session *session, const char *sql, gint64 deadline, GError **error)
{
    if (!session_send(session, sql, error) || !session_wait_for_response(session, deadline, error))
        return false;

    const PGresult *outcome = session_get_result(session);

    return PQresultStatus(outcome) != PGRES_FATAL_ERROR || query_fail(session->connection, outcome, error);
}
