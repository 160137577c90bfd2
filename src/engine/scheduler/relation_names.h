/* Names the relations of a trace that the module could not name, since it saw only their locks. */
#pragma once

#include "engine/sandbox/sandbox.h"
#include "engine/trace/trace.h"

/* Adds the missing names of those relations that exist in the sandbox's current state. */
[[nodiscard]] bool relation_names_complete(Sandbox *sandbox, Trace *trace, GError **error);
