/* Connection attempts that end by a deadline. */
#pragma once

#include <libpq-fe.h>

#include "clock.h"

/* Resets `conn` as PQreset does, trying its addresses in order and skipping those that time out. Returns
 * false if none accepted the connection by `deadline`. */
[[nodiscard]] bool pgt_reconnect(PGconn *conn, Microseconds deadline);

/* Makes one attempt to open another connection to the address that `conn` uses or last used. Returns nullptr
 * on failure. The caller closes the connection with PQfinish. */
[[nodiscard]] PGconn *pgt_open_secondary_connection(PGconn *conn, Microseconds deadline);
