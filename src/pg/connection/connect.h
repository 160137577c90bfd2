/* Opens connections. Every attempt has a timeout, and every connection ignores notices. */
#pragma once

#include "pg/connection/conninfo.h"
#include "pg/connection/environment.h"
#include "pg/connection/query.h"

/* Lists of parameters are keyword, value pairs that end in a nullptr keyword. A nullptr value is skipped. */
typedef struct {
    const char *conninfo;         /* a connection string, URI or database name; may be nullptr */
    const char *const *defaults;  /* `conninfo` takes precedence over these; may be nullptr */
    const char *const *overrides; /* these take precedence over `conninfo`; may be nullptr */
    VariablePolicy variables;     /* pg_environment_supports() must be true for it */
    int timeout_seconds;          /* for each host, unless the user has set connect_timeout */
} ConnectOptions;

/* Connects with a default timeout; the parameters are as in ConnectOptions. The caller owns the connection,
 * and must check PQstatus(). Thread-safe. */
[[nodiscard]] PGconn *connection_open(const char *conninfo, const char *const *overrides,
                                      VariablePolicy variables);

/* Returns libpq's error message without the final newline. The caller owns it. */
[[nodiscard]] char *connection_get_error_message(const PGconn *connection);

/* State for connecting repeatedly to one server. Initialize it with zeros.
 *
 * A backend that is blocked during start-up, for example on a locked catalog, does not notice that its client
 * has disconnected. So after one timeout the next attempt is kept open and resumed, which avoids leaving one
 * more blocked backend for each attempt. */
typedef struct {
    bool has_timed_out;  /* the last call failed with a timeout */
    bool needs_password; /* the last call failed because no password was supplied */

    /* Private. */
    bool is_next_resumable;
    PGconn *pending_connection;
    PostgresPollingStatusType polling_status;
    gint64 expiry_time; /* of `pending_connection` */
} Connector;

/* Starts or resumes an attempt. Returns the open connection, which the caller owns. On failure returns
 * nullptr and sets *error_message, which the caller owns. */
[[nodiscard]] PGconn *connector_connect(Connector *connector, const ConnectOptions *options,
                                        char **error_message);

/* Abandons the pending attempt, if there is one. */
void connector_clear(Connector *connector);
