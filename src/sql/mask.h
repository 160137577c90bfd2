/* Prepares an application's statement for display. Any bytes are accepted, including a statement that is
 * truncated inside a literal. Both results are NULL if `sql` is NULL; the caller owns them. */
#pragma once

#include "sql/lexer.h"

/* Returns `sql` as sql_normalize() does, with "?" also for the values that are written as identifiers, such
 * as that of SET. Everything from sql_find_ambiguous_quoting() on becomes "? ...". This is the default. */
[[nodiscard]] char *sql_mask_values(const char *sql);

/* Returns `sql` with "********" for each password or key, and otherwise unchanged. This is for --values.
 * It covers PASSWORD clauses, OPTIONS, connection strings, URIs, pgcrypto's key arguments, and columns,
 * variables and settings that are named like a secret; also inside function bodies and dynamic SQL. */
[[nodiscard]] char *sql_redact_passwords(const char *sql);

/* Returns true if the token at `index` is an identifier that holds application data outside SET: a quoted
 * notification channel or e-mail address, or a password that lacks its single quotes. */
bool sql_is_identifier_with_data(const GArray *tokens, int index);

/* Returns the position in `sql` from which literals cannot be told from identifiers, or NULL if there is
 * none. That happens if the quotes of a pasted statement were altered, or if other text follows it. */
const char *sql_find_ambiguous_quoting(const char *sql);
