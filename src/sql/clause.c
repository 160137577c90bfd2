#include "sql/clause.h"

/* Returns true if the token is one of the space-separated keywords in `choices`, and not a column or alias of
 * that name. */
static bool sql_is_keyword(const GArray *tokens, int index, const char *choices)
{
    return sql_token_in(sql_token_get(tokens, index), choices) &&
           !sql_token_is(sql_token_get(tokens, index - 1), ".") &&
           !sql_token_is(sql_token_get(tokens, index - 1), "as");
}

int sql_skip_element(const GArray *tokens, int index)
{
    if (sql_token_in(sql_token_get(tokens, index), "( ["))
        return sql_tokens_find_closing_bracket(tokens, index) + 1;
    if (!sql_is_keyword(tokens, index, "case"))
        return index + 1;
    for (int depth = 0, cursor = index; cursor < (int)tokens->len; cursor++) {
        /* PL/pgSQL's CASE statement and its END CASE are not an expression, so they are not skipped. */
        if (sql_token_is(sql_token_get(tokens, cursor), ";"))
            break;
        depth += sql_is_keyword(tokens, cursor, "case") - sql_is_keyword(tokens, cursor, "end");
        if (depth == 0)
            return cursor + 1;
    }
    return index + 1;
}

int sql_find_keyword(const GArray *tokens, int index, int end, const char *choices)
{
    while (index < end && !sql_is_keyword(tokens, index, choices))
        index = sql_skip_element(tokens, index);
    return MIN(index, end);
}
