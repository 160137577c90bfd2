/* Lists the serial runs that a run with faults may equal. None of them has a fault: an actor that had one
 * runs once, or never, or for a loop only in whole iterations. */
#pragma once

#include "engine/oracle/exclusions.h"
#include "engine/oracle/serial_runs.h"

/* Merges the iterations of each of trace->faulted_actors that has no loop without a fault: they are its
 * retries. Returns false if a serial run fails. */
[[nodiscard]] bool fault_references_merge_retries(SerialRunCache *cache, const Trace *trace, int actor_count,
                                                  Iterations *iterations, GError **error);

/* Returns an array of ExclusionSet, likeliest first, that extend `exclusions` by each choice for each of
 * trace->faulted_actors. Without such actors, it has one copy of `exclusions`. The caller owns the array,
 * which clears its elements. Returns nullptr if a serial run fails. */
[[nodiscard]] GArray *fault_references_list(SerialRunCache *cache, const Trace *trace, int actor_count,
                                            const ExclusionSet *exclusions, GError **error);
