#include "engine/oracle/cell_comparison.h"

#include "base/hash.h"

struct GeneratedCells {
    GHashTable *columns;       /* the keys of the columns that have a generated value */
    GHashTable *stable_values; /* the keys of the values that every execution of some reference has */
};

static guint64 get_column_key(const TableDiff *table, guint column)
{
    return hash_text(hash_text(0, table->name), table->columns[column].name);
}

GeneratedCells *generated_cells_new(void)
{
    return g_memdup2(
        &(GeneratedCells){g_hash_table_new(nullptr, nullptr), g_hash_table_new(nullptr, nullptr)},
        sizeof(GeneratedCells));
}

void generated_cells_free(GeneratedCells *cells)
{
    g_hash_table_unref(cells->columns);
    g_hash_table_unref(cells->stable_values);
    g_free(cells);
}

/* Returns a map from the key of each value to the key of its column. */
static GHashTable *index_values(const DatabaseDiff *diff)
{
    GHashTable *values = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < diff->tables->len; i++) {
        const TableDiff *table = diff->tables->pdata[i];

        for (guint column = 0; column < table->column_count; column++) {
            guint64 key = get_column_key(table, column);

            for (guint row = 0; row < table->row_count; row++)
                g_hash_table_insert(values, HASH_KEY(hash_text(key, table_diff_get_cell(table, row, column))),
                                    HASH_KEY(key));
        }
    }
    return values;
}

void generated_cells_add(GeneratedCells *cells, const GPtrArray *executions)
{
    g_autoptr(GHashTable) values = index_values(executions->pdata[0]);
    GHashTableIter iterator;
    gpointer value = nullptr;
    gpointer column = nullptr;

    for (guint i = 1; i < executions->len; i++) {
        g_autoptr(GHashTable) other_values = index_values(executions->pdata[i]);

        for (g_hash_table_iter_init(&iterator, values); g_hash_table_iter_next(&iterator, &value, &column);) {
            if (g_hash_table_contains(other_values, value))
                continue;
            g_hash_table_add(cells->columns, column);
            g_hash_table_iter_remove(&iterator);
        }
    }
    for (g_hash_table_iter_init(&iterator, values); g_hash_table_iter_next(&iterator, &value, nullptr);)
        g_hash_table_add(cells->stable_values, value);
}

/* Returns 0 for NULL, which is also the value of a column that the table lacks. */
static guint64 hash_cell(const GeneratedCells *cells, guint64 column_key, const char *cell)
{
    guint64 hash = cell ? hash_text(column_key, cell) : 0;

    return cell && g_hash_table_contains(cells->columns, HASH_KEY(column_key)) &&
                   !g_hash_table_contains(cells->stable_values, HASH_KEY(hash))
               ? column_key
               : hash;
}

static GStrv split_identifiers(const char *text)
{
    g_autofree char *lowercase = g_ascii_strdown(text, -1);

    return g_regex_split_simple("[^a-z0-9_\\x80-\\xff]+", lowercase, G_REGEX_RAW, 0);
}

void cell_comparison_add_identifiers(GHashTable *identifiers, const char *sql)
{
    g_autofree GStrv sql_identifiers = split_identifiers(sql);

    for (char **identifier = sql_identifiers; *identifier; identifier++)
        g_hash_table_add(identifiers, *identifier);
}

/* `name` may have a schema and quotes. */
static bool is_named_by_migration(const CellComparison *comparison, const char *name)
{
    g_auto(GStrv) identifiers = split_identifiers(name);
    const char *last_identifier = "";

    for (char **identifier = identifiers; *identifier; identifier++)
        last_identifier = **identifier ? *identifier : last_identifier;
    return g_hash_table_contains(comparison->migration_identifiers, last_identifier);
}

/* Some columns of one table. */
typedef struct {
    const CellComparison *comparison;
    const char *table_name;
    GPtrArray *columns; /* interned names */
} Projection;

/* Returns a map from the hash of each projected row to the number of such rows that `diff` adds, which is
 * negative if it removes them. */
static GHashTable *count_rows(Projection projection, const DatabaseDiff *diff)
{
    const TableDiff *table = database_diff_find_table(diff, projection.table_name);
    GHashTable *counts = g_hash_table_new(nullptr, nullptr);

    if (!table)
        return counts;

    g_autofree guint64 *hashes = g_new0(guint64, table->row_count);

    for (guint column = 0; column < table->column_count; column++) {
        guint64 key = get_column_key(table, column);

        if (!g_ptr_array_find(projection.columns, table->columns[column].name, nullptr))
            continue;
        for (guint row = 0; row < table->row_count; row++)
            hashes[row] += hash_cell(projection.comparison->generated_cells, key,
                                     table_diff_get_cell(table, row, column));
    }
    for (guint row = 0; row < table->row_count; row++) {
        int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, HASH_KEY(hashes[row])));

        g_hash_table_insert(counts, HASH_KEY(hashes[row]), GINT_TO_POINTER(count + table->signs[row]));
    }
    return counts;
}

