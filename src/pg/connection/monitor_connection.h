/* The single connection to a monitored server, which may be overloaded. It leaves no session setting behind,
 * so it works through a transaction pooler. It has short timeouts, and reconnects after a server restart. */
#pragma once

#include "pg/connection/query.h"

#define MONITOR_TIMEOUT_HINT                                                                                 \
    "raise --timeout; if a system catalog of this database is locked, connect to another one with -d"

/* The values of psql's flags. libpq takes a nullptr member from PG* variables, service and password files. */
typedef struct {
    char *database; /* a name, a connection string or a URI */
    char *host;
    char *port;
    char *user;
    char *password;
    int timeout_seconds; /* for connecting, and for each query */
} ConnectionParameters;

typedef struct MonitorConnection MonitorConnection;

/* Does not connect yet. `parameters` must outlive the result, which the caller owns. */
[[nodiscard]] MonitorConnection *monitor_connection_new(const ConnectionParameters *parameters);
void monitor_connection_free(MonitorConnection *monitor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MonitorConnection, monitor_connection_free)

/* Connects, unless the connection is already open. */
bool monitor_connection_open(MonitorConnection *monitor, GError **error);

/* Returns true if the last connection attempt failed because no password was supplied. */
bool monitor_connection_needs_password(const MonitorConnection *monitor);

/* Runs `statements` in one round trip and one read-only transaction, connecting first if necessary.
 * Returns a PGresult for each statement that returns rows, or nullptr on failure. The caller owns the array.
 */
[[nodiscard]] GPtrArray *monitor_connection_query(MonitorConnection *monitor, const char *statements,
                                                  GError **error);
