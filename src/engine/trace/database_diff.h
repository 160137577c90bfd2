/* The rows that a run removed from and added to each table. An updated row counts as one of each. Two runs
 * that leave equal contents have equal differences, however they got there. */
#pragma once

#include <glib.h>

typedef struct {
    const char *name; /* interned */
    guint32 type_oid;
} TableColumn;

constexpr gint8 ROW_REMOVED = -1;
constexpr gint8 ROW_ADDED = 1;

/* A table is identified by its name, and a column by its name. If a run changed a table's columns, `columns`
 * has the old and the new ones, and a row is NULL in those that it lacked. */
typedef struct {
    const char *name; /* interned; qualified only if the table is not on the search path */
    guint32 oid;
    guint column_count;
    TableColumn *columns;

    /* At least 1. The removed rows come first; the order depends only on the contents. */
    guint row_count;
    gint8 *signs;       /* ROW_REMOVED or ROW_ADDED, for each row */
    const char **cells; /* row by row; nullptr for NULL */

    guint64 digest; /* of the name, the signs and the cells; independent of row order and column order */
} TableDiff;

typedef struct {
    GPtrArray *tables;     /* TableDiff, sorted by name; only those with a difference */
    GStringChunk *strings; /* owns the text of the cells */
} DatabaseDiff;

void database_diff_free(DatabaseDiff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DatabaseDiff, database_diff_free)

guint64 database_diff_hash(const DatabaseDiff *diff);

/* Returns nullptr if the table has no difference. `name` need not be interned. */
const TableDiff *database_diff_find_table(const DatabaseDiff *diff, const char *name);

/* Returns nullptr for NULL. */
const char *table_diff_get_cell(const TableDiff *table, guint row, guint column);

/* Returns text such as "id=1, note=NULL". The caller owns it. `is_column_omitted` has an element for each
 * column, or is nullptr. */
[[nodiscard]] char *table_diff_format_row(const TableDiff *table, guint row, const bool *is_column_omitted);

/* Collects removed and added rows in any order, and cancels each pair of equal ones. */
typedef struct DatabaseDiffBuilder DatabaseDiffBuilder;

[[nodiscard]] DatabaseDiffBuilder *database_diff_builder_new(void);
void database_diff_builder_free(DatabaseDiffBuilder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DatabaseDiffBuilder, database_diff_builder_free)

/* Selects the table and the columns of the following rows. The names need not be interned. A table may be
 * selected again, with other columns too; its OID and each column's type are those given first. */
void database_diff_builder_select_table(DatabaseDiffBuilder *builder, const char *name, guint32 oid,
                                        const TableColumn *columns, guint column_count);

/* Copies `cells`, which has one element for each selected column. */
void database_diff_builder_add_row(DatabaseDiffBuilder *builder, gint8 sign, const char *const *cells);

/* Frees `builder`. The caller owns the result. */
[[nodiscard]] DatabaseDiff *database_diff_builder_finish(DatabaseDiffBuilder *builder);
