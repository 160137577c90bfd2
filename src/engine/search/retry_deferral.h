/* Decides whether a retry may be deferred until all other actors have finished.
 *
 * An aborted attempt has no lasting effect. So a run with retries ends like a run without the aborted
 * attempts, in which those actors merely start later, and that run is tried anyway. Only running out of
 * attempts needs the retries to overlap. Each 40001 requires another actor's commit, so with more attempts
 * than such commits no actor runs out. */
#pragma once

#include "engine/trace/trace.h"

/* Starts zeroed. */
typedef struct {
    int commit_counts[MAX_ACTORS]; /* the maximum in one run */
    bool has_retry;
    bool has_persistent_effect; /* a deadlock, a possible fault, or something that an aborted attempt does not
                                undo */
} RetryDeferral;

void retry_deferral_learn(RetryDeferral *deferral, const Trace *trace);
bool retry_deferral_is_safe(const RetryDeferral *deferral, int actor_count, int max_attempts);
