/* Several transactions can hold a shared lock on one row, for example through foreign keys. A waiter waits
 * for them one at a time, and pg_locks shows only the current one. The others are recorded in the row itself,
 * which these commands must not read, so candidates are inferred from the locks on its table. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"

/* Returns the nodes that may still lock a contended row after the transactions of `ended_nodes` have ended.
 * The caller owns the array. */
[[nodiscard]] GPtrArray *shared_row_lockers_find(const LockAnalysis *analysis, const GPtrArray *ended_nodes);
