#include "engine/trace/database_diff.h"

constexpr guint32 TEXT_OID = 25;

static void select_columns(DatabaseDiffBuilder *builder, const char *table, const char *first,
                           const char *second)
{
    const TableColumn columns[] = {{first, TEXT_OID}, {second, TEXT_OID}};

    database_diff_builder_select_table(builder, table, 1, columns, G_N_ELEMENTS(columns));
}

static void add_row(DatabaseDiffBuilder *builder, gint8 sign, const char *first, const char *second)
{
    database_diff_builder_add_row(builder, sign, (const char *[]){first, second});
}

static void assert_row(const TableDiff *table, guint row, gint8 expected_sign, const char *expected_text)
{
    g_autofree char *text = table_diff_format_row(table, row, nullptr);

    g_assert_true(table->signs[row] == expected_sign);
    g_assert_cmpstr(text, ==, expected_text);
}

static void test_equal_rows_cancel_in_pairs(void)
{
    DatabaseDiffBuilder *builder = database_diff_builder_new();

    select_columns(builder, "unchanged", "id", "v");
    add_row(builder, ROW_ADDED, "1", "2");
    add_row(builder, ROW_REMOVED, "1", "2");
    select_columns(builder, "changed", "id", "v");
    add_row(builder, ROW_ADDED, "1", nullptr);
    add_row(builder, ROW_ADDED, "1", nullptr);
    add_row(builder, ROW_REMOVED, "1", "");
    add_row(builder, ROW_REMOVED, "1", nullptr);

    g_autoptr(DatabaseDiff) diff = database_diff_builder_finish(builder);
    const TableDiff *table = database_diff_find_table(diff, "changed");
    g_assert_null(database_diff_find_table(diff, "unchanged"));
    g_assert_true(table->name == g_intern_string("changed"));
    g_assert_cmpuint(table->row_count, ==, 2);
    assert_row(table, 0, ROW_REMOVED, "id=1, v=");
    assert_row(table, 1, ROW_ADDED, "id=1, v=NULL");
}

static void test_columns_are_matched_by_name(void)
{
    DatabaseDiffBuilder *builder = database_diff_builder_new();

    select_columns(builder, "t", "id", "new");
    add_row(builder, ROW_ADDED, "1", nullptr);
    add_row(builder, ROW_ADDED, "2", "x");
    select_columns(builder, "t", "old", "id");
    add_row(builder, ROW_REMOVED, nullptr, "1");
    add_row(builder, ROW_REMOVED, "x", "2");

    g_autoptr(DatabaseDiff) diff = database_diff_builder_finish(builder);
    const TableDiff *table = database_diff_find_table(diff, "t");
    g_assert_cmpuint(table->row_count, ==, 2);
    assert_row(table, 0, ROW_REMOVED, "id=2, new=NULL, old=x");
    assert_row(table, 1, ROW_ADDED, "id=2, new=x, old=NULL");
}

/* `cells` has one character for each cell of two rows. */
static guint64 hash_two_rows(const char *table, gint8 sign, const char *cells)
{
    DatabaseDiffBuilder *builder = database_diff_builder_new();

    select_columns(builder, table, "id", "v");
    for (int i = 0; i < 4; i += 2)
        add_row(builder, sign, (char[]){cells[i], '\0'}, (char[]){cells[i + 1], '\0'});

    g_autoptr(DatabaseDiff) diff = database_diff_builder_finish(builder);
    return database_diff_hash(diff);
}

static void test_hash_ignores_only_row_order(void)
{
    guint64 hash = hash_two_rows("t", ROW_ADDED, "1a2b");

    g_assert_cmpuint(hash_two_rows("t", ROW_ADDED, "2b1a"), ==, hash);
    g_assert_cmpuint(hash_two_rows("t", ROW_ADDED, "1b2a"), !=, hash);
    g_assert_cmpuint(hash_two_rows("t", ROW_ADDED, "a1b2"), !=, hash);
    g_assert_cmpuint(hash_two_rows("t", ROW_REMOVED, "1a2b"), !=, hash);
    g_assert_cmpuint(hash_two_rows("u", ROW_ADDED, "1a2b"), !=, hash);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/database_diff/cancellation", test_equal_rows_cancel_in_pairs);
    g_test_add_func("/database_diff/columns", test_columns_are_matched_by_name);
    g_test_add_func("/database_diff/hash", test_hash_ignores_only_row_order);
    return g_test_run();
}
