/* pg_xact_status describes our transaction only on the server that ran it, so the server is identified first.
 *
 * - It has run without interruption: every status is valid.
 * - It has restarted: a crash can erase all record of a transaction, and another one then gets the same id,
 * so "committed" is not valid. "Aborted" and "not yet assigned" are: a committed id is not assigned again.
 * - It is another server, such as a logical replica or a promoted standby: no status is valid. It may have
 * received our writes under a different id.
 *
 * After a backend crash the postmaster keeps its start time, but recovery resets the statistics, and every
 * role can read the time of that reset. */
#include "commit_status.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "connect.h"
#include "result.h"
#include "round_trip.h"

#define IDENTITY_SQL                                                                                         \
    "SELECT pg_catalog.pg_current_xact_id_if_assigned(), "                                                   \
    "pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), "                                   \
    "pg_catalog.timestamptz_send(pg_catalog.now()), "                                                        \
    "EXISTS (SELECT FROM pg_catalog.pg_foreign_server), "                                                    \
    "pg_catalog.current_setting('synchronous_standby_names'), "                                              \
    "pg_catalog.current_setting('synchronous_commit'), pg_catalog.pg_backend_pid()"

enum {
    COLUMN_XID,
    COLUMN_SERVER_START_TIME,
    COLUMN_TRANSACTION_START_TIME,
    COLUMN_HAS_FOREIGN_SERVERS,
    COLUMN_STANDBY_NAMES,
    COLUMN_SYNCHRONOUS_COMMIT,
    COLUMN_BACKEND_PID,
    COLUMN_CLUSTER,
};

/* A copy of a data directory has the same system identifier and may have the same timeline, so the address
 * that the server listens on is part of its identity. */
#define CLUSTER_SQL(timeline)                                                                                \
    "pg_catalog.concat_ws(' ', (pg_catalog.pg_control_system()).system_identifier, " timeline ", "           \
    "pg_catalog.inet_server_addr(), pg_catalog.current_setting('port'))"

/* The control file has the previous timeline until the first checkpoint after a promotion. In the transaction
 * that can only cause a mismatch, which is safe. The comparison needs the current timeline. */
#define CHECKPOINT_TIMELINE_SQL "(pg_catalog.pg_control_checkpoint()).timeline_id"
#define CURRENT_TIMELINE_SQL                                                                                 \
    "('x' || pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8))::bit(32)::int"

static const char server_state_sql[] =
    "SELECT pg_catalog.pg_is_in_recovery(), "
    "pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()) = $1, "
    "pg_catalog.timestamptz_send(stats_reset) < $2, "
    "pg_catalog.current_setting('synchronous_standby_names') <> '' FROM pg_catalog.pg_stat_archiver";

enum {
    COLUMN_IS_STANDBY,
    COLUMN_IS_SAME_POSTMASTER,
    COLUMN_IS_UNINTERRUPTED,
    COLUMN_HAS_SYNCHRONOUS_STANDBYS,
};

/* A postmaster that was already running when the transaction started is another server. A server with a
 * replication origin applies changes from elsewhere, which may include ours. */
static const char is_restarted_server_sql[] = "SELECT " CLUSTER_SQL(
    CURRENT_TIMELINE_SQL) " = $1 "
                          "AND pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()) > $2 "
                          "AND NOT EXISTS (SELECT FROM pg_catalog.pg_replication_origin)";

/* A backend that has not received the COMMIT would keep its locks until TCP times out. */
static const char terminate_backend_sql[] =
    "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity "
    "WHERE backend_xid = $1::pg_catalog.xid8::pg_catalog.xid AND state = 'idle in transaction'";

/* Whether as many standbys as synchronous_standby_names requires have replayed the WAL up to $1, which
 * satisfies every level of synchronous_commit. False for a role without pg_read_all_stats. */
static const char is_replicated_sql[] =
    "SELECT pg_catalog.count(*) >= coalesce(pg_catalog.substring("
    "pg_catalog.current_setting('synchronous_standby_names'), '([0-9]+)[[:space:]]*[(]')::int, 1) "
    "FROM pg_catalog.pg_stat_replication WHERE sync_state IN ('sync', 'quorum') AND replay_lsn >= $1";

constexpr Microseconds REPLICATION_TIMEOUT = SECOND;
constexpr Microseconds REPLICATION_POLL_INTERVAL = 20 * MILLISECOND;
constexpr Microseconds MIN_POLL_INTERVAL = 2 * MILLISECOND;
constexpr Microseconds MAX_POLL_INTERVAL = 250 * MILLISECOND;

