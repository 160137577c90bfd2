/* Distinguishes the methods of one file that have the same name. */
#pragma once

#include "engine/trace/call_stack.h"

/* Returns "Class.function" if the indentation of the source file puts `frame` inside a class, and else the
 * name of its function. The caller owns the result. */
[[nodiscard]] char *source_frame_qualify_function(const SourceFrame *frame);
