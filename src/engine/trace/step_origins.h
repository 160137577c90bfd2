/* Decides how reports identify the code and the connection that sent each step of a program. */
#pragma once

#include "engine/trace/trace.h"

/* Sets `frame`, `location` and `connection_number` of the steps of a finished run. */
void trace_assign_frames_and_connection_numbers(Trace *trace);
