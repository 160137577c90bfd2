/* The data that a migration may leave when traffic commits between its commits. See "Migrations" in
 * README.md. */
#pragma once

#include "engine/oracle/oracle_private.h"

/* Returns true if some actor commits writes during a migration of several transactions, or both before and
 * after any migration. No serial order has those intermediate states, but an online migration must support
 * them. */
bool trace_has_writes_across_migration(const Trace *trace, const Scenario *scenario);

/* Sets *is_matched if, for some order of the traffic's `iterations` under one of `conditions`
 * (SerialConditions), each cell of `trace` has the value that it gets when the migration runs uninterrupted
 * at some position of that order. */
[[nodiscard]] bool oracle_match_migrated_cells(Oracle *oracle, const Trace *trace,
                                               const Iterations *iterations, const GArray *conditions,
                                               bool *is_matched, GError **error);
