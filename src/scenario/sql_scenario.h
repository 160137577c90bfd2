/* Parses a .sql scenario, whose directives are comments. */
#pragma once

#include "scenario/scenario.h"

/* Adds the setup, actors and invariants of the file at `path`, or of `text` unless it is nullptr. If
 * `is_setup_file` is true, as for a migration, a comment with an unknown "@word" is not an error. */
[[nodiscard]] bool sql_scenario_read(Scenario *scenario, const char *path, const char *text,
                                     bool is_setup_file, GError **error);
