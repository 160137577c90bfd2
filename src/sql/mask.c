#include "sql/mask.h"

#include <string.h>

#include "sql/normalize.h"
#include "sql/setting.h"

static bool contains_any(const char *text, size_t length, const char *const *needles)
{
    for (; *needles; needles++) {
        if (memmem(text, length, *needles, strlen(*needles)))
            return true;
    }
    return false;
}

static bool has_ambiguous_quoting(const SqlToken *token, const char *end)
{
    const char *text = token->start, *next = text + token->length;

    switch (token->kind) {
    case SQL_STRING:
        /* \' is an escape if standard_conforming_strings is off. An empty literal directly before other text
         * results from doubling every quote of the statement. */
        return (*text == '\'' && token->length > 2 && !token->is_unclosed && next[-2] == '\\') ||
               (token->length == 2 && next < end && !g_ascii_isspace(*next) && !strchr(",):;|]=<>", *next));
    case SQL_QUOTED_NAME:
        /* A whole statement in double quotes, or the text between two JSON strings. */
        return token->is_unclosed ||
               contains_any(text, token->length, (const char *[]){"'", ",", "}", nullptr});
    case SQL_WORD:
        return contains_any(text, token->length,
                            (const char *[]){"\u2018", "\u2019", "\u201a", "\u00a0", nullptr});
    case SQL_SYMBOL:
        return *text == '\\' || contains_any(text, MIN((size_t)(end - text), token->length + strlen("apos;")),
                                             (const char *[]){"&#x27", "&#39", "&#039", "&apos", nullptr});
    default:
        return false;
    }
}

const char *sql_find_ambiguous_quoting(const char *sql)
{
    const char *end = sql + strlen(sql);

    if (g_str_has_prefix(sql, "...") || g_str_has_prefix(sql, "\u2026"))
        return sql; /* Its start was removed, possibly inside a literal. */

    for (SqlToken token; (token = sql_scan_token(sql, end)).kind != SQL_END;
         sql = token.start + token.length) {
        if (has_ambiguous_quoting(&token, end))
            return token.start;
    }
    return nullptr;
}

/* The longest run of role options that is searched for the start of CREATE ROLE or ALTER ROLE. */
constexpr int MAX_ROLE_OPTION_TOKENS = 32;

static bool is_role_password(const GArray *tokens, int index)
{
    if (!sql_token_is(sql_token_get(tokens, index - 1), "password") ||
        sql_token_is(sql_token_get(tokens, index), "null"))
        return false;
    for (int i = index - 3; i > 0 && i > index - MAX_ROLE_OPTION_TOKENS; i--) {
        if (sql_token_is(sql_token_get(tokens, i), ";"))
            break;
        if (sql_token_in(sql_token_get(tokens, i), "role user group") &&
            sql_token_in(sql_token_get(tokens, i - 1), "create alter"))
            return true;
    }
    return false;
}

bool sql_is_identifier_with_data(const GArray *tokens, int index)
{
    const SqlToken *token = sql_token_get(tokens, index);

    if (token->kind == SQL_QUOTED_NAME &&
        (memchr(token->start, '@', token->length) ||
         sql_token_in(sql_token_get(tokens, index - 1), "notify listen unlisten")))
        return true;
    return sql_token_is_name(token) && is_role_password(tokens, index);
}

/* Turns each value that is written with identifiers into one string token, which normalization masks. */
static void convert_identifier_values(GArray *tokens)
{
    g_autoptr(GArray) settings = sql_find_settings(tokens);

    for (int i = (int)tokens->len - 1; i >= 0; i--) {
        if (sql_is_identifier_with_data(tokens, i))
            g_array_index(tokens, SqlToken, i).kind = SQL_STRING;
    }
    for (guint i = settings->len; i-- > 0;) {
        const SqlSetting *setting = &g_array_index(settings, SqlSetting, i);
        SqlToken *first = &g_array_index(tokens, SqlToken, setting->value_start);
        const SqlToken *last = sql_token_get(tokens, setting->value_end - 1);

        if (first == last && sql_token_is(first, "default"))
            continue;
        first->kind = SQL_STRING;
        first->length = last->start + last->length - first->start;
        g_array_remove_range(tokens, setting->value_start + 1, setting->value_end - setting->value_start - 1);
    }
}

char *sql_mask_values(const char *sql)
{
    if (!sql)
        return nullptr;

    g_autoptr(GString) text = g_string_new(sql);

    /* Text copied from a web page has non-breaking spaces, which would join a number to the previous word. */
    g_string_replace(text, "\u00a0", " ", 0);

    const char *ambiguous = sql_find_ambiguous_quoting(text->str);

    if (ambiguous)
        g_string_append(g_string_truncate(text, ambiguous - text->str), " ? ...");

    g_autoptr(GArray) tokens = sql_tokenize(text->str);
    convert_identifier_values(tokens);
    return sql_normalize_tokens(tokens);
}
