/* Stops statements that would connect to another server, as through postgres_fdw or dblink, and reports the
 * first one. The statement's backend is terminated, because SQL could catch an error.
 *
 * A temporary server is confined by a seccomp filter, which reports each attempt. The user's server cannot
 * be, so there the functions that connect are replaced inside each scratch database. */
#pragma once

#include <sys/types.h>

#include "pg/connection/query.h"

typedef struct RemoteAccessGuard RemoteAccessGuard;

/* `conninfo` is the connection string of the server whose statements are checked. */
[[nodiscard]] RemoteAccessGuard *remote_access_guard_new(const char *conninfo);
void remote_access_guard_free(RemoteAccessGuard *guard);

/* Fails once a statement has been stopped, with an error that names it. Thread-safe. */
[[nodiscard]] bool remote_access_guard_check(RemoteAccessGuard *guard, GError **error);

/* The DenialHandler of a temporary server's confinement; its context is the RemoteAccessGuard. */
void remote_access_guard_handle_denial(void *context, pid_t pid, const char *destination);

/* Starts a thread that watches the databases whose names start with `database_prefix` for calls of the
 * functions that remote_access_disable installs. Requires a superuser. */
void remote_access_guard_start_monitor(RemoteAccessGuard *guard, const char *database_prefix);

/* Replaces the foreign data wrappers and dblink functions of the connection's database, now and whenever one
 * is created. Requires a superuser. */
[[nodiscard]] bool remote_access_disable(PGconn *connection, GError **error);

/* For any other role: fails if the connection's database has such a wrapper or function. */
[[nodiscard]] bool remote_access_check_absent(PGconn *connection, GError **error);
