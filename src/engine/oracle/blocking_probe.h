/* Runs the schedules in which the waits that a migration's hazards predict occur. The explorer leaves them
 * out, since a wait changes no outcome. */
#pragma once

#include "engine/oracle/blocking.h"

/* The first attempt starts from the setup. Before the second, the actors outside the hazard have run. */
constexpr int BLOCKING_PROBE_ATTEMPT_COUNT = 2;

/* Returns a run with `records_details` whose schedule tries to cause the wait that `hazard` of `trace`
 * predicts. */
[[nodiscard]] Trace *blocking_probe_run(Runner *runner, const Trace *trace, const Hazard *hazard, int attempt,
                                        GError **error);
