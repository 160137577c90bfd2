/* Prints what a connection has received, in isolationtester's format. */
#pragma once

#include "command/spec/spec_runner.h"

/* Prints the queued notices that arrived before the request's result number `result_index`. */
void transcript_print_notices(const SpecRunner *runner, SpecConnection *connection, guint result_index);

/* Prints the remaining output of a completed step: results, errors, notices and notifications. */
void transcript_print_step(const SpecRunner *runner, SpecConnection *connection);

/* Prints the notices and the last result of a completed setup or teardown. If it failed, returns the error
 * message instead of printing it; the caller owns the message. */
[[nodiscard]] char *transcript_print_block(const SpecRunner *runner, SpecConnection *connection);
