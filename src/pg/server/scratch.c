#include "pg/server/scratch.h"

#include <poll.h>
#include <string.h>

#include "base/error.h"
#include "pg/connection/connect.h"
#include "pg/server/database_settings.h"
#include "sql/quote.h"

constexpr int POLL_INTERVAL_US = 250;
constexpr int DISCONNECT_TIMEOUT_US = 1'000'000;
constexpr int TERMINATE_TIMEOUT_US = 30 * G_USEC_PER_SEC;
constexpr int RECONNECT_TIMEOUT_US = 2 * G_USEC_PER_SEC;
constexpr int DROP_ATTEMPTS = 3;
constexpr int MAX_QUEUED_DROPS = 2;

struct Scratch {
    char *conninfo;
    char *prefix;
    bool is_temporary_server;
    GAsyncQueue *idle_connections; /* PGconn */
    GThreadPool *drop_pool;
    GMutex lock;            /* protects the members below */
    GHashTable *live_names; /* the databases that have not been passed to scratch_drop */
    int database_count;
    bool may_have_leaked; /* a database may exist that is not in `live_names` */
};

/* Timeouts that are configured for the role must not cancel a DROP DATABASE. Returns `connection`. */
static PGconn *disable_timeouts(PGconn *connection)
{
    query_run(connection, nullptr,
              "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0; "
              "SELECT pg_catalog.set_config('transaction_timeout', '0', false) "
              "WHERE pg_catalog.current_setting('transaction_timeout', true) IS NOT NULL");
    return connection;
}

static PGconn *open_connection(const char *conninfo, const char *database, const char *prefix)
{
    const char *const overrides[] = {"dbname", database, "application_name", prefix, nullptr};

    return disable_timeouts(connection_open(conninfo, overrides, VARIABLES_NONE));
}

/* An idle connection becomes readable only when the server closes it. */
static bool is_alive(PGconn *connection)
{
    struct pollfd input = {.fd = PQsocket(connection), .events = POLLIN};

    return PQstatus(connection) == CONNECTION_OK && poll(&input, 1, 0) == 0;
}

static PGconn *acquire_connection(Scratch *scratch)
{
    for (PGconn *connection; (connection = g_async_queue_try_pop(scratch->idle_connections));
         PQfinish(connection)) {
        if (is_alive(connection))
            return connection;
    }
    return open_connection(scratch->conninfo, nullptr, scratch->prefix);
}

/* Repeats the query until it fails or returns no row. Returns false after `timeout_us`. */
static bool wait_for_no_row(PGconn *connection, const char *sql, gint64 timeout_us)
{
    gint64 start = g_get_monotonic_time();

    for (;;) {
        g_autoptr(PGresult) rows = query_fetch_rows(connection, sql, nullptr);
        gint64 elapsed_us = g_get_monotonic_time() - start;

        if (!rows || PQntuples(rows) == 0)
            return true;
        if (elapsed_us > timeout_us)
            return false;
        g_usleep(POLL_INTERVAL_US + elapsed_us / 16);
    }
}

/* A backend exits shortly after its client disconnects, and CREATE or DROP DATABASE would sleep 100 ms for
 * it. Autovacuum workers, which have no user, are left to those commands. */
static bool wait_until_unused(PGconn *connection, const char *database, bool should_terminate)
{
    g_autofree char *literal = sql_quote_literal(database);
    g_autofree char *sql =
        g_strdup_printf("SELECT %s FROM pg_catalog.pg_stat_get_activity(NULL) WHERE usesysid IS NOT NULL "
                        "AND pid <> pg_catalog.pg_backend_pid() "
                        "AND datid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = %s)",
                        should_terminate ? "pg_catalog.pg_terminate_backend(pid)" : "", literal);

    return wait_for_no_row(connection, sql, DISCONNECT_TIMEOUT_US);
}

static void roll_back_prepared(const char *conninfo, const char *database)
{
    g_autoptr(PGconn) connection = open_connection(conninfo, database, "pgtangle");
    g_autoptr(PGresult) names =
        query_fetch_rows(connection,
                         "SELECT pg_catalog.quote_literal(gid) FROM pg_catalog.pg_prepared_xacts "
                         "WHERE database = pg_catalog.current_database()",
                         nullptr);

    for (int i = 0; names && i < PQntuples(names); i++)
        query_run(connection, nullptr, "ROLLBACK PREPARED %s", query_get_text(names, i, 0));
}

static bool drop_database(PGconn *connection, const char *conninfo, const char *name)
{
    g_autofree char *quoted = sql_quote_name(name);

    for (int attempt = 0; attempt < DROP_ATTEMPTS && PQstatus(connection) == CONNECTION_OK; attempt++) {
        /* A setup may have marked the database as a template, or prepared a transaction. */
        if (attempt > 0) {
            query_run(connection, nullptr, "ALTER DATABASE %s IS_TEMPLATE false ALLOW_CONNECTIONS true",
                      quoted);
            roll_back_prepared(conninfo, name);
        }
        wait_until_unused(connection, name, true);
        /* An ordinary role may not use FORCE while an autovacuum worker is connected; the plain form cancels
         * the worker itself. */
        if (query_run(connection, nullptr, "DROP DATABASE IF EXISTS %s%s", quoted,
                      attempt == 1 ? "" : " WITH (FORCE)"))
            return true;
    }
    return false;
}

