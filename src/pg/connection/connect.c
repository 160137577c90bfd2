#include "pg/connection/connect.h"

#include <poll.h>
#include <string.h>

#include "pg/connection/deadline.h"

constexpr int DEFAULT_CONNECT_TIMEOUT_SECONDS = 60;
constexpr gint64 MAX_ATTEMPT_AGE_US = 5 * G_TIME_SPAN_MINUTE;

/* libpq has no error code for a failed connection, only this text. */
#define TIMEOUT_MESSAGE "timeout expired"

/* PQconnectdbParams or PQconnectStartParams. */
typedef PGconn *ConnectFunction(const char *const *keywords, const char *const *values, int expand_dbname);

static void ignore_notice(void *, const char *)
{
}

static void add_parameters(GPtrArray *keywords, GPtrArray *values, const char *const *pairs)
{
    for (; pairs && pairs[0]; pairs += 2) {
        g_ptr_array_add(keywords, (char *)pairs[0]);
        g_ptr_array_add(values, (char *)pairs[1]);
    }
}

/* `final_overrides` take precedence over everything in `options`. */
static PGconn *call_libpq(ConnectFunction *connect_function, const ConnectOptions *options,
                          const char *const *final_overrides)
{
    g_autoptr(GPtrArray) keywords = g_ptr_array_new();
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    g_autofree char *explicit_conninfo =
        options->variables == VARIABLES_NONE ? pg_environment_override_variables(options->conninfo) : nullptr;
    const char *conninfo = explicit_conninfo ? explicit_conninfo : options->conninfo;

    add_parameters(keywords, values, options->defaults);
    /* libpq expands the first dbname as a conninfo, and takes any later one as a database name. */
    add_parameters(keywords, values, (const char *[]){"dbname", conninfo, nullptr});
    add_parameters(keywords, values, options->overrides);
    add_parameters(keywords, values, final_overrides);
    g_ptr_array_add(keywords, nullptr);
    g_ptr_array_add(values, nullptr);

    PGconn *connection = connect_function((const char **)keywords->pdata, (const char **)values->pdata, true);

    PQsetNoticeProcessor(connection, ignore_notice, nullptr);
    return connection;
}

/* Returns true if the parameters, a service file or a permitted variable set connect_timeout. */
static bool has_connect_timeout(const ConnectOptions *options)
{
    for (const char *const *pair = options->overrides; pair && pair[0]; pair += 2) {
        if (pair[1] && strcmp(pair[0], "connect_timeout") == 0)
            return true;
    }

    g_autofree char *timeout = nullptr;

    if (options->variables == VARIABLES_NONE) {
        timeout = conninfo_get_value(options->conninfo, "connect_timeout");
    } else {
        /* libpq reads service files only when it connects. The invalid sslmode makes it stop after resolving
         * the parameters, before it opens a socket; the password keeps it from reading the password file. */
        g_autoptr(PGconn) probe = call_libpq(
            PQconnectStartParams, options, (const char *[]){"sslmode", "invalid", "password", "-", nullptr});

        timeout = conninfo_options_take_value(PQconninfo(probe), "connect_timeout");
    }
    return timeout != nullptr;
}

static PGconn *open_connection(ConnectFunction *connect_function, const ConnectOptions *options)
{
    g_assert(options->timeout_seconds > 0);
    g_assert(options->conninfo || options->variables != VARIABLES_NONE);
    g_assert(pg_environment_supports(options->variables));

    g_autofree char *timeout =
        has_connect_timeout(options) ? nullptr : g_strdup_printf("%d", options->timeout_seconds);

    return call_libpq(connect_function, options, (const char *[]){"connect_timeout", timeout, nullptr});
}

PGconn *connection_open(const char *conninfo, const char *const *overrides, VariablePolicy variables)
{
    ConnectOptions options = {.conninfo = conninfo,
                              .overrides = overrides,
                              .variables = variables,
                              .timeout_seconds = DEFAULT_CONNECT_TIMEOUT_SECONDS};

    return open_connection(PQconnectdbParams, &options);
}

char *connection_get_error_message(const PGconn *connection)
{
    return g_strchomp(g_strdup(PQerrorMessage(connection)));
}

void connector_clear(Connector *connector)
{
    g_clear_pointer(&connector->pending_connection, PQfinish);
}

static void start_attempt(Connector *connector, const ConnectOptions *options)
{
    /* Only the blocking function moves on to the next of several hosts when one does not respond. */
    connector->pending_connection =
        open_connection(connector->is_next_resumable ? PQconnectStartParams : PQconnectdbParams, options);
    connector->polling_status = PGRES_POLLING_WRITING;
    connector->expiry_time = g_get_monotonic_time() + MAX_ATTEMPT_AGE_US;
}

/* Returns false if the attempt has neither succeeded nor failed by `deadline`. */
static bool finish_attempt(Connector *connector, gint64 deadline)
{
    PGconn *connection = connector->pending_connection;

    while (PQstatus(connection) != CONNECTION_OK && PQstatus(connection) != CONNECTION_BAD) {
        short events = connector->polling_status == PGRES_POLLING_READING ? POLLIN : POLLOUT;

        if (!socket_wait_for_events(PQsocket(connection), events, deadline))
            return false;
        connector->polling_status = PQconnectPoll(connection);
    }
    return true;
}

PGconn *connector_connect(Connector *connector, const ConnectOptions *options, char **error_message)
{
    if (!connector->pending_connection)
        start_attempt(connector, options);

    PGconn *connection = connector->pending_connection;
    bool is_finished =
        finish_attempt(connector, g_get_monotonic_time() + options->timeout_seconds * G_TIME_SPAN_SECOND);
    ConnStatusType status = PQstatus(connection);

    connector->needs_password = PQconnectionNeedsPassword(connection);
    connector->is_next_resumable =
        status == CONNECTION_BAD && strstr(PQerrorMessage(connection), TIMEOUT_MESSAGE);
    connector->has_timed_out = connector->is_next_resumable || !is_finished;
    if (status == CONNECTION_OK)
        return g_steal_pointer(&connector->pending_connection);
    *error_message = is_finished
                         ? connection_get_error_message(connection)
                         : g_strdup_printf("connection to server failed: " TIMEOUT_MESSAGE " after %d s",
                                           options->timeout_seconds);

    bool has_backend = status == CONNECTION_AWAITING_RESPONSE || status == CONNECTION_AUTH_OK;

    if (!has_backend || g_get_monotonic_time() >= connector->expiry_time)
        connector_clear(connector);
    return nullptr;
}
