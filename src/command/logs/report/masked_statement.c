#include "command/logs/report/masked_statement.h"

#include <string.h>

#include "scenario/scenario_writer.h"
#include "sql/mask.h"
#include "sql/setting.h"

/* How far back a number's ORDER BY or GROUP BY is searched. */
constexpr int MAX_SORT_CLAUSE_TOKENS = 64;

typedef enum : guint8 {
    ACTION_KEEP,
    ACTION_REPLACE_VALUE,
    ACTION_REPLACE_IDENTIFIER,
    ACTION_RESET_ROLE, /* a placeholder would name no role, so the statement would fail */
    ACTION_RESET_AUTHORIZATION,
    ACTION_MASK_BODY, /* the code of a DO block */
    ACTION_DROP,
} TokenAction;

typedef struct {
    const TokenAction *next_action;
    Placeholders *placeholders;
} TokenMasker;

/* scenario_writer_append_sql() or scenario_writer_append_statement(). */
typedef void SqlWriter(GString *output, const char *sql, const SqlWriteOptions *options);

static void append_masked_sql(GString *output, const char *sql, Placeholders *placeholders,
                              SqlWriter *write_sql);

static bool is_token_in(const GArray *tokens, int index, const char *choices)
{
    return sql_token_in(sql_token_get(tokens, index), choices);
}

/* True for the 2 in "ORDER BY a, 2". */
static bool is_column_position(const GArray *tokens, int index)
{
    SqlTokenKind next_kind = sql_token_get(tokens, index + 1)->kind;

    if (!is_token_in(tokens, index - 1, "by ,") ||
        (next_kind == SQL_SYMBOL && !is_token_in(tokens, index + 1, ", ) ;")))
        return false;
    for (int i = index - 1, depth = 0; i > 0 && i > index - MAX_SORT_CLAUSE_TOKENS && depth >= 0; i--) {
        depth += is_token_in(tokens, i, ") ]") - is_token_in(tokens, i, "( [");
        if (depth == 0 && is_token_in(tokens, i, "by select set values returning using ;"))
            return is_token_in(tokens, i, "by") && is_token_in(tokens, i - 1, "order group");
    }
    return false;
}

static bool is_structural_number(const GArray *tokens, int index)
{
    int bracket = is_token_in(tokens, index - 1, ",") ? index - 3 : index - 1;

    return is_token_in(tokens, index - 1, "limit offset first next") || is_column_position(tokens, index) ||
           (is_token_in(tokens, bracket, "(") &&
            is_token_in(
                tokens, bracket - 1,
                "varchar char character varying numeric decimal bit float time timestamp timestamptz"));
}

static bool is_structural_string(const GArray *tokens, int index)
{
    g_autofree char *value = sql_token_get_value(sql_token_get(tokens, index));

    return g_strv_contains((const char *[]){"", "t", "f", "true", "false", nullptr}, value) ||
           sql_tokens_match(tokens, index + 1, ":: regclass") ||
           (is_token_in(tokens, index - 1, "(") &&
            is_token_in(tokens, index - 2, "nextval currval setval current_setting set_config date_trunc"));
}

/* Returns the action for the value of the setting whose name, or the last part of it, is `name_token`. */
static TokenAction choose_setting_action(const SqlToken *name_token, bool is_dotted)
{
    g_autofree char *name = sql_token_get_value(name_token);

    if (is_dotted || strchr(name, '.') || g_ascii_strcasecmp(name, "application_name") == 0)
        return ACTION_REPLACE_VALUE;
    if (g_ascii_strcasecmp(name, "role") == 0)
        return ACTION_RESET_ROLE;
    return strcasestr(name, "authorization") ? ACTION_RESET_AUTHORIZATION : ACTION_KEEP;
}

