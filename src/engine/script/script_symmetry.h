/* Finds the SQL actors of a scenario that are interchangeable. */
#pragma once

#include "engine/sandbox/sandbox.h"
#include "engine/scheduler/symmetry.h"

/* The sandbox must be restored. The caller clears *symmetry, also after a failure. */
[[nodiscard]] bool script_find_symmetry(Sandbox *sandbox, Symmetry *symmetry, GError **error);
