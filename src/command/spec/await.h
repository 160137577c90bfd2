/* Waits on one connection, and prints its notices as they arrive. Enforces the step timeout, and reports and
 * ends a stall: a wait that can never end. */
#pragma once

#include "command/spec/spec_runner.h"

typedef enum : guint8 {
    AWAIT_RESULT_OR_BLOCKED,       /* the first result, or a wait for another session */
    AWAIT_RESULT_OR_STILL_BLOCKED, /* the same, for a step that was blocked earlier */
    AWAIT_RESULT,                  /* the first result */
    AWAIT_COMPLETION,              /* the whole response */
} AwaitGoal;

/* Waits until the current request of `connection` reaches `goal`. Returns false if the run cannot continue.
 */
[[nodiscard]] bool spec_await(SpecRunner *runner, SpecConnection *connection, AwaitGoal goal, GError **error);

/* Returns true once the first result has arrived, which is when isolationtester considers a step complete. */
bool spec_connection_has_result(const SpecConnection *connection);
