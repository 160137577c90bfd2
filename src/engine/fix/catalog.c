#include "engine/fix/catalog.h"

#include "base/resource.h"
#include "base/template.h"

/* The columns of data/sql/fix_tables.sql. */
enum {
    FIELD_OID,
    FIELD_RELATION_NAME,
    FIELD_TABLE_SQL_NAME,
    FIELD_TABLE_NAME,
    FIELD_PARENT_COUNT,
    FIELD_COLUMN_NAME,
    FIELD_COLUMN_SQL_NAME,
    FIELD_COLUMN_NUMBER,
    FIELD_IS_KEY,
    FIELD_IS_UNIQUE,
    FIELD_IS_CATEGORY,
    FIELD_IS_REFERENCED,
};

static void table_free(gpointer data)
{
    Table *table = data;

    g_array_unref(table->columns);
    g_free(table->key);
    g_free(table);
}

void catalog_free(Catalog *catalog)
{
    g_ptr_array_unref(catalog->tables);
    g_hash_table_unref(catalog->tables_by_oid);
    g_hash_table_unref(catalog->relation_names);
    g_string_chunk_free(catalog->strings);
    g_free(catalog);
}

static char *build_query(const GPtrArray *traces)
{
    g_autoptr(GHashTable) relations = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GString) list = g_string_new(nullptr);

    for (guint i = 0; i < traces->len; i++) {
        const GPtrArray *operations = ((const Trace *)traces->pdata[i])->operations;

        for (guint j = 0; j < operations->len; j++) {
            guint32 relation = ((const Operation *)operations->pdata[j])->relation;

            if (g_hash_table_add(relations, GUINT_TO_POINTER(relation)))
                g_string_append_printf(list, ", '%u'", relation);
        }
    }
    return template_fill(resource_get_text("sql/fix_tables.sql"), TEMPLATE_VALUES("relations", list->str));
}

/* Equal texts have the same address. */
static const char *copy_field(Catalog *catalog, const PGresult *result, int row, int field)
{
    return g_string_chunk_insert_const(catalog->strings, PQgetvalue(result, row, field));
}

static Table *ensure_table(Catalog *catalog, const PGresult *result, int row)
{
    const char *sql_name = copy_field(catalog, result, row, FIELD_TABLE_SQL_NAME);

    for (guint i = 0; i < catalog->tables->len; i++) {
        if (((Table *)catalog->tables->pdata[i])->sql_name == sql_name)
            return catalog->tables->pdata[i];
    }

    Table *table = g_new(Table, 1);

    *table = (Table){.sql_name = sql_name,
                     .name = copy_field(catalog, result, row, FIELD_TABLE_NAME),
                     .parent_count = (int)query_get_int(result, row, FIELD_PARENT_COUNT),
                     .is_referenced = query_get_bool(result, row, FIELD_IS_REFERENCED),
                     .columns = g_array_new(FALSE, FALSE, sizeof(Column))};
    g_ptr_array_add(catalog->tables, table);
    return table;
}

static void add_row(Catalog *catalog, const PGresult *result, int row)
{
    gpointer oid = GUINT_TO_POINTER(query_get_int(result, row, FIELD_OID));
    Table *table = ensure_table(catalog, result, row);
    GArray *columns = table->columns;
    Column column = {.name = copy_field(catalog, result, row, FIELD_COLUMN_NAME),
                     .sql_name = copy_field(catalog, result, row, FIELD_COLUMN_SQL_NAME),
                     .number = (int)query_get_int(result, row, FIELD_COLUMN_NUMBER),
                     .is_key = query_get_bool(result, row, FIELD_IS_KEY),
                     .is_unique = query_get_bool(result, row, FIELD_IS_UNIQUE),
                     .is_category = query_get_bool(result, row, FIELD_IS_CATEGORY)};

    g_hash_table_insert(catalog->tables_by_oid, oid, table);
    g_hash_table_insert(catalog->relation_names, oid,
                        (gpointer)copy_field(catalog, result, row, FIELD_RELATION_NAME));
    /* Each partition repeats the columns of its table. */
    if (columns->len > 0 && g_array_index(columns, Column, columns->len - 1).number >= column.number)
        return;
    g_array_append_val(columns, column);
    if (column.is_key) {
        g_autofree char *previous_key = table->key;

        table->key = previous_key ? g_strconcat(previous_key, ", ", column.sql_name, nullptr)
                                  : g_strdup(column.sql_name);
    }
}

static gint compare_parent_counts(gconstpointer a, gconstpointer b)
{
    return (*(Table *const *)a)->parent_count - (*(Table *const *)b)->parent_count;
}

Catalog *catalog_read(Sandbox *sandbox, const GPtrArray *traces, GError **error)
{
    g_autofree char *query = build_query(traces);

    if (!session_run(sandbox->control, query, sandbox->options.deadline, error))
        return nullptr;

    const PGresult *result = session_get_result(sandbox->control);
    Catalog *catalog = g_new(Catalog, 1);

    *catalog = (Catalog){.tables = g_ptr_array_new_with_free_func(table_free),
                         .tables_by_oid = g_hash_table_new(nullptr, nullptr),
                         .relation_names = g_hash_table_new(nullptr, nullptr),
                         .strings = g_string_chunk_new(1024)};
    for (int row = 0; row < PQntuples(result); row++)
        add_row(catalog, result, row);
    g_ptr_array_sort(catalog->tables, compare_parent_counts);
    return catalog;
}

Table *catalog_get_table(const Catalog *catalog, guint32 relation)
{
    return g_hash_table_lookup(catalog->tables_by_oid, GUINT_TO_POINTER(relation));
}

const char *catalog_get_relation_name(const Catalog *catalog, guint32 relation)
{
    return g_hash_table_lookup(catalog->relation_names, GUINT_TO_POINTER(relation));
}

bool table_may_be_parent(const Table *parent, const Table *child)
{
    for (guint i = 0; i < child->columns->len; i++) {
        const char *name = g_array_index(child->columns, Column, i).name;
        size_t suffix_length = g_str_has_suffix(name, "_id")  ? strlen("_id")
                               : g_str_has_suffix(name, "Id") ? strlen("Id")
                                                              : 0;
        /* The last letter may change in the plural. */
        g_autofree char *stem = suffix_length && strlen(name) > suffix_length + 1
                                    ? g_strndup(name, strlen(name) - suffix_length - 1)
                                    : nullptr;

        if (stem && strcasestr(parent->name, stem))
            return true;
    }
    return parent->is_referenced && child->parent_count > 0;
}

bool column_identifies_rows(const Column *column, const Table *table)
{
    return column->is_key ||
           (!column->is_category &&
            (column->is_unique || !(table->updated_columns & observer_get_column_bit(column->number))));
}
