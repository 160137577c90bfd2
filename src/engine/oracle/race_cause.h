/* Refines the cause of a race with evidence that its reads and writes do not show: catalog changes, lock
 * requests, and the order in which values were generated. */
#pragma once

#include "engine/oracle/race.h"

/* Updates `race`, which is the result of race_classify() for the same trace and violation. `is_next_number`
 * says that the actors compute a conflicting key, as with max(number) + 1. */
void race_refine_cause(Race *race, const Trace *trace, const Violation *violation, bool is_next_number);
