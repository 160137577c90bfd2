#include "engine/trace/database_diff.h"

#include "base/hash.h"

constexpr gsize STRING_CHUNK_BYTES = 256;

typedef struct {
    guint64 digest;
    gsize first_cell; /* index in TableBuilder.cells */
    guint cell_count; /* the table's column count when the row was added */
    gint8 sign;
} Row;

typedef struct {
    const char *name;
    guint32 oid;
    GArray *columns;            /* TableColumn */
    GHashTable *column_indexes; /* interned name to index in `columns` */
    GArray *rows;               /* Row */
    GPtrArray *cells;
} TableBuilder;

typedef struct {
    guint index; /* in TableBuilder.columns */
    guint64 name_digest;
} SelectedColumn;

struct DatabaseDiffBuilder {
    GHashTable *tables; /* interned name to TableBuilder */
    GStringChunk *strings;
    TableBuilder *selected_table;
    GArray *selected_columns; /* SelectedColumn */
};

static void table_diff_free(void *data)
{
    TableDiff *table = data;

    g_free(table->columns);
    g_free(table->signs);
    g_free(table->cells);
    g_free(table);
}

void database_diff_free(DatabaseDiff *diff)
{
    if (!diff)
        return;
    g_ptr_array_unref(diff->tables);
    g_string_chunk_free(diff->strings);
    g_free(diff);
}

guint64 database_diff_hash(const DatabaseDiff *diff)
{
    guint64 hash = 0;

    for (guint i = 0; i < diff->tables->len; i++)
        hash = hash_mix(hash, ((const TableDiff *)diff->tables->pdata[i])->digest);
    return hash;
}

static int compare_name_with_table(const void *name, const void *table)
{
    return strcmp(name, (*(const TableDiff *const *)table)->name);
}

const TableDiff *database_diff_find_table(const DatabaseDiff *diff, const char *name)
{
    if (diff->tables->len == 0)
        return nullptr;

    const TableDiff *const *found =
        bsearch(name, diff->tables->pdata, diff->tables->len, sizeof(void *), compare_name_with_table);
    return found ? *found : nullptr;
}

const char *table_diff_get_cell(const TableDiff *table, guint row, guint column)
{
    g_assert(row < table->row_count && column < table->column_count);
    return table->cells[(gsize)row * table->column_count + column];
}

char *table_diff_format_row(const TableDiff *table, guint row, const bool *is_column_omitted)
{
    GString *text = g_string_new(nullptr);
    bool has_omitted_column = false;

    for (guint column = 0; column < table->column_count; column++) {
        const char *cell = table_diff_get_cell(table, row, column);

        if (is_column_omitted && is_column_omitted[column])
            has_omitted_column = true;
        else
            g_string_append_printf(text, "%s%s=%s", column > 0 ? ", " : "", table->columns[column].name,
                                   cell ? cell : "NULL");
    }
    return g_string_free(g_string_append(text, has_omitted_column ? ", ..." : ""), FALSE);
}

static void table_builder_free(void *data)
{
    TableBuilder *table = data;

    g_array_unref(table->columns);
    g_hash_table_unref(table->column_indexes);
    g_array_unref(table->rows);
    g_ptr_array_unref(table->cells);
    g_free(table);
}

DatabaseDiffBuilder *database_diff_builder_new(void)
{
    DatabaseDiffBuilder *builder = g_new0(DatabaseDiffBuilder, 1);

    builder->tables = g_hash_table_new_full(nullptr, nullptr, nullptr, table_builder_free);
    builder->strings = g_string_chunk_new(STRING_CHUNK_BYTES);
    builder->selected_columns = g_array_new(false, false, sizeof(SelectedColumn));
    return builder;
}

void database_diff_builder_free(DatabaseDiffBuilder *builder)
{
    if (!builder)
        return;
    g_hash_table_unref(builder->tables);
    g_clear_pointer(&builder->strings, g_string_chunk_free);
    g_array_unref(builder->selected_columns);
    g_free(builder);
}

static TableBuilder *ensure_table(DatabaseDiffBuilder *builder, const char *interned_name, guint32 oid)
{
    TableBuilder *table = g_hash_table_lookup(builder->tables, interned_name);

    if (!table) {
        table = g_new(TableBuilder, 1);
        *table = (TableBuilder){
            .name = interned_name,
            .oid = oid,
            .columns = g_array_new(false, false, sizeof(TableColumn)),
            .column_indexes = g_hash_table_new(nullptr, nullptr),
            .rows = g_array_new(false, false, sizeof(Row)),
            .cells = g_ptr_array_new(),
        };
        g_hash_table_insert(builder->tables, (void *)interned_name, table);
    }
    return table;
}

/* Returns the index of the column, after adding it if it is new. */
static guint ensure_column(TableBuilder *table, TableColumn column)
{
    void *index;

    column.name = g_intern_string(column.name);
    if (g_hash_table_lookup_extended(table->column_indexes, column.name, nullptr, &index))
        return GPOINTER_TO_UINT(index);
    g_hash_table_insert(table->column_indexes, (void *)column.name, GUINT_TO_POINTER(table->columns->len));
    g_array_append_val(table->columns, column);
    return table->columns->len - 1;
}

