/* The state of one attempt at a transaction, and the statements that run in it. */
#pragma once

#include "clock.h"
#include "commit_hooks.h"
#include "commit_status.h"
#include "pgtangle.h"
#include "round_trip.h"

constexpr int MAX_PIPELINED_REQUESTS = 4;

/* Sorted lock names. The set owns the array and the strings. */
typedef struct {
    char **names;
    int count;
} LockNameSet;

struct PgtangleTx {
    PGconn *conn;
    const PgtangleOptions *options;
    Microseconds deadline;
    Request begin; /* queued until the first statement, with which it shares a round trip */
    bool has_begun;
    bool has_run_statement; /* the callback has run a statement or obtained the connection */
    bool has_failed;
    bool is_recoverable; /* ROLLBACK TO can clear the failure */
    PgtangleResult failure;
    bool needs_restart;          /* roll back and run the callback again, within the same attempt */
    bool has_foreign_writes;     /* set by pgt_prepare_commit */
    bool forbids_foreign_writes; /* a write to a foreign table fails the attempt */
    TransactionIdentity identity;
    LockNameSet locked_names; /* at SERIALIZABLE; the locks are kept across a restart */
    CommitHooks hooks;
};

/* Queues BEGIN. `tx` needs only `conn`, `options` and `deadline`. It may fail the attempt. */
void pgt_begin_transaction(PgtangleTx *tx);

/* Rolls back and begins again in one round trip, which releases all locks. It may fail the attempt. */
void pgt_replace_transaction(PgtangleTx *tx);

/* Fails the attempt with an error of the library's own, unless it has already failed. */
void pgt_fail_attempt(PgtangleTx *tx, const char *sqlstate, const char *message);

/* Fails the attempt with 53200, which ROLLBACK TO does not clear. */
void pgt_fail_out_of_memory(PgtangleTx *tx);

/* Fails the attempt if a direct libpq call has failed, is still running or has ended the transaction. */
void pgt_check_transaction_open(PgtangleTx *tx);

/* Sends up to MAX_PIPELINED_REQUESTS requests in one round trip, and updates `tx->identity` after them if
 * `fetches_identity`. Sends nothing if the attempt has failed or timed out. Any error fails the attempt. The
 * caller clears each request's result. */
void pgt_send_requests(PgtangleTx *tx, Request *requests, int count, bool fetches_identity);
