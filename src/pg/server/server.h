/* The server that scenarios run on: a temporary one, or the user's, with scratch databases on it.
 * However this process ends, neither a temporary server nor a scratch database remains.
 * All functions but server_clone and server_close may be called from several threads at once. */
#pragma once

#include "pg/connection/query.h"
#include "pg/server/source.h"

typedef struct {
    char *conninfo; /* -d of stress; nullptr for a temporary server */
    char *bindir;   /* --pg-bindir; nullptr for the newest installation */

    /* These apply only to a temporary server. */
    bool has_module;       /* load the server module, with the settings for restoring a database */
    bool defers_databases; /* postgres, template0 and template1 are empty until server_add_databases() */
    const char *const *settings; /* name, value pairs that end in nullptr; may be nullptr */

    /* The server whose configuration is copied, or nullptr. It replaces `bindir` and `settings`, and must
     * outlive the server. */
    const Source *source;
} ServerOptions;

typedef struct Server Server;

/* Rejects contradictory or empty options, as server_open does. */
[[nodiscard]] bool server_check_options(const ServerOptions *options, GError **error);

/* Starts a temporary server, or connects to the user's. Several servers may be open at once. */
[[nodiscard]] Server *server_open(const ServerOptions *options, GError **error);

/* Starts another temporary server with the same options and a byte-identical copy of the databases of
 * `original`. This restarts `original`: close its connections first, and do not use it from another thread.
 * The module discards a saved database image when its connection closes, so clone before saving one. After a
 * failure `original` may be stopped. */
[[nodiscard]] Server *server_clone(Server *original, GError **error);

void server_close(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_close)

bool server_is_temporary(const Server *server);

/* Returns true if the role of server_connect_as_admin() is a superuser. */
bool server_is_superuser(const Server *server);

/* Returns true if the role may change `setting`. An ordinary role needs a grant for deadlock_timeout, for
 * example. */
bool server_may_set(const Server *server, const char *setting);

/* Returns a connection string that needs no environment variable, and so may contain a password. The server
 * owns it. */
const char *server_get_conninfo(const Server *server);

/* Returns the data directory of a temporary server, which owns the path. */
const char *server_get_data_directory(const Server *server);

/* Writes the databases that ServerOptions.defers_databases left empty, unless the server has them. Call it
 * before sending a statement that may use one. The functions of this file call it as they need to. */
[[nodiscard]] bool server_add_databases(Server *server, GError **error);

/* Creates a scratch database and returns its name, which the caller owns. It is empty if `template_name` is
 * nullptr, and then has the encoding and locale of ServerOptions.source. Otherwise it is a copy of that
 * database, which must have no connections, including its stored settings. */
[[nodiscard]] char *server_create_database(Server *server, const char *template_name, GError **error);

/* Gives the empty `database` the template or extensions of ServerOptions.source, and its settings. Does
 * nothing without a source. An extension is left out if `reserved_names`, a set, has its name or its
 * schema's. */
[[nodiscard]] bool server_copy_source(Server *server, const char *database, GHashTable *reserved_names,
                                      gint64 deadline, GError **error);

/* Returns the role of server_connect() if that is not the role of server_connect_as_admin(), else nullptr. */
const char *server_get_login_role(const Server *server);

/* Drops a scratch database, even one with connections or prepared transactions. The drop may complete after
 * this call returns, but before server_close does. */
void server_drop_database(Server *server, const char *name);

/* Returns a UTF-8 connection that ignores notices and every PG* variable; the caller owns it. `settings`
 * holds name, value pairs and ends in nullptr. They survive RESET ALL. Those that the role may not set are
 * skipped. With ServerOptions.source, it logs in as the copy of Source.login_role. */
[[nodiscard]] PGconn *server_connect(Server *server, const char *database, const char *const *settings,
                                     GError **error);

/* As server_connect, but on a temporary server the role is always its superuser. */
[[nodiscard]] PGconn *server_connect_as_admin(Server *server, const char *database,
                                              const char *const *settings, GError **error);

/* As server_connect, without GSS encryption, for a caller that uses the socket and the TLS session directly.
 * Fails if -d has gssencmode=require. */
[[nodiscard]] PGconn *server_connect_without_gss(Server *server, const char *database,
                                                 const char *const *settings, GError **error);

/* Fails if a statement has tried to connect to another server, and then replaces *error, if it is set, by an
 * error that names the statement. A command must call this before it reports any result: the statement's
 * backend was terminated, and a scenario or a program may have tolerated that. */
[[nodiscard]] bool server_check_remote_access(Server *server, GError **error);

/* Replaces *error by its root cause if there is one: a refused connection to another server, or the exit of
 * the temporary server, with the end of its log. */
void server_explain_failure(Server *server, GError **error);
