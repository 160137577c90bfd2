#include "command/logs/report/row_conditions.h"

#include "sql/lexer.h"
#include "waitgraph/statement_locks.h"

constexpr int MAX_CONDITIONS = 300;
constexpr int MAX_TABLES = 16;
constexpr int MAX_COLUMNS = 100;
constexpr int MAX_ROWS_PER_STATEMENT = 100;
constexpr int MAX_GUESSES_PER_STATEMENT = 8;
constexpr int MAX_DEPTH = 32;

static const char NON_ALIAS_KEYWORDS[] =
    "set where join left right inner full cross natural on using for order group limit "
    "offset returning union having values select default overriding when";

typedef struct {
    const char *sql_name;
    const char *alias; /* or its own name */
} TableReference;

/* A column with the constants that it is compared to. Each constant selects one row. */
typedef struct {
    const char *qualifier; /* or nullptr */
    const char *column;
    guint8 allowed; /* see ColumnTest */
    GPtrArray *values;
} ColumnValues;

typedef struct {
    RowConditions *rows;
    const GArray *tokens;
    GArray *tables;  /* TableReference */
    GArray *columns; /* ColumnValues */
} StatementReader;

static void condition_clear(gpointer condition)
{
    g_array_unref(((RowCondition *)condition)->tests);
}

RowConditions row_conditions_new(void)
{
    RowConditions rows = {g_array_new(FALSE, FALSE, sizeof(RowCondition)), g_string_chunk_new(1024)};

    g_array_set_clear_func(rows.conditions, condition_clear);
    return rows;
}

void row_conditions_clear(RowConditions *rows)
{
    g_array_unref(rows->conditions);
    g_string_chunk_free(rows->strings);
}

static void column_values_clear(gpointer column)
{
    g_ptr_array_unref(((ColumnValues *)column)->values);
}

static GArray *create_columns(void)
{
    GArray *columns = g_array_new(FALSE, FALSE, sizeof(ColumnValues));

    g_array_set_clear_func(columns, column_values_clear);
    return columns;
}

static const SqlToken *get_token(const StatementReader *reader, int index)
{
    return sql_token_get(reader->tokens, index);
}

static bool is_token_in(const StatementReader *reader, int index, const char *choices)
{
    return sql_token_in(get_token(reader, index), choices);
}

static char *read_text(const StatementReader *reader, int index)
{
    g_autofree char *text = sql_token_get_value(get_token(reader, index));

    return g_string_chunk_insert_const(reader->rows->strings, text);
}

/* Returns the constant at `index`, which may be in brackets, or nullptr. */
static char *read_constant(const StatementReader *reader, int index)
{
    index += is_token_in(reader, index, "( date timestamp timestamptz uuid");

    bool is_negative = is_token_in(reader, index, "-");
    const SqlToken *token = get_token(reader, index + is_negative);
    if (token->kind != SQL_STRING && token->kind != SQL_NUMBER && !sql_token_in(token, "true false"))
        return nullptr;

    g_autofree char *text =
        g_strconcat(is_negative ? "-" : "", read_text(reader, index + is_negative), nullptr);
    return g_string_chunk_insert_const(reader->rows->strings, text);
}

/* Returns the index after the list element that starts at `index`. */
static int skip_element(const StatementReader *reader, int index)
{
    while (index < (int)reader->tokens->len && !is_token_in(reader, index, ", ) ]"))
        index = sql_tokens_find_closing_bracket(reader->tokens, index) + 1;
    return index;
}

/* Returns the values of a column. Equalities on one column, as in "id = 1 OR id = 2", share them. */
static GPtrArray *add_column(GArray *columns, const char *qualifier, const char *column, guint8 allowed)
{
    for (guint i = 0; column && allowed == COMPARISON_EQUAL && i < columns->len; i++) {
        const ColumnValues *other = &g_array_index(columns, ColumnValues, i);

        if (other->qualifier == qualifier && other->column == column && other->allowed == allowed)
            return other->values;
    }

    ColumnValues added = {qualifier, column, allowed, g_ptr_array_new()};
    g_array_append_val(columns, added);
    return added.values;
}

/* Reads "(1, 'a'), (2, 'b')" at `index` into `columns`. `names_index` is the index of the first name of their
 * column list, or -1 if they have none. */
