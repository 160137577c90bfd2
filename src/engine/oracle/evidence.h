/* The evidence of a finding: what is wrong with the data, the results or a program's exit status. */
#pragma once

#include "engine/oracle/finding.h"
#include "engine/oracle/serial_comparison.h"

/* Appends lines to the finding's `evidence`. `comparison` may be nullptr. */
void evidence_add(Finding *finding, const Scenario *scenario, const SerialComparison *comparison);
