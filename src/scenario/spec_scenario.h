/* Converts a .spec file to a scenario. */
#pragma once

#include "scenario/scenario.h"

/* Adds the setup, sessions, invariants and permutations of the file at `path`, which must outlive `scenario`.
 * `text` replaces its contents unless it is nullptr. Markers and the final teardown are omitted: they affect
 * only isolationtester's output and database. */
[[nodiscard]] bool spec_scenario_read(Scenario *scenario, const char *path, const char *text, GError **error);
