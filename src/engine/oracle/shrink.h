/* Makes a failing schedule simpler to read: fewer pauses, then fewer switches between actors. */
#pragma once

#include "engine/oracle/finding.h"

/* Runs `moves`. If the run fails in the same way, sets *trace, which the caller then owns, and *violation.
 * Otherwise it leaves both unchanged. */
typedef bool ShrinkTest(void *context, const GArray *moves, Trace **trace, Violation *violation,
                        GError **error);

/* Replaces the finding's trace and violation with the simplest that `max_runs` calls of `test` find. */
[[nodiscard]] bool shrink_finding(Finding *finding, int max_runs, ShrinkTest *test, void *context,
                                  GError **error);

/* Returns the index of the last move that matters to the violation. */
int shrink_get_last_move(const Trace *trace, const Violation *violation);