static void read_tuples(const StatementReader *reader, int index, int names_index, GArray *columns)
{
    g_autoptr(GPtrArray) lists = g_ptr_array_new();

    for (; is_token_in(reader, index, "("); index += is_token_in(reader, index + 1, ",") ? 2 : 0) {
        guint position = 0;

        do {
            if (position == lists->len && position < MAX_COLUMNS) {
                int name_end = names_index < 0 ? names_index : skip_element(reader, names_index);

                g_ptr_array_add(lists, add_column(columns, nullptr,
                                                  names_index < 0 ? nullptr : read_text(reader, name_end - 1),
                                                  COMPARISON_EQUAL));
                names_index = names_index < 0 ? names_index : name_end + 1;
            }
            if (position < lists->len)
                g_ptr_array_add(lists->pdata[position++], read_constant(reader, index + 1));
            index = skip_element(reader, index + 1);
        } while (is_token_in(reader, index, ","));
    }
}

/* Reads "(1, 2)", "(ARRAY[1, 2])" or "('{1,2}')" at `index`. */
static void read_list(const StatementReader *reader, int index, bool is_array, GPtrArray *values)
{
    const char *literal = is_array ? read_constant(reader, index + 1) : nullptr;

    if (literal) {
        g_autofree char *text = g_strdelimit(g_strdup(literal), "{}\"", ' ');
        g_auto(GStrv) elements = g_strsplit(text, ",", -1);

        for (int i = 0; elements[i]; i++) {
            if (*g_strstrip(elements[i]))
                g_ptr_array_add(values, g_string_chunk_insert_const(reader->rows->strings, elements[i]));
        }
        return;
    }
    index += is_token_in(reader, index + 1, "array") ? 2 : 0;
    for (char *value; is_token_in(reader, index, "( [ ,") && (value = read_constant(reader, index + 1));
         index = skip_element(reader, index + 1))
        g_ptr_array_add(values, value);
}

static guint8 parse_operator(const SqlToken *token)
{
    if (sql_token_in(token, "<> !="))
        return COMPARISON_LESS | COMPARISON_GREATER;
    return (sql_token_in(token, "< <=") ? COMPARISON_LESS : 0) |
           (sql_token_in(token, "= <= >=") ? COMPARISON_EQUAL : 0) |
           (sql_token_in(token, "> >=") ? COMPARISON_GREATER : 0);
}

/* Reads the comparison, if any, whose column is the name at `index`. */
static void read_comparison(StatementReader *reader, int index)
{
    bool is_qualified = is_token_in(reader, index - 1, ".");
    const char *qualifier = is_qualified ? read_text(reader, index - 2) : nullptr,
               *column = read_text(reader, index);
    int previous = index - (is_qualified ? 3 : 1), next = index + 1;
    guint8 allowed = parse_operator(get_token(reader, next));
    char *value = read_constant(reader, next + 1);
    GArray *columns = reader->columns;

    if (!is_token_in(reader, previous, "where on and or not ("))
        return;
    if (is_token_in(reader, next, "in") && is_token_in(reader, next + 1, "(")) {
        read_list(reader, next + 1, false, add_column(columns, qualifier, column, COMPARISON_EQUAL));
    } else if (sql_tokens_match(reader->tokens, next, "= any (")) {
        read_list(reader, next + 2, true, add_column(columns, qualifier, column, COMPARISON_EQUAL));
    } else if (sql_tokens_match(reader->tokens, next, "is not null")) {
        g_ptr_array_add(add_column(columns, qualifier, column, COMPARISON_ANY), nullptr);
    } else if (sql_tokens_match(reader->tokens, next, "is null")) {
        g_ptr_array_add(add_column(columns, qualifier, column, 0), nullptr);
    } else if (value && is_token_in(reader, next, "between")) {
        g_ptr_array_add(add_column(columns, qualifier, column, COMPARISON_EQUAL), value);
    } else if (value && (allowed || is_token_in(reader, next, "is"))) {
        g_ptr_array_add(add_column(columns, qualifier, column, allowed ? allowed : COMPARISON_EQUAL), value);
    } else if (allowed && allowed != COMPARISON_EQUAL &&
               is_token_in(reader, next + 1, "now current_timestamp current_date")) {
        g_ptr_array_add(add_column(columns, qualifier, column, allowed), nullptr);
    } else if (!is_token_in(reader, previous, "(") &&
               (is_token_in(reader, next, "and or ) ; for order limit returning") ||
                get_token(reader, next)->kind == SQL_END)) {
        g_ptr_array_add(add_column(columns, qualifier, column, COMPARISON_EQUAL),
                        is_token_in(reader, previous, "not") ? "false" : "true");
    }
}

