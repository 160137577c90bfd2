#include "command/spec/spec_runner.h"

#include <string.h>

#include "base/error.h"
#include "scenario/source_location.h"
#include "sql/quote.h"

constexpr int MIN_QUERY_TIMEOUT_SECONDS = 10;

#define BLOCKED_STATEMENT_NAME "pgtangle_blocked"

/* With a shorter deadlock_timeout, the server may end a wait before isolationtester would have seen it. */
#define SHORT_DEADLOCK_TIMEOUT "100ms"

static void queue_notice(void *data, const char *text)
{
    SpecConnection *connection = data;
    size_t size = strlen(text) + 1;
    Notice *notice = g_malloc(sizeof(Notice) + size);

    notice->preceding_result_count = connection->session->results->len;
    memcpy(notice->text, text, size);
    g_queue_push_tail(&connection->notices, notice);
}

static bool open_connection(const SpecRunner *runner, SpecConnection *connection, GError **error)
{
    PGconn *pg_connection = connection_open(runner->options->conninfo, nullptr, runner->options->variables);
    g_autofree char *suffix = sql_quote_literal(connection->name);
    /* Specs find their sessions in pg_stat_activity by these names. */
    g_autofree char *set_name_sql =
        g_strdup_printf("SELECT pg_catalog.set_config('application_name', "
                        "pg_catalog.current_setting('application_name') || '/' || %s, false)",
                        suffix);

    connection->session = session_new(pg_connection);
    if (PQstatus(pg_connection) != CONNECTION_OK) {
        g_autofree char *error_message = connection_get_error_message(pg_connection);

        return error_set(error, TANGLE_ERROR_SERVER,
                         "check that psql connects with the same -d, or leave out -d for a temporary server",
                         "could not connect: %s", error_message);
    }
    connection->pid = PQbackendPID(pg_connection);
    if (connection != runner->control)
        PQsetNoticeProcessor(pg_connection, queue_notice, connection);
    /* A backend's first query is slow, so it runs while the next connection is being opened. */
    return PQsendQuery(pg_connection, set_name_sql) || query_fail(pg_connection, nullptr, error);
}

int spec_runner_get_query_timeout(const SpecRunner *runner)
{
    return MAX(runner->options->step_timeout_seconds, MIN_QUERY_TIMEOUT_SECONDS);
}

/* Completes one of the runner's own queries. Returns its rows, which the caller owns, or nullptr. */
static PGresult *wait_for_rows(const SpecRunner *runner, PGconn *pg_connection, bool is_sent, GError **error)
{
    g_autoptr(PGresult) result =
        query_wait_for_result(pg_connection, is_sent, spec_runner_get_query_timeout(runner), error);

    if (PQresultStatus(result) == PGRES_TUPLES_OK)
        return g_steal_pointer(&result);
    if (result)
        query_fail(pg_connection, result, error);
    return nullptr;
}

/* Completes the query that open_connection() has sent. */
static bool wait_for_application_name(const SpecRunner *runner, const SpecConnection *connection,
                                      GError **error)
{
    g_autoptr(PGresult) result = wait_for_rows(runner, connection->session->connection, true, error);

    return result != nullptr;
}

/* pg_isolation_test_session_is_blocked() also detects waits at injection points, and reads no catalog that a
 * step may have locked. */
static bool prepare_control_connection(SpecRunner *runner, GError **error)
{
    g_autoptr(GString) sql = g_string_new("PREPARE " BLOCKED_STATEMENT_NAME "(int[]) AS SELECT pid, "
                                          "pg_catalog.pg_isolation_test_session_is_blocked(pid, '{");

    for (int i = 0; i < runner->session_count; i++)
        g_string_append_printf(sql, "%s%d", i ? "," : "", runner->connections[i].pid);
    g_string_append(sql,
                    "}') FROM pg_catalog.unnest($1) AS pid;"
                    "SELECT current_setting('deadlock_timeout')::interval < '" SHORT_DEADLOCK_TIMEOUT "', "
                    "concat(current_setting('lock_timeout'), current_setting('statement_timeout'), "
                    "current_setting('idle_in_transaction_session_timeout'), "
                    "current_setting('idle_session_timeout', true), "
                    "current_setting('transaction_timeout', true))");

    PGconn *control = runner->control->session->connection;
    g_autoptr(PGresult) settings = wait_for_rows(runner, control, PQsendQuery(control, sql->str), error);
    if (!settings)
        return false;
    runner->server_has_timeouts = strpbrk(query_get_text(settings, 0, 1), "123456789") != nullptr;
    runner->timeout_hints = (query_get_bool(settings, 0, 0) ? HINT_DEADLOCK_TIMEOUT : 0) |
                            (runner->server_has_timeouts ? HINT_TIMEOUT : 0);
    return true;
}

SpecRunner *spec_runner_open(const SpecFile *spec, const SpecOptions *options, GError **error)
{
    g_autoptr(SpecRunner) runner = g_new0(SpecRunner, 1);

    runner->spec = spec;
    runner->options = options;
    runner->session_count = (int)spec->sessions->len;
    runner->connections = g_new0(SpecConnection, runner->session_count + 1);
    runner->control = &runner->connections[runner->session_count];
    runner->control->name = "control connection";
    if (!open_connection(runner, runner->control, error))
        return nullptr;
    for (int i = 0; i < runner->session_count; i++) {
        runner->connections[i].name = ((const SpecSession *)spec->sessions->pdata[i])->name;
        if (!open_connection(runner, &runner->connections[i], error))
            return nullptr;
    }
    if (!wait_for_application_name(runner, runner->control, error) ||
        !prepare_control_connection(runner, error))
        return nullptr;
    for (int i = 0; i < runner->session_count; i++) {
        if (!wait_for_application_name(runner, &runner->connections[i], error))
            return nullptr;
    }
    return g_steal_pointer(&runner);
}

