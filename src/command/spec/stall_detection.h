/* Applies stall detection (command/common/stall.h) to the connections of a spec. If the result is uncertain
 * it reports no stall, and the step's timeout ends the wait. */
#pragma once

#include "command/spec/spec_runner.h"

/* If the run has stalled, returns a description of what blocks the busy `connection`; otherwise nullptr. The
 * caller owns the description. */
[[nodiscard]] char *spec_find_stall_blocker(SpecRunner *runner, const SpecConnection *connection);

/* Returns true if no session can produce further output: all are idle, or the run has stalled. */
bool spec_is_idle_or_stalled(SpecRunner *runner);
