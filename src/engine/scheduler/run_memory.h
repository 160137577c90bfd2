/* Prepares the module's shared memory for a run, and ends the observation afterwards. */
#pragma once

#include "engine/scheduler/runner.h"

[[nodiscard]] bool run_memory_begin(Sandbox *sandbox, const RunOptions *options, const Tracking *tracking,
                                    GError **error);

/* Stops observing the backends that are not suspended, and adds to `required_tracking` what only the shared
 * memory shows. */
void run_memory_end(Sandbox *sandbox, Tracking *required_tracking);

/* Observes the control connection, so that invariants see the logical clock and their scans are logged.
 * Returns its slot, which the caller must detach. */
ObserverSlot *run_memory_observe_control(Sandbox *sandbox);