void database_diff_builder_select_table(DatabaseDiffBuilder *builder, const char *name, guint32 oid,
                                        const TableColumn *columns, guint column_count)
{
    builder->selected_table = ensure_table(builder, g_intern_string(name), oid);
    g_array_set_size(builder->selected_columns, column_count);
    for (guint i = 0; i < column_count; i++)
        g_array_index(builder->selected_columns, SelectedColumn, i) = (SelectedColumn){
            ensure_column(builder->selected_table, columns[i]), hash_text(0, columns[i].name)};
}

void database_diff_builder_add_row(DatabaseDiffBuilder *builder, gint8 sign, const char *const *cells)
{
    TableBuilder *table = builder->selected_table;

    g_assert(table && (sign == ROW_REMOVED || sign == ROW_ADDED));

    Row row = {.first_cell = table->cells->len, .cell_count = table->columns->len, .sign = sign};
    g_ptr_array_set_size(table->cells, (int)(row.first_cell + row.cell_count));
    for (guint i = 0; i < builder->selected_columns->len; i++) {
        SelectedColumn column = g_array_index(builder->selected_columns, SelectedColumn, i);

        if (cells[i]) {
            table->cells->pdata[row.first_cell + column.index] =
                g_string_chunk_insert(builder->strings, cells[i]);
            row.digest += hash_text(column.name_digest, cells[i]);
        }
    }
    g_array_append_val(table->rows, row);
}

static const char *get_row_cell(const TableBuilder *table, const Row *row, guint column)
{
    return column < row->cell_count ? table->cells->pdata[row->first_cell + column] : nullptr;
}

/* Ignores the signs. `table` is the TableBuilder. */
static int compare_rows(const void *first_row, const void *second_row, void *table)
{
    const Row *first = first_row;
    const Row *second = second_row;
    int order = (first->digest > second->digest) - (first->digest < second->digest);

    for (guint column = 0; order == 0 && column < MAX(first->cell_count, second->cell_count); column++)
        order = g_strcmp0(get_row_cell(table, first, column), get_row_cell(table, second, column));
    return order;
}

/* Sorts the rows, and removes each pair of equal rows with opposite signs. */
static void cancel_rows(TableBuilder *table)
{
    guint kept_count = 0;

    g_array_sort_with_data(table->rows, compare_rows, table);

    Row *rows = (Row *)table->rows->data;
    for (guint i = 0; i < table->rows->len; i++) {
        if (kept_count > 0 && rows[kept_count - 1].sign != rows[i].sign &&
            compare_rows(&rows[kept_count - 1], &rows[i], table) == 0)
            kept_count--;
        else
            rows[kept_count++] = rows[i];
    }
    g_array_set_size(table->rows, kept_count);
}

static void copy_rows(TableDiff *table, const TableBuilder *source, gint8 sign, GStringChunk *strings)
{
    for (guint i = 0; i < source->rows->len; i++) {
        const Row *row = &g_array_index(source->rows, Row, i);

        if (row->sign != sign)
            continue;
        for (guint column = 0; column < table->column_count; column++) {
            const char *cell = get_row_cell(source, row, column);

            table->cells[(gsize)table->row_count * table->column_count + column] =
                cell && strings ? g_string_chunk_insert(strings, cell) : cell;
        }
        table->signs[table->row_count++] = sign;
        table->digest = hash_mix(hash_mix(table->digest, sign == ROW_ADDED), row->digest);
    }
}

/* Copies the text to `strings`, unless that is nullptr. */
static TableDiff *build_table(const TableBuilder *source, GStringChunk *strings)
{
    TableDiff *table = g_new(TableDiff, 1);

    *table = (TableDiff){
        .name = source->name,
        .oid = source->oid,
        .column_count = source->columns->len,
        .columns = g_memdup2(source->columns->data, source->columns->len * sizeof(TableColumn)),
        .signs = g_new(gint8, source->rows->len),
        .cells = g_new(const char *, (gsize)source->rows->len * source->columns->len),
        .digest = hash_text(0, source->name),
    };
    copy_rows(table, source, ROW_REMOVED, strings);
    copy_rows(table, source, ROW_ADDED, strings);
    return table;
}

static int compare_tables(const void *first, const void *second)
{
    return compare_name_with_table((*(const TableDiff *const *)first)->name, second);
}

DatabaseDiff *database_diff_builder_finish(DatabaseDiffBuilder *builder)
{
    DatabaseDiff *diff = g_new(DatabaseDiff, 1);
    g_autoptr(GList) tables = g_hash_table_get_values(builder->tables);
    gsize row_count = 0;
    gsize kept_count = 0;

    for (const GList *link = tables; link; link = link->next) {
        TableBuilder *table = link->data;

        row_count += table->rows->len;
        cancel_rows(table);
        kept_count += table->rows->len;
    }

    /* The result must not retain the text of many cancelled rows. */
    bool copies_text = kept_count < row_count / 2;

    *diff = (DatabaseDiff){g_ptr_array_new_with_free_func(table_diff_free),
                           copies_text ? g_string_chunk_new(STRING_CHUNK_BYTES)
                                       : g_steal_pointer(&builder->strings)};
    for (const GList *link = tables; link; link = link->next) {
        if (((const TableBuilder *)link->data)->rows->len > 0)
            g_ptr_array_add(diff->tables, build_table(link->data, copies_text ? diff->strings : nullptr));
    }
    g_ptr_array_sort(diff->tables, compare_tables);
    database_diff_builder_free(builder);
    return diff;
}
