/* Formats backends and their waits as text. `nodes` is a non-empty array of BlockingTreeNode. The caller owns
 * each returned string, and must escape its control characters before printing it. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"

/* Returns "pid 7", "pids 7, 8, 9 and 3 more" or "prepared transaction 'x'". */
[[nodiscard]] char *locks_format_backend_ids(const GPtrArray *nodes);

/* Returns the pids, state, transaction age, user, database and application of one backend group. */
[[nodiscard]] char *locks_format_backends(const LockAnalysis *analysis, const GPtrArray *nodes);

/* Returns the lock that a backend group waits for and the duration; for roots, the lock that they hold and
 * the number of backends blocked. */
[[nodiscard]] char *locks_format_lock(const LockAnalysis *analysis, const GPtrArray *nodes);
