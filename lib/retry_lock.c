#include "retry_lock.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "result.h"
#include "round_trip.h"

/* The first of the lock's two keys, "pgta" in ASCII. Two-key advisory locks never collide with the one-key
 * locks of pgtangle_lock_names. */
#define LOCK_CLASS "1885828193"
constexpr Microseconds MAX_LOCK_WAIT = 5 * SECOND;

/* The number of escalated locks, by key modulo SLOT_COUNT. A collision only costs an extra round trip. */
constexpr int SLOT_COUNT = 256;
static atomic_int escalation_counts[SLOT_COUNT];

RetryLock pgt_make_retry_lock(const char *name)
{
    uint32_t hash = 2166136261U; /* FNV-1a */

    for (; name && *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return (RetryLock){.key = (int32_t)(hash >> 1)};
}

/* Calls the advisory lock function `function` with a lock_timeout. The caller clears the result. */
static PGresult *request_lock(const RetryLock *lock, PGconn *conn, const char *function,
                              const char *where_clause, Microseconds deadline)
{
    Microseconds half_remaining = (deadline - pgt_get_time()) / 2;
    int timeout_ms = (int)MAX(MIN(half_remaining, MAX_LOCK_WAIT) / MILLISECOND, 1);
    char sql[256];

    snprintf(sql, sizeof sql,
             "SELECT pg_catalog.set_config('lock_timeout', '%d', true), pg_catalog.%s(" LOCK_CLASS ", %d)%s",
             timeout_ms, function, lock->key, where_clause);
    return pgt_run_command(conn, sql, deadline);
}

/* Unless the lock is known to be held, checks pg_locks, because unlocking a lock that is not held raises a
 * warning. */
static void send_unlock(const RetryLock *lock, PGconn *conn, Microseconds deadline)
{
    char sql[320];
    int length =
        snprintf(sql, sizeof sql, "SELECT pg_catalog.pg_advisory_unlock(" LOCK_CLASS ", %d)", lock->key);

    if (!lock->is_held)
        snprintf(sql + length, sizeof sql - length,
                 " FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND classid = " LOCK_CLASS
                 " AND objid = %d AND objsubid = 2 AND pid = pg_catalog.pg_backend_pid()",
                 lock->key);
    PGresult *result = pgt_run_command(conn, sql, pgt_get_cleanup_deadline(deadline));
    if (!pgt_is_success(result) && lock->is_held)
        pgt_disconnect(conn); /* otherwise the lock stays held until the session ends */
    PQclear(result);
}

void pgt_retry_lock_acquire(RetryLock *lock, PGconn *conn, Microseconds deadline)
{
    char where_clause[64];

    assert(!lock->is_held);
    if (lock->is_behind_pooler)
        return;
    /* A pooler reports a process id at login that is not the backend's. */
    snprintf(where_clause, sizeof where_clause, " WHERE pg_catalog.pg_backend_pid() = %d",
             PQbackendPID(conn));
    PGresult *result = request_lock(lock, conn, "pg_advisory_lock", where_clause, deadline);
    if (pgt_is_success(result)) {
        lock->is_held = PQntuples(result) == 1;
        lock->is_behind_pooler = !lock->is_held;
    } else {
        send_unlock(lock, conn, deadline); /* the timeout can fire just after the lock was granted */
    }
    PQclear(result);
}

void pgt_retry_lock_escalate(RetryLock *lock)
{
    assert(lock->is_held);
    if (!lock->is_escalated)
        escalation_counts[lock->key % SLOT_COUNT]++;
    lock->is_escalated = true;
}

bool pgt_retry_lock_is_escalated(const RetryLock *lock)
{
    return escalation_counts[lock->key % SLOT_COUNT] > 0;
}

void pgt_retry_lock_wait_for_holder(const RetryLock *lock, PGconn *conn, Microseconds deadline)
{
    PQclear(request_lock(lock, conn, "pg_advisory_xact_lock_shared", "", deadline));
}

void pgt_retry_lock_release(RetryLock *lock, PGconn *conn, Microseconds deadline)
{
    if (lock->is_escalated)
        escalation_counts[lock->key % SLOT_COUNT]--;
    if (lock->is_held)
        send_unlock(lock, conn, deadline);
    lock->is_held = lock->is_escalated = false;
}
