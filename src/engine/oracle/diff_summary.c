#include "engine/oracle/diff_summary.h"

#include "base/hash.h"
#include "base/text.h"

constexpr guint MAX_SHOWN_TABLES = 4;
constexpr guint MAX_SHOWN_ROWS = 4; /* for each sign */

/* A report wraps a row over a few lines, and truncates the rest. */
constexpr gsize MAX_FULL_ROW_BYTES = 200;

/* One table's difference, and the parts of it that are not listed. */
typedef struct {
    const TableDiff *table;
    bool *is_row_omitted;
    bool *is_column_equal; /* in the other run; such a column is omitted from a long row */
} TableSummary;

/* Orders unsigned integers by value, and other text bytewise. */
static int compare_cells(const char *a, const char *b)
{
    bool are_integers = a && b && !a[strspn(a, "0123456789")] && !b[strspn(b, "0123456789")];

    return are_integers && strlen(a) != strlen(b) ? (strlen(a) < strlen(b) ? -1 : 1) : g_strcmp0(a, b);
}

static int compare_rows(const TableDiff *table, guint a, guint b)
{
    int order = 0;

    for (guint column = 0; order == 0 && column < table->column_count; column++)
        order = compare_cells(table_diff_get_cell(table, a, column), table_diff_get_cell(table, b, column));
    return order;
}

static guint64 hash_row(const TableDiff *table, guint row)
{
    guint64 hash = table->signs[row] == ROW_ADDED;

    for (guint column = 0; column < table->column_count; column++)
        hash = hash_text(hash, table_diff_get_cell(table, row, column));
    return hash;
}

/* Covers each value together with the row's sign and first column, which is usually its key. */
static guint64 hash_column(const TableDiff *table, guint column)
{
    guint64 sum = hash_text(0, table->columns[column].name);

    for (guint row = 0; row < table->row_count; row++)
        sum += hash_text(hash_text(table->signs[row] == ROW_ADDED, table_diff_get_cell(table, row, 0)),
                         table_diff_get_cell(table, row, column));
    return sum;
}

static bool has_too_many_rows(const TableDiff *table)
{
    guint added_count = 0;

    for (guint row = 0; row < table->row_count; row++)
        added_count += table->signs[row] == ROW_ADDED;
    return MAX(added_count, table->row_count - added_count) > MAX_SHOWN_ROWS;
}

/* Marks the rows that `other` has too, and returns their number. */
static guint omit_common_rows(const TableSummary *summary, const TableDiff *other)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(nullptr, nullptr);
    guint omitted_count = 0;

    for (guint row = 0; row < other->row_count; row++) {
        gpointer key = HASH_KEY(hash_row(other, row));

        g_hash_table_insert(counts, key,
                            GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(counts, key)) + 1));
    }
    for (guint row = 0; row < summary->table->row_count; row++) {
        gpointer key = HASH_KEY(hash_row(summary->table, row));
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key));

        if (count == 0)
            continue;
        g_hash_table_insert(counts, key, GUINT_TO_POINTER(count - 1));
        summary->is_row_omitted[row] = true;
        omitted_count++;
    }
    return omitted_count;
}

/* Adds the first rows with `sign`, in the order of their values. */
static void add_rows(GPtrArray *lines, const TableSummary *summary, gint8 sign)
{
    const TableDiff *table = summary->table;
    char symbol = sign == ROW_ADDED ? '+' : '-';
    guint first_rows[MAX_SHOWN_ROWS + 1] = {};
    guint row_count = 0;

    for (guint row = 0; row < table->row_count; row++) {
        if (table->signs[row] != sign || summary->is_row_omitted[row])
            continue;

        guint index = MIN(row_count, MAX_SHOWN_ROWS);

        for (; index > 0 && compare_rows(table, row, first_rows[index - 1]) < 0; index--)
            first_rows[index] = first_rows[index - 1];
        first_rows[index] = row;
        row_count++;
    }
    for (guint i = 0; i < MIN(row_count, MAX_SHOWN_ROWS); i++) {
        g_autofree char *full_text = table_diff_format_row(table, first_rows[i], nullptr);
        g_autofree char *text = table_diff_format_row(
            table, first_rows[i],
            strlen(full_text) > MAX_FULL_ROW_BYTES ? summary->is_column_equal : nullptr);

        g_ptr_array_add(lines, g_strdup_printf("  %c %s(%s)", symbol, table->name, text));
    }
    if (row_count > MAX_SHOWN_ROWS)
        g_ptr_array_add(lines, g_strdup_printf("  %c and %u more", symbol, row_count - MAX_SHOWN_ROWS));
}

/* `other` is the table's difference in the other run, or nullptr. */
static void add_table(GPtrArray *lines, const TableDiff *table, const TableDiff *other)
{
    g_autofree bool *is_row_omitted = g_new0(bool, table->row_count);
    g_autofree bool *is_column_equal = g_new0(bool, table->column_count);
    TableSummary summary = {table, is_row_omitted, is_column_equal};
    guint omitted_count = other && (has_too_many_rows(table) || has_too_many_rows(other))
                              ? omit_common_rows(&summary, other)
                              : 0;

    for (guint column = 1; other && column < MIN(table->column_count, other->column_count); column++)
        is_column_equal[column] = hash_column(table, column) == hash_column(other, column);
    add_rows(lines, &summary, ROW_REMOVED);
    add_rows(lines, &summary, ROW_ADDED);
    if (omitted_count > 0)
        g_ptr_array_add(lines, g_strdup_printf("  %u removed or added row%s of %s that both orders have",
                                               omitted_count, text_get_plural_suffix((int)omitted_count),
                                               table->name));
}

void diff_summary_add(GPtrArray *lines, const DatabaseDiff *diff, const DatabaseDiff *other_diff,
                      const GPtrArray *table_names)
{
    guint shown_count = 0;

    for (guint i = 0; i < diff->tables->len && shown_count < MAX_SHOWN_TABLES; i++) {
        const TableDiff *table = diff->tables->pdata[i];

        if (table_names && !g_ptr_array_find((GPtrArray *)table_names, table->name, nullptr))
            continue;
        add_table(lines, table, other_diff ? database_diff_find_table(other_diff, table->name) : nullptr);
        shown_count++;
    }
    if (shown_count == 0)
        g_ptr_array_add(lines, g_strdup("  no change"));
}
