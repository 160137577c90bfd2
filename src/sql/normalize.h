/* Normalizes a statement for comparison. To display one, use sql/mask.h. */
#pragma once

#include "sql/lexer.h"

/* Returns `sql` on one line, without comments or a final semicolon, with "?" for each literal and
 * parameter, and one "?" for a list of them. The caller owns it. */
[[nodiscard]] char *sql_normalize(const char *sql);

/* Does the same for the result of sql_tokenize(). */
[[nodiscard]] char *sql_normalize_tokens(const GArray *tokens);