static void drop_and_free(void *name, void *data)
{
    Scratch *scratch = data;
    PGconn *connection = acquire_connection(scratch);
    bool is_dropped = drop_database(connection, scratch->conninfo, name);
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&scratch->lock);

    scratch->may_have_leaked |= !is_dropped;
    g_async_queue_push(scratch->idle_connections, connection);
    g_free(name);
}

static GThreadPool *create_drop_pool(Scratch *scratch)
{
    return g_thread_pool_new_full(drop_and_free, scratch, g_free, 1, false, nullptr);
}

Scratch *scratch_new(PGconn *connection, const char *conninfo, const char *prefix, bool is_temporary_server)
{
    Scratch *scratch = g_new0(Scratch, 1);

    scratch->conninfo = g_strdup(conninfo);
    scratch->prefix = g_strdup(prefix);
    scratch->is_temporary_server = is_temporary_server;
    scratch->idle_connections = g_async_queue_new_full((GDestroyNotify)PQfinish);
    scratch->drop_pool = create_drop_pool(scratch);
    scratch->live_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_mutex_init(&scratch->lock);
    if (connection)
        g_async_queue_push(scratch->idle_connections, disable_timeouts(connection));
    return scratch;
}

bool scratch_free(Scratch *scratch)
{
    g_autoptr(GList) remaining_names =
        scratch->is_temporary_server ? nullptr : g_hash_table_get_keys(scratch->live_names);

    for (const GList *name = remaining_names; name; name = name->next)
        drop_and_free(g_strdup(name->data), scratch);
    g_thread_pool_free(scratch->drop_pool, scratch->is_temporary_server, true);

    bool are_all_dropped = !scratch->may_have_leaked;
    g_async_queue_unref(scratch->idle_connections);
    g_hash_table_unref(scratch->live_names);
    g_mutex_clear(&scratch->lock);
    g_free(scratch->conninfo);
    g_free(scratch->prefix);
    g_free(scratch);
    return are_all_dropped;
}

void scratch_close_connections(Scratch *scratch)
{
    g_thread_pool_free(scratch->drop_pool, false, true);
    scratch->drop_pool = create_drop_pool(scratch);
    for (PGconn *connection; (connection = g_async_queue_try_pop(scratch->idle_connections));)
        PQfinish(connection);
}

void scratch_reserve_names(Scratch *scratch, const Scratch *original)
{
    scratch->database_count = original->database_count;
}

static bool fail_in_use(const char *template_name, GError **error)
{
    return error_set(
        error, TANGLE_ERROR_SERVER,
        "PostgreSQL copies only a database without connections: close them, or copy it once with "
        "createdb -T and name the copy",
        "the template database \"%s\" is in use", template_name);
}

