/* Finds assignments to configuration parameters. Unlike other values, theirs may be written as identifiers:
 * SET app.email = "ana@example.com". */
#pragma once

#include "sql/lexer.h"

/* Half-open ranges of token indexes. The name is dotted ("app.email") or a keyword (ROLE, TIME ZONE). */
typedef struct {
    int name_start;
    int name_end;
    int value_start;
    int value_end;
} SqlSetting;

/* Returns a SqlSetting for each SET statement in `tokens` (from sql_tokenize()) and each SET clause of ALTER
 * SYSTEM, ROLE, DATABASE and of a function, in order. The caller owns the array. */
[[nodiscard]] GArray *sql_find_settings(const GArray *tokens);
