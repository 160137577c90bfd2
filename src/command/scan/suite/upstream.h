/* A raw protocol connection from the relay to a server: the suite's temporary server, or a search's proxy. */
#pragma once

#include "engine/proxy/channel.h"

typedef struct {
    Channel channel;
    GHashTable *statement_names; /* the named statements that the server has parsed */
    int pending_count;           /* requests whose ReadyForQuery has not arrived */
    bool needs_sync;             /* extended-protocol messages were sent after the last Sync */
    char status;                 /* of the last ReadyForQuery */
} Upstream;

/* Each returns nullptr if the connection fails. The caller owns the result. */
[[nodiscard]] Upstream *upstream_connect_unix(const char *path, GError **error);
[[nodiscard]] Upstream *upstream_connect_loopback(int port, GError **error);

/* Sends Terminate, and closes the socket. */
void upstream_free(Upstream *upstream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Upstream, upstream_free)

/* Sends a startup packet with `parameters`, which are pairs of NUL-terminated strings and an empty name, and
 * `password` if the server requests one. Appends the other responses to `responses`, up to ReadyForQuery or
 * an error. Returns false after an error, whose code is then in `sqlstate`, or "" if the connection was lost.
 */
[[nodiscard]] bool upstream_log_in(Upstream *upstream, GBytes *parameters, const char *password,
                                   GByteArray *responses, char sqlstate[6]);

/* Returns true if no request is outstanding, so that the functions below may be called. */
bool upstream_is_idle(const Upstream *upstream);

/* Sends the pending output, which must end in a Query or a Sync, and consumes the responses. Returns the
 * rows, each a GPtrArray of strings, which the caller owns; or nullptr if the server reported an error. */
[[nodiscard]] GPtrArray *upstream_complete_request(Upstream *upstream, GError **error);

/* Sends a Query, and continues as upstream_complete_request(). */
[[nodiscard]] GPtrArray *upstream_query(Upstream *upstream, const char *sql, GError **error);

/* As upstream_query(), without the rows. */
bool upstream_run(Upstream *upstream, const char *sql, GError **error);

/* Appends a name and a value to the parameters of a startup packet. */
void startup_parameters_append(GByteArray *parameters, const char *name, const char *value);

/* Returns the value of `name`, which points into `parameters`, or nullptr. */
const char *startup_parameters_get(GBytes *parameters, const char *name);
