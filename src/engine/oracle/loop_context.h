/* Examines what an actor does before, between and after the iterations of its loop. */
#pragma once

#include "engine/oracle/iterations.h"

/* Returns true if the actor's statements outside the iterations make them parts of one operation, which a
 * serial order must not split. `head` and `last_head` are the first statements of the first and of the last
 * iteration. */
bool loop_context_joins_iterations(const Trace *trace, LoopHead loop, const Step *head,
                                   const Step *last_head);

/* Returns true if `step` reads what an actor that does not run the loop writes, or writes what such an actor
 * reads. */
bool loop_context_has_outside_conflict(const Trace *trace, LoopHead loop, const Step *step);
