/* Results of pg_blocking_pids() for a few backends. Each call locks the whole lock manager while it copies a
 * wait queue, so it is called only where pg_locks is ambiguous, and within a budget. */
#pragma once

#include "command/locks/snapshot/snapshot.h"
#include "pg/connection/monitor_connection.h"

typedef struct BlockingPids BlockingPids;

/* Queries the server. If the query fails, the result is empty and the queues keep their arrival order. The
 * caller owns the result, which must not outlive `snapshot`. */
[[nodiscard]] BlockingPids *blocking_pids_fetch(const Snapshot *snapshot, MonitorConnection *connection);
void blocking_pids_free(BlockingPids *blocking_pids);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockingPids, blocking_pids_free)

/* Returns the set of Backend that block `pid`, without prepared transactions. Returns nullptr if `pid` was
 * not queried, or if its transaction or wait has changed since the snapshot. `blocking_pids` owns the set. */
GHashTable *blocking_pids_get_blockers(const BlockingPids *blocking_pids, int pid);

/* Returns true if every holder and waiter of `lock` was unchanged after pg_blocking_pids() was called. */
bool blocking_pids_is_valid_for_lock(const BlockingPids *blocking_pids, const Lock *lock);
