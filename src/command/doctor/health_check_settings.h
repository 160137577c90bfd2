/* Checks of the server's settings. */
#pragma once

#include "command/doctor/health_check.h"
#include "command/doctor/settings.h"

/* Appends a result for each checked setting, and one for each of its overrides. */
void health_check_settings(GPtrArray *results, const Settings *settings);
