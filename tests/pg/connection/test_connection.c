/* Tests the connection wrapper against a temporary server. */
#include <glib/gstdio.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "pg/connection/canceller.h"
#include "pg/connection/connect.h"
#include "pg/connection/session.h"
#include "pg/server/server.h"

#include "../../support/assertions.h"

constexpr int THREAD_COUNT = 4;

/* Each value would change the session, or make connecting fail. */
static const char *const session_variables[][2] = {
    {"PGHOST", "/nonexistent"},
    {"PGPORT", "1"},
    {"PGSERVICE", "nonexistent"},
    {"PGDATABASE", "nonexistent"},
    {"PGTZ", "Asia/Tokyo"},
    {"PGDATESTYLE", "German"},
    {"PGOPTIONS", "-c work_mem=7MB"},
    {"PGGEQO", "off"},
    {"PGAPPNAME", "from_variable"},
    {"PGCLIENTENCODING", "LATIN1"},
    {"PGTARGETSESSIONATTRS", "standby"},
};

static Server *server;

static PGconn *open_connection(VariablePolicy variables)
{
    PGconn *connection = connection_open(server_get_conninfo(server),
                                         (const char *[]){"dbname", "postgres", nullptr}, variables);

    g_assert_cmpstr(PQerrorMessage(connection), ==, "");
    return connection;
}

static void assert_connect_timeout(const char *parameters, VariablePolicy variables, const char *expected)
{
    g_autofree char *conninfo = g_strconcat(server_get_conninfo(server), " ", parameters, nullptr);
    g_autoptr(PGconn) connection = connection_open(conninfo, nullptr, variables);
    g_autofree char *timeout = conninfo_options_take_value(PQconninfo(connection), "connect_timeout");

    g_assert_cmpstr(timeout, ==, expected);
}

static void *check_session_settings(void *variables)
{
    g_autoptr(PGconn) connection = open_connection(GPOINTER_TO_INT(variables));

    assert_query_value(connection,
                       "SELECT concat_ws('|', current_setting('timezone'), current_setting('datestyle'), "
                       "current_setting('work_mem'), current_setting('geqo'), "
                       "current_setting('application_name'), current_setting('client_encoding'))",
                       "UTC|ISO, MDY|4MB|on||UTF8");
    return nullptr;
}

static void test_session_variables_are_ignored_in_every_thread(void)
{
    GThread *threads[THREAD_COUNT];

    for (int i = 0; i < THREAD_COUNT; i++)
        threads[i] = g_thread_new("connect", check_session_settings,
                                  GINT_TO_POINTER(i % 2 ? VARIABLES_NONE : VARIABLES_CREDENTIALS));
    for (int i = 0; i < THREAD_COUNT; i++)
        g_thread_join(threads[i]);
}

static void test_programs_get_the_original_variables(void)
{
    g_auto(GStrv) environment = pg_environment_get_original();

    for (size_t i = 0; i < G_N_ELEMENTS(session_variables); i++)
        g_assert_cmpstr(g_environ_getenv(environment, session_variables[i][0]), ==, session_variables[i][1]);
    g_assert_false(pg_environment_supports(VARIABLES_ALL));
}

static void test_credential_variables_apply_only_when_allowed(void)
{
    static const char *const variables[][2] = {
        {"PGREQUIREPEER", "nonexistent"},       {"PGCHANNELBINDING", "require"},
        {"PGSSLMINPROTOCOLVERSION", "invalid"}, {"PGSSLMAXPROTOCOLVERSION", "invalid"},
        {"PGCONNECT_TIMEOUT", "invalid"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        g_setenv(variables[i][0], variables[i][1], true);

        g_autoptr(PGconn) ignoring = open_connection(VARIABLES_NONE);
        g_autoptr(PGconn) applying =
            connection_open(server_get_conninfo(server), (const char *[]){"dbname", "postgres", nullptr},
                            VARIABLES_CREDENTIALS);

        g_assert_cmpint(PQstatus(ignoring), ==, CONNECTION_OK);
        g_assert_cmpint(PQstatus(applying), ==, CONNECTION_BAD);
        g_unsetenv(variables[i][0]);
    }
}

/* libpq has a variable for most parameters, and adds more with each version. */
static void test_no_variable_of_libpq_applies(void)
{
    PQconninfoOption *options = PQconninfoParse("", nullptr);

    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (!option->envvar)
            continue;
        g_setenv(option->envvar, "invalid", true);
        pg_environment_isolate();

        g_autoptr(PGconn) connection = open_connection(VARIABLES_NONE);
        g_autofree char *value = conninfo_options_take_value(PQconninfo(connection), option->keyword);

        g_assert_cmpstr(value, !=, "invalid");
        g_unsetenv(option->envvar);
    }
    PQconninfoFree(options);
}

