#include "sql/setting.h"

/* In a function definition, further clauses follow the comma-separated list of values. */
static bool continues_value_list(const GArray *tokens, int index)
{
    const SqlToken *previous = sql_token_get(tokens, index - 1), *token = sql_token_get(tokens, index);

    return previous->kind == SQL_SYMBOL || token->kind == SQL_SYMBOL ||
           previous->start + previous->length == token->start;
}

/* Parses the tokens after SET, from `index`. Returns false if they assign no configuration parameter. */
static bool parse_setting(const GArray *tokens, int index, bool is_in_routine, SqlSetting *setting)
{
    while (sql_token_in(sql_token_get(tokens, index), "local session") &&
           sql_token_is_name(sql_token_get(tokens, index + 1)))
        index++;

    int end = index + 1;

    while (sql_token_is(sql_token_get(tokens, end), "."))
        end += 2;
    *setting = (SqlSetting){.name_start = index, .name_end = end, .value_start = end};
    if (sql_token_in(sql_token_get(tokens, end), "= to"))
        setting->value_start++;
    else if (sql_tokens_match(tokens, index, "time zone"))
        setting->name_end = setting->value_start = index + 2;
    else if (!sql_token_in(sql_token_get(tokens, index), "role authorization"))
        return false;

    for (end = setting->value_start; end < (int)tokens->len; end++) {
        if (sql_token_is(sql_token_get(tokens, end), ";") ||
            (is_in_routine && end > setting->value_start && !continues_value_list(tokens, end)))
            break;
    }
    setting->value_end = end;
    return end > setting->value_start;
}

GArray *sql_find_settings(const GArray *tokens)
{
    GArray *settings = g_array_new(FALSE, FALSE, sizeof(SqlSetting));
    bool is_in_update = false, is_in_routine = false;

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i), *previous = sql_token_get(tokens, i - 1);
        SqlSetting setting;

        if (sql_token_is(token, ";")) {
            is_in_update = is_in_routine = false;
        } else if (sql_token_is(token, "update")) {
            is_in_update = true;
        } else if (sql_token_in(token, "function procedure routine")) {
            is_in_routine |= sql_token_in(previous, "create replace alter");
        } else if (sql_token_is(token, "set") && !is_in_update &&
                   parse_setting(tokens, i + 1, is_in_routine, &setting)) {
            g_array_append_val(settings, setting);
            i = setting.value_end - 1;
        }
    }
    return settings;
}
