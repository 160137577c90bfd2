/* The analysis of a PL/pgSQL routine's variables that intercept_routine.c uses. */
#pragma once

#include "observer.h"

#include "plpgsql.h"

/* Returns true if `name`, in any letter case, is a whole identifier at `position` of `text`. */
bool is_identifier_at(const char *text, const char *position, const char *name);

/* Returns true if the datum `number` of a running routine only bounds or delays a waiting loop. An integer
 * within 1 of its limit does not count, so that the last iterations have pause points. */
bool is_ignorable_wait_counter(const PLpgSQL_execstate *state, int number);
