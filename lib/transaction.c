#include "transaction.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "identity_statement.h"
#include "result.h"
#include "statement_kind.h"

constexpr int MAX_VALUE_COUNT = 65'535;

/* Set once a server has denied the pg_control_* functions, which every role may call by default. */
static atomic_bool is_control_file_denied;

static void set_failure(PgtangleTx *tx, PgtangleResult failure)
{
    if (tx->has_failed)
        return;
    tx->has_failed = true;
    tx->is_recoverable = false;
    tx->failure = failure;
}

void pgt_fail_attempt(PgtangleTx *tx, const char *sqlstate, const char *message)
{
    set_failure(tx, pgt_make_result(PGTANGLE_FAILED, sqlstate, message));
}

void pgt_fail_out_of_memory(PgtangleTx *tx)
{
    pgt_fail_attempt(tx, SQLSTATE_OUT_OF_MEMORY, "out of memory");
    tx->is_recoverable = false;
}

static void fail_past_deadline(PgtangleTx *tx)
{
    set_failure(tx, pgt_make_result(PGTANGLE_PAST_DEADLINE, SQLSTATE_CANCELED,
                                    "the transaction timed out (timeout_ms)"));
}

static void fail_with_error(PgtangleTx *tx, const PGresult *error)
{
    if (tx->has_failed)
        return;
    set_failure(tx, pgt_make_failure(tx->conn, error));
    /* A savepoint keeps the snapshot and the earlier locks, which are the cause of 40001 and 40P01. */
    tx->is_recoverable =
        PQtransactionStatus(tx->conn) == PQTRANS_INERROR && !pgtangle_is_retryable(tx->failure.sqlstate);
}

void pgt_check_transaction_open(PgtangleTx *tx)
{
    if (tx->begin.is_queued && *PQerrorMessage(tx->conn))
        pgt_fail_attempt(tx, SQLSTATE_NOT_SUPPORTED,
                         "a direct libpq call failed; get the connection from pgtangle_connection");
    if (!tx->has_begun)
        return;
    switch (PQtransactionStatus(tx->conn)) {
    case PQTRANS_INTRANS:
        break;
    case PQTRANS_IDLE:
        tx->has_failed = false; /* overrides an earlier error, because a retry could apply the writes twice */
        set_failure(
            tx,
            pgt_make_result(
                PGTANGLE_UNKNOWN, SQLSTATE_INVALID_TERMINATION,
                "the callback ended the transaction; return PGTANGLE_COMMIT or PGTANGLE_ROLLBACK instead"));
        break;
    case PQTRANS_INERROR:
        pgt_fail_attempt(tx, SQLSTATE_FAILED_TRANSACTION,
                         "a statement sent directly through libpq failed; pass its result to pgtangle_adopt");
        break;
    case PQTRANS_ACTIVE:
        pgt_fail_attempt(
            tx, SQLSTATE_ACTIVE_TRANSACTION,
            "a statement sent directly through libpq is still running; read all its results first");
        break;
    case PQTRANS_UNKNOWN:
        fail_with_error(tx, nullptr);
        break;
    }
}

/* Takes the results of the identity's requests. */
static void store_identity(PgtangleTx *tx, const Request *requests, int count, bool includes_cluster)
{
    const PGresult *result = requests[count - 1].result;

    tx->needs_restart |= pgt_update_identity_statement(tx->conn, requests, count);
    if (PQntuples(result) == 1) {
        tx->identity = pgt_parse_identity(result);
    } else if (includes_cluster && pgt_has_sqlstate(result, SQLSTATE_INSUFFICIENT_PRIVILEGE)) {
        is_control_file_denied = true;
        tx->needs_restart = true;
    }
    for (int i = 0; i < count; i++)
        PQclear(requests[i].result);
}

/* Sends BEGIN if it is still queued, `requests`, and the identity query if `fetches_identity`. */
static void run_round_trip(PgtangleTx *tx, Request *requests, int count, bool fetches_identity,
                           Microseconds deadline)
{
    Request pipeline[1 + MAX_PIPELINED_REQUESTS + MAX_IDENTITY_REQUESTS];
    int first_index = tx->begin.is_queued ? 1 : 0;
    int length = first_index;
    /* Identifying the cluster allows a retry after a server restart, at the cost of reading the control file.
     */
    bool includes_cluster = tx->options->reconnect && !is_control_file_denied;

    assert(count <= MAX_PIPELINED_REQUESTS);
    pipeline[0] = tx->begin;
    for (int i = 0; i < count; i++)
        pipeline[length++] = requests[i];
    int identity_index = length;
    if (fetches_identity)
        length += pgt_build_identity_requests(tx->conn, includes_cluster, tx->options->max_attempts > 1,
                                              &pipeline[length]);
    if (length > 0 && !pgt_run_round_trip(tx->conn, pipeline, length, deadline))
        fail_past_deadline(tx);
    for (int i = 0; i < length; i++)
        if (!pgt_is_success(pipeline[i].result))
            fail_with_error(tx, pipeline[i].result);

    if (tx->begin.is_queued) {
        tx->begin.is_queued = false;
        tx->has_begun = pgt_is_success(pipeline[0].result);
        PQclear(pipeline[0].result);
    }
    for (int i = 0; i < count; i++)
        requests[i].result = pipeline[first_index + i].result;
    if (fetches_identity)
        store_identity(tx, &pipeline[identity_index], length - identity_index, includes_cluster);
}

