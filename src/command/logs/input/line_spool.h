/* Stores lines in an unlinked temporary file, and returns them in the same or the opposite order. */
#pragma once

#include "command/logs/input/slice.h"

typedef struct LineSpool LineSpool;

/* Returns true if `line`, which has no line ending, must stay after the line before it. */
typedef bool ContinuationTest(Slice line, const void *data);

[[nodiscard]] LineSpool *line_spool_new(GError **error);
void line_spool_free(LineSpool *spool);

void line_spool_append(LineSpool *spool, Slice bytes);

/* Ends the writing. Returns false and sets `error` if the file could not be written; the spool is then empty.
 */
[[nodiscard]] bool line_spool_finish(LineSpool *spool, GError **error);

/* Returns all lines. Valid from line_spool_finish() until the first line_spool_read(). */
Slice line_spool_get_lines(const LineSpool *spool);

/* Makes line_spool_read() start with the last line. `is_continuation` may be nullptr; `data` must outlive
 * `spool`. */
void line_spool_reverse(LineSpool *spool, ContinuationTest *is_continuation, const void *data);

/* Copies up to `capacity` bytes to `buffer`. Returns their number, or 0 at the end. */
size_t line_spool_read(LineSpool *spool, char *buffer, size_t capacity);
