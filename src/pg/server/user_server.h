/* Opens the first connection to the server that -d names. */
#pragma once

#include "pg/connection/query.h"

/* Rejects an empty `conninfo`, which is probably an unset shell variable and must not select the default
 * server. nullptr is accepted. */
[[nodiscard]] bool user_server_check_conninfo(const char *conninfo, GError **error);

/* Connects with the user's credential and TLS variables, to the database postgres if `conninfo` names none.
 * Fails if the server's version is not supported. The caller owns the connection. */
[[nodiscard]] PGconn *user_server_connect(const char *conninfo, const char *application_name, GError **error);
