#include <signal.h>
#include <sys/wait.h>

#include "pg/connection/connect.h"
#include "pg/server/server.h"
#include "pg/server/watchdog.h"

#include "../../support/assertions.h"

static Server *open_temporary_server(void)
{
    g_autoptr(GError) error = nullptr;
    Server *server =
        server_open(&(ServerOptions){.bindir = (char *)g_getenv("PGTANGLE_TEST_BINDIR")}, &error);

    g_assert_no_error(error);
    return server;
}

static char *create_database(Server *server, const char *source)
{
    g_autoptr(GError) error = nullptr;
    char *name = server_create_database(server, source, &error);

    g_assert_no_error(error);
    return name;
}

static PGconn *connect_to(Server *server, const char *database, const char *const *settings)
{
    g_autoptr(GError) error = nullptr;
    PGconn *connection = server_connect(server, database, settings, &error);

    g_assert_no_error(error);
    return connection;
}

static void test_settings_and_environment(void)
{
    g_autoptr(Server) server = open_temporary_server();
    g_autofree char *name = create_database(server, nullptr);
    g_autoptr(PGconn) connection = connect_to(
        server, name, (const char *[]){"my.text", "a b\\c 'd'", "deadlock_timeout", "1ms", nullptr});

    assert_query_value(connection, "RESET ALL; SHOW my.text", "a b\\c 'd'");
    assert_query_value(connection, "SHOW deadlock_timeout", "1ms");
    assert_query_value(connection, "SHOW timezone", "UTC");

    g_auto(GStrv) program_environment = pg_environment_get_original();
    g_assert_cmpstr(g_environ_getenv(program_environment, "PGTZ"), ==, "Asia/Tokyo");
}

static void *copy_and_drop(void *server)
{
    for (int i = 0; i < 3; i++) {
        g_autofree char *name = create_database(server, "pgtangle_0");
        g_autoptr(PGconn) connection = connect_to(server, name, nullptr);

        assert_query_value(connection, "DELETE FROM t RETURNING id", "7");
        server_drop_database(server, name);
    }
    return nullptr;
}

static void test_copies_from_threads(void)
{
    g_autoptr(Server) server = open_temporary_server();
    g_autofree char *source = create_database(server, nullptr);
    PGconn *setup = connect_to(server, source, nullptr);
    GThread *threads[3];

    g_assert_true(query_run(setup, nullptr, "CREATE TABLE t AS SELECT 7 AS id"));
    PQfinish(setup);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new("copier", copy_and_drop, server);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        g_thread_join(threads[i]);
}

/* A temporary server acts as the user's server. */
static void test_databases_are_dropped_in_any_state(void)
{
    g_autoptr(Server) host = open_temporary_server();
    g_autofree char *conninfo = g_strconcat(server_get_conninfo(host), " options='-c work_mem=5MB'", nullptr);
    Server *server = server_open(&(ServerOptions){.conninfo = conninfo}, nullptr);
    g_autofree char *dropped = create_database(server, nullptr);
    g_autofree char *not_dropped = create_database(server, nullptr);
    g_autoptr(PGconn) open_connection = connect_to(server, dropped, nullptr);
    g_autoptr(PGconn) prepared = connect_to(server, not_dropped, nullptr);
    g_autoptr(PGconn) observer = connect_to(host, "postgres", nullptr);
    const char *count_sql = "SELECT count(*) FROM pg_database WHERE datname ~ '^pgtangle_.*_'";

    assert_query_value(open_connection, "BEGIN; SHOW work_mem", "5MB");
    g_assert_true(query_run(prepared, nullptr, "ALTER DATABASE %s IS_TEMPLATE true", not_dropped));
    g_assert_true(query_run(prepared, nullptr, "BEGIN; CREATE TABLE t (); PREPARE TRANSACTION 'it''s'"));
    assert_query_value(observer, count_sql, "2");
    server_drop_database(server, dropped);
    server_close(server);
    assert_query_value(observer, count_sql, "0");
}

