/* The startup phase of a ClientConnection, up to its first ReadyForQuery. */
#pragma once

#include "engine/proxy/client_connection.h"

/* Processes one startup or password message. Returns false if there is none. Requires CLIENT_LOGIN.
 * `clients` holds the connections that a CancelRequest may name. */
bool login_advance(ClientConnection *client, const char *password, const GPtrArray *clients);

/* Makes a new connection without a socket log in with recorded `startup_parameters`, to which it takes a
 * reference. login_advance() completes the login. */
void login_begin_playback(ClientConnection *client, GBytes *startup_parameters, const char *password);

/* Returns true if `message` is a PasswordMessage with `password`. It compares in constant time. */
bool login_is_correct_password(const Message *message, const char *password);
