/* Decides whether an actor has stopped because of a failed lock attempt. */
#pragma once

#include "engine/trace/trace.h"

/* `operations` are those of one iteration. Returns true if a try-lock (including NOWAIT and SKIP LOCKED) at
 * or after index `start` found its lock held, and the actor then used no state that another actor may have
 * changed without a row write. One that succeeds at a later attempt is equivalent to a wait, so it does not
 * count. */
bool try_lock_ends_work(const Trace *trace, const GPtrArray *operations, guint start);
