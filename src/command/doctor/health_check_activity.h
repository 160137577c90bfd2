/* Checks of the server's deadlock counters and open transactions. Each appends to `results`. */
#pragma once

#include "command/doctor/health_check.h"
#include "command/doctor/settings.h"
#include "command/locks/analysis/lock_analysis.h"

void health_check_deadlocks(GPtrArray *results, const Settings *settings);

/* Reports transactions that have been open for `age_threshold_seconds`, or idle or prepared for a fifth of
 * that. */
void health_check_transactions(GPtrArray *results, const LockAnalysis *analysis,
                               double age_threshold_seconds);
