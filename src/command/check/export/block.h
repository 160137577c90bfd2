/* Rewrites SQL for a block of a .spec file, which ends at the first "}" and cannot contain COPY data. */
#pragma once

#include <glib.h>

#include "scenario/source_location.h"

/* Returns `sql` without any "}" or control character: strings and identifiers that contain one are escaped,
 * and such comments are removed. If `is_single_line` is true, the same applies to newlines. The caller owns
 * the result. Returns nullptr and sets `error` if a token cannot be escaped. */
[[nodiscard]] char *block_escape_sql(const char *sql, bool is_single_line, SourceLocation location,
                                     GError **error);

/* Returns an INSERT that is equivalent to the COPY ... FROM stdin in `sql` with `rows`, or "" if there are no
 * rows. The caller owns it. Returns nullptr and sets `error` if the COPY has options. */
[[nodiscard]] char *block_convert_copy_to_insert(const char *sql, const char *rows, SourceLocation location,
                                                 GError **error);
