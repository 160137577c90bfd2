#include "pg/server/remote_access.h"

#include "base/error.h"
#include "base/resource.h"
#include "base/text.h"
#include "pg/connection/connect.h"
#include "pg/server/process_tree.h"
#include "sql/mask.h"
#include "sql/quote.h"

constexpr int MONITOR_INTERVAL_US = 100'000;
constexpr double QUERY_TIMEOUT_SECONDS = 10;
constexpr int STATEMENT_COLUMNS = 200;

struct RemoteAccessGuard {
    char *conninfo;
    GMutex lock; /* held from before a backend is terminated until `refusal` is set */
    GError *refusal;

    GThread *monitor;
    GAsyncQueue *stop_requests;
    char *monitor_condition; /* on pg_stat_activity */
};

RemoteAccessGuard *remote_access_guard_new(const char *conninfo)
{
    RemoteAccessGuard *guard = g_new0(RemoteAccessGuard, 1);

    guard->conninfo = g_strdup(conninfo);
    g_mutex_init(&guard->lock);
    return guard;
}

void remote_access_guard_free(RemoteAccessGuard *guard)
{
    if (guard->monitor) {
        g_async_queue_push(guard->stop_requests, guard);
        g_thread_join(guard->monitor);
        g_async_queue_unref(guard->stop_requests);
    }
    g_clear_error(&guard->refusal);
    g_mutex_clear(&guard->lock);
    g_free(guard->monitor_condition);
    g_free(guard->conninfo);
    g_free(guard);
}

bool remote_access_guard_check(RemoteAccessGuard *guard, GError **error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&guard->lock);

    if (guard->refusal)
        g_propagate_error(error, g_error_copy(guard->refusal));
    return !guard->refusal;
}

static PGconn *open_connection(const RemoteAccessGuard *guard)
{
    static const char *const overrides[] = {"application_name", "pgtangle", "connect_timeout", "10", nullptr};

    return connection_open(guard->conninfo, overrides, VARIABLES_NONE);
}

/* Terminates the backends whose pg_stat_activity row satisfies `condition`. Returns the statement of one, or
 * nullptr if there is none or the query failed. */
static char *terminate_backends(PGconn *connection, const char *condition)
{
    g_autofree char *sql = g_strconcat(
        "SELECT query, pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE ",
        condition, nullptr);
    g_autoptr(PGresult) result =
        query_wait_for_result(connection, PQsendQuery(connection, sql), QUERY_TIMEOUT_SECONDS, nullptr);

    return PQntuples(result) > 0 ? g_strdup(PQgetvalue(result, 0, 0)) : nullptr;
}

/* The caller must hold the lock. `statement` may be nullptr. */
static void record_refusal(RemoteAccessGuard *guard, const char *destination, const char *statement)
{
    g_autofree char *redacted = sql_redact_passwords(statement);
    g_autofree char *line =
        redacted && *redacted ? text_to_single_line(redacted, STATEMENT_COLUMNS) : nullptr;

    if (!guard->refusal)
        error_set(&guard->refusal, TANGLE_ERROR_INPUT,
                  "a scenario cannot use foreign tables, dblink or subscriptions that lead elsewhere; define "
                  "a local table or function instead, in the setup",
                  "refused a connection to %s, which a statement needs%s%s", destination, line ? ": " : "",
                  line ? line : "");
}

void remote_access_guard_handle_denial(void *context, pid_t pid, const char *destination)
{
    RemoteAccessGuard *guard = context;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&guard->lock);
    g_autoptr(GString) condition = g_string_new("datid IS NOT NULL AND pid IN (0");

    /* Under COPY ... PROGRAM, the backend is an ancestor of the process that connects. */
    for (; pid > 1; pid = process_tree_get_parent(pid))
        g_string_append_printf(condition, ", %d", pid);
    g_string_append_c(condition, ')');

    g_autoptr(PGconn) connection = open_connection(guard);
    g_autofree char *statement = terminate_backends(connection, condition->str);
    g_autofree char *description =
        g_strconcat(destination ? destination : "an address", " outside the temporary server", nullptr);

    record_refusal(guard, description, statement);
}

static void *run_monitor(void *data)
{
    RemoteAccessGuard *guard = data;
    g_autoptr(PGconn) connection = nullptr;

    while (!g_async_queue_timeout_pop(guard->stop_requests, MONITOR_INTERVAL_US)) {
        if (PQstatus(connection) != CONNECTION_OK) {
            PQfinish(connection);
            connection = open_connection(guard);
        }

        g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&guard->lock);
        g_autofree char *statement = terminate_backends(connection, guard->monitor_condition);

        if (statement)
            record_refusal(guard, "a server outside the scratch database", statement);
    }
    return nullptr;
}

void remote_access_guard_start_monitor(RemoteAccessGuard *guard, const char *database_prefix)
{
    g_autofree char *prefix_literal = sql_quote_literal(database_prefix);

    g_assert(!guard->monitor);
    /* data/sql/disable_remote_access.sql sets this name. */
    guard->monitor_condition = g_strdup_printf(
        "application_name = 'pgtangle: refused connection' AND pg_catalog.starts_with(datname, %s)",
        prefix_literal);
    guard->stop_requests = g_async_queue_new();
    guard->monitor = g_thread_new("remote-access", run_monitor, guard);
}

bool remote_access_disable(PGconn *connection, GError **error)
{
    g_autoptr(GString) sql = g_string_new(resource_get_text("sql/disable_remote_access.sql"));

    g_string_replace(sql, "@REMOTE_ACCESS@", resource_get_text("sql/remote_access.sql"), 0);
    if (query_run(connection, error, "%s", sql->str))
        return true;
    g_prefix_error(error, "-d: could not disable foreign tables and dblink in the scratch database: ");
    return false;
}

bool remote_access_check_absent(PGconn *connection, GError **error)
{
    g_autoptr(PGresult) objects =
        query_fetch_rows(connection, resource_get_text("sql/remote_access.sql"), error);

    return objects &&
           (PQntuples(objects) == 0 ||
            error_set(
                error, TANGLE_ERROR_INPUT,
                "connect as a superuser, or leave out -d and load the schema with --setup",
                "-d: the %s \"%s\" could connect to another server, and only a superuser can disable it "
                "in the scratch database",
                query_get_text(objects, 0, 0), query_get_text(objects, 0, 2)));
}
