/* Coalesces the events of a long step that are independent of other actors. See "Long statements" in
 * ../dpor/README.md. */
#pragma once

#include "engine/trace/event.h"

/* If the run has long steps, adds the locks that two actors use in it to `shared_locks`. Then removes those
 * steps' accesses to all other locks, and coalesces the adjacent events that are left without an effect on
 * other actors.
 */
void long_steps_coalesce_events(EventSequence *sequence, RelationSet *shared_locks);
