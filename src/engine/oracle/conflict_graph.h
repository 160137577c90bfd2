/* Proves from a run's operations that it equals a serial order, so that no serial run is needed. */
#pragma once

#include "engine/oracle/iterations.h"

/* Returns true if every use of shared data was observed, and the conflicts between the iterations have no
 * cycle. With `orders_values`, using one sequence or reading the clock is a conflict too. False says nothing
 * about the outcome. */
bool conflict_graph_is_acyclic(const Trace *trace, const Iterations *iterations, bool orders_values);
