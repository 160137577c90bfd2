/* Keeps the query of a transaction's identity prepared on each connection, because parsing and planning it
 * costs several times as much as executing it. */
#pragma once

#include "round_trip.h"

constexpr int MAX_IDENTITY_REQUESTS = 2;

/* Stores in `requests` those that fetch the identity on `conn`, and returns their number. The last one
 * returns the row. Pass `can_restart` if the transaction may be restarted after a failure of the requests. */
int pgt_build_identity_requests(const PGconn *conn, bool includes_cluster, bool can_restart,
                                Request requests[static MAX_IDENTITY_REQUESTS]);

/* Records on `conn` what the results of those requests show about its session. Returns true if they failed
 * only because of the prepared statement, as after DISCARD ALL. The caller must then restart the transaction,
 * and `conn` no longer uses prepared statements. */
[[nodiscard]] bool pgt_update_identity_statement(PGconn *conn, const Request *requests, int count);
