/* Builds SQL and array literals with quoted names and values. An invalid argument or a failed allocation
 * fails the attempt, after which no statement is sent, so callers need not check for errors. */
#pragma once

#include <stdio.h>

#include "pgtangle.h"

/* Initialize it with {.tx = tx}. Do not move it between the first append and pgt_sql_finish. */
typedef struct {
    PgtangleTx *tx;
    FILE *stream;
    char *text;
    size_t size;
} SqlBuilder;

[[gnu::format(printf, 2, 3)]] void pgt_sql_append(SqlBuilder *builder, const char *format, ...);
void pgt_sql_append_identifier(SqlBuilder *builder, const char *name);
void pgt_sql_append_table(SqlBuilder *builder, const PgtangleTable *table);

/* Appends the key columns, separated by commas, each between `prefix` and `suffix`. */
void pgt_sql_append_each_key(SqlBuilder *builder, const PgtangleTable *table, const char *prefix,
                             const char *suffix);

/* Appends the key columns, separated by commas. */
void pgt_sql_append_key(SqlBuilder *builder, const PgtangleTable *table);

/* Appends `value` in double quotes, as an element of an array literal. */
void pgt_sql_append_array_element(SqlBuilder *builder, const char *value);

/* Returns the text, which the attempt owns, or nullptr if the attempt has failed. */
[[nodiscard]] const char *pgt_sql_finish(SqlBuilder *builder);

/* Returns, as pgt_sql_finish does, an array literal of values[0], values[stride] and so on below `count`. A
 * nullptr among them fails the attempt. */
[[nodiscard]] const char *pgt_build_array(PgtangleTx *tx, int count, const char *const *values, int stride);

/* Returns, as pgt_sql_finish does, the table's quoted name, with its schema if it has one. */
[[nodiscard]] const char *pgt_build_table_name(PgtangleTx *tx, const PgtangleTable *table);

/* Returns the number of key columns, or 0 if `table` or its name is nullptr. */
int pgt_count_key_columns(const PgtangleTable *table);
