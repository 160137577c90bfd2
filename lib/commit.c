#include "commit.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "notice_monitor.h"
#include "result.h"
#include "transaction.h"

/* The locks show writes through partitions, views, triggers and functions too. */
static const char has_foreign_writes_sql[] =
    "SELECT EXISTS (SELECT FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() "
    "AND locktype = 'relation' AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') "
    "AND (pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, relation, 0)).type = "
    "'foreign table')";

static void detect_foreign_writes(PgtangleTx *tx)
{
    /* A deferred trigger could otherwise write to a foreign table after the check. */
    Request requests[] = {{.sql = "SET CONSTRAINTS ALL IMMEDIATE"}, {.sql = has_foreign_writes_sql}};

    pgt_send_requests(tx, requests, 2, true);
    tx->has_foreign_writes = pgt_is_true(requests[1].result, 0);
    PQclear(requests[0].result);
    PQclear(requests[1].result);
    if (tx->has_foreign_writes && tx->forbids_foreign_writes)
        pgt_fail_attempt(tx, SQLSTATE_NOT_SUPPORTED,
                         "the update writes to a foreign table, which does not commit atomically with the "
                         "job's progress; run the job on the remote server");
}

void pgt_prepare_commit(PgtangleTx *tx)
{
    const TransactionIdentity *identity = &tx->identity;
    bool may_write = !tx->options->read_only || identity->is_fetched;
    /* The callback may have raised synchronous_commit since the identity was fetched. */
    bool may_be_outdated = identity->has_synchronous_standbys && identity->is_commit_local;

    pgt_send_requests(tx, nullptr, 0, may_write && (!*identity->xid || may_be_outdated));
    if (identity->has_foreign_servers)
        detect_foreign_writes(tx);
    pgt_check_transaction_open(tx);
}

static PgtangleResult make_unknown_result(const char *message)
{
    return pgt_make_result(PGTANGLE_UNKNOWN, SQLSTATE_RESOLUTION_UNKNOWN, message);
}

/* Only an error on a connection that stays open proves a rollback: FATAL can follow the commit. A pooler
 * reports the loss of its server connection with class 08 or 40003. */
static bool is_rollback_certain(const PGconn *conn, const PGresult *error)
{
    const char *sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    return PQstatus(conn) == CONNECTION_OK && sqlstate && strncmp(sqlstate, "08", 2) != 0 &&
           strcmp(sqlstate, SQLSTATE_COMPLETION_UNKNOWN) != 0;
}

static PgtangleResult classify_failed_commit(PgtangleTx *tx, const PGresult *error, bool is_on_standby)
{
    PgtangleResult result = pgt_make_failure(tx->conn, error);

    /* A standby can neither write nor NOTIFY. Elsewhere, NOTIFY needs no transaction id before COMMIT, is
     * allowed in a READ ONLY transaction, and can be called by any function. */
    if (!is_rollback_certain(tx->conn, error) && !is_on_standby) {
        if (!*tx->identity.xid)
            return make_unknown_result("the connection was lost during the COMMIT of a transaction that has "
                                       "no id, so the server has no record of it; it wrote no local row, but "
                                       "may have sent NOTIFY or written to a foreign table");
        result = pgt_resolve_commit_status(tx->conn, &tx->identity, pgt_get_cleanup_deadline(tx->deadline));
    }
    /* A foreign data wrapper commits each remote transaction before the local one. */
    if (result.outcome == PGTANGLE_FAILED && tx->has_foreign_writes) {
        char message[sizeof result.message + 192];

        snprintf(message, sizeof message,
                 "COMMIT failed locally, but the writes to foreign tables may have committed; check for them "
                 "before you run the transaction again (%s: %s)",
                 result.sqlstate, result.message);
        return make_unknown_result(message);
    }
    return result;
}

/* The last result received can be that of the SET LOCAL before COMMIT. */
static bool is_commit_confirmed(PGresult *result)
{
    return pgt_is_success(result) && strcmp(PQcmdStatus(result), "COMMIT") == 0;
}

static bool is_connected_to_standby(const PGconn *conn)
{
    const char *value = PQparameterStatus(conn, "in_hot_standby");

    return value && strcmp(value, "on") == 0;
}

PgtangleResult pgt_commit(PgtangleTx *tx)
{
    assert(!tx->has_failed);
    bool has_standbys = tx->identity.has_synchronous_standbys;
    /* A pooler may report the in_hot_standby of another server, so a transaction id overrides it. */
    bool is_on_standby = is_connected_to_standby(tx->conn) && !*tx->identity.xid;
    /* client_min_messages = error would suppress the warning that the monitor looks for. */
    Request request = {.sql = has_standbys ? "SET LOCAL client_min_messages = warning; COMMIT" : "COMMIT",
                       .is_simple = true};
    NoticeMonitor monitor;
    bool is_monitored = pgt_notice_monitor_start(&monitor, tx->conn);
    bool is_within_deadline = pgt_run_round_trip(tx->conn, &request, 1, tx->deadline);
    PgtangleResult result = pgt_make_result(PGTANGLE_COMMITTED, nullptr, nullptr);

    pgt_notice_monitor_stop(&monitor, tx->conn);
    if (monitor.is_standby_wait_interrupted || (has_standbys && !is_monitored && !is_within_deadline))
        result = make_unknown_result(
            "the transaction committed locally, but its wait for a synchronous standby was cancelled or "
            "terminated, so a failover can lose it; do not run it again");
    else if (!is_commit_confirmed(request.result))
        result = classify_failed_commit(tx, request.result, is_on_standby);
    if (result.outcome == PGTANGLE_FAILED && !is_within_deadline)
        result.outcome = PGTANGLE_PAST_DEADLINE;
    PQclear(request.result);
    return result;
}
