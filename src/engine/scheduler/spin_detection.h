/* Detects a program that repeats a statement until another actor has acted. Unless it is preempted, that
 * actor never moves. */
#pragma once

#include "engine/scheduler/actor_driver.h"

/* Returns true if `request` repeats a statement that has had the same result, and no effect, several times in
 * a row. */
bool actor_is_spinning(const Trace *trace, int actor, const Request *request);
