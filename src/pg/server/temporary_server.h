/* A private PostgreSQL server on a Unix socket, tuned for speed rather than durability. */
#pragma once

#include "confinement/confinement.h"

typedef struct TemporaryServer TemporaryServer;

/* The members are as in ServerOptions. */
typedef struct {
    const char *bindir;
    const char *const *settings;
    bool has_module;
    bool defers_databases;
} TemporaryServerOptions;

/* Starts a server whose processes run under `confinement`, which must outlive it. Returns once it accepts
 * connections. */
[[nodiscard]] TemporaryServer *temporary_server_start(const TemporaryServerOptions *options,
                                                      Confinement *confinement, GError **error);

/* Each writes the files that `defers_databases` left out, unless the server has them: the first those of the
 * database postgres, the second also those of the templates. Several threads may call them at once. */
bool temporary_server_add_maintenance_database(TemporaryServer *server, GError **error);
[[nodiscard]] bool temporary_server_add_databases(TemporaryServer *server, GError **error);

/* Shuts `source` down cleanly, copies its data directory, and starts both it and the copy, which runs under
 * `confinement` with the same options. After a failure `source` may be stopped. */
[[nodiscard]] TemporaryServer *temporary_server_clone(TemporaryServer *source, Confinement *confinement,
                                                      GError **error);

/* Returns once the server's processes are gone. Afterwards only the functions that add databases and
 * temporary_server_stop() may be called. `server` may be nullptr. */
void temporary_server_kill(TemporaryServer *server);

/* Returns once the server's processes and files are gone. `server` may be nullptr. */
void temporary_server_stop(TemporaryServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TemporaryServer, temporary_server_stop)

/* Returns the connection string of the superuser. The server owns it. */
const char *temporary_server_get_conninfo(const TemporaryServer *server);

/* The server owns the path. */
const char *temporary_server_get_data_directory(const TemporaryServer *server);

/* Returns true if the postmaster has exited, or exits within `timeout_us`. */
bool temporary_server_wait_for_exit(TemporaryServer *server, int timeout_us);

/* Returns the last lines of the server's log. The caller owns the string. */
[[nodiscard]] char *temporary_server_read_log_tail(const TemporaryServer *server);
