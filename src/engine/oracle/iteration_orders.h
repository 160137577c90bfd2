/* Searches the orders of iterations for a serial run. See "Orders of iterations" in README.md. */
#pragma once

#include "engine/oracle/serial_runs.h"

/* The limit of serial runs for one search. */
constexpr int MAX_ITERATION_ORDERS = 720;

/* How the outcomes of the orders that were not run may differ from those of the orders that were. */
typedef enum : guint8 {
    COVERAGE_COMPLETE,
    COVERAGE_LACKS_RESULTS, /* the data of an order that was run, with other query results */
    COVERAGE_LACKS_DATA,
} OrderCoverage;

/* As serial_runs_find(), without its result. Raises *coverage if it leaves out orders. */
[[nodiscard]] bool iteration_orders_search(SerialRunCache *cache, const SerialOrder *likeliest,
                                           const SerialConditions *conditions, const SerialQuery *query,
                                           OrderCoverage *coverage, GError **error);
