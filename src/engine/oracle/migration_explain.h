/* Explains the findings that a migration causes. */
#pragma once

#include "engine/oracle/finding.h"
#include "engine/oracle/serial_comparison.h"

/* Sets the cause, the title, the advice and the involved steps of a finding with a MigrationCause, and
 * begins its evidence. */
void migration_explain_finding(Finding *finding, const Scenario *scenario);

/* Does the same for an anomaly in which a migration skips a row or does not see a write. Returns false, and
 * leaves `finding` as it is, for any other. `comparison` may be nullptr. */
bool migration_explain_anomaly(Finding *finding, const Scenario *scenario,
                               const SerialComparison *comparison);
