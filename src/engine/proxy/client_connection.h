/* One connection of a program, forwarded to a server backend one step at a time. See README.md. */
#pragma once

#include "engine/proxy/portal.h"
#include "engine/proxy/server_pool.h"
#include "engine/proxy/traffic_recorder.h"
#include "engine/scheduler/actor_driver.h"

typedef struct ClientConnection ClientConnection;

/* What the connection is waiting for. */
typedef enum : uint8_t {
    CLIENT_LOGIN,           /* the client's startup packet or password */
    CLIENT_IDLE,            /* the client's next message */
    CLIENT_REQUEST_PENDING, /* the scheduler's decision to send the client's request */
    CLIENT_STEP_ACTIVE,     /* the server's response to a step */
    CLIENT_INTERNAL_ACTIVE, /* work that is not a step, and that cannot wait for a lock */
    CLIENT_CLOSED,
} ClientState;

/* Each actor has the listener with its own index, which identifies its connections. One more listener is for
 * a service or a setup command. */
constexpr int SHARED_LISTENER = MAX_ACTORS;
constexpr int LISTENER_COUNT = SHARED_LISTENER + 1;

/* Takes ownership of `socket`. `pool`, and `recorder` unless it is nullptr, must outlive the connection. */
[[nodiscard]] ClientConnection *client_new(ServerPool *pool, int socket, int listener_index,
                                           TrafficRecorder *recorder);

/* Closes the connection if it is open, and returns its backend to the pool. */
void client_free(ClientConnection *client);

ClientState client_get_state(const ClientConnection *client);
int client_get_listener_index(const ClientConnection *client);

/* Returns the scheduler's state of the connection, which is zeroed before the login. `client` owns it. */
ConnectionState *client_get_connection_state(ClientConnection *client);

/* Returns the portal of the latest request, or nullptr before the first. `client` owns it. */
const Portal *client_get_portal(const ClientConnection *client);

/* Returns how long the client took to send its latest request after the previous step or response. */
gint64 client_get_idle_time_us(const ClientConnection *client);

/* Returns when the connection was accepted. */
gint64 client_get_connect_time(const ClientConnection *client);

/* Returns the actor that the connection is attributed to, or NO_ACTOR. */
int client_get_actor(const ClientConnection *client);
void client_set_actor(ClientConnection *client, int actor);

/* Attributes the connection and its pending request to `actor`. The next request is unattributed again. */
void client_attribute_request(ClientConnection *client, int actor);
bool client_is_request_attributed(const ClientConnection *client);

/* Returns true from a successful login until the connection is closed. */
bool client_has_backend(const ClientConnection *client);

/* Returns true from client_send_step() until the runner has processed the step's result. */
bool client_has_step(const ClientConnection *client);

/* Returns true from the startup packet until the client disconnects. */
bool client_is_session_open(const ClientConnection *client);

/* Returns true if the pending request is the disconnect. */
bool client_is_disconnect_pending(const ClientConnection *client);

bool client_is_in_transaction(const ClientConnection *client);

/* Returns true in CLIENT_IDLE outside a transaction, with no response or error recovery outstanding. */
bool client_is_between_transactions(const ClientConnection *client);

/* Returns true if the server would have sent the buffered responses by now. */
bool client_has_deliverable_responses(const ClientConnection *client);

/* Sends the buffered responses to the client. */
void client_deliver_responses(ClientConnection *client);

/* Appends the open Channels, client side and server side, to `channels`. `client` owns them. */
void client_list_channels(ClientConnection *client, GPtrArray *channels);

/* Processes the input of both sides up to the next scheduling decision. Returns true if it made progress. */
bool client_advance(ClientConnection *client);

/* Returns false, and moves the error to `error`, if the connection has made the whole check fail. */
[[nodiscard]] bool client_check_fatal_error(ClientConnection *client, GError **error);
