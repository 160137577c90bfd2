/* Converts the observed waits of a trace to the edges of a wait graph. */
#pragma once

#include "engine/oracle/finding.h"
#include "engine/trace/held_locks.h"

/* One wait of a step for one actor. */
typedef struct {
    const Step *waiter;
    const LockWait *wait;
    int holder;                 /* an actor */
    int position;               /* the Moment.position at which the holder's locks are examined */
    const Step *waiting_holder; /* the step in which the holder waits in turn, or nullptr */
} ObservedWait;

/* Returns the ObservedWait of each member of the deadlock of `victim`, in the order of the cycle. The caller
 * owns the array. */
[[nodiscard]] GArray *deadlock_get_waits(const Trace *trace, const Step *victim);

/* Fills in what `edge` waits for, and which statement acquired that lock; its nodes are left as they are.
 * Returns the holder's lock operation, or nullptr if none was observed. `locks` belongs to `trace`. */
const Operation *deadlock_describe_wait(WaitEdge *edge, const ObservedWait *observed, const Trace *trace,
                                        const HeldLocks *locks);

/* Sets the graph and the cycle of a FINDING_DEADLOCK. */
void deadlock_build_cycle(Finding *finding, const Scenario *scenario);
