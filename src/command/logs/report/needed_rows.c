#include "command/logs/report/needed_rows.h"

#include "base/json.h"
#include "base/resource.h"
#include "base/template.h"
#include "sql/quote.h"

/* The maximum number of ColumnTests that choose_preferred_values() combines for one row. */
constexpr int MAX_MERGED_TESTS = 24;

/* Times that are before and after any time in a log, and one between them that stands for the current time.
 */
#define EARLY_TIME "1970-01-02"
#define CURRENT_TIME "2500-01-01"
#define LATE_TIME "2999-01-01"

static const ColumnTest *get_test(const GArray *tests, guint index)
{
    return &g_array_index(tests, ColumnTest, index);
}

static bool parse_number(const char *text, double *number)
{
    char *end;

    *number = g_ascii_strtod(text, &end);
    return g_ascii_isdigit(text[*text == '-']) && !*end;
}

static Comparison compare_values(const char *a, const char *b)
{
    double left, right;
    int order =
        parse_number(a, &left) && parse_number(b, &right) ? (left > right) - (left < right) : strcmp(a, b);

    return order < 0 ? COMPARISON_LESS : order > 0 ? COMPARISON_GREATER : COMPARISON_EQUAL;
}

static bool passes_tests(const GArray *tests, const char *column, const char *value)
{
    for (guint i = 0; i < tests->len; i++) {
        const ColumnTest *test = get_test(tests, i);

        if (g_strcmp0(test->column, column) == 0 &&
            !(test->allowed & compare_values(value, test->value ? test->value : CURRENT_TIME)))
            return false;
    }
    return true;
}

/* Returns a value that passes `test`, or nullptr if the test does not determine one. The caller owns it. */
static char *derive_passing_value(const ColumnTest *test)
{
    bool is_less = test->allowed & COMPARISON_LESS, is_greater = test->allowed & COMPARISON_GREATER;
    gint64 integer;
    double number;

    if (is_less && is_greater)
        return nullptr;
    if (test->allowed & COMPARISON_EQUAL && test->value)
        return g_strdup(test->value);
    if (!is_less && !is_greater)
        return nullptr;
    if (test->value &&
        g_ascii_string_to_signed(test->value, 10, G_MININT64 + 1, G_MAXINT64 - 1, &integer, nullptr))
        return g_strdup_printf("%" G_GINT64_FORMAT, integer + (is_less ? -1 : 1));
    if (test->value && parse_number(test->value, &number))
        return g_strdup_printf("%.0f", number + (is_less ? -1 : 1));
    if (!test->value || g_pattern_match_simple("????"
                                               "-??"
                                               "-??*",
                                               test->value))
        return g_strdup(is_less ? EARLY_TIME : LATE_TIME);
    return is_less ? g_strdup("") : g_strconcat(test->value, "z", nullptr);
}

/* Sets `column` in `row` to a value that passes all its tests: a string, null, or true, which rows.sql reads
 * as any value but NULL. Returns false if it finds none. */
static bool choose_value(json_object *row, const GArray *tests, const char *column)
{
    bool has_derived_value = false, may_be_null = true, must_be_null = false;

    for (guint i = 0; i < tests->len; i++) {
        const ColumnTest *test = get_test(tests, i);

        if (g_strcmp0(test->column, column) != 0)
            continue;

        g_autofree char *value = derive_passing_value(test);
        if (value && passes_tests(tests, column, value)) {
            json_set_text(row, column, value);
            return true;
        }
        has_derived_value |= value != nullptr;
        may_be_null &= !test->allowed;
        must_be_null |= !test->allowed;
    }
    if (has_derived_value || must_be_null != may_be_null)
        return false;
    json_object_object_add(row, column, must_be_null ? nullptr : json_object_new_boolean(true));
    return true;
}

/* Returns the values that pass `tests`, which the caller owns. `*is_complete` is false if a column has none.
 */
static json_object *choose_values(const GArray *tests, bool *is_complete)
{
    json_object *row = json_object_new_object();

    *is_complete = true;
    for (guint i = 0; i < tests->len; i++) {
        if (!json_object_object_get_ex(row, get_test(tests, i)->column, nullptr))
            *is_complete &= choose_value(row, tests, get_test(tests, i)->column);
    }
    return row;
}