static void choose_setting_actions(const GArray *tokens, TokenAction *actions)
{
    g_autoptr(GArray) settings = sql_find_settings(tokens);

    for (guint i = 0; i < settings->len; i++) {
        const SqlSetting *setting = &g_array_index(settings, SqlSetting, i);
        TokenAction action = choose_setting_action(sql_token_get(tokens, setting->name_end - 1),
                                                   is_token_in(tokens, setting->name_end - 2, "."));

        /* The server's configuration has connection strings and shell commands. */
        if (is_token_in(tokens, setting->name_start - 2, "system"))
            action = ACTION_REPLACE_VALUE;
        for (int index = setting->value_start; index < setting->value_end; index++) {
            if (action == ACTION_RESET_ROLE || action == ACTION_RESET_AUTHORIZATION)
                actions[index] = index == setting->value_start ? action : ACTION_DROP;
            else if (sql_token_get(tokens, index)->kind == SQL_SYMBOL ||
                     sql_tokens_match(tokens, index, "u &") ||
                     is_token_in(tokens, index, "default on off true false"))
                actions[index] = ACTION_KEEP;
            else
                actions[index] = action;
        }
    }
}

/* Requiring PL/pgSQL's first keyword also bounds the recursion, since such a body is not a DO statement. */
static bool is_maskable_body(const SqlToken *token)
{
    g_autofree char *body = sql_token_get_value(token);
    SqlToken first = sql_scan_token(body, body + strlen(body));

    return sql_token_in(&first, "begin declare <<") && !sql_find_ambiguous_quoting(body);
}

static TokenAction choose_action(const GArray *tokens, int index)
{
    const SqlToken *token = sql_token_get(tokens, index);

    if (token->kind == SQL_NUMBER)
        return is_structural_number(tokens, index) ? ACTION_KEEP : ACTION_REPLACE_VALUE;
    if (token->kind != SQL_STRING)
        return sql_is_identifier_with_data(tokens, index) ? ACTION_REPLACE_IDENTIFIER : ACTION_KEEP;
    if (is_token_in(tokens, 0, "do") && is_maskable_body(token))
        return ACTION_MASK_BODY;
    if (sql_tokens_match(tokens, index - 4, "set_config (") &&
        sql_token_get(tokens, index - 2)->kind == SQL_STRING) {
        TokenAction action = choose_setting_action(sql_token_get(tokens, index - 2), false);

        return action == ACTION_RESET_AUTHORIZATION ? ACTION_REPLACE_VALUE : action;
    }
    return is_structural_string(tokens, index) ? ACTION_KEEP : ACTION_REPLACE_VALUE;
}

/* A TokenRewriter. */
static bool mask_token(GString *output, const SqlToken *token, void *context)
{
    TokenMasker *masker = context;
    TokenAction action = *masker->next_action++;
    g_autofree char *value = action == ACTION_KEEP ? nullptr : sql_token_get_value(token);
    const char *quote = action == ACTION_REPLACE_IDENTIFIER ? "\"" : token->kind == SQL_NUMBER ? "" : "'";

    switch (action) {
    case ACTION_KEEP:
        return false;
    case ACTION_REPLACE_VALUE:
    case ACTION_REPLACE_IDENTIFIER:
        placeholders_append(masker->placeholders, g_string_append(output, quote), value);
        g_string_append(output, quote);
        break;
    case ACTION_RESET_ROLE:
        g_string_append(output, "'none'");
        break;
    case ACTION_RESET_AUTHORIZATION:
        g_string_append(output, "DEFAULT");
        break;
    case ACTION_MASK_BODY:
        g_string_append(output, "$body$ ");
        append_masked_sql(output, value, masker->placeholders, scenario_writer_append_sql);
        g_string_append(output, " $body$");
        break;
    case ACTION_DROP:
        break;
    }
    return true;
}

static void append_masked_sql(GString *output, const char *sql, Placeholders *placeholders,
                              SqlWriter *write_sql)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    g_autofree TokenAction *actions = g_new0(TokenAction, tokens->len + 1);

    if (placeholders) {
        for (int i = 0; i < (int)tokens->len; i++)
            actions[i] = choose_action(tokens, i);
        choose_setting_actions(tokens, actions);
    }
    write_sql(output, sql,
              &(SqlWriteOptions){.collapses_whitespace = true,
                                 .rewrite_token = mask_token,
                                 .context = &(TokenMasker){actions, placeholders}});
}

void masked_statement_append(GString *output, const char *sql, Placeholders *placeholders)
{
    append_masked_sql(output, sql, placeholders, scenario_writer_append_statement);
}
