#include "sql/normalize.h"

static bool is_value(const SqlToken *token)
{
    return token->kind == SQL_STRING || token->kind == SQL_NUMBER || token->kind == SQL_PARAMETER;
}

char *sql_normalize(const char *sql)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);

    return sql_normalize_tokens(tokens);
}

char *sql_normalize_tokens(const GArray *tokens)
{
    GString *out = g_string_new(nullptr);
    int count = (int)tokens->len - sql_token_is(sql_token_get(tokens, (int)tokens->len - 1), ";");

    for (int i = 0; i < count; i++) {
        const SqlToken *token = sql_token_get(tokens, i);
        const SqlToken *previous = sql_token_get(tokens, i - 1);

        if (i > 0 && previous->start + previous->length != token->start)
            g_string_append_c(out, ' ');
        if (!is_value(token)) {
            g_string_append_len(out, token->start, (gssize)token->length);
            continue;
        }
        g_string_append_c(out, '?');
        while (sql_token_is(sql_token_get(tokens, i + 1), ",") && is_value(sql_token_get(tokens, i + 2)))
            i += 2;
    }
    return g_string_free(out, FALSE);
}
