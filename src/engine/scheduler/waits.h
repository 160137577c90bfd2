/* Reads from the server which backends are blocked, on which lock, and by whom. A wait is never inferred
 * from elapsed time. */
#pragma once

#include "pg/connection/query.h"

constexpr int WAITS_MAX_BLOCKERS = 32;

typedef struct {
    int pid;                          /* set by the caller */
    int blockers[WAITS_MAX_BLOCKERS]; /* process ids in any order; 0 for a prepared transaction */
    int blocker_count;                /* 0 if the backend is not blocked */
    char lock[128];                   /* "type mode object"; "" in a wait for a safe snapshot */
} Wait;

/* Prepares `connection` for waits_read(). Call it once for each connection. */
[[nodiscard]] bool waits_prepare(PGconn *connection, GError **error);

/* Returns true if both samples show no wait, or a wait for the same lock with the same set of blockers. */
bool waits_are_same(const Wait *a, const Wait *b);

/* Fills in each element of `waits` for its `pid`. Times out after query_get_default_timeout(). */
[[nodiscard]] bool waits_read(PGconn *connection, Wait *waits, int wait_count, GError **error);
