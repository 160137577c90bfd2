/* Reads a snapshot from a server. */
#pragma once

#include "command/locks/snapshot/snapshot.h"
#include "pg/connection/monitor_connection.h"

/* Reads only catalogs and statistics views, so it locks no user table. Returns nullptr and sets `error` on
 * failure. The caller owns the snapshot. */
[[nodiscard]] Snapshot *snapshot_read(MonitorConnection *connection, GError **error);
