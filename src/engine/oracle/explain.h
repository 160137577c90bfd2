/* Explains a finding from the observations in its trace. It sends nothing to the server. */
#pragma once

#include "engine/oracle/finding.h"
#include "engine/oracle/serial_comparison.h"
#include "scenario/scenario.h"

/* Sets the finding's title, cause, advice, evidence, SQLSTATE and invariant name, and for a deadlock its
 * graph and cycle. The caller has set `violation`, `trace` and `last_move`. If the run lacked
 * RunOptions.records_details, rows have no keys. `comparison` is the serial run to compare with, or nullptr;
 * no pointer into it is kept.
 */
void explain_finding(Finding *finding, const Scenario *scenario, const SerialComparison *comparison);
