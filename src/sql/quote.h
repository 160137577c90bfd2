/* Quotes text for use in SQL. The caller owns every returned string. */
#pragma once

/* Returns a string literal that has the same value under either setting of standard_conforming_strings, or
 * the keyword NULL if `text` is NULL. */
[[nodiscard]] char *sql_quote_literal(const char *text);

[[nodiscard]] char *sql_quote_name(const char *name);
