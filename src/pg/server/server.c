#include "pg/server/server.h"

#include <string.h>

#include "base/error.h"
#include "pg/connection/connect.h"
#include "pg/server/cluster.h"
#include "pg/server/remote_access.h"
#include "pg/server/scratch.h"
#include "pg/server/source_copy.h"
#include "pg/server/temporary_server.h"
#include "pg/server/user_server.h"
#include "sql/quote.h"

constexpr int EXIT_TIMEOUT_US = 2 * G_USEC_PER_SEC;

struct Server {
    TemporaryServer *temporary_server; /* nullptr on the user's server */
    Confinement *confinement;          /* of the temporary server */
    const Source *source;              /* whose configuration is copied, or nullptr */
    Watchdog *watchdog;                /* drops the databases on the user's server */
    char *database_prefix;             /* of the scratch databases on the user's server */
    RemoteAccessGuard *remote_access_guard;
    Scratch *scratch;
    char *conninfo;
    char *options;            /* the "options" parameter of -d */
    GStrv forbidden_settings; /* those that the role of server_connect() may not set, in lower case */
    bool is_superuser;
    int is_spare_database_used; /* atomic; server_create_database() has returned CLUSTER_SPARE_DATABASE */
};

static bool is_parameter_on(const PGconn *connection, const char *parameter)
{
    return g_strcmp0(PQparameterStatus(connection, parameter), "on") == 0;
}

static bool fail_to_connect(Server *server, const PGconn *connection, const char *hint, GError **error)
{
    g_autofree char *cause = connection_get_error_message(connection);

    error_set(error, TANGLE_ERROR_SERVER, hint, "could not connect: %s", cause);
    server_explain_failure(server, error);
    return false;
}

/* Called when the confinement denies the server process `pid` access to `destination`. */
static void handle_refused_connection(void *context, pid_t pid, const char *destination)
{
    const Server *server = context;

    /* If this fails, the refusal is recorded without its statement. */
    temporary_server_add_maintenance_database(server->temporary_server, nullptr);
    remote_access_guard_handle_denial(server->remote_access_guard, pid, destination);
}

/* Call it after each start: initdb looks up its user, and version 14 resolves localhost for the statistics
 * collector. */
static void forbid_remote_access(Server *server)
{
    confinement_enable_strict_mode(server->confinement, handle_refused_connection, server);
}

static bool load_forbidden_settings(Server *server, PGconn *connection, const char *role, GError **error)
{
    g_autofree char *literal = sql_quote_literal(role);
    g_autofree char *sql = g_strdup_printf(
        "SELECT pg_catalog.string_agg(pg_catalog.lower(name), ' ') FROM pg_catalog.pg_settings, "
        "pg_catalog.pg_roles WHERE rolname = %s AND NOT rolsuper "
        "AND context IN ('superuser', 'superuser-backend') %s",
        literal,
        PQserverVersion(connection) >= 150000
            ? "AND NOT pg_catalog.has_parameter_privilege(rolname, name, 'SET')"
            : "");
    g_autoptr(PGresult) names = query_fetch_rows(connection, sql, error);

    if (names)
        server->forbidden_settings = g_strsplit(PQgetvalue(names, 0, 0), " ", -1);
    return names != nullptr;
}

static PGconn *connect_to_new_server(Server *server, const char *conninfo, GError **error)
{
    if (!temporary_server_add_maintenance_database(server->temporary_server, error))
        return nullptr;

    g_autoptr(PGconn) connection = connection_open(conninfo, nullptr, VARIABLES_NONE);
    g_autofree char *cause = connection_get_error_message(connection);

    if (PQstatus(connection) == CONNECTION_OK)
        return g_steal_pointer(&connection);

    g_autofree char *log_tail = temporary_server_read_log_tail(server->temporary_server);
    error_set(error, TANGLE_ERROR_SERVER, CLUSTER_FAILURE_HINT,
              "could not connect to the temporary server: %s\n%s", cause, log_tail);
    return nullptr;
}

