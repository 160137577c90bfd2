/* Describes where in a statement an actor is paused. */
#pragma once

#include "engine/trace/trace.h"

/* Returns text such as "paused: holds row seats(id=1), about to lock row seats(id=2)" for an ENTRY_PAUSED of
 * `trace`. The caller owns it. */
[[nodiscard]] char *timeline_format_pause(const Trace *trace, const TimelineEntry *entry);
