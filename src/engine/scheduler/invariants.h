/* Evaluates a scenario's invariants after a run. */
#pragma once

#include "engine/sandbox/sandbox.h"
#include "engine/trace/trace.h"

/* Returns the query of each invariant, with its variables replaced. The caller owns the array. */
[[nodiscard]] GPtrArray *invariants_get_sql(const Sandbox *sandbox);

/* Fills trace->invariants. Fails for an invariant that is no query of one boolean. */
[[nodiscard]] bool invariants_check(Sandbox *sandbox, const GPtrArray *statements, Trace *trace,
                                    GError **error);