/* Initializes the other members of `server` once its temporary server is running. */
static bool attach_temporary_server(Server *server, GError **error)
{
    GString *conninfo = g_string_new(temporary_server_get_conninfo(server->temporary_server));

    if (server->source)
        conninfo_append(conninfo, "user", server->source->superuser);
    server->conninfo = g_string_free(conninfo, false);
    server->is_superuser = true;
    server->remote_access_guard = remote_access_guard_new(server->conninfo);
    forbid_remote_access(server);
    server->scratch = scratch_new(nullptr, server->conninfo, "pgtangle_", true);

    const char *login_role = server_get_login_role(server);
    g_autoptr(PGconn) connection =
        login_role ? connect_to_new_server(server, server->conninfo, error) : nullptr;

    return !login_role || (connection && load_forbidden_settings(server, connection, login_role, error));
}

static bool copy_source_roles(Server *server, GError **error)
{
    g_autoptr(PGconn) connection =
        connect_to_new_server(server, temporary_server_get_conninfo(server->temporary_server), error);

    return connection && source_copy_roles(server->source, connection, error);
}

static bool open_temporary_server(Server *server, const ServerOptions *options, GError **error)
{
    const Source *source = server->source = options->source;
    const TemporaryServerOptions start_options = {
        .bindir = source ? source->installation->bindir : options->bindir,
        .settings = source ? (const char *const *)source->server_settings : options->settings,
        .has_module = options->has_module,
        .defers_databases = options->defers_databases};

    server->confinement = confinement_new(nullptr, error);
    if (server->confinement)
        server->temporary_server = temporary_server_start(&start_options, server->confinement, error);
    return server->temporary_server && (!source || copy_source_roles(server, error)) &&
           attach_temporary_server(server, error);
}

static bool load_role_privileges(Server *server, PGconn *connection, GError **error)
{
    server->is_superuser = is_parameter_on(connection, "is_superuser");
    if (server->is_superuser)
        return true;

    g_autoptr(PGresult) role =
        query_fetch_rows(connection,
                         "SELECT rolcreatedb, pg_catalog.quote_ident(rolname), rolname "
                         "FROM pg_catalog.pg_roles WHERE rolname = current_user",
                         error);
    if (!role)
        return false;
    if (query_get_bool(role, 0, 0))
        return load_forbidden_settings(server, connection, query_get_text(role, 0, 2), error);

    g_autofree char *hint =
        g_strdup_printf("have a superuser run ALTER ROLE %s CREATEDB, or leave out -d for a temporary server",
                        query_get_text(role, 0, 1));
    return error_set(error, TANGLE_ERROR_SERVER, hint,
                     "-d: the role %s may not create databases, and pgtangle works in a scratch database",
                     query_get_text(role, 0, 1));
}

static bool open_user_server(Server *server, const char *conninfo, GError **error)
{
    const char *prefix = server->database_prefix =
        g_strdup_printf("pgtangle_%08x%04x_", g_random_int(), g_random_int() >> 16);

    server->watchdog = watchdog_start(error);
    if (!server->watchdog)
        return false;

    g_autoptr(PGconn) connection = user_server_connect(conninfo, prefix, error);
    if (!connection)
        return false;
    if (is_parameter_on(connection, "in_hot_standby"))
        return error_set(error, TANGLE_ERROR_SERVER, "name a primary, or leave out -d for a temporary server",
                         "-d: the server is a standby, where no scratch database can be created");
    if (!load_role_privileges(server, connection, error))
        return false;
    server->conninfo = conninfo_from_connection(connection);
    server->options = g_strdup(PQoptions(connection));
    server->remote_access_guard = remote_access_guard_new(server->conninfo);
    if (server->is_superuser)
        remote_access_guard_start_monitor(server->remote_access_guard, prefix);
    watchdog_register_databases(server->watchdog, server->conninfo, prefix);
    server->scratch = scratch_new(g_steal_pointer(&connection), server->conninfo, prefix, false);
    return true;
}

bool server_check_options(const ServerOptions *options, GError **error)
{
    const char *conninfo = options->conninfo;

    if (conninfo && options->bindir)
        return error_set(error, TANGLE_ERROR_INPUT, "leave out one of them",
                         "-d names a running server, and --pg-bindir is for a temporary one");
    return user_server_check_conninfo(conninfo, error);
}

Server *server_open(const ServerOptions *options, GError **error)
{
    g_autoptr(Server) server = g_new0(Server, 1);

    if (!server_check_options(options, error))
        return nullptr;
    if (options->conninfo ? !open_user_server(server, options->conninfo, error)
                          : !open_temporary_server(server, options, error))
        return nullptr;
    return g_steal_pointer(&server);
}