typedef enum : uint8_t {
    STATUS_PENDING, /* query again */
    STATUS_COMMITTED,
    STATUS_ABORTED,
    STATUS_SERVER_RESTARTED,
    STATUS_OTHER_SERVER,
    STATUS_NOT_REPLICATED,
} CommitStatus;

typedef struct {
    PGconn *conn;
    const TransactionIdentity *identity;
    Microseconds deadline;
} Resolver;

const char *pgt_get_identity_sql(bool includes_cluster)
{
    return includes_cluster ? IDENTITY_SQL ", " CLUSTER_SQL(CHECKPOINT_TIMELINE_SQL) : IDENTITY_SQL;
}

TransactionIdentity pgt_parse_identity(const PGresult *result)
{
    assert(PQntuples(result) == 1);
    bool is_asynchronous = pgt_has_value(result, COLUMN_SYNCHRONOUS_COMMIT, "off");
    TransactionIdentity identity = {
        .is_fetched = true,
        .backend_pid = (int)strtol(PQgetvalue(result, 0, COLUMN_BACKEND_PID), nullptr, 10),
        .has_foreign_servers = pgt_is_true(result, COLUMN_HAS_FOREIGN_SERVERS),
        .has_synchronous_standbys = !pgt_has_value(result, COLUMN_STANDBY_NAMES, ""),
        .is_commit_local = is_asynchronous || pgt_has_value(result, COLUMN_SYNCHRONOUS_COMMIT, "local"),
        .is_commit_asynchronous = is_asynchronous,
    };

    snprintf(identity.xid, sizeof identity.xid, "%s", PQgetvalue(result, 0, COLUMN_XID));
    snprintf(identity.server_start_time, sizeof identity.server_start_time, "%s",
             PQgetvalue(result, 0, COLUMN_SERVER_START_TIME));
    snprintf(identity.transaction_start_time, sizeof identity.transaction_start_time, "%s",
             PQgetvalue(result, 0, COLUMN_TRANSACTION_START_TIME));
    if (PQnfields(result) > COLUMN_CLUSTER)
        snprintf(identity.cluster, sizeof identity.cluster, "%s", PQgetvalue(result, 0, COLUMN_CLUSTER));
    return identity;
}

[[nodiscard]] static PGresult *run_query(const Resolver *resolver, const char *sql, int count,
                                         const char *const *values)
{
    Request request = {.sql = sql, .value_count = count, .values = values};

    pgt_run_round_trip(resolver->conn, &request, 1, resolver->deadline);
    return request.result;
}

static bool run_boolean_query(const Resolver *resolver, const char *sql, int count, const char *const *values)
{
    PGresult *result = run_query(resolver, sql, count, values);
    bool value = pgt_is_true(result, 0);

    PQclear(result);
    return value;
}

/* A transaction is also "committed" after its wait for a synchronous standby was terminated or cancelled.
 * Returns true if the standbys are seen to have it. */
static bool wait_for_replication(const Resolver *resolver)
{
    PGresult *lsn = run_query(resolver, "SELECT pg_catalog.pg_current_wal_flush_lsn()", 0, nullptr);
    Microseconds deadline = pgt_get_time() + REPLICATION_TIMEOUT;
    bool is_replicated = false;

    deadline = MIN(deadline, resolver->deadline);
    while (PQntuples(lsn) == 1 && !is_replicated && pgt_get_time() < deadline) {
        is_replicated =
            run_boolean_query(resolver, is_replicated_sql, PGTANGLE_VALUES(PQgetvalue(lsn, 0, 0)));
        if (!is_replicated)
            pgt_sleep(REPLICATION_POLL_INTERVAL, deadline);
    }
    PQclear(lsn);
    return is_replicated;
}

