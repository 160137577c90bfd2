/* Parallel workers share their leader's locks, so a leader and its workers count as one backend. */
#pragma once

#include "command/locks/snapshot/blocking_pids.h"

/* Reassigns each worker's lock requests to its leader. If the role cannot see pg_stat_activity.leader_pid,
 * the leader is inferred from `blocking_pids` and confirmed by a second query on `connection`. */
void parallel_workers_merge(Snapshot *snapshot, const BlockingPids *blocking_pids,
                            MonitorConnection *connection);
