/* Names and descriptions of locked objects. */
#pragma once

#include "command/locks/snapshot/snapshot.h"
#include "pg/connection/monitor_connection.h"

/* Sets Lock.name for the relations and objects of the connected database. Those of other databases stay
 * unnamed, because the same OID may identify a different table here. All stay unnamed if a catalog is locked.
 */
void lock_names_read(Snapshot *snapshot, MonitorConnection *connection);

/* Returns the request that best describes `wait`: the waiter's tuple lock if it waits for the transaction
 * that locked that row, otherwise `wait` itself. */
const LockRequest *lock_request_get_reported_request(const LockRequest *wait);

/* Returns the relation's name, or "relation OID", or nullptr if `lock` is not on a relation. The caller owns
 * the string. */
[[nodiscard]] char *lock_format_relation(const Lock *lock);

/* Returns, for example, "accounts", "row (0,1) of accounts" or "advisory lock 42". An advisory key is
 * application data, so without `show_values` that is "an advisory lock". The caller owns the string. */
[[nodiscard]] char *lock_describe(const Lock *lock, bool show_values);

/* Returns an advisory lock's key as the application passed it: "42" or "1, 2". The caller owns the string. */
[[nodiscard]] char *lock_format_advisory_key(const Lock *lock);

/* Returns the locking clause, such as "FOR SHARE", of a tuple lock request; nullptr for other lock types. */
const char *lock_request_get_row_clause(const LockRequest *request);
