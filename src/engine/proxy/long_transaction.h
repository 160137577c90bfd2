/* Reports a transaction that holds locks while its program spends a long time outside the database. */
#pragma once

#include "engine/proxy/client_connection.h"

/* Adds a note to `trace` if the client was idle for long before `next_step`, the last step of its
 * transaction. The actor's previous step must have used the same connection. */
void long_transaction_check(ClientConnection *client, const Step *next_step, Sandbox *sandbox, Trace *trace);
