/* The retry lock, which the public options call a "turn", serializes transactions that fail repeatedly. It is
 * a session advisory lock, acquired before BEGIN so that the snapshot is taken after the wait. If its holder
 * still has conflicts, it escalates: new transactions of this process then wait for the lock too.
 *
 * The functions that take `conn` must be called outside a transaction. */
#pragma once

#include <libpq-fe.h>

#include "clock.h"

typedef struct {
    int32_t key;
    bool is_held;
    bool is_escalated;
    bool is_behind_pooler; /* the lock is never acquired then: it could remain on another client's backend */
} RetryLock;

/* Returns the lock for `name`, not yet held. nullptr is the same as "". */
RetryLock pgt_make_retry_lock(const char *name);

/* Sets `is_held` on success. The wait has a timeout, because the holder may be blocked. */
void pgt_retry_lock_acquire(RetryLock *lock, PGconn *conn, Microseconds deadline);

/* Makes pgt_retry_lock_is_escalated true until `lock`, which must be held, is released. */
void pgt_retry_lock_escalate(RetryLock *lock);

/* Returns true if any transaction of this process has escalated a lock of this name. */
bool pgt_retry_lock_is_escalated(const RetryLock *lock);

/* Waits, with a timeout, for the transactions that now hold the lock or are queued for it. */
void pgt_retry_lock_wait_for_holder(const RetryLock *lock, PGconn *conn, Microseconds deadline);

/* Does nothing unless the lock is held. */
void pgt_retry_lock_release(RetryLock *lock, PGconn *conn, Microseconds deadline);