static void test_default_connect_timeout_has_lowest_precedence(void)
{
    g_autofree char *directory = g_dir_make_tmp("test-connection-XXXXXX", nullptr);
    g_autofree char *service_file = g_build_filename(directory, "services", nullptr);

    g_assert_true(g_file_set_contents(service_file, "[with]\nconnect_timeout=33\n[without]\n", -1, nullptr));
    g_setenv("PGSERVICEFILE", service_file, true);
    assert_connect_timeout("", VARIABLES_NONE, "60");
    assert_connect_timeout("connect_timeout=22", VARIABLES_NONE, "22");
    assert_connect_timeout("service=with", VARIABLES_CREDENTIALS, "33");
    assert_connect_timeout("service=without", VARIABLES_CREDENTIALS, "60");
    g_setenv("PGCONNECT_TIMEOUT", "44", true);
    assert_connect_timeout("", VARIABLES_CREDENTIALS, "44");
    assert_connect_timeout("", VARIABLES_NONE, "60");
    g_unsetenv("PGCONNECT_TIMEOUT");
    g_unsetenv("PGSERVICEFILE");
    g_unlink(service_file);
    g_rmdir(directory);
}

static void test_query_timeout_closes_the_connection(void)
{
    g_autoptr(PGconn) connection = open_connection(VARIABLES_NONE);
    g_autoptr(GError) error = nullptr;

    g_assert_null(
        query_wait_for_result(connection, PQsendQuery(connection, "SELECT pg_sleep(600)"), 0.05, &error));
    g_assert_error(error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT);
    g_assert_true(g_str_has_prefix(error->message, "timed out after 0.05 s while waiting for the server"));
    g_assert_cmpint(PQstatus(connection), ==, CONNECTION_BAD);
}

static void test_session_timeout_names_the_flag(void)
{
    g_autoptr(Session) session = session_new(open_connection(VARIABLES_NONE));
    g_autoptr(GError) error = nullptr;

    g_assert_false(session_run(session, "SELECT pg_sleep(600)", g_get_monotonic_time(), &error));
    g_assert_error(error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT);
    g_assert_cmpstr(error->message, ==,
                    "timed out after 60 s (--timeout) while waiting for the server\nHINT: raise --timeout");
}

static void test_canceller_ends_a_statement(void)
{
    g_autoptr(PGconn) connection = open_connection(VARIABLES_NONE);
    G_GNUC_UNUSED g_autoptr(Canceller) canceller = canceller_start(connection, g_get_monotonic_time());

    g_assert_false(query_run(connection, nullptr, "SELECT pg_sleep(600)"));
}

/* A stopped postmaster never responds to a cancel request, although the kernel accepts the connection. */
static void test_cancel_times_out_on_an_unresponsive_server(void)
{
    g_autoptr(PGconn) first = open_connection(VARIABLES_NONE);
    g_autoptr(PGconn) second = open_connection(VARIABLES_NONE);
    Session *session = session_new(open_connection(VARIABLES_NONE));
    g_autoptr(PGresult) result =
        query_fetch_rows(first, "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)", nullptr);
    int postmaster_pid = (int)query_get_int(result, 0, 0);

    g_assert_cmpint(postmaster_pid, >, 1);
    g_assert_true(connection_cancel(first, CANCEL_TIMEOUT_US));
    g_assert_cmpint(kill(postmaster_pid, SIGSTOP), ==, 0);

    g_assert_false(connection_cancel(first, 50 * G_TIME_SPAN_MILLISECOND));
    g_assert_false(query_run(first, nullptr, "SELECT 1"));

    Canceller *canceller = canceller_start(second, g_get_monotonic_time());

    g_assert_false(query_run(second, nullptr, "SELECT pg_sleep(600)"));
    canceller_stop(canceller);

    g_assert_true(session_send(session, "SELECT pg_sleep(600)", nullptr));
    session_free(session);
    g_assert_cmpint(kill(postmaster_pid, SIGCONT), ==, 0);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;

    for (size_t i = 0; i < G_N_ELEMENTS(session_variables); i++)
        g_setenv(session_variables[i][0], session_variables[i][1], true);
    pg_environment_isolate();
    deadline_set_timeout_flag(60);
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/environment/session-variables", test_session_variables_are_ignored_in_every_thread);
    g_test_add_func("/environment/original-variables", test_programs_get_the_original_variables);
    g_test_add_func("/environment/credential-variables", test_credential_variables_apply_only_when_allowed);
    g_test_add_func("/environment/all-libpq-variables", test_no_variable_of_libpq_applies);
    g_test_add_func("/timeout/connect", test_default_connect_timeout_has_lowest_precedence);
    g_test_add_func("/timeout/query", test_query_timeout_closes_the_connection);
    g_test_add_func("/timeout/session", test_session_timeout_names_the_flag);
    g_test_add_func("/timeout/canceller", test_canceller_ends_a_statement);
    g_test_add_func("/timeout/cancel", test_cancel_times_out_on_an_unresponsive_server);

    server = server_open(&(ServerOptions){.bindir = (char *)g_getenv("PGTANGLE_TEST_BINDIR")}, &error);
    g_assert_no_error(error);

    int status = g_test_run();

    server_close(server);
    return status;
}