/* Parses "schema.name [AS] alias" at `*index`, and advances past it. Returns false if there is none. */
static bool consume_table(const StatementReader *reader, int *index, TableReference *table)
{
    int first = *index + is_token_in(reader, *index, "only"), last = first;

    if (!sql_token_is_name(get_token(reader, first)) || is_token_in(reader, first, NON_ALIAS_KEYWORDS) ||
        is_token_in(reader, first, "of skip nowait lateral unnest"))
        return false;
    last += is_token_in(reader, first + 1, ".") && sql_token_is_name(get_token(reader, first + 2)) ? 2 : 0;

    const char *start = get_token(reader, first)->start,
               *end = get_token(reader, last)->start + get_token(reader, last)->length;
    int alias = last + 1 + is_token_in(reader, last + 1, "as");
    bool has_alias =
        sql_token_is_name(get_token(reader, alias)) && !is_token_in(reader, alias, NON_ALIAS_KEYWORDS);

    *table = (TableReference){g_string_chunk_insert_len(reader->rows->strings, start, end - start),
                              read_text(reader, has_alias ? alias : last)};
    *index = (has_alias ? alias : last) + 1;
    return true;
}

static GArray *add_condition(RowConditions *rows, const char *table, RowPurpose purpose, int actor)
{
    RowCondition condition = {table, purpose, actor, g_array_new(FALSE, FALSE, sizeof(ColumnTest))};

    g_array_append_val(rows->conditions, condition);
    return condition.tests;
}

static bool is_column_of_table(const ColumnValues *column, const TableReference *table)
{
    return column->values->len && (!column->qualifier || column->qualifier == table->alias);
}

/* Returns true if `columns` have a range, or seem to select the children of one parent. */
static bool may_select_many_rows(const GArray *columns, const TableReference *table)
{
    bool has_range_or_parent = false;

    for (guint i = 0; i < columns->len; i++) {
        const ColumnValues *column = &g_array_index(columns, ColumnValues, i);
        bool is_equality = column->allowed == COMPARISON_EQUAL;

        if (!is_column_of_table(column, table))
            continue;
        if (is_equality && strcmp(column->column, "id") == 0)
            return false;
        has_range_or_parent |= !is_equality || g_str_has_suffix(column->column, "_id");
    }
    return has_range_or_parent;
}

/* Adds one condition for each position in the lists of values. */
static void add_conditions(RowConditions *rows, const GArray *columns, const TableReference *table,
                           RowPurpose purpose, int actor)
{
    guint row_count = 1;

    if (purpose == ROW_ONE && may_select_many_rows(columns, table))
        purpose = ROW_MANY;
    for (guint i = 0; i < columns->len; i++) {
        if (is_column_of_table(&g_array_index(columns, ColumnValues, i), table))
            row_count = MAX(row_count, g_array_index(columns, ColumnValues, i).values->len);
    }
    for (guint row = 0;
         row < MIN(row_count, MAX_ROWS_PER_STATEMENT) && rows->conditions->len < MAX_CONDITIONS; row++) {
        GArray *tests = add_condition(rows, table->sql_name,
                                      purpose == ROW_MANY && row_count > 1 ? ROW_ONE : purpose, actor);

        for (guint i = 0; i < columns->len && tests->len < MAX_COLUMNS; i++) {
            const ColumnValues *column = &g_array_index(columns, ColumnValues, i);

            if (is_column_of_table(column, table)) {
                ColumnTest test = {column->column, column->allowed,
                                   column->values->pdata[row % column->values->len]};

                g_array_append_val(tests, test);
            }
        }
    }
}

static void read_insert(const StatementReader *reader, int index, int actor)
{
    g_autoptr(GArray) columns = create_columns();
    TableReference table;

    if (!consume_table(reader, &index, &table))
        return;

    int names_index = is_token_in(reader, index, "(") ? index + 1 : -1;
    index = names_index < 0 ? index : sql_tokens_find_closing_bracket(reader->tokens, index) + 1;
    if (!is_token_in(reader, index, "values"))
        return;
    read_tuples(reader, index + 1, names_index, columns);
    add_conditions(reader->rows, columns, &table,
                   sql_tokens_find(reader->tokens, "on conflict") >= 0 ? ROW_UPSERT : ROW_INSERT, actor);
}

/* Reads "(VALUES ...) AS v (id, n)" at `index`. Only its key columns select rows; the others are new values.
 */
