/* Finds SQL statements inside other text, such as an exception's message or an application's log line. A
 * statement starts where the text matches a statement's leading keywords, and ends at the first token that
 * cannot continue it. No framework's format is assumed. */
#pragma once

#include "command/logs/input/slice.h"

/* Returns the start of the first statement in `text`, or nullptr. */
const char *embedded_sql_find_start(Slice text);

/* Returns the statement at `start`, a result of embedded_sql_find_start() for `*text`, and advances `text`
 * past it. The caller owns the result. It ends in " ..." if the statement is incomplete. Values that were
 * interpolated without quotes are quoted, so that masking recognizes them. */
[[nodiscard]] char *embedded_sql_consume(Slice *text, const char *start);