Server *server_clone(Server *original, GError **error)
{
    g_autoptr(Server) server = g_new0(Server, 1);

    g_assert(original->temporary_server);
    server->source = original->source;
    server->confinement = confinement_new(nullptr, error);
    if (!server->confinement)
        return nullptr;
    scratch_close_connections(original->scratch);
    confinement_disable_strict_mode(original->confinement);
    server->temporary_server = temporary_server_clone(original->temporary_server, server->confinement, error);
    forbid_remote_access(original);
    if (!server->temporary_server || !attach_temporary_server(server, error))
        return nullptr;
    server->is_spare_database_used = original->is_spare_database_used;
    scratch_reserve_names(server->scratch, original->scratch);
    return g_steal_pointer(&server);
}

void server_close(Server *server)
{
    if (!server)
        return;
    /* This comes first, since a background DROP DATABASE may be waiting for a suspended backend. */
    temporary_server_kill(server->temporary_server);
    /* Until this returns, handle_refused_connection() may use the temporary server. */
    confinement_free(server->confinement);
    temporary_server_stop(server->temporary_server);
    g_clear_pointer(&server->remote_access_guard, remote_access_guard_free);
    if (server->scratch && scratch_free(server->scratch) && server->watchdog)
        watchdog_unregister_databases(server->watchdog);
    watchdog_finish(server->watchdog);
    g_free(server->conninfo);
    g_free(server->database_prefix);
    g_free(server->options);
    g_strfreev(server->forbidden_settings);
    g_free(server);
}

bool server_is_temporary(const Server *server)
{
    return server->temporary_server != nullptr;
}

bool server_is_superuser(const Server *server)
{
    return server->is_superuser;
}

bool server_may_set(const Server *server, const char *setting)
{
    g_autofree char *name = g_ascii_strdown(setting, -1);

    return !server->forbidden_settings ||
           !g_strv_contains((const char *const *)server->forbidden_settings, name);
}

const char *server_get_conninfo(const Server *server)
{
    return server->conninfo;
}

const char *server_get_data_directory(const Server *server)
{
    g_assert(server->temporary_server);
    return temporary_server_get_data_directory(server->temporary_server);
}

/* Ensures that no statement in `database`, on the user's server, can connect to another server. */
static bool disable_remote_access(Server *server, const char *database, GError **error)
{
    /* The template's own event triggers must not fire for these statements. */
    static const char *const settings[] = {"session_replication_role", "replica", "statement_timeout", "0",
                                           nullptr};
    g_autoptr(PGconn) connection = server_connect(server, database, settings, error);

    return connection && (server->is_superuser ? remote_access_disable(connection, error)
                                               : remote_access_check_absent(connection, error));
}

bool server_add_databases(Server *server, GError **error)
{
    return !server->temporary_server || temporary_server_add_databases(server->temporary_server, error);
}

char *server_create_database(Server *server, const char *template_name, GError **error)
{
    const char *locale_clauses = server->source && !template_name ? server->source->locale_clauses : nullptr;

    if (server->temporary_server && !template_name && !locale_clauses &&
        g_atomic_int_compare_and_exchange(&server->is_spare_database_used, false, true))
        return g_strdup(CLUSTER_SPARE_DATABASE);
    if (!server_add_databases(server, error))
        return nullptr;

    g_autofree char *name = scratch_create(server->scratch, template_name, locale_clauses, error);
    /* A copy of a scratch database inherits the effect of disable_remote_access(). */
    bool is_remote_access_disabled =
        server->temporary_server ||
        (template_name && g_str_has_prefix(template_name, server->database_prefix));

    return name && (is_remote_access_disabled || disable_remote_access(server, name, error))
               ? g_steal_pointer(&name)
               : nullptr;
}

bool server_copy_source(Server *server, const char *database, GHashTable *reserved_names, gint64 deadline,
                        GError **error)
{
    if (!server->source)
        return true;

    g_autoptr(PGconn) connection = server_connect_as_admin(server, database, nullptr, error);

    return connection && source_copy_database(server->source, connection, reserved_names, deadline, error);
}

const char *server_get_login_role(const Server *server)
{
    const Source *source = server->source;

    return source && strcmp(source->login_role, source->superuser) != 0 ? source->login_role : nullptr;
}

void server_drop_database(Server *server, const char *name)
{
    scratch_drop(server->scratch, name);
}

