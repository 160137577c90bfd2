/* Presents the request of a ClientConnection to the scheduler, and sends it to the backend. */
#pragma once

#include "engine/proxy/client_connection.h"

/* Fills *request, whose pointers `client` owns. A request that is driver-internal but does not bypass the
 * scheduler is scheduled together with the next one. Requires CLIENT_REQUEST_PENDING. */
void client_get_request(ClientConnection *client, Request *request);

/* Returns the PreparedStatement.identity of the pending statement, or 0 for a driver's query, transaction
 * control or no statement.
 */
guint64 client_get_statement_identity(ClientConnection *client);

/* Sends the pending request as `step`, which client_advance() completes. `step` must stay valid until the
 * runner has processed its result. */
void client_send_step(ClientConnection *client, Step *step);

/* Sends the pending request outside any run. */
void client_send_unscheduled(ClientConnection *client);

/* Releases the advisory locks of a connection that is idle outside a transaction. Blocks until the server has
 * responded. */
[[nodiscard]] bool client_release_advisory_locks(ClientConnection *client, GError **error);