static bool share_equality(const GArray *a, const GArray *b)
{
    for (guint i = 0; i < a->len * b->len; i++) {
        const ColumnTest *left = get_test(a, i / b->len), *right = get_test(b, i % b->len);

        if (left->allowed == COMPARISON_EQUAL && right->allowed == COMPARISON_EQUAL &&
            left->column == right->column && left->value == right->value)
            return true;
    }
    return false;
}

/* Returns values with which the row of `condition` also matches the other statements on its table, unless
 * their conditions contradict it. The other actors' statements come first, because a deadlock needs rows that
 * several actors lock. */
static json_object *choose_preferred_values(const GArray *conditions, const RowCondition *condition)
{
    g_autoptr(GArray) merged = g_array_copy(condition->tests);
    bool is_complete;

    for (guint i = 0; i < 2 * conditions->len; i++) {
        const RowCondition *other = &g_array_index(conditions, RowCondition, i % conditions->len);
        guint previous_count = merged->len;

        if ((other->actor == condition->actor) != (i >= conditions->len) || other == condition ||
            other->purpose == ROW_INSERT || other->purpose == ROW_UPSERT ||
            strcmp(other->table, condition->table) != 0 ||
            merged->len + other->tests->len > MAX_MERGED_TESTS ||
            (other->purpose != ROW_MANY && !share_equality(condition->tests, other->tests)))
            continue;
        g_array_append_vals(merged, other->tests->data, other->tests->len);
        json_object_put(choose_values(merged, &is_complete));
        if (!is_complete)
            g_array_set_size(merged, previous_count);
    }
    return choose_values(merged, &is_complete);
}

/* A value that is not a constant becomes null, so that it needs no parent row. */
static json_object *list_inserted_values(const GArray *tests)
{
    bool has_names = tests->len && get_test(tests, 0)->column;
    json_object *row = has_names ? json_object_new_object() : json_object_new_array();

    for (guint i = 0; i < tests->len; i++) {
        if (has_names)
            json_set_text(row, get_test(tests, i)->column, get_test(tests, i)->value);
        else
            json_object_array_add(row, json_new_text(get_test(tests, i)->value));
    }
    return row;
}

static char *quote_json(json_object *value)
{
    return g_strchug(
        sql_quote_literal(json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE)));
}

/* Returns a row of the table needed_rows, which the caller owns. */
static char *format_row(const GArray *conditions, const RowCondition *condition)
{
    static const char *const purposes[] = {[ROW_ONE] = "one",       [ROW_DELETE] = "delete",
                                           [ROW_MANY] = "many",     [ROW_GUESS] = "guess",
                                           [ROW_INSERT] = "insert", [ROW_UPSERT] = "upsert"};
    bool is_inserted = condition->purpose == ROW_INSERT || condition->purpose == ROW_UPSERT;
    g_autoptr(json_object) required = is_inserted ? list_inserted_values(condition->tests)
                                                  : choose_values(condition->tests, &(bool){false});
    g_autoptr(json_object) preferred =
        is_inserted ? json_object_new_object() : choose_preferred_values(conditions, condition);

    for (guint i = 0; !is_inserted && i < condition->tests->len; i++)
        json_object_object_del(preferred, get_test(condition->tests, i)->column);

    g_autofree char *table = g_strchug(sql_quote_literal(condition->table)),
                    *required_sql = quote_json(required), *preferred_sql = quote_json(preferred);
    return g_strdup_printf("    (%s, '%s', %s, %s)", table, purposes[condition->purpose], required_sql,
                           preferred_sql);
}

char *needed_rows_format_sql(const RowConditions *rows)
{
    g_autoptr(GString) list = g_string_new(nullptr);

    for (guint i = 0; i < rows->conditions->len; i++) {
        const RowCondition *condition = &g_array_index(rows->conditions, RowCondition, i);
        g_autofree char *row =
            condition->purpose == ROW_READ ? nullptr : format_row(rows->conditions, condition);

        if (row && !strstr(list->str, row))
            g_string_append_printf(list, "%s%s", list->len ? ",\n" : "", row);
    }
    return list->len ? template_fill(resource_get_text("saved/rows.sql"), TEMPLATE_VALUES("rows", list->str))
                     : nullptr;
}
