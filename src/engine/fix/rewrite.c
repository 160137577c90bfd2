#include "engine/fix/rewrite.h"

#include "engine/fix/query_syntax.h"
#include "sql/control.h"

/* Returns the name by which the block refers to `table`, or nullptr. The caller owns it. */
static char *find_table_name(const GArray *tokens, const SelectBlock *block, const char *table, bool *is_join)
{
    int item_count = 0;
    int index = query_find_table(tokens, block->from + 1, block->from_end, table, &item_count);

    *is_join = item_count > 1;
    return index < 0 ? nullptr : query_copy_range(tokens, index, index + 1);
}

char *rewrite_add_locking_clause(const char *sql, const char *table, const char *clause)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);

    for (SelectBlock block = {.start = -1}; query_next_select(tokens, &block);) {
        bool is_join = false;
        g_autofree char *name = find_table_name(tokens, &block, table, &is_join);

        if (!name || !block.is_lockable || block.locking < block.end)
            continue;

        const char *policy = strstr(clause, " SKIP");
        int strength_length = (int)(policy ? (size_t)(policy - clause) : strlen(clause));
        g_autofree char *suffix =
            g_strdup_printf(" %.*s%s%s%s", strength_length, clause, is_join ? " OF " : "",
                            is_join ? name : "", policy ? policy : "");
        g_autofree char *result = query_replace_range(sql, tokens, block.end, block.end, suffix);
        char *with_other_blocks = rewrite_add_locking_clause(result, table, clause);

        return with_other_blocks ? with_other_blocks : g_steal_pointer(&result);
    }
    return nullptr;
}

char *rewrite_restrict_locking_clause(const char *sql, const char *table, const char *)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);

    for (SelectBlock block = {.start = -1}; query_next_select(tokens, &block);) {
        bool is_join = false;
        g_autofree char *name = find_table_name(tokens, &block, table, &is_join);
        int strength_end = sql_find_keyword(tokens, block.locking, block.end, "update share") + 1;

        if (!name || !is_join || strength_end > block.end || sql_tokens_match(tokens, strength_end, "of"))
            continue;

        g_autofree char *suffix = g_strconcat(" OF ", name, nullptr);

        return query_replace_range(sql, tokens, strength_end, strength_end, suffix);
    }
    return nullptr;
}

char *rewrite_replace_phrase(const char *sql, const char *phrase, const char *replacement)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);
    g_autoptr(GArray) phrase_tokens = sql_tokenize(phrase);
    GString *result = nullptr;

    /* From the end, so that the offsets of the remaining tokens stay valid. */
    for (int i = (int)tokens->len - 1; i >= 0; i--) {
        if (!sql_tokens_match(tokens, i, phrase))
            continue;

        g_autofree char *original = query_copy_range(tokens, i, i + (int)phrase_tokens->len);
        gssize offset = sql_token_get(tokens, i)->start - sql;

        result = result ? result : g_string_new(sql);
        g_string_insert(g_string_erase(result, offset, (gssize)strlen(original)), offset, replacement);
        if (!*replacement && offset > 0 && sql[offset - 1] == ' ')
            g_string_erase(result, offset - 1, 1);
    }
    return result ? g_string_free(result, FALSE) : nullptr;
}

/* Returns the index of the VALUES or SELECT of an INSERT into `table`, or -1. */
static int find_insert_source(const GArray *tokens, const char *table)
{
    int item_count = 0;
    int source = sql_find_keyword(tokens, 0, (int)tokens->len, "values select");

    return sql_tokens_match(tokens, 0, "insert into") && source < (int)tokens->len &&
                   query_find_table(tokens, 2, source, table, &item_count) >= 0
               ? source
               : -1;
}

char *rewrite_ignore_conflict(const char *sql, const char *table, const char *)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);
    int end = sql_find_keyword(tokens, 0, (int)tokens->len, "returning ;");

    if (find_insert_source(tokens, table) < 0 || sql_tokens_find(tokens, "on conflict") >= 0)
        return nullptr;
    return query_replace_range(sql, tokens, end, end, " ON CONFLICT DO NOTHING");
}

static gint compare_rows(gconstpointer a, gconstpointer b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static char *sort_values(const char *sql, const GArray *tokens, int values)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(g_free);
    bool has_parameters = false;
    int end = values;

    do {
        int first = end + 1;

        if (!sql_tokens_match(tokens, first, "("))
            return nullptr;
        end = MIN(sql_skip_element(tokens, first), (int)tokens->len);
        g_ptr_array_add(rows, query_copy_range(tokens, first, end));
    } while (sql_tokens_match(tokens, end, ","));
    if (rows->len < 2)
        return nullptr;
    for (int i = values; i < end; i++)
        has_parameters |= sql_token_get(tokens, i)->kind == SQL_PARAMETER;
    if (!has_parameters)
        g_ptr_array_sort(rows, compare_rows);
    g_ptr_array_add(rows, nullptr);

    g_autofree char *list = g_strjoinv(", ", (char **)rows->pdata);
    g_autofree char *source =
        has_parameters ? g_strdup_printf("SELECT * FROM (VALUES %s) AS new_rows ORDER BY new_rows", list)
                       : g_strconcat("VALUES ", list, nullptr);

    return query_replace_range(sql, tokens, values, end, source);
}

