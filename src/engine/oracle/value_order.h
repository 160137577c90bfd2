/* Detects actors that depend on the order of their sequence values and times, such as one that selects the
 * row with the highest id as its own. A real serial order generates ascending values, so a run with replayed
 * values that do not ascend represents it only if their order makes no difference. */
#pragma once

#include "engine/oracle/serial_runs.h"
#include "engine/oracle/value_dependence.h"

/* Sets *is_relevant if `run` would write other data with ascending values, apart from those values
 * themselves. It may need up to six more serial runs. `has_rollover` is true if the search has a
 * ClockRollover. */
[[nodiscard]] bool value_order_test_run(SerialRunCache *cache, const SerialRun *run, bool includes_times,
                                        bool has_rollover, bool *is_relevant, GError **error);
