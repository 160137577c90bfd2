/* The retry policy as pgtangle_run uses it. Unlike the public pgtangle_retry_* functions, these take a
 * caller-allocated state and a complete PgtangleResult. */
#pragma once

#include "clock.h"
#include "pgtangle.h"
#include "retry_lock.h"

struct PgtangleRetry {
    PGconn *conn;
    PgtangleOptions options; /* with the defaults applied */
    Microseconds start_time, deadline;
    PgtangleResult result; /* of the latest attempt */
    uint64_t random_state;
    RetryLock lock;
    bool has_used_retry_lock;
    int conflicts_with_lock; /* since the lock was last acquired */
};

/* Initializes `retry`. The caller must end it with pgt_retry_finish. */
void pgt_retry_start(PgtangleRetry *retry, PGconn *conn, const PgtangleOptions *options);

/* Records `attempt` and rolls back an open transaction. Returns true, after waiting, if another attempt
 * should run. */
[[nodiscard]] bool pgt_retry_again(PgtangleRetry *retry, const PgtangleResult *attempt);

/* Releases the retry lock, updates the counters and returns the final result. */
PgtangleResult pgt_retry_finish(PgtangleRetry *retry);
