/* The ports that programs connect to, their connections and their processes, all served by one poll loop.
 * Times are those of g_get_monotonic_time(). */
#pragma once

#include "engine/proxy/client_steps.h"
#include "engine/proxy/process.h"

typedef struct {
    int socket;
    int port;
    gint64 last_activity_time; /* of the latest I/O on its connections, or start of its process */
    TrafficRecorder *recorder; /* the proxy frees it; nullptr if nothing is recorded */
} ProxyListener;

/* Sets the socket and the port of a listener on 127.0.0.1. After a failure too, the caller must close a
 * socket that is not -1. */
[[nodiscard]] bool proxy_open_listener(ProxyListener *listener, GError **error);

/* Returns a random password, which the caller owns. */
[[nodiscard]] char *proxy_generate_password(void);

typedef struct Proxy Proxy;

/* Opens the listeners on 127.0.0.1. `pool` must be complete except for its idle list. Returns nullptr on
 * error. */
[[nodiscard]] Proxy *proxy_new(ServerPool pool, GError **error);

/* Closes all connections and terminates all processes. */
void proxy_free(Proxy *proxy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proxy, proxy_free)

/* The proxy owns the results of these three. */
ServerPool *proxy_get_pool(Proxy *proxy);
ProxyListener *proxy_get_listener(Proxy *proxy, int listener_index);

/* Each ClientConnection, including closed ones until proxy_remove_clients(). */
const GPtrArray *proxy_get_clients(const Proxy *proxy);

constexpr int RANDOM_HASH_SEED = -1;

/* Selects the PYTHONHASHSEED of the actors that start from now on, which differs for each actor. The default
 * is RANDOM_HASH_SEED. A value in pgtangle's own environment takes precedence. */
void proxy_set_hash_seed(Proxy *proxy, int seed);

/* Starts a shell command whose environment points to the listener. The proxy owns the process. Returns
 * nullptr on error. */
[[nodiscard]] Process *proxy_start_process(Proxy *proxy, int listener_index, const char *command,
                                           GError **error);

/* Likewise, but the process may take a snapshot of itself, which it reports on `snapshot_socket`. */
[[nodiscard]] Process *proxy_start_with_snapshot(Proxy *proxy, int actor, const char *command,
                                                 int snapshot_socket, GError **error);

/* Applies process_adopt() to a copy of such a snapshot. The proxy owns the result. */
[[nodiscard]] Process *proxy_adopt_process(Proxy *proxy, int actor, pid_t pid, const int pipes[2]);

/* Terminates and frees *process, unless it is nullptr, and sets it to nullptr. */
void proxy_stop_process(Proxy *proxy, Process **process);

/* Adds a connection whose messages come from the listener's recorder. */
void proxy_add_playback_client(Proxy *proxy, int listener_index, GBytes *startup_parameters);

/* Frees the listener's closed connections, and with `include_open` all of its connections. */
void proxy_remove_clients(Proxy *proxy, int listener_index, bool include_open);

/* Waits for I/O until `deadline`, advances every connection, and sets *has_progressed. It delivers the
 * responses on all listeners except SHARED_LISTENER. */
[[nodiscard]] bool proxy_poll(Proxy *proxy, gint64 deadline, bool *has_progressed, GError **error);

/* Returns the statements that proxy_poll_unscheduled() has sent since the last call, as a map from identity
 * to SQL, without those of drivers and transaction control. The caller owns it. */
[[nodiscard]] GHashTable *proxy_take_unscheduled_statements(Proxy *proxy);

/* Like proxy_poll(), but also sends every pending request and delivers every response. */
[[nodiscard]] bool proxy_poll_unscheduled(Proxy *proxy, gint64 deadline, GError **error);
