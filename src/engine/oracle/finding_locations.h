/* The application's code that takes part in a finding. */
#pragma once

#include "engine/oracle/finding.h"

/* Returns the steps that take part in `finding`, in order. Without a known pattern, those are all that write
 * or lock. The caller owns the array. */
[[nodiscard]] GPtrArray *finding_list_steps(const Finding *finding);

/* Returns the distinct SourceFrames of the statements that take part in `finding`: first the one that each
 * statement is shown with, then the others of their stacks. `function` is nullptr for a line of a scenario,
 * or one from a SQL comment. The caller owns the array; the strings live as long as the scenario. */
[[nodiscard]] GArray *finding_list_locations(const Finding *finding);

/* Appends to the evidence the call stacks of those statements, if they have any. */
void finding_add_call_stacks(Finding *finding, const Scenario *scenario);
