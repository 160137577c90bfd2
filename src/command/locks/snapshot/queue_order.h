/* pg_locks does not report the order of a wait queue. It is the arrival order, with two exceptions: a backend
 * that already holds the lock goes ahead of the waiters that it blocks, and the deadlock detector may reorder
 * the queue. The first is derived from the snapshot. For the second, and for equal timestamps,
 * pg_blocking_pids() is called. */
#pragma once

#include "command/locks/snapshot/snapshot.h"
#include "pg/connection/monitor_connection.h"

/* Merges parallel workers into their leaders, sorts each wait queue, and sorts each lock's holders by
 * transaction start time. */
void queue_order_resolve(Snapshot *snapshot, MonitorConnection *connection);
