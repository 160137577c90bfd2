#include "engine/fix/query_syntax.h"

#define AGGREGATES                                                                                           \
    "count sum min max avg every bool_and bool_or array_agg string_agg json_agg jsonb_agg json_object_agg "  \
    "jsonb_object_agg over"
#define SET_OPERATORS "union intersect except"
#define JOIN_KEYWORDS "on using inner left right full cross natural join tablesample"

GArray *query_tokenize(const char *sql)
{
    GArray *tokens = sql_tokenize(sql);
    SqlToken *items = (SqlToken *)(void *)tokens->data;
    guint count = 0;

    for (guint i = 0; i < tokens->len; i++) {
        SqlToken token = items[i];

        if (sql_token_is(&token, ":") && items[i + 1].start == token.start + 1 &&
            (sql_token_is_name(&items[i + 1]) || items[i + 1].kind == SQL_STRING))
            token = (SqlToken){SQL_PARAMETER, token.start, .length = 1 + items[++i].length};
        items[count++] = token;
    }
    return g_array_set_size(tokens, count);
}

static const char *get_end(const GArray *tokens, int index)
{
    return sql_token_get(tokens, index)->start + sql_token_get(tokens, index)->length;
}

char *query_copy_range(const GArray *tokens, int first, int end)
{
    if (first >= end)
        return g_strdup("");
    return g_strndup(sql_token_get(tokens, first)->start,
                     get_end(tokens, end - 1) - sql_token_get(tokens, first)->start);
}

char *query_replace_range(const char *sql, const GArray *tokens, int first, int end, const char *replacement)
{
    g_assert(end > 0 && first <= end && (guint)end <= tokens->len);

    const char *suffix = get_end(tokens, end - 1);
    const char *prefix_end = first == end ? suffix : sql_token_get(tokens, first)->start;

    return g_strdup_printf("%.*s%s%s", (int)(prefix_end - sql), sql, replacement, suffix);
}

static int find_block_end(const GArray *tokens, int index)
{
    while (index < (int)tokens->len &&
           !sql_token_in(sql_token_get(tokens, index), ") ; returning " SET_OPERATORS) &&
           !sql_tokens_match(tokens, index, "on conflict"))
        index = sql_skip_element(tokens, index);
    return MIN(index, (int)tokens->len);
}

static bool has_aggregate(const GArray *tokens, int first, int end)
{
    for (int i = first; i < end; i++) {
        if (sql_tokens_match(tokens, i, "( select"))
            i = sql_tokens_find_closing_bracket(tokens, i);
        else if (sql_token_in(sql_token_get(tokens, i), AGGREGATES) && sql_tokens_match(tokens, i + 1, "("))
            return true;
    }
    return false;
}

bool query_next_select(const GArray *tokens, SelectBlock *block)
{
    int start = block->start + 1;

    while (start < (int)tokens->len && !sql_tokens_match(tokens, start, "select"))
        start++;
    if (start >= (int)tokens->len)
        return false;

    int end = find_block_end(tokens, start);
    int from = sql_find_keyword(tokens, start, end, "from");
    int where_end = sql_find_keyword(tokens, from, end, "group having window order limit offset fetch for");

    *block = (SelectBlock){.start = start,
                           .from = from,
                           .from_end = sql_find_keyword(tokens, from, where_end, "where"),
                           .where_end = where_end,
                           .order = sql_find_keyword(tokens, where_end, end, "order"),
                           .limit = sql_find_keyword(tokens, where_end, end, "limit offset fetch"),
                           .locking = sql_find_keyword(tokens, where_end, end, "for"),
                           .end = end};
    block->is_lockable = from < end && !has_aggregate(tokens, start, from) &&
                         !sql_tokens_match(tokens, start + 1, "distinct") &&
                         sql_find_keyword(tokens, where_end, end, "group having window") == end &&
                         !sql_token_in(sql_token_get(tokens, end), SET_OPERATORS) &&
                         !sql_token_in(sql_token_get(tokens, start - 1), "all " SET_OPERATORS);
    return true;
}

/* Returns the index of the name by which the FROM item at `index` refers to `table`, or -1. */
static int match_table(const GArray *tokens, int index, int end, const char *table)
{
    index += sql_tokens_match(tokens, index, "only");
    while (sql_tokens_match(tokens, index + 1, "."))
        index += 2;

    g_autofree char *name = sql_token_get_value(sql_token_get(tokens, index));
    int alias = index + 1 + sql_tokens_match(tokens, index + 1, "as");

    if (!sql_token_is_name(sql_token_get(tokens, index)) || !g_str_equal(name, table))
        return -1;
    return alias < end && sql_token_is_name(sql_token_get(tokens, alias)) &&
                   !sql_token_in(sql_token_get(tokens, alias), JOIN_KEYWORDS)
               ? alias
               : index;
}

int query_find_table(const GArray *tokens, int first, int end, const char *table, int *item_count)
{
    int name = -1;

    *item_count = 0;
    for (int item = first; item < end; item = sql_find_keyword(tokens, item, end, ", join") + 1) {
        name = name < 0 ? match_table(tokens, item, end, table) : name;
        ++*item_count;
    }
    return name;
}

/* The rows that a statement locks are those of "FROM target, sources WHERE condition". */
typedef struct {
    int target, target_end;
    int sources, sources_end;
    int condition, condition_end;
} RowSelection;

