/* A label is a psql variable that a script uses only as a value in INSERT ... VALUES. */
#include "scenario/script_labels.h"

#include "scenario/script_items.h"

static bool item_equals(const Item *first, const Item *second)
{
    return first->kind == second->kind && first->target == second->target &&
           first->shares_message_with_next == second->shares_message_with_next &&
           first->has_variables == second->has_variables &&
           first->repeats_previous == second->repeats_previous && g_strcmp0(first->text, second->text) == 0 &&
           g_strcmp0(first->gset, second->gset) == 0 && g_strcmp0(first->copy_data, second->copy_data) == 0;
}

bool script_equals(const Script *first, const Script *second)
{
    if (!first || !second || first->items->len != second->items->len)
        return first == second;
    for (int i = 0; i < (int)first->items->len; i++) {
        if (!item_equals(script_get_item(first, i), script_get_item(second, i)))
            return false;
    }
    return true;
}

static void label_use_clear(gpointer data)
{
    ActorLabelUse *use = data;

    g_free(use->table);
    g_free(use->column);
    g_free(use->returned_names);
}

/* Appends the names of "name, name, ..." from `index` up to `end`. Returns false for any other tokens. */
static bool read_names(const GArray *tokens, int index, int end, GPtrArray *names)
{
    for (int i = index; i < end; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        if ((i - index) % 2 == 0 ? !sql_token_is_name(token) : !sql_token_is(token, ","))
            return false;
        if (sql_token_is_name(token))
            g_ptr_array_add(names, sql_token_get_value(token));
    }
    return true;
}

/* Returns the index of the comma or bracket that ends the value at `index`. */
static int find_value_end(const GArray *tokens, int index)
{
    for (; index < (int)tokens->len && !sql_token_in(sql_token_get(tokens, index), ", )"); index++) {
        if (sql_token_in(sql_token_get(tokens, index), "( ["))
            index = sql_tokens_find_closing_bracket(tokens, index);
    }
    return index;
}

static bool is_reference(const GArray *tokens, int index, const char *variable)
{
    const SqlToken *token = sql_token_get(tokens, index + 1);
    g_autofree char *text = g_strndup(token->start, token->length);
    g_autofree char *quoted = g_strdup_printf("'%s'", variable);

    return sql_token_is(sql_token_get(tokens, index), ":") &&
           token->start == sql_token_get(tokens, index)->start + 1 &&
           (strcmp(text, variable) == 0 || strcmp(text, quoted) == 0);
}

static void add_uses(const Item *item, const char *variable, GArray *uses)
{
    g_autoptr(GArray) tokens = sql_tokenize(item->text);
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) returned_names = g_ptr_array_new_null_terminated(0, g_free, TRUE);
    int table_end = sql_token_is(sql_token_get(tokens, 3), ".") ? 5 : 3;
    bool has_columns = sql_token_is(sql_token_get(tokens, table_end), "(");
    int values_start = has_columns ? sql_tokens_find_closing_bracket(tokens, table_end) + 1 : table_end;

    if (!sql_tokens_match(tokens, 0, "insert into") || !sql_token_is_name(sql_token_get(tokens, 2)) ||
        !sql_token_is_name(sql_token_get(tokens, table_end - 1)) ||
        !read_names(tokens, table_end + 1, values_start - 1, columns) ||
        !sql_tokens_match(tokens, values_start, "values ("))
        return;

    int end = sql_tokens_find_closing_bracket(tokens, values_start + 1);
    const char *table_start = sql_token_get(tokens, 2)->start;

    if (end + 1 != (int)tokens->len && !(sql_token_is(sql_token_get(tokens, end + 1), "returning") &&
                                         read_names(tokens, end + 2, (int)tokens->len, returned_names)))
        return;
    for (int index = values_start + 2, position = 1; index < end;
         index = find_value_end(tokens, index) + 1, position++) {
        if (find_value_end(tokens, index) != index + 2 || !is_reference(tokens, index, variable) ||
            (has_columns && position > (int)columns->len))
            continue;

        ActorLabelUse use = {item->target,
                             g_strndup(table_start, sql_token_get(tokens, table_end)->start - table_start),
                             has_columns ? g_strdup(columns->pdata[position - 1]) : nullptr,
                             position,
                             returned_names->len > 0 ? g_strjoinv(",", (char **)returned_names->pdata)
                                                     : g_strdup(""),
                             sql_token_get(tokens, index + 1)->kind == SQL_STRING};

        g_array_append_val(uses, use);
    }
}

static guint count_matches(const char *prefix_pattern, const char *variable, const char *text)
{
    g_autofree char *name = g_regex_escape_string(variable, -1);
    g_autofree char *pattern = g_strdup_printf("%s%s(?!\\w)", prefix_pattern, name);
    g_auto(GStrv) parts = g_regex_split_simple(pattern, text ? text : "", G_REGEX_RAW, 0);

    return MAX(g_strv_length(parts), 1) - 1;
}

GArray *script_find_actor_label_uses(const Script *script, const char *variable)
{
    g_autoptr(GArray) uses = g_array_new(FALSE, FALSE, sizeof(ActorLabelUse));
    guint reference_count = 0;

    g_array_set_clear_func(uses, label_use_clear);
    for (int i = 0; i < (int)script->items->len; i++) {
        const Item *item = script_get_item(script, i);

        if (item->kind == ITEM_TEXT || (item->repeats_previous && !*item->text))
            return nullptr;
        /* A meta-command can assign the variable, or build a reference to it. */
        reference_count += count_matches(item->kind == ITEM_STATEMENT ? ":(?:['\"]|\\{\\?)?" : "(?<!\\w)",
                                         variable, item->text);
        if (item->kind == ITEM_STATEMENT && item->has_variables)
            add_uses(item, variable, uses);
    }
    return reference_count == uses->len ? g_steal_pointer(&uses) : nullptr;
}