static bool fail_to_create(PGconn *connection, const PGresult *result, const char *template_name,
                           GError **error)
{
    static const struct {
        const char *sqlstate;
        const char *hint;
    } hints[] = {
        {"3D000", "name an existing database with --template; psql -l lists them"},
        {"42501", "the role needs CREATEDB, and to own a template that is not marked IS_TEMPLATE"},
        {"25006", "connect to a server and as a role that may write, or leave out -d"},
        {"53100", "free some space, or for a temporary server set PGTANGLE_TMPDIR to a larger file system"},
    };
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

    if (!sqlstate || PQstatus(connection) != CONNECTION_OK)
        return query_fail(connection, result, error);
    if (strcmp(sqlstate, "55006") == 0)
        return fail_in_use(template_name, error);
    for (size_t i = 0; i < G_N_ELEMENTS(hints); i++) {
        if (strcmp(sqlstate, hints[i].sqlstate) == 0)
            hint = hints[i].hint;
    }
    return error_set(error, TANGLE_ERROR_SERVER, hint, "could not create a scratch database: %s",
                     PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

/* An unknown locale, provider or clause gives one of several SQLSTATEs, depending on the version. */
static bool is_locale_error(const PGresult *result)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    return sqlstate && (g_str_has_prefix(sqlstate, "42") || g_str_has_prefix(sqlstate, "22") ||
                        g_str_has_prefix(sqlstate, "0A"));
}

static bool create_database(const Scratch *scratch, PGconn *connection, const char *name,
                            const char *template_name, const char *locale_clauses, GError **error)
{
    /* If the template is a scratch database, CREATE DATABASE runs anyway, and waits five more seconds. */
    if (template_name && !wait_until_unused(connection, template_name, false) &&
        !g_str_has_prefix(template_name, scratch->prefix))
        return fail_in_use(template_name, error);

    /* FILE_COPY is faster, but forces two checkpoints, which would burden the user's server. */
    bool uses_file_copy = scratch->is_temporary_server && PQserverVersion(connection) >= 150000;
    g_autofree char *template = sql_quote_name(template_name ? template_name : "template0");
    g_autofree char *sql =
        g_strdup_printf("CREATE DATABASE %s TEMPLATE %s %s%s", name, template,
                        locale_clauses ? locale_clauses : "", uses_file_copy ? " STRATEGY FILE_COPY" : "");
    g_autoptr(PGresult) result =
        query_wait_for_result(connection, PQsendQuery(connection, sql), query_get_default_timeout(), error);
    if (!result)
        return false;
    if (locale_clauses && is_locale_error(result))
        return error_set(
            error, TANGLE_ERROR_SERVER,
            "install the locale (apt-get install locales-all, or dnf install glibc-all-langpacks), or "
            "name a PostgreSQL that has its provider with --pg-bindir",
            "-d: the temporary server cannot create a database with %s: %s", locale_clauses,
            PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    return PQresultStatus(result) == PGRES_COMMAND_OK ||
           fail_to_create(connection, result, template_name ? template_name : "template0", error);
}

/* CREATE DATABASE copies neither the template's settings nor its CONNECT privileges, and its data may be
 * private. */
static bool configure_database(const Scratch *scratch, PGconn *connection, const char *name,
                               const char *template_name, GError **error)
{
    if (!scratch->is_temporary_server &&
        !query_run(connection, error,
                   "REVOKE CONNECT ON DATABASE %s FROM PUBLIC; GRANT CONNECT ON DATABASE %s TO SESSION_USER",
                   name, name))
        return false;
    return !template_name || database_settings_copy(connection, template_name, name, error);
}

static char *generate_name(Scratch *scratch)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&scratch->lock);

    return g_strdup_printf("%s%d", scratch->prefix, ++scratch->database_count);
}

char *scratch_create(Scratch *scratch, const char *template_name, const char *locale_clauses, GError **error)
{
    g_autofree char *name = generate_name(scratch);
    PGconn *connection = acquire_connection(scratch);
    bool is_created = PQstatus(connection) == CONNECTION_OK
                          ? create_database(scratch, connection, name, template_name, locale_clauses, error)
                          : query_fail(connection, nullptr, error);
    bool is_configured = is_created && configure_database(scratch, connection, name, template_name, error);
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&scratch->lock);

    scratch->may_have_leaked |= PQstatus(connection) != CONNECTION_OK;
    g_async_queue_push(scratch->idle_connections, connection);
    if (is_created)
        g_hash_table_add(scratch->live_names, g_strdup(name));
    return is_configured ? g_steal_pointer(&name) : nullptr;
}

void scratch_drop(Scratch *scratch, const char *name)
{
    g_return_if_fail(g_str_has_prefix(name, scratch->prefix));

    g_mutex_lock(&scratch->lock);
    g_hash_table_remove(scratch->live_names, name);
    g_mutex_unlock(&scratch->lock);
    /* If the background thread falls behind, the caller drops the database, so that they cannot accumulate.
     */
    if (g_thread_pool_unprocessed(scratch->drop_pool) >= MAX_QUEUED_DROPS)
        drop_and_free(g_strdup(name), scratch);
    else
        g_thread_pool_push(scratch->drop_pool, g_strdup(name), nullptr);
}

static bool try_drop_all(const char *conninfo, const char *prefix)
{
    g_autoptr(PGconn) connection = open_connection(conninfo, nullptr, "pgtangle");
    g_autofree char *literal = sql_quote_literal(prefix);
    g_autofree char *terminate_sql =
        g_strdup_printf("SELECT pg_catalog.pg_terminate_backend(pid) FROM "
                        "pg_catalog.pg_stat_activity WHERE application_name = %s",
                        literal);
    g_autofree char *list_sql = g_strdup_printf(
        "SELECT datname FROM pg_catalog.pg_database WHERE pg_catalog.starts_with(datname, %s)", literal);

    /* CREATE DATABASE continues without its client, and could otherwise finish after the list is read. */
    wait_for_no_row(connection, terminate_sql, TERMINATE_TIMEOUT_US);

    g_autoptr(PGresult) names = query_fetch_rows(connection, list_sql, nullptr);
    for (int i = 0; names && i < PQntuples(names); i++)
        drop_database(connection, conninfo, query_get_text(names, i, 0));
    return PQstatus(connection) == CONNECTION_OK;
}

void scratch_drop_all(const char *conninfo, const char *prefix)
{
    gint64 deadline = g_get_monotonic_time() + RECONNECT_TIMEOUT_US;

    /* The server may be restarting, or have no free connection slot until ours are closed. */
    while (!try_drop_all(conninfo, prefix) && g_get_monotonic_time() < deadline)
        g_usleep(G_USEC_PER_SEC / 20);
}
