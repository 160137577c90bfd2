/* Navigates the tokens of sql_tokenize() at one bracket depth. */
#pragma once

#include "sql/lexer.h"

/* Returns the next index at this depth, skipping brackets and CASE ... END. */
int sql_skip_element(const GArray *tokens, int index);

/* Returns the index of the first of `choices` at this depth in [index, end), or `end`. */
int sql_find_keyword(const GArray *tokens, int index, int end, const char *choices);
