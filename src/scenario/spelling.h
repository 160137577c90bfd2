/* Detects misspelled keywords. */
#pragma once

#include <stddef.h>

/* Returns true if at most `max_distance` insertions, deletions, substitutions or transpositions turn `actual`
 * into `expected`, ignoring case. */
bool spelling_is_within_distance(const char *actual, const char *expected, int max_distance);

/* Returns a copy of `text` with a space for each no-break space. The caller owns it. */
[[nodiscard]] char *spelling_replace_no_break_spaces(const char *text, size_t length);