static bool parse_write(const GArray *tokens, RowSelection *selection)
{
    int end = sql_find_keyword(tokens, 0, (int)tokens->len, "returning when ;");
    bool is_update = sql_tokens_match(tokens, 0, "update");
    bool is_merge = sql_tokens_match(tokens, 0, "merge into");
    int target = is_update ? 1 : 2;
    int condition = sql_find_keyword(tokens, 0, end, is_merge ? "on" : "where");
    int target_end = sql_find_keyword(tokens, target, condition, "set using");
    int sources = sql_find_keyword(tokens, target_end, condition, is_update ? "from" : "using");

    *selection = (RowSelection){target, target_end, sources + 1, condition, condition + 1, end};
    return is_update || is_merge || sql_tokens_match(tokens, 0, "delete from");
}

static bool parse_locking_select(const GArray *tokens, RowSelection *selection)
{
    SelectBlock block = {.start = -1};

    if (!sql_tokens_match(tokens, 0, "select") || !query_next_select(tokens, &block))
        return false;
    *selection = (RowSelection){block.from + 1, block.from_end, 0, 0, block.from_end + 1, block.where_end};
    /* With ORDER BY and LIMIT it locks only some of the rows that its condition selects. */
    return block.locking < block.end && (block.limit == block.end || block.order == block.end);
}

char *query_build_row_lock(const char *sql, const char *table, const char *key, const char *locking_clause)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);
    RowSelection rows;
    int item_count = 0;

    if (!parse_write(tokens, &rows) && !parse_locking_select(tokens, &rows))
        return nullptr;

    int name_index = query_find_table(tokens, rows.target, rows.target_end, table, &item_count);

    if (name_index < 0)
        return nullptr;

    g_autofree char *name = query_copy_range(tokens, name_index, name_index + 1);
    g_autofree char *target = query_copy_range(tokens, rows.target, rows.target_end);
    g_autofree char *sources = query_copy_range(tokens, rows.sources, rows.sources_end);
    g_autofree char *condition = query_copy_range(tokens, rows.condition, rows.condition_end);
    g_autoptr(GArray) key_tokens = sql_tokenize(key ? key : "");
    bool is_join = item_count > 1 || *sources;
    GString *query = g_string_new(nullptr);

    g_string_printf(query, "SELECT 1 FROM %s%s%s%s%s", target, *sources ? ", " : "", sources,
                    *condition ? " WHERE " : "", condition);
    for (int i = 0; i < (int)key_tokens->len; i += 2) {
        g_autofree char *column = query_copy_range(key_tokens, i, i + 1);

        g_string_append_printf(query, "%s%s%s%s", i == 0 ? " ORDER BY " : ", ", is_join ? name : "",
                               is_join ? "." : "", column);
    }
    g_string_append_printf(query, " %s%s%s", locking_clause, is_join ? " OF " : "", is_join ? name : "");
    return g_string_free(query, FALSE);
}

static bool is_value(const SqlToken *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER || token->kind == SQL_PARAMETER;
}

/* Returns the end of the value, or the function of one value, at `index`; or -1. */
static int match_value(const GArray *tokens, int index)
{
    if (is_value(sql_token_get(tokens, index)))
        return index + 1;
    return sql_token_get(tokens, index)->kind == SQL_WORD && sql_tokens_match(tokens, index + 1, "(") &&
                   is_value(sql_token_get(tokens, index + 2))
               ? sql_tokens_find_closing_bracket(tokens, index + 1) + 1
               : -1;
}

bool query_find_expression_key(const char *sql, char **expression, char **value)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);

    for (int i = 0; i < (int)tokens->len; i++) {
        if (!sql_token_in(sql_token_get(tokens, i), "where and") || !sql_tokens_match(tokens, i + 2, "(") ||
            sql_token_get(tokens, i + 1)->kind != SQL_WORD)
            continue;

        int column = i + 3;
        int closing = sql_tokens_find_closing_bracket(tokens, i + 2);
        int value_end = match_value(tokens, closing + 2);

        while (sql_tokens_match(tokens, column + 1, "."))
            column += 2;
        if (!sql_token_is_name(sql_token_get(tokens, column)) ||
            !sql_token_in(sql_token_get(tokens, column + 1), ") ::") ||
            !sql_tokens_match(tokens, closing + 1, "=") || value_end < 0 || value_end > (int)tokens->len)
            continue;

        g_autofree char *function = query_copy_range(tokens, i + 1, i + 3);
        g_autofree char *argument = query_copy_range(tokens, column, closing + 1);

        *expression = g_strconcat(function, argument, nullptr);
        *value = query_copy_range(tokens, closing + 2, value_end);
        return true;
    }
    return false;
}

void query_list_arguments(const char *sql, const char *function, GPtrArray *arguments)
{
    g_autoptr(GArray) tokens = query_tokenize(sql);

    for (int i = 0; i < (int)tokens->len; i++) {
        if (sql_tokens_match(tokens, i, function) && sql_tokens_match(tokens, i + 1, "("))
            g_ptr_array_add(arguments,
                            query_copy_range(tokens, i + 2, sql_tokens_find_closing_bracket(tokens, i + 1)));
    }
}