static void read_joined_values(StatementReader *reader, int index)
{
    g_autoptr(GArray) columns = create_columns();
    int alias = sql_tokens_find_closing_bracket(reader->tokens, index) + 1;

    alias += is_token_in(reader, alias, "as");
    if (!is_token_in(reader, alias + 1, "("))
        return;
    read_tuples(reader, index + 2, alias + 2, columns);
    for (int i = alias; i + 6 < (int)reader->tokens->len; i++) {
        if (!is_token_in(reader, i + 1, ".") || !is_token_in(reader, i + 3, "=") ||
            !is_token_in(reader, i + 5, "."))
            continue;

        bool is_left = read_text(reader, i) == read_text(reader, alias);
        int values_index = is_left ? i : i + 4, table_index = is_left ? i + 4 : i;
        for (guint position = 0; position < columns->len; position++) {
            const ColumnValues *column = &g_array_index(columns, ColumnValues, position);

            if (read_text(reader, values_index) == read_text(reader, alias) &&
                column->column == read_text(reader, values_index + 2))
                g_ptr_array_extend(add_column(reader->columns, read_text(reader, table_index),
                                              read_text(reader, table_index + 2), COMPARISON_EQUAL),
                                   column->values, nullptr, nullptr);
        }
    }
}

static void read_clauses(StatementReader *reader, int actor)
{
    bool is_in_condition[MAX_DEPTH] = {0}; /* for each depth of brackets */

    for (int i = 0, depth = 0; i < (int)reader->tokens->len && reader->columns->len < MAX_COLUMNS; i++) {
        TableReference table;
        int next = i + 1;

        if (sql_tokens_match(reader->tokens, i, "insert into"))
            read_insert(reader, i + 2, actor);
        else if (sql_tokens_match(reader->tokens, i, "( values"))
            read_joined_values(reader, i);
        else if (is_token_in(reader, i, "update from join using") &&
                 !is_token_in(reader, i - 1, "for key distinct") && reader->tables->len < MAX_TABLES &&
                 consume_table(reader, &next, &table))
            g_array_append_val(reader->tables, table);

        if (is_token_in(reader, i, "(")) {
            if (++depth == MAX_DEPTH)
                return;
            is_in_condition[depth] = is_in_condition[depth - 1];
            next = sql_tokens_find_closing_bracket(reader->tokens, i);
            if (is_in_condition[depth] && is_token_in(reader, i + 2, ",") &&
                sql_tokens_match(reader->tokens, next, ") in ( ("))
                read_tuples(reader, next + 3, i + 1, reader->columns);
        } else if (is_token_in(reader, i, ")")) {
            depth -= depth > 0;
        } else if (is_token_in(reader, i, "where on select set returning order conflict")) {
            is_in_condition[depth] = is_token_in(reader, i, "where on");
        } else if (is_in_condition[depth] && sql_token_is_name(get_token(reader, i)) &&
                   !is_token_in(reader, i, "true false null")) {
            read_comparison(reader, i);
        }
    }
}

void row_conditions_add_statement(RowConditions *rows, const char *sql, int actor)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql), tables = g_array_new(FALSE, FALSE, sizeof(TableReference)),
                      columns = create_columns();
    g_auto(StatementLocks) locks = statement_locks_infer(sql, nullptr);
    StatementReader reader = {rows, tokens, tables, columns};
    RowPurpose purpose = locks.verb == VERB_SELECT && !locks.row_lock ? ROW_READ
                         : locks.locks_many_rows != TRISTATE_NO       ? ROW_MANY
                         : locks.verb == VERB_DELETE                  ? ROW_DELETE
                                                                      : ROW_ONE;

    if (locks.verb == VERB_OTHER || locks.verb == VERB_TABLE_COMMAND)
        return;
    read_clauses(&reader, actor);
    for (guint i = 0; i < tables->len; i++)
        add_conditions(rows, columns, &g_array_index(tables, TableReference, i), purpose, actor);
    if (tables->len && locks.row_lock && sql_tokens_find(tokens, "unnest (") >= 0)
        row_conditions_add_guesses(rows, sql, g_array_index(tables, TableReference, 0).sql_name);
}

void row_conditions_add_guesses(RowConditions *rows, const char *sql, const char *table)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql), columns = create_columns();
    StatementReader reader = {.rows = rows, .tokens = tokens};
    GPtrArray *values = add_column(columns, nullptr, "", COMPARISON_EQUAL);

    for (int i = 0; i < (int)tokens->len && values->len < MAX_GUESSES_PER_STATEMENT; i++) {
        SqlTokenKind kind = get_token(&reader, i)->kind;

        if (kind == SQL_STRING && *read_text(&reader, i) == '{')
            read_list(&reader, i - 1, true, values);
        else if (kind == SQL_STRING || kind == SQL_NUMBER)
            g_ptr_array_add(values, read_text(&reader, i));
    }
    if (values->len)
        add_conditions(rows, columns,
                       &(TableReference){.sql_name = g_string_chunk_insert_const(rows->strings, table)},
                       ROW_GUESS, -1);
}
