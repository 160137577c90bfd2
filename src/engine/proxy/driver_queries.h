/* Recognizes the queries that client drivers and pools send for themselves: settings, pings and catalog
 * lookups. They affect no other connection, so they are neither scheduling points nor shown in reports. This
 * is a guess from the text, which the observed effects then confirm or correct. */
#pragma once

#include "engine/proxy/server_pool.h"
#include "engine/scheduler/actor_driver.h"

/* Returns true if `sql` looks like a driver's query in the connection's current state. */
bool driver_query_matches(const Sandbox *sandbox, const ConnectionState *connection, const char *sql,
                          Control control);

/* Returns true if the connection's current transaction has no statement of the application, other than BEGIN.
 */
bool transaction_has_only_driver_queries(const ConnectionState *connection);

/* Returns true if the result of `sql`, a driver's query, can depend on the schema. With `ignores_types` a
 * lookup in pg_type does not count, since drivers make it once for each connection. */
bool driver_query_reads_catalog(const char *sql, bool ignores_types);

/* Sets `schedules_catalog_reads`, and returns true, if `trace` shows for the first time that one actor reads
 * the catalog and another changes it. */
bool driver_queries_detect_catalog_race(ServerPool *pool, const Trace *trace);
