/* Adds the actor "migration" to a scenario. */
#pragma once

#include "scenario/scenario.h"

/* Appends the actor for --migration or --migration-command, if `flags` has one of them. Call it after all
 * other actors have been added. */
[[nodiscard]] bool scenario_add_migration(Scenario *scenario, const ScenarioFlags *flags, GError **error);
