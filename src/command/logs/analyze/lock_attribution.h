/* Infers which of a holder's earlier statements acquired a lock. This is a heuristic, because it has the
 * SQL but not the schema. */
#pragma once

#include "command/logs/analyze/transaction.h"

/* Sets the acquired_* members of `edge`. `holder_wait` is the edge on which the holder itself waits; `holder`
 * and `waiter` are the two transactions. All three may be nullptr. */
void lock_attribution_apply(WaitEdge *edge, const WaitEdge *holder_wait, const Transaction *holder,
                            const Transaction *waiter);
