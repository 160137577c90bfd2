/* Determines the outcome of a COMMIT whose response was lost. */
#pragma once

#include "clock.h"
#include "pgtangle.h"

/* What a transaction records about itself and its server before COMMIT. The times are bytea literals of
 * big-endian integers, which compare in time order and do not depend on DateStyle. */
typedef struct {
    bool is_fetched;
    char xid[24]; /* empty until the server has assigned one */
    char server_start_time[40];
    char transaction_start_time[40];
    char cluster[128]; /* system identifier, timeline, address and port; empty if not requested */
    int backend_pid;
    bool has_foreign_servers;
    bool has_synchronous_standbys;
    bool is_commit_local;        /* synchronous_commit is local or off */
    bool is_commit_asynchronous; /* synchronous_commit is off */
} TransactionIdentity;

/* Returns the query to run in the transaction. With `includes_cluster`, it also reads the control file. */
const char *pgt_get_identity_sql(bool includes_cluster);

/* `result` is the one row of that query. */
TransactionIdentity pgt_parse_identity(const PGresult *result);

/* Queries the server of `lost_conn` over a new connection until `deadline`. `identity` must have an xid.
 * Returns PGTANGLE_COMMITTED, PGTANGLE_FAILED or PGTANGLE_UNKNOWN. */
[[nodiscard]] PgtangleResult pgt_resolve_commit_status(PGconn *lost_conn, const TransactionIdentity *identity,
                                                       Microseconds deadline);