/* The server must be the one that ran the transaction. `server_state` is the row of server_state_sql. */
static CommitStatus query_transaction_status(const Resolver *resolver, const PGresult *server_state)
{
    const TransactionIdentity *identity = resolver->identity;
    bool is_uninterrupted = pgt_is_true(server_state, COLUMN_IS_SAME_POSTMASTER) &&
                            pgt_is_true(server_state, COLUMN_IS_UNINTERRUPTED);
    bool needs_standby =
        !identity->is_commit_local &&
        (identity->has_synchronous_standbys || pgt_is_true(server_state, COLUMN_HAS_SYNCHRONOUS_STANDBYS));
    PGresult *result =
        run_query(resolver, "SELECT pg_catalog.pg_xact_status($1)", PGTANGLE_VALUES(identity->xid));
    bool is_unassigned = pgt_has_sqlstate(result, SQLSTATE_INVALID_PARAMETER);
    CommitStatus status = STATUS_PENDING;

    if (is_unassigned || pgt_has_value(result, 0, "aborted")) {
        /* A crash can undo an asynchronous commit whose notifications were already delivered. */
        status =
            is_uninterrupted || !identity->is_commit_asynchronous ? STATUS_ABORTED : STATUS_SERVER_RESTARTED;
    } else if (pgt_has_value(result, 0, "committed")) {
        if (!is_uninterrupted)
            status = STATUS_SERVER_RESTARTED;
        else
            status =
                !needs_standby || wait_for_replication(resolver) ? STATUS_COMMITTED : STATUS_NOT_REPLICATED;
    } else if (is_uninterrupted && pgt_has_value(result, 0, "in progress")) {
        PQclear(run_query(resolver, terminate_backend_sql, PGTANGLE_VALUES(identity->xid)));
    }
    PQclear(result);
    return status;
}

static bool is_original_server(const Resolver *resolver, const PGresult *server_state)
{
    const TransactionIdentity *identity = resolver->identity;

    return pgt_is_true(server_state, COLUMN_IS_SAME_POSTMASTER) ||
           (*identity->cluster &&
            run_boolean_query(resolver, is_restarted_server_sql,
                              PGTANGLE_VALUES(identity->cluster, identity->transaction_start_time)));
}

static CommitStatus query_commit_status(const Resolver *resolver)
{
    const TransactionIdentity *identity = resolver->identity;
    CommitStatus status = STATUS_PENDING;

    /* Behind a pooler, one transaction keeps all queries on one backend. */
    PQclear(pgt_run_command(resolver->conn, "BEGIN ISOLATION LEVEL READ COMMITTED", resolver->deadline));
    PGresult *server_state =
        run_query(resolver, server_state_sql,
                  PGTANGLE_VALUES(identity->server_start_time, identity->transaction_start_time));
    /* A standby may not have received the commit yet. */
    if (pgt_has_value(server_state, COLUMN_IS_STANDBY, "f"))
        status = is_original_server(resolver, server_state) ? query_transaction_status(resolver, server_state)
                                                            : STATUS_OTHER_SERVER;
    PQclear(server_state);
    PQclear(pgt_run_command(resolver->conn, "ROLLBACK", resolver->deadline));
    return status;
}

static PgtangleResult make_status_result(CommitStatus status, const char *xid)
{
    static const char *const unknown_reasons[] = {
        [STATUS_PENDING] = "the server did not report its status within timeout_ms",
        [STATUS_SERVER_RESTARTED] = "the server has restarted since and may have reused that id",
        [STATUS_OTHER_SERVER] = "the server has restarted or been replaced, so that id is not valid",
        [STATUS_NOT_REPLICATED] = "it committed locally, but no synchronous standby is known to have it",
    };
    char message[320];

    if (status == STATUS_COMMITTED)
        return pgt_make_result(PGTANGLE_COMMITTED, nullptr, nullptr);
    if (status == STATUS_ABORTED)
        return pgt_make_result(PGTANGLE_FAILED, SQLSTATE_CONNECTION_FAILURE,
                               "the connection was lost during COMMIT, and the server reports that the "
                               "transaction did not commit");
    snprintf(message, sizeof message,
             "the connection was lost during the COMMIT of transaction %s, and %s; check for its writes "
             "before you run it again",
             xid, unknown_reasons[status]);
    return pgt_make_result(PGTANGLE_UNKNOWN, SQLSTATE_RESOLUTION_UNKNOWN, message);
}

PgtangleResult pgt_resolve_commit_status(PGconn *lost_conn, const TransactionIdentity *identity,
                                         Microseconds deadline)
{
    Resolver resolver = {.identity = identity, .deadline = deadline};
    CommitStatus status = STATUS_PENDING;

    assert(*identity->xid);
    for (Microseconds interval = MIN_POLL_INTERVAL; pgt_get_time() < deadline;
         interval = MIN(interval * 2, MAX_POLL_INTERVAL)) {
        if (PQstatus(resolver.conn) != CONNECTION_OK) {
            PQfinish(resolver.conn);
            resolver.conn = pgt_open_secondary_connection(lost_conn, deadline);
        }
        if (resolver.conn)
            status = query_commit_status(&resolver);
        if (status != STATUS_PENDING)
            break;
        pgt_sleep(interval, deadline);
    }
    PQfinish(resolver.conn);
    return make_status_result(status, identity->xid);
}
