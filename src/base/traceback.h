/* Shortens the tracebacks in a program's output. */
#pragma once

#include <glib.h>

/* Returns `output` sanitized, without the frames of libraries and runtimes in the tracebacks of Python,
 * Node.js, Ruby and Java. The application's frames and the error messages stay. If more than `max_lines`
 * lines remain, the middle ones are replaced by their count. The caller owns the result, which has no final
 * newline. */
[[nodiscard]] char *traceback_shorten(const char *output, guint max_lines);
