/* The statements that the policy sends depend only on the server's responses. Random numbers and the clock
 * affect only the length of a backoff, which keeps a program deterministic under `pgtangle check`. */
#include "retry.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "connect.h"
#include "counters.h"
#include "result.h"
#include "round_trip.h"

constexpr int DEFAULT_TIMEOUT_MS = 30'000;
constexpr int DEFAULT_MAX_ATTEMPTS = 100;
constexpr int DEFAULT_CONFLICTS_BEFORE_LOCK = 7; /* the default of PgtangleOptions.turn_after */

/* Thresholds on the number of conflicts while the retry lock is held. Escalation (see retry_lock.h) blocks
 * the process's other transactions, so a single coincidental conflict must not trigger it. */
constexpr int CONFLICTS_BEFORE_ESCALATION = 2;
constexpr int CONFLICTS_BEFORE_BACKOFF =
    7; /* the transactions that were already running have ended by then */
constexpr int CONFLICTS_BEFORE_RELEASE = 12;

/* The backoff limits before and after DEFAULT_CONFLICTS_BEFORE_LOCK conflicts. From then on the retry lock
 * normally bounds the latency; without it, only a longer backoff reduces contention. */
constexpr int EARLY_MAX_BACKOFF_MS = 100;
constexpr int LATE_MAX_BACKOFF_MS = 500;

/* The number of transactions of this process that are in backoff. Under contention, each one that resumes
 * causes one failed attempt, so the backoff grows with this number. */
static atomic_int backoff_count;

bool pgtangle_is_retryable(const char *sqlstate)
{
    return sqlstate && (strcmp(sqlstate, SQLSTATE_SERIALIZATION_FAILURE) == 0 ||
                        strcmp(sqlstate, SQLSTATE_DEADLOCK) == 0);
}

static PgtangleOptions apply_defaults(const PgtangleOptions *overrides)
{
    PgtangleOptions options = overrides ? *overrides : (PgtangleOptions){};

    /* A negative timeout_ms has already expired, as when the caller computes it from a deadline. */
    if (options.timeout_ms == 0)
        options.timeout_ms = DEFAULT_TIMEOUT_MS;
    if (options.max_attempts <= 0)
        options.max_attempts = DEFAULT_MAX_ATTEMPTS;
    if (options.backoff_ms <= 0)
        options.backoff_ms = 1;
    if (options.turn_after <= 0)
        options.turn_after = DEFAULT_CONFLICTS_BEFORE_LOCK;
    return options;
}

static void wait_for_lock_holder_if_required(PgtangleRetry *retry)
{
    if ((retry->options.always_yield || pgt_retry_lock_is_escalated(&retry->lock)) && !retry->lock.is_held &&
        PQtransactionStatus(retry->conn) == PQTRANS_IDLE && pgt_get_time() < retry->deadline)
        pgt_retry_lock_wait_for_holder(&retry->lock, retry->conn, retry->deadline);
}

void pgt_retry_start(PgtangleRetry *retry, PGconn *conn, const PgtangleOptions *options)
{
    *retry = (PgtangleRetry){.conn = conn, .options = apply_defaults(options), .start_time = pgt_get_time()};
    retry->deadline = retry->start_time + retry->options.timeout_ms * MILLISECOND;
    retry->random_state = (uint64_t)retry->start_time ^ (uintptr_t)retry ^ (uint64_t)PQbackendPID(conn) << 32;
    retry->lock = pgt_make_retry_lock(retry->options.turn_name);
    wait_for_lock_holder_if_required(retry);
}

