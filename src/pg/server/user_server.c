#include "pg/server/user_server.h"

#include <string.h>

#include "base/error.h"
#include "pg/connection/connect.h"
#include "pg/server/installation.h"

#define CONNECT_TIMEOUT_SECONDS "10"

bool user_server_check_conninfo(const char *conninfo, GError **error)
{
    return !conninfo || conninfo[strspn(conninfo, " \t\r\n")] ||
           error_set(error, TANGLE_ERROR_INPUT, "name a server, or leave out -d for a temporary one",
                     "-d is empty");
}

/* Returns true if `conninfo` sets `keyword`, or names a service that may set it. */
static bool may_set_keyword(const char *conninfo, const char *keyword)
{
    g_autofree char *value = conninfo_get_value(conninfo, keyword);
    g_autofree char *service = conninfo_get_value(conninfo, "service");

    return value || service;
}

static bool check_connection(PGconn *connection, GError **error)
{
    g_autofree char *cause = connection_get_error_message(connection);

    if (PQstatus(connection) != CONNECTION_OK)
        return error_set(
            error, TANGLE_ERROR_SERVER,
            PQconnectionNeedsPassword(connection) || PQconnectionUsedPassword(connection)
                ? "check the user and database in -d, and the password in -d, PGPASSWORD or ~/.pgpass"
                : "check -d, as in -d \"host=localhost port=5432 user=me\"; PGHOST, PGPORT and PGSERVICE are "
                  "not read",
            "could not connect: %s", cause);
    return PQserverVersion(connection) >= OLDEST_MAJOR_VERSION * 10000 ||
           error_set(error, TANGLE_ERROR_SERVER, "name a newer one, or leave out -d for a temporary server",
                     "-d: the server is PostgreSQL %s, and pgtangle needs %d or later",
                     PQparameterStatus(connection, "server_version"), OLDEST_MAJOR_VERSION);
}

PGconn *user_server_connect(const char *conninfo, const char *application_name, GError **error)
{
    bool has_timeout = may_set_keyword(conninfo, "connect_timeout") || g_getenv("PGCONNECT_TIMEOUT");
    const char *const overrides[] = {
        "dbname",
        may_set_keyword(conninfo, "dbname") ? nullptr : "postgres",
        "connect_timeout",
        has_timeout ? nullptr : CONNECT_TIMEOUT_SECONDS,
        "application_name",
        application_name,
        "client_encoding",
        "UTF8",
        nullptr,
    };
    g_autoptr(PGconn) connection = connection_open(conninfo, overrides, VARIABLES_CREDENTIALS);

    return check_connection(connection, error) ? g_steal_pointer(&connection) : nullptr;
}
