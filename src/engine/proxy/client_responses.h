/* The server's side of a ClientConnection: queues messages for the backend, and matches the responses to
 * them. The functions that take a connection require it to have a backend. */
#pragma once

#include "engine/proxy/client_private.h"

/* Notes in `queue` that a message of `message_type` awaits its response. `hidden_types` is a static string of
 * the response types that the client must not receive. `portal` is nullptr for the proxy's own statements;
 * otherwise the queue takes a new reference to it. */
void pending_responses_add(GQueue *queue, char message_type, const char *hidden_types, Portal *portal);
void pending_responses_clear(GQueue *queue);

/* Returns the portal of the last entry that has one, or nullptr. `queue` owns it. */
Portal *pending_responses_find_last_portal(const GQueue *queue);

void client_send_staged_messages(ClientConnection *client);
void client_send_sync(ClientConnection *client);

/* Sends `sql` as a simple Query. The other parameters are those of pending_responses_add(). */
void client_send_query(ClientConnection *client, const char *sql, const char *hidden_types, Portal *portal);

/* Sends one of the proxy's own statements, without disturbing the client's unnamed statement and portal. The
 * client receives only its error. The caller must send a Flush, Sync or Query afterwards. */
void client_send_internal(ClientConnection *client, const char *sql);

/* Sends a BEGIN that emulates the implicit transaction of a simple Query with several statements. */
void client_begin_proxy_block(ClientConnection *client);

/* Has the server parse `sql`, the text of the current Query, without executing it or failing the transaction.
 * Unless the text is a valid list of several statements, this disables its splitting. */
void client_send_syntax_check(ClientConnection *client, const char *sql);

/* Buffers ParameterStatus for the settings that have changed, and then ReadyForQuery. */
void client_buffer_ready_for_query(ClientConnection *client);

/* Processes what the backend has sent, and completes the active step after its last response. Returns true
 * if it made progress. */
bool client_process_responses(ClientConnection *client);