void spec_runner_close(SpecRunner *runner)
{
    for (int i = 0; i <= runner->session_count; i++) {
        SpecConnection *connection = &runner->connections[i];

        g_clear_pointer(&connection->session, session_free);
        g_queue_clear_full(&connection->notices, g_free);
        g_free(connection->disconnect_message);
    }
    PQfinish(runner->observer);
    g_free(runner->connections);
    g_free(runner);
}

bool spec_connection_is_busy(const SpecConnection *connection)
{
    return !connection->disconnect_message && session_is_busy(connection->session);
}

char *spec_runner_describe_request(const SpecRunner *runner, const SpecConnection *connection)
{
    const char *block = connection->is_teardown ? "teardown" : "setup";

    if (connection->step_name)
        return g_strconcat("step ", connection->step_name, nullptr);
    return connection == runner->control ? g_strconcat("the ", block, nullptr)
                                         : g_strdup_printf("the %s of session %s", block, connection->name);
}

bool spec_runner_fail_connection_lost(const SpecRunner *runner, const SpecConnection *connection,
                                      GError **error)
{
    g_autofree char *request = spec_runner_describe_request(runner, connection);
    g_autofree char *error_message = connection_get_error_message(connection->session->connection);

    return error_set_at_location(
        error, (SourceLocation){runner->options->path, connection->line},
        "check whether an earlier step ended this session, or the server has stopped",
        "%s has lost its connection: %s", request, error_message);
}

static TimeoutHints find_timeout_hints(const char *sql)
{
    TimeoutHints timeout_hints = 0;

    if (strcasestr(sql, "_timeout")) {
        timeout_hints |=
            g_regex_match_simple("\\b" TIMEOUT_SETTING_PATTERN, sql, G_REGEX_CASELESS | G_REGEX_RAW, 0)
                ? HINT_TIMEOUT
                : HINT_DEADLOCK_TIMEOUT;
    }
    if (strcasestr(sql, "pg_cancel_backend") || strcasestr(sql, "pg_terminate_backend"))
        timeout_hints |= HINT_SIGNAL;
    return timeout_hints;
}

bool spec_runner_send(SpecRunner *runner, SpecConnection *connection, SpecBlock block, const char *step_name,
                      GError **error)
{
    connection->step_name = step_name;
    connection->line = block.line;
    connection->timeout_hints |= find_timeout_hints(block.sql);
    runner->timeout_hints |= connection->timeout_hints;
    return (!connection->disconnect_message && session_send(connection->session, block.sql, nullptr)) ||
           spec_runner_fail_connection_lost(runner, connection, error);
}

/* Returns libpq's error message without the leading errors that it has already returned as results. */
static char *get_disconnect_message(const Session *session)
{
    const char *message = PQerrorMessage(session->connection);

    for (guint i = 0; i < session->results->len; i++) {
        const char *result_message = PQresultErrorMessage(session->results->pdata[i]);

        if (g_str_has_prefix(message, result_message))
            message += strlen(result_message);
    }
    return g_strdup(message);
}

void spec_runner_receive(SpecRunner *runner)
{
    for (int i = 0; i <= runner->session_count; i++) {
        SpecConnection *connection = &runner->connections[i];
        bool is_complete;

        if (spec_connection_is_busy(connection) &&
            !session_receive(connection->session, &is_complete, nullptr))
            connection->disconnect_message = get_disconnect_message(connection->session);
    }
}

bool spec_runner_poll(const SpecRunner *runner, gint64 deadline)
{
    g_autofree int *sockets = g_new(int, runner->session_count + 1);
    int count = 0;

    for (int i = 0; i <= runner->session_count; i++) {
        if (spec_connection_is_busy(&runner->connections[i]))
            sockets[count++] = PQsocket(runner->connections[i].session->connection);
    }
    return sockets_wait_for_input(sockets, count, deadline);
}

bool spec_runner_check_blocked(SpecRunner *runner, const SpecConnection *connection, bool *is_blocked,
                               bool *are_all_blocked, GError **error)
{
    PGconn *control = runner->control->session->connection;
    g_autoptr(GString) pids = g_string_new("{");

    for (int i = 0; i < runner->session_count; i++) {
        if (spec_connection_is_busy(&runner->connections[i]))
            g_string_append_printf(pids, "%s%d", pids->len > 1 ? "," : "", runner->connections[i].pid);
    }

    const char *parameter = g_string_append_c(pids, '}')->str;
    g_autoptr(PGresult) rows = wait_for_rows(
        runner, control,
        PQsendQueryPrepared(control, BLOCKED_STATEMENT_NAME, 1, &parameter, nullptr, nullptr, 0), error);
    if (!rows)
        return false;

    *is_blocked = false;
    *are_all_blocked = true;
    for (int row = 0; row < PQntuples(rows); row++) {
        *is_blocked |= query_get_int(rows, row, 0) == connection->pid && query_get_bool(rows, row, 1);
        *are_all_blocked &= query_get_bool(rows, row, 1);
    }
    return true;
}
