#include "sql/parameters.h"

char *sql_fill_parameters(const char *sql, SqlParameterWriter *write, gconstpointer values)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    GString *out = g_string_new(nullptr);

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        if (token->kind != SQL_PARAMETER)
            continue;
        g_string_append_len(out, sql, token->start - sql);
        sql = token->start;
        if (write(out, g_ascii_strtoull(token->start + 1, nullptr, 10), token, values))
            sql += token->length;
    }
    return g_string_free(g_string_append(out, sql), FALSE);
}