typedef enum : guint8 {
    HAS_MORE = 1 << 0,
    HAS_FEWER = 1 << 1,
    HAS_OTHER_VALUES = HAS_MORE | HAS_FEWER,
} CountDifference;

static unsigned compare_count(GHashTable *counts, GHashTable *other_counts, gpointer row)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, row));
    int other_count = GPOINTER_TO_INT(g_hash_table_lookup(other_counts, row));

    return count > other_count ? HAS_MORE : count < other_count ? HAS_FEWER : 0;
}

/* Returns each CountDifference that holds for some row in all of `other_diffs`. Without any of those, it
 * compares `diff` with the setup. */
static unsigned compare_rows(Projection projection, const DatabaseDiff *diff,
                             const DatabaseDiff *const *other_diffs, guint other_count)
{
    g_autoptr(GPtrArray) counts = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    unsigned differences = 0;

    g_ptr_array_add(counts, count_rows(projection, diff));
    for (guint i = 0; i < MAX(other_count, 1); i++)
        g_ptr_array_add(counts, other_count > 0 ? count_rows(projection, other_diffs[i])
                                                : g_hash_table_new(nullptr, nullptr));
    /* A row that differs from all others is in `diff` or in the first of them. */
    for (guint source = 0; source < 2; source++) {
        GHashTableIter iterator;
        gpointer row = nullptr;

        for (g_hash_table_iter_init(&iterator, counts->pdata[source]);
             g_hash_table_iter_next(&iterator, &row, nullptr);) {
            unsigned difference = HAS_MORE | HAS_FEWER;

            for (guint i = 1; i < counts->len; i++)
                difference &= compare_count(counts->pdata[0], counts->pdata[i], row);
            differences |= difference;
        }
    }
    return differences;
}

static const DatabaseDiff *get_unmigrated(const CellComparison *comparison)
{
    return comparison->references[comparison->position_count];
}

static bool only_adds_rows(const DatabaseDiff *diff, const char *table_name)
{
    const TableDiff *table = database_diff_find_table(diff, table_name);

    return !table || table->signs[0] == ROW_ADDED;
}

/* Returns true for a log of the states that the migration passes through: an audit table that its triggers
 * fill, or its own table of changes. */
static bool is_log_table(Projection table)
{
    const CellComparison *comparison = table.comparison;
    bool is_affected = false;
    bool is_changed = false;
    bool is_appended = only_adds_rows(comparison->run, table.table_name);

    for (guint i = 0; i < comparison->position_count && is_appended; i++) {
        is_appended = only_adds_rows(comparison->references[i], table.table_name);
        is_changed |= database_diff_find_table(comparison->references[i], table.table_name) != nullptr;
        is_affected |= compare_rows(table, get_unmigrated(comparison), &comparison->references[i], 1) != 0;
    }
    return is_appended && (is_named_by_migration(comparison, table.table_name) ? !is_changed : is_affected);
}

/* Returns false if the references differ in this one column only by having more or fewer rows. */
static bool depends_on_migration(Projection column)
{
    const CellComparison *comparison = column.comparison;

    for (guint i = 0; i < comparison->position_count; i++) {
        if (compare_rows(column, comparison->references[i], &comparison->references[i + 1], 1) ==
            HAS_OTHER_VALUES)
            return true;
    }
    return false;
}

/* Returns true for a column such as a version number, which a trigger changes in each update of the row. The
 * migration need not update a row that the traffic has already brought up to date. */
static bool is_side_effect(Projection column)
{
    return !is_named_by_migration(column.comparison, column.columns->pdata[0]) &&
           compare_rows(column, get_unmigrated(column.comparison), nullptr, 0) == HAS_OTHER_VALUES;
}