void pgt_send_requests(PgtangleTx *tx, Request *requests, int count, bool fetches_identity)
{
    if (pgt_get_time() >= tx->deadline)
        fail_past_deadline(tx);
    if (!tx->has_failed)
        run_round_trip(tx, requests, count, fetches_identity, tx->deadline);
}

void pgt_begin_transaction(PgtangleTx *tx)
{
    static const char *const begin_statements[][2] = {
        [PGTANGLE_SERIALIZABLE] = {"BEGIN ISOLATION LEVEL SERIALIZABLE",
                                   "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY"},
        [PGTANGLE_REPEATABLE_READ] = {"BEGIN ISOLATION LEVEL REPEATABLE READ",
                                      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"},
        [PGTANGLE_READ_COMMITTED] = {"BEGIN ISOLATION LEVEL READ COMMITTED",
                                     "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"},
    };

    tx->begin.sql = begin_statements[tx->options->isolation][tx->options->read_only];
    if (pgt_get_time() >= tx->deadline)
        fail_past_deadline(tx);
    else if (!pgt_queue_request(tx->conn, &tx->begin))
        fail_with_error(tx, nullptr);
}

void pgt_replace_transaction(PgtangleTx *tx)
{
    /* After an error, ROLLBACK AND CHAIN would begin at the session's default isolation level. */
    Request requests[] = {{.sql = "ROLLBACK"}, {.sql = tx->begin.sql}};

    pgt_send_requests(tx, requests, 2, false);
    PQclear(requests[0].result);
    PQclear(requests[1].result);
}

PGconn *pgtangle_connection(PgtangleTx *tx)
{
    pgt_check_transaction_open(tx);
    run_round_trip(tx, nullptr, 0, false, pgt_get_cleanup_deadline(tx->deadline));
    tx->has_run_statement = true;
    return tx->has_begun ? tx->conn : nullptr;
}

static void track_savepoint(PgtangleTx *tx, const StatementClass *statement)
{
    if (statement->kind == KIND_RELEASE)
        pgt_commit_hooks_release_savepoint(&tx->hooks, statement->savepoint);
    else if (statement->kind == KIND_ROLLBACK_TO)
        pgt_commit_hooks_rollback_to(&tx->hooks, statement->savepoint);
    else if (statement->kind == KIND_SAVEPOINT &&
             !pgt_commit_hooks_add_savepoint(&tx->hooks, statement->savepoint))
        pgt_fail_out_of_memory(tx);
}

/* Returns the result, which the caller clears, or nullptr if the attempt has failed. */
[[nodiscard]] static PGresult *run_statement(PgtangleTx *tx, const char *sql, int count,
                                             const char *const *values)
{
    if (!sql || count < 0 || count > MAX_VALUE_COUNT || (count > 0 && !values)) {
        pgt_fail_attempt(tx, SQLSTATE_INVALID_PARAMETER,
                         "a statement needs `sql`, a `count` from 0 to 65535, and that many `values`");
        return nullptr;
    }
    StatementClass statement = pgt_classify_statement(sql);
    Request request = {.sql = sql, .value_count = count, .values = values};

    if (statement.kind == KIND_END)
        pgt_fail_attempt(
            tx, SQLSTATE_INVALID_TERMINATION,
            "the callback may not end the transaction; return PGTANGLE_COMMIT or PGTANGLE_ROLLBACK");
    else if (statement.kind == KIND_COPY)
        pgt_fail_attempt(tx, SQLSTATE_NOT_SUPPORTED,
                         "run COPY with libpq, and pass its result to pgtangle_adopt");
    else if (statement.kind == KIND_ROLLBACK_TO && tx->has_failed && tx->is_recoverable)
        tx->has_failed = false;
    else
        pgt_check_transaction_open(tx);
    tx->has_run_statement = true;
    pgt_send_requests(tx, &request, 1, statement.kind == KIND_WRITE && !*tx->identity.xid);
    if (tx->has_failed) {
        PQclear(request.result);
        return nullptr;
    }
    track_savepoint(tx, &statement);
    return request.result;
}

void pgtangle_after_commit(PgtangleTx *tx, void (*action)(void *data), void *data,
                           void (*release)(void *data))
{
    if (!pgt_commit_hooks_add(&tx->hooks, action, data, release))
        pgt_fail_out_of_memory(tx);
}

static void clear_result(void *result)
{
    PQclear(result);
}

/* Transfers ownership of `result` to the attempt. Returns it, or nullptr if the attempt has failed. */
static const PGresult *take_result(PgtangleTx *tx, PGresult *result)
{
    if (result)
        pgtangle_after_commit(tx, nullptr, result, clear_result);
    return tx->has_failed ? nullptr : result;
}

const PGresult *pgtangle_query(PgtangleTx *tx, const char *sql, int count, const char *const *values)
{
    return take_result(tx, run_statement(tx, sql, count, values));
}

int64_t pgtangle_exec(PgtangleTx *tx, const char *sql, int count, const char *const *values)
{
    PGresult *result = run_statement(tx, sql, count, values);
    int64_t row_count = result ? strtoll(PQcmdTuples(result), nullptr, 10) : -1;

    PQclear(result);
    return row_count;
}

const PGresult *pgtangle_adopt(PgtangleTx *tx, PGresult *result)
{
    if (!pgt_is_success(result))
        fail_with_error(tx, result);
    return take_result(tx, result);
}

const char *pgtangle_sqlstate(const PgtangleTx *tx)
{
    return tx->has_failed ? tx->failure.sqlstate : "";
}