static void test_a_copy_has_its_templates_settings_and_is_private(void)
{
    g_autoptr(Server) host = open_temporary_server();
    g_autoptr(PGconn) admin = connect_to(host, "postgres", nullptr);

    g_assert_true(query_run(admin, nullptr,
                            "CREATE ROLE ana LOGIN CREATEDB; CREATE ROLE bo;"
                            "ALTER DATABASE pgtangle_0 OWNER TO ana;"
                            "ALTER DATABASE pgtangle_0 SET search_path = 'it''s, odd', public;"
                            "ALTER DATABASE pgtangle_0 SET default_transaction_isolation = 'repeatable read';"
                            "ALTER DATABASE pgtangle_0 SET default_transaction_read_only = on;"
                            "ALTER DATABASE pgtangle_0 SET log_statement = 'all';"
                            "ALTER DATABASE pgtangle_0 SET work_mem = '5MB';"
                            "ALTER ROLE ana SET work_mem = '6MB';"
                            "ALTER ROLE ana IN DATABASE pgtangle_0 SET work_mem = '7MB';"
                            "ALTER ROLE bo IN DATABASE pgtangle_0 SET timezone = 'Asia/Tokyo'"));

    g_autofree char *conninfo = g_strconcat(server_get_conninfo(host), " user=ana", nullptr);
    g_autoptr(Server) server = server_open(&(ServerOptions){.conninfo = conninfo}, nullptr);
    g_autofree char *first = create_database(server, "pgtangle_0");
    g_autofree char *second = create_database(server, first);
    g_autoptr(PGconn) connection = connect_to(server, second, nullptr);

    assert_query_value(connection, "SHOW search_path", "\"it's, odd\", public");
    assert_query_value(connection, "SHOW transaction_isolation", "repeatable read");
    assert_query_value(connection, "SHOW transaction_read_only", "off");
    assert_query_value(connection, "SHOW work_mem", "7MB");
    assert_query_value(connection, "SHOW timezone", "UTC");
    assert_query_value(connection, "SELECT has_database_privilege('bo', current_database(), 'CONNECT')", "f");
}

static void test_suspended_backend_ends_with_the_server(void)
{
    Server *server = open_temporary_server();
    g_autoptr(PGconn) connection = connect_to(server, "postgres", nullptr);
    int pid = PQbackendPID(connection);

    g_autoptr(GError) error = nullptr;

    server_explain_failure(server, &error);
    g_assert_no_error(error);
    g_assert_cmpint(kill(pid, SIGSTOP), ==, 0);
    server_close(server);
    g_assert_cmpint(kill(pid, 0), ==, -1);
}

static void test_process_groups(void)
{
    Watchdog *watchdog = watchdog_start(nullptr);
    GPid pids[2];
    int status;

    for (int i = 0; i < 2; i++)
        g_assert_true(g_spawn_async(nullptr, (char *[]){"sleep", "60", nullptr}, nullptr,
                                    G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                                    watchdog_enter_registered_group, watchdog, &pids[i], nullptr));
    watchdog_unregister_group(watchdog, pids[1]);
    watchdog_finish(watchdog);
    waitpid(pids[0], &status, 0);
    g_assert_cmpint(WTERMSIG(status), ==, SIGKILL);
    kill(pids[1], SIGTERM);
    waitpid(pids[1], &status, 0);
    g_assert_cmpint(WTERMSIG(status), ==, SIGTERM);
}

static void test_encryption_requirement(void)
{
    g_assert_false(conninfo_requires_gss_encryption("host=h sslmode=verify-full"));
    g_assert_true(conninfo_requires_gss_encryption("postgresql://h/d?gssencmode=require"));
    g_assert_true(conninfo_requires_gss_encryption("gssencmode=require"));
    g_assert_false(conninfo_requires_gss_encryption("host=h sslmode=prefer"));
    g_assert_false(conninfo_requires_gss_encryption("shop"));
}

int main(int argc, char **argv)
{
    g_setenv("PGTZ", "Asia/Tokyo", true);
    pg_environment_isolate();
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/server/settings-and-environment", test_settings_and_environment);
    g_test_add_func("/server/copies-from-threads", test_copies_from_threads);
    g_test_add_func("/server/databases-are-dropped-in-any-state", test_databases_are_dropped_in_any_state);
    g_test_add_func("/server/a-copy-has-its-templates-settings-and-is-private",
                    test_a_copy_has_its_templates_settings_and_is_private);
    g_test_add_func("/server/suspended-backend-ends-with-the-server",
                    test_suspended_backend_ends_with_the_server);
    g_test_add_func("/server/process-groups", test_process_groups);
    g_test_add_func("/server/encryption-requirement", test_encryption_requirement);
    return g_test_run();
}