char *rewrite_sort_rows(const char *sql, const char *table, const char *key)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);
    int source = find_insert_source(tokens, table);

    if (source >= 0 && sql_tokens_match(tokens, source, "values"))
        return sort_values(sql, tokens, source);
    for (SelectBlock block = {.start = -1}; query_next_select(tokens, &block);) {
        bool is_join = false;
        g_autofree char *name = find_table_name(tokens, &block, table, &is_join);
        bool is_source = block.start == source;

        if (block.order < block.end || block.limit < block.end ||
            !(is_source || (name && key && !is_join && block.locking < block.end)))
            continue;

        g_autofree char *clause = g_strconcat(" ORDER BY ", is_source ? "1" : key, nullptr);

        return query_replace_range(sql, tokens, block.locking, block.locking, clause);
    }
    return nullptr;
}

char *rewrite_set_isolation(const char *sql, const char *level, const char *)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);
    g_autofree char *clause = g_strconcat(" ISOLATION LEVEL ", level, nullptr);
    Control control = control_read(tokens);
    int end = sql_find_keyword(tokens, 0, (int)tokens->len, ";");

    if (control.isolation)
        return isolation_replace(sql, isolation_parse(level));
    return control.kind == CONTROL_BEGIN ? query_replace_range(sql, tokens, end, end, clause) : nullptr;
}

/* Returns a map from the column names of the block to their expressions. */
static GHashTable *read_output_columns(const GArray *tokens, const SelectBlock *block)
{
    GHashTable *expressions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    for (int first = block->start + 1, end = 0; first < block->from; first = end + 1) {
        end = sql_find_keyword(tokens, first, block->from, ",");

        bool has_alias = end - first > 2 && sql_tokens_match(tokens, end - 2, "as");

        if (has_alias || end - first == 1)
            g_hash_table_insert(expressions, sql_token_get_value(sql_token_get(tokens, end - 1)),
                                query_copy_range(tokens, first, has_alias ? end - 2 : end));
    }
    return expressions;
}

static void substitute_variables(GString *result, const char *sql, const GArray *tokens, int end,
                                 GHashTable *expressions)
{
    for (int i = end - 1; i >= 0; i--) {
        const SqlToken *token = sql_token_get(tokens, i);

        if (token->kind != SQL_PARAMETER)
            continue;

        int quote_length = token->start[1] == '\'';
        g_autofree char *name =
            g_strndup(token->start + 1 + quote_length, token->length - 1 - 2 * (size_t)quote_length);
        const char *expression = g_hash_table_lookup(expressions, name);

        if (!expression)
            continue;

        bool is_operand = !sql_tokens_match(tokens, i - 1, "=") || !sql_token_in(token + 1, ", where");
        g_autofree char *operand = is_operand && !g_str_equal(expression, name)
                                       ? g_strconcat("(", expression, ")", nullptr)
                                       : g_strdup(expression);

        g_string_insert(g_string_erase(result, token->start - sql, (gssize)token->length), token->start - sql,
                        operand);
    }
}

/* Returns " AND (expression)" for each column that `script` tests with \if. The caller owns it. */
static char *list_tested_conditions(const char *script, GHashTable *expressions)
{
    g_autoptr(GArray) tokens = sql_tokenize(script);
    GString *conditions = g_string_new(nullptr);

    for (int i = 0; i < (int)tokens->len; i++) {
        g_autofree char *name =
            sql_tokens_match(tokens, i, "\\ if :") ? query_copy_range(tokens, i + 3, i + 4) : nullptr;
        const char *expression = name ? g_hash_table_lookup(expressions, name) : nullptr;

        if (expression)
            g_string_append_printf(conditions, " AND (%s)", expression);
    }
    return g_string_free(conditions, FALSE);
}

char *rewrite_make_atomic(const char *sql, const char *select, const char *between)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);
    g_autoptr(GArray) select_tokens = query_tokenize(select);
    SelectBlock block = {.start = -1};
    int end = sql_find_keyword(tokens, 0, (int)tokens->len, "returning");
    int where = sql_find_keyword(tokens, 0, end, "where");

    if (!sql_tokens_match(tokens, 0, "update") || !sql_tokens_match(select_tokens, 0, "select") ||
        !query_next_select(select_tokens, &block) || !block.is_lockable || where == end ||
        sql_find_keyword(tokens, where, end, "or") < end)
        return nullptr;

    g_autofree char *source = query_copy_range(select_tokens, block.from + 1, block.where_end);
    g_autofree char *target = query_copy_range(tokens, 1, sql_find_keyword(tokens, 0, where, "set"));
    g_autofree char *condition = query_copy_range(tokens, where, end);
    g_autofree char *rows = g_strconcat(target, " ", condition, nullptr);

    if (g_ascii_strcasecmp(source, rows) != 0)
        return nullptr;

    g_autoptr(GHashTable) expressions = read_output_columns(select_tokens, &block);
    g_autofree char *conditions = list_tested_conditions(between, expressions);
    g_autofree char *conditional = query_replace_range(sql, tokens, end, end, conditions);
    GString *result = g_string_new(conditional);

    substitute_variables(result, sql, tokens, where, expressions);
    return g_string_free(result, FALSE);
}
