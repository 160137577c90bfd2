/* pgtangle_run: runs attempts until the retry policy stops. */
#include "commit.h"
#include "named_locks.h"
#include "result.h"
#include "retry.h"
#include "transaction.h"

/* One restart is enough unless the lock names depend on data that keeps changing. */
constexpr int MAX_RESTARTS_PER_ATTEMPT = 3;

/* A restart also discards an ordinary error, which an outdated snapshot may have caused. */
static bool should_restart(const PgtangleTx *tx)
{
    PGTransactionStatusType status = PQtransactionStatus(tx->conn);

    if (!tx->needs_restart || (status != PQTRANS_INTRANS && status != PQTRANS_INERROR))
        return false;
    return !tx->has_failed ||
           (tx->failure.outcome == PGTANGLE_FAILED && !pgtangle_is_retryable(tx->failure.sqlstate));
}

/* Discards everything that the callback did, except for its named locks. */
static void restart_transaction(PgtangleTx *tx)
{
    pgt_commit_hooks_run(&tx->hooks, false);
    *tx = (PgtangleTx){
        .conn = tx->conn,
        .options = tx->options,
        .deadline = tx->deadline,
        .begin = tx->begin,
        .has_begun = true,
        .locked_names = tx->locked_names,
    };
    if (PQtransactionStatus(tx->conn) == PQTRANS_INERROR || tx->locked_names.count == 0)
        pgt_replace_transaction(tx);
    if (tx->locked_names.count > 0)
        pgt_renew_snapshot_under_locks(tx);
}

static PgtangleResult run_attempt(PgtangleTx *tx, PgtangleBody *body, void *data)
{
    pgt_begin_transaction(tx);
    for (int restart_count = 0; !tx->has_failed; restart_count++) {
        PgtangleDecision decision = body(tx, data);

        pgtangle_connection(tx); /* checks the transaction's state, and sends BEGIN if it is still queued */
        if (decision == PGTANGLE_COMMIT && !tx->has_failed && !tx->needs_restart)
            pgt_prepare_commit(tx);
        if (should_restart(tx)) {
            if (restart_count == MAX_RESTARTS_PER_ATTEMPT)
                return pgt_make_result(
                    PGTANGLE_FAILED, SQLSTATE_SERIALIZATION_FAILURE,
                    "each run of the callback passed a new name to pgtangle_lock_names after its snapshot "
                    "was taken; lock before the first statement, or use PGTANGLE_READ_COMMITTED");
            restart_transaction(tx);
        } else if (!tx->has_failed) {
            return decision == PGTANGLE_COMMIT ? pgt_commit(tx)
                                               : pgt_make_result(PGTANGLE_ROLLED_BACK, nullptr, nullptr);
        }
    }
    return tx->failure;
}

static void finish_attempt(PgtangleTx *tx, bool is_committed)
{
    pgt_commit_hooks_run(&tx->hooks, is_committed);
    pgt_free_locked_names(tx);
}

PgtangleResult pgtangle_run(PGconn *conn, const PgtangleOptions *options, PgtangleBody *body, void *data)
{
    PgtangleRetry retry;
    PgtangleTx tx;

    if (!body || (options && (unsigned)options->isolation > PGTANGLE_READ_COMMITTED))
        return pgt_make_result(PGTANGLE_FAILED, SQLSTATE_INVALID_PARAMETER,
                               "pgtangle_run: `body` is NULL, or `isolation` is not a PgtangleIsolation");
    if (PQstatus(conn) == CONNECTION_OK &&
        (PQtransactionStatus(conn) != PQTRANS_IDLE || PQpipelineStatus(conn) != PQ_PIPELINE_OFF))
        return pgt_make_result(PGTANGLE_FAILED, SQLSTATE_ACTIVE_TRANSACTION,
                               "the connection is in a transaction or a pipeline; only a whole transaction "
                               "can be retried, so end that first");

    pgt_retry_start(&retry, conn, options);
    for (;;) {
        tx = (PgtangleTx){.conn = conn, .options = &retry.options, .deadline = retry.deadline};
        PgtangleResult attempt = run_attempt(&tx, body, data);

        if (!pgt_retry_again(&retry, &attempt))
            break;
        finish_attempt(&tx, false);
    }
    /* The retry lock is released first, because actions may be slow or run transactions of their own. */
    PgtangleResult result = pgt_retry_finish(&retry);
    finish_attempt(&tx, result.outcome == PGTANGLE_COMMITTED);
    return result;
}