/* SplitMix64. Unlike rand(), it does not change the state of the program's generator. */
static uint64_t generate_random(PgtangleRetry *retry)
{
    uint64_t bits = retry->random_state += 0x9E3779B97F4A7C15U;

    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

static Microseconds compute_max_backoff(const PgtangleOptions *options, int conflict_count, int contention)
{
    int default_limit_ms =
        conflict_count > DEFAULT_CONFLICTS_BEFORE_LOCK ? LATE_MAX_BACKOFF_MS : EARLY_MAX_BACKOFF_MS;
    int limit_ms =
        options->max_backoff_ms > 0 ? options->max_backoff_ms : MAX(default_limit_ms, options->backoff_ms);
    int64_t initial_ms = MIN(options->backoff_ms * (contention + INT64_C(1)), limit_ms);

    return MIN(initial_ms << MIN(conflict_count - 1, 20), limit_ms) * MILLISECOND;
}

static void back_off(PgtangleRetry *retry, int conflict_count)
{
    int contention = backoff_count++;
    /* The holder of the retry lock ignores contention, because other transactions may be waiting for it. */
    Microseconds half_backoff =
        compute_max_backoff(&retry->options, conflict_count, retry->lock.is_held ? 0 : contention) / 2;

    pgt_sleep(half_backoff + (Microseconds)(generate_random(retry) % (uint64_t)half_backoff),
              retry->deadline);
    backoff_count--;
}

static void reconnect(PgtangleRetry *retry)
{
    pgt_retry_lock_release(&retry->lock, retry->conn, retry->deadline);
    for (int failure_count = 0;; failure_count++) {
        back_off(retry, retry->result.attempts + failure_count);
        if (pgt_get_time() >= retry->deadline || pgt_reconnect(retry->conn, retry->deadline))
            return;
    }
}

/* The holder first retries without backoff, because others wait for it. Conflicts that continue after
 * escalation have a cause that only waiting resolves, such as another transaction's slow COMMIT. */
static void handle_conflict_with_lock(PgtangleRetry *retry)
{
    int conflict_count = ++retry->conflicts_with_lock;

    if (conflict_count == CONFLICTS_BEFORE_ESCALATION) {
        pgt_retry_lock_escalate(&retry->lock);
    } else if (conflict_count == CONFLICTS_BEFORE_RELEASE) {
        pgt_retry_lock_release(&retry->lock, retry->conn, retry->deadline);
        back_off(retry, retry->result.attempts);
    } else if (conflict_count >= CONFLICTS_BEFORE_BACKOFF) {
        back_off(retry, conflict_count - CONFLICTS_BEFORE_BACKOFF + 1);
    }
}

static void handle_conflict_without_lock(PgtangleRetry *retry)
{
    if (retry->result.attempts >= retry->options.turn_after) {
        pgt_retry_lock_acquire(&retry->lock, retry->conn, retry->deadline);
        retry->has_used_retry_lock |= retry->lock.is_held;
        retry->conflicts_with_lock = 0;
    }
    if (!retry->lock.is_held)
        back_off(retry, retry->result.attempts);
}

static void wait_for_next_attempt(PgtangleRetry *retry)
{
    if (PQstatus(retry->conn) != CONNECTION_OK) {
        if (retry->options.reconnect)
            reconnect(retry);
    } else if (retry->lock.is_held) {
        handle_conflict_with_lock(retry);
    } else {
        handle_conflict_without_lock(retry);
    }
    wait_for_lock_holder_if_required(retry);
}

static bool is_attempt_retryable(const PgtangleRetry *retry, const PgtangleResult *attempt)
{
    const char *sqlstate = attempt->sqlstate;

    if (attempt->outcome != PGTANGLE_FAILED)
        return false;
    if (PQstatus(retry->conn) != CONNECTION_OK)
        return retry->options.reconnect && retry->conn;
    return pgtangle_is_retryable(sqlstate) ||
           (retry->options.retry_unique_violation && strcmp(sqlstate, SQLSTATE_UNIQUE_VIOLATION) == 0);
}

static bool is_in_transaction(const PGconn *conn)
{
    return PQtransactionStatus(conn) == PQTRANS_INTRANS || PQtransactionStatus(conn) == PQTRANS_INERROR;
}

static void roll_back(PgtangleRetry *retry)
{
    if (is_in_transaction(retry->conn))
        PQclear(pgt_run_command(retry->conn, "ROLLBACK", pgt_get_cleanup_deadline(retry->deadline)));
    if (PQtransactionStatus(retry->conn) != PQTRANS_IDLE)
        pgt_disconnect(retry->conn);
}

static double get_elapsed_seconds(Microseconds start)
{
    return (double)(pgt_get_time() - start) / SECOND;
}

bool pgt_retry_again(PgtangleRetry *retry, const PgtangleResult *attempt)
{
    PgtangleResult *result = &retry->result;
    int attempts = result->attempts + 1;

    *result = *attempt;
    result->attempts = attempts;
    bool should_retry = is_attempt_retryable(retry, attempt);
    roll_back(retry);
    result->seconds = get_elapsed_seconds(retry->start_time);
    if (retry->options.counters)
        pgt_count_error(retry->options.counters, result->sqlstate);
    if (retry->options.on_attempt)
        retry->options.on_attempt(result, retry->options.hook_data);

    if (!should_retry)
        return false;
    if (attempts >= retry->options.max_attempts) {
        result->outcome = PGTANGLE_EXHAUSTED;
        return false;
    }
    if (pgt_get_time() < retry->deadline)
        wait_for_next_attempt(retry);
    if (pgt_get_time() >= retry->deadline) {
        result->outcome = PGTANGLE_PAST_DEADLINE;
        return false;
    }
    return true;
}

PgtangleResult pgt_retry_finish(PgtangleRetry *retry)
{
    if (retry->lock.is_held)
        roll_back(retry); /* the caller may have exited its loop during an attempt */
    pgt_retry_lock_release(&retry->lock, retry->conn, retry->deadline);
    retry->result.seconds = get_elapsed_seconds(retry->start_time);
    if (retry->options.counters)
        pgt_count_transaction(retry->options.counters, &retry->result, retry->has_used_retry_lock);
    return retry->result;
}

PgtangleRetry *pgtangle_retry_start(PGconn *conn, const PgtangleOptions *options)
{
    PgtangleRetry *retry = malloc(sizeof *retry);

    if (retry)
        pgt_retry_start(retry, conn, options);
    return retry;
}

/* An error in COMMIT, unlike an error in another statement, leaves the connection idle. */
static bool has_commit_failed(const PGconn *conn)
{
    return PQtransactionStatus(conn) == PQTRANS_IDLE && *PQerrorMessage(conn);
}

/* The locks that would show a write to a foreign table are already released, so this returns true if the
 * session has used postgres_fdw at all, or if that cannot be determined. */
static bool may_have_committed_remotely(const PgtangleRetry *retry)
{
    Microseconds deadline = pgt_get_cleanup_deadline(retry->deadline);
    PGresult *schema = pgt_run_command(retry->conn,
                                       "SELECT extnamespace::pg_catalog.regnamespace FROM "
                                       "pg_catalog.pg_extension WHERE extname = 'postgres_fdw'",
                                       deadline);
    bool is_possible = !pgt_is_success(schema);

    if (PQntuples(schema) == 1) {
        char sql[512];

        snprintf(sql, sizeof sql,
                 "SELECT FROM %s.postgres_fdw_get_connections() UNION ALL SELECT FROM "
                 "pg_catalog.pg_foreign_server, pg_catalog.pg_options_to_table(srvoptions) WHERE CASE WHEN "
                 "option_name = 'keep_connections' THEN NOT option_value::boolean END",
                 PQgetvalue(schema, 0, 0));
        PGresult *connections = pgt_run_command(retry->conn, sql, deadline);
        is_possible = !pgt_is_success(connections) || PQntuples(connections) > 0;
        PQclear(connections);
    }
    PQclear(schema);
    return is_possible;
}

bool pgtangle_retry_again(PgtangleRetry *retry, PgtangleOutcome outcome, const char *sqlstate)
{
    bool has_failed = outcome != PGTANGLE_COMMITTED && outcome != PGTANGLE_ROLLED_BACK;
    PgtangleResult attempt = pgt_make_result(outcome, has_failed ? sqlstate : nullptr, nullptr);

    if ((unsigned)outcome >= PGTANGLE_OUTCOME_COUNT)
        attempt = pgt_make_result(PGTANGLE_FAILED, SQLSTATE_INVALID_PARAMETER,
                                  "pgtangle_retry_again: `outcome` is not a PgtangleOutcome");
    else if (outcome == PGTANGLE_COMMITTED && is_in_transaction(retry->conn))
        attempt = pgt_make_result(PGTANGLE_FAILED, SQLSTATE_ACTIVE_TRANSACTION,
                                  "pgtangle_retry_again: `outcome` is PGTANGLE_COMMITTED, but the "
                                  "transaction is still open; send COMMIT first");
    else if (is_attempt_retryable(retry, &attempt) && has_commit_failed(retry->conn) &&
             may_have_committed_remotely(retry))
        attempt =
            pgt_make_result(PGTANGLE_UNKNOWN, SQLSTATE_RESOLUTION_UNKNOWN,
                            "COMMIT failed locally in a session that uses postgres_fdw, so writes to foreign "
                            "tables may have committed; check for them before you run the transaction again");
    return pgt_retry_again(retry, &attempt);
}

PgtangleResult pgtangle_retry_finish(PgtangleRetry *retry)
{
    PgtangleResult result = pgt_retry_finish(retry);

    free(retry);
    return result;
}
