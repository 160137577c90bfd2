/* Explains the findings of runs with faults. */
#pragma once

#include "engine/oracle/race.h"

/* Returns the static name of what a fault did to the actor's work, or race->cause if the trace has no fault
 * or if the race describes it better. */
const char *fault_find_cause(const Trace *trace, const Race *race);

/* Names the faults in the finding's title, and replaces its advice if fault_find_cause() chose its cause. */
void fault_explain_finding(Finding *finding, const Scenario *scenario);
