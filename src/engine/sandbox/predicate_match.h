/* Evaluates the condition of a scan on a row, on the server. */
#pragma once

#include "engine/trace/predicate.h"

/* A MatchFunction whose context is a Sandbox between two runs. The result is MATCH_UNKNOWN if the condition
 * raises an error, as a division by zero does. */
MatchResult sandbox_match_predicate(void *context, GBytes *request);