/* The columns that do not depend on the migration identify a row. */
static bool matches_table(Projection table)
{
    const CellComparison *comparison = table.comparison;
    const DatabaseDiff *run = comparison->run;
    g_autoptr(GPtrArray) key_columns = g_ptr_array_new();
    g_autoptr(GPtrArray) value_columns = g_ptr_array_new();
    g_autoptr(GPtrArray) one_column = g_ptr_array_new();
    Projection key = {comparison, table.table_name, key_columns};
    Projection column = {comparison, table.table_name, one_column};

    g_ptr_array_set_size(one_column, 1);
    for (guint i = 0; i < table.columns->len; i++) {
        one_column->pdata[0] = table.columns->pdata[i];
        g_ptr_array_add(depends_on_migration(column) ? value_columns : key_columns, table.columns->pdata[i]);
    }

    bool is_matched = !compare_rows(key, run, comparison->references, comparison->position_count);

    for (guint i = 0; i < value_columns->len && is_matched; i++) {
        one_column->pdata[0] = value_columns->pdata[i];
        g_ptr_array_add(key_columns, value_columns->pdata[i]);
        is_matched = !compare_rows(key, run, comparison->references,
                                   comparison->position_count + is_side_effect(column));
        g_ptr_array_remove_index(key_columns, key_columns->len - 1);
    }
    return is_matched;
}

/* Returns the number of values in which one column of `diff` differs from that of the migration alone. */
static guint count_traffic_values(Projection column, const DatabaseDiff *diff)
{
    g_autoptr(GHashTable) counts = count_rows(column, diff);
    g_autoptr(GHashTable) base_counts = count_rows(column, column.comparison->without_traffic);
    GHashTableIter iterator;
    gpointer value = nullptr;
    gpointer count = nullptr;
    guint sum = 0;

    for (g_hash_table_iter_init(&iterator, counts); g_hash_table_iter_next(&iterator, &value, &count);) {
        sum += ABS(GPOINTER_TO_INT(count) - GPOINTER_TO_INT(g_hash_table_lookup(base_counts, value)));
        g_hash_table_remove(base_counts, value);
    }
    for (g_hash_table_iter_init(&iterator, base_counts); g_hash_table_iter_next(&iterator, nullptr, &count);)
        sum += ABS(GPOINTER_TO_INT(count));
    return sum;
}

/* Adds to surpluses[i] how many more values the traffic accounts for in the run than in reference i. */
static void add_traffic_surpluses(Projection table, gint64 *surpluses)
{
    const CellComparison *comparison = table.comparison;
    g_autoptr(GPtrArray) one_column = g_ptr_array_new();
    Projection column = {comparison, table.table_name, one_column};

    g_ptr_array_set_size(one_column, 1);
    for (guint i = 0; i < table.columns->len; i++) {
        one_column->pdata[0] = table.columns->pdata[i];
        if (is_side_effect(column))
            continue;

        gint64 count = count_traffic_values(column, comparison->run);

        for (guint position = 0; position < comparison->position_count; position++)
            surpluses[position] += count - count_traffic_values(column, comparison->references[position]);
    }
}

/* Adds to a map from a table's name to the names of its columns. */
static void add_columns(GHashTable *tables, const DatabaseDiff *diff)
{
    for (guint i = 0; i < diff->tables->len; i++) {
        const TableDiff *table = diff->tables->pdata[i];

        if (!g_hash_table_contains(tables, table->name))
            g_hash_table_insert(tables, (gpointer)table->name, g_ptr_array_new());

        GPtrArray *columns = g_hash_table_lookup(tables, table->name);

        for (guint column = 0; column < table->column_count; column++) {
            if (!g_ptr_array_find(columns, table->columns[column].name, nullptr))
                g_ptr_array_add(columns, (gpointer)table->columns[column].name);
        }
    }
}

bool cell_comparison_matches(const CellComparison *comparison)
{
    g_autoptr(GHashTable) tables =
        g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref);
    g_autofree gint64 *surpluses = g_new0(gint64, comparison->position_count);
    GHashTableIter iterator;
    gpointer name = nullptr;
    gpointer columns = nullptr;

    g_assert(comparison->position_count > 0);
    add_columns(tables, comparison->run);
    for (guint i = 0; i <= comparison->position_count; i++)
        add_columns(tables, comparison->references[i]);
    for (g_hash_table_iter_init(&iterator, tables); g_hash_table_iter_next(&iterator, &name, &columns);) {
        Projection table = {comparison, name, columns};

        if (is_log_table(table))
            continue;
        if (!matches_table(table))
            return false;
        add_traffic_surpluses(table, surpluses);
    }
    /* If a copy is made before a write and the original is erased after it, each of the two matches a
     * reference. */
    for (guint position = 0; position < comparison->position_count; position++) {
        if (surpluses[position] >= 0)
            return true;
    }
    return false;
}
