/* Builds a Scenario for the .sql and .spec parsers, with the validation that both formats share. The scenario
 * owns the objects that these functions return. On invalid input they return nullptr or false, and set
 * `error`. */
#pragma once

#include "scenario/scenario.h"

constexpr int SCENARIO_MAX_ATTEMPTS = 1000;

/* Adds an empty setup script. */
Script *scenario_add_setup(Scenario *scenario);

/* Adds an actor that has no script yet. */
[[nodiscard]] ScenarioActor *scenario_add_actor(Scenario *scenario, const char *name, SourceLocation location,
                                                GError **error);

/* Adds an invariant with an empty script. */
[[nodiscard]] ScenarioInvariant *scenario_add_invariant(Scenario *scenario, const char *name,
                                                        SourceLocation location, GError **error);

/* Adds an invariant whose name is its SQL, unless it exists already. */
[[nodiscard]] bool scenario_add_invariant_sql(Scenario *scenario, const char *sql, SourceLocation location,
                                              GError **error);

/* Adds the finding kinds and SQLSTATEs in `list`, which are separated by commas or whitespace. */
[[nodiscard]] bool scenario_add_allowed_findings(Scenario *scenario, const char *list,
                                                 SourceLocation location, GError **error);
