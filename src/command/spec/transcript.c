#include "command/spec/transcript.h"

void transcript_print_notices(const SpecRunner *runner, SpecConnection *connection, guint result_index)
{
    for (Notice *notice; (notice = g_queue_peek_head(&connection->notices)) &&
                         notice->preceding_result_count <= result_index;) {
        fprintf(runner->options->out, "%s: %s", connection->name, notice->text);
        connection->printed_notice_count++;
        g_free(g_queue_pop_head(&connection->notices));
    }
}

static void print_rows(FILE *out, const PGresult *result)
{
    if (PQresultStatus(result) == PGRES_TUPLES_OK)
        PQprint(out, result, &(PQprintOpt){.header = true, .align = true, .fieldSep = "|"});
}

/* Omits the error's detail, which may contain transaction ids. */
static void print_error(FILE *out, const PGresult *result)
{
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    if (severity && message)
        fprintf(out, "%s:  %s\n", severity, message);
    else
        fprintf(out, "%s\n", PQresultErrorMessage(result));
}

static void print_notification(const SpecRunner *runner, const SpecConnection *connection,
                               const PGnotify *notification)
{
    FILE *out = runner->options->out;

    fprintf(out, "%s: NOTIFY \"%s\" with payload \"%s\" from ", connection->name, notification->relname,
            notification->extra);
    for (int i = 0; i < runner->session_count; i++) {
        if (runner->connections[i].pid == notification->be_pid) {
            fprintf(out, "%s\n", runner->connections[i].name);
            return;
        }
    }
    fprintf(out, "PID %d\n", notification->be_pid);
}

void transcript_print_step(const SpecRunner *runner, SpecConnection *connection)
{
    const GPtrArray *results = connection->session->results;
    PGconn *pg_connection = connection->session->connection;
    FILE *out = runner->options->out;

    for (guint i = 0; i < results->len; i++) {
        transcript_print_notices(runner, connection, i);
        if (PQresultStatus(results->pdata[i]) == PGRES_FATAL_ERROR)
            print_error(out, results->pdata[i]);
        print_rows(out, results->pdata[i]);
    }
    transcript_print_notices(runner, connection, G_MAXUINT);
    if (connection->disconnect_message && *connection->disconnect_message)
        fprintf(out, "%s\n", connection->disconnect_message);
    for (PGnotify *notification;
         PQconsumeInput(pg_connection) && (notification = PQnotifies(pg_connection));) {
        print_notification(runner, connection, notification);
        PQfreemem(notification);
    }
    transcript_print_notices(runner, connection, G_MAXUINT);
}

char *transcript_print_block(const SpecRunner *runner, SpecConnection *connection)
{
    const PGresult *last_result = session_get_result(connection->session);

    transcript_print_notices(runner, connection, G_MAXUINT);
    if (connection->disconnect_message || (last_result && PQresultStatus(last_result) == PGRES_FATAL_ERROR))
        return g_strdup(PQerrorMessage(connection->session->connection));
    print_rows(runner->options->out, last_result);
    return nullptr;
}