typedef enum : guint8 {
    CONNECT_DEFAULT,
    CONNECT_AS_ADMIN,
    CONNECT_WITHOUT_GSS,
} ConnectionKind;

static PGconn *connect_to_database(Server *server, const char *database, const char *const *settings,
                                   ConnectionKind kind, GError **error)
{
    bool is_temporary_admin = kind == CONNECT_AS_ADMIN && server->temporary_server;
    g_autoptr(GString) options = g_string_new(server->options);
    const char *application_name = "pgtangle";
    const char *client_encoding = "UTF8";

    if (!remote_access_guard_check(server->remote_access_guard, error))
        return nullptr;
    /* The source may have a stored setting that makes its superuser switch roles. */
    if (is_temporary_admin && server->source)
        conninfo_options_append(options, "role", "none");
    for (; settings && settings[0]; settings += 2) {
        /* libpq's own keyword would take precedence over the option. */
        if (strcmp(settings[0], "application_name") == 0)
            application_name = settings[1];
        else if (g_ascii_strcasecmp(settings[0], "client_encoding") == 0)
            client_encoding = settings[1];
        else if (is_temporary_admin || server_may_set(server, settings[0]))
            conninfo_options_append(options, settings[0], settings[1]);
    }

    const char *const overrides[] = {
        "dbname",
        database,
        "user",
        is_temporary_admin ? nullptr : server_get_login_role(server),
        "options",
        options->str,
        "application_name",
        application_name,
        "client_encoding",
        client_encoding,
        "gssencmode",
        kind == CONNECT_WITHOUT_GSS ? "disable" : nullptr,
        nullptr,
    };
    g_autoptr(PGconn) connection = connection_open(server->conninfo, overrides, VARIABLES_NONE);
    if (PQstatus(connection) == CONNECTION_OK)
        return g_steal_pointer(&connection);
    fail_to_connect(server, connection,
                    server->temporary_server
                        ? "if it has run out of connections, use fewer actors or smaller pools"
                        : "the server must let the role connect to any database, and have a free connection "
                          "for each actor",
                    error);
    return nullptr;
}

PGconn *server_connect(Server *server, const char *database, const char *const *settings, GError **error)
{
    return connect_to_database(server, database, settings, CONNECT_DEFAULT, error);
}

PGconn *server_connect_as_admin(Server *server, const char *database, const char *const *settings,
                                GError **error)
{
    return connect_to_database(server, database, settings, CONNECT_AS_ADMIN, error);
}

PGconn *server_connect_without_gss(Server *server, const char *database, const char *const *settings,
                                   GError **error)
{
    if (conninfo_requires_gss_encryption(server->conninfo)) {
        error_set(error, TANGLE_ERROR_INPUT, "use sslmode=require instead",
                  "-d has gssencmode=require, but the proxy supports only TLS encryption");
        return nullptr;
    }
    return connect_to_database(server, database, settings, CONNECT_WITHOUT_GSS, error);
}

bool server_check_remote_access(Server *server, GError **error)
{
    GError *refusal = nullptr;

    if (remote_access_guard_check(server->remote_access_guard, &refusal))
        return true;
    g_clear_error(error);
    g_propagate_error(error, refusal);
    return false;
}

/* Returns the end of the log if the temporary server has exited, else nullptr. */
static char *read_log_if_exited(Server *server)
{
    if (!server->temporary_server)
        return nullptr;
    temporary_server_add_maintenance_database(server->temporary_server, nullptr);

    /* A client sees its backend die before the postmaster exits, but the postmaster already rejects
     * connections. */
    g_autoptr(PGconn) probe = connection_open(server->conninfo, nullptr, VARIABLES_NONE);
    if (PQstatus(probe) == CONNECTION_OK ||
        !temporary_server_wait_for_exit(server->temporary_server, EXIT_TIMEOUT_US))
        return nullptr;
    return temporary_server_read_log_tail(server->temporary_server);
}

void server_explain_failure(Server *server, GError **error)
{
    if (!error || !server_check_remote_access(server, error))
        return;

    g_autofree char *log_tail = read_log_if_exited(server);

    if (!log_tail)
        return;
    g_clear_error(error);
    error_set(error, TANGLE_ERROR_SERVER, "check whether memory or disk ran out, or an extension crashed",
              "the temporary server exited unexpectedly:\n%s", log_tail);
}
