#include "sql/split.h"

bool sql_splitter_is_terminator(SqlSplitter *splitter, const SqlToken *token)
{
    bool after_begin = splitter->is_after_begin;
    bool is_outside_parentheses = splitter->parenthesis_depth == 0;

    splitter->is_after_begin = false;
    if (token->kind == SQL_SYMBOL) {
        splitter->parenthesis_depth +=
            (*token->start == '(') - (*token->start == ')' && !is_outside_parentheses);
        return *token->start == ';' && is_outside_parentheses && splitter->block_depth == 0;
    }
    if (token->kind == SQL_WORD && is_outside_parentheses) {
        splitter->is_after_begin = sql_token_is(token, "begin");
        if (splitter->block_depth > 0)
            splitter->block_depth += sql_token_is(token, "case") - sql_token_is(token, "end");
        else
            splitter->block_depth = after_begin && sql_token_is(token, "atomic");
    }
    return false;
}

SqlSpan sql_split_next(const char *cursor, const char *end)
{
    SqlSplitter splitter = {0};
    SqlSpan span = {0};

    for (SqlToken token; (token = sql_scan_token(cursor, end)).kind != SQL_END;) {
        cursor = token.start + token.length;
        if (token.kind == SQL_COMMENT)
            continue;
        if (!sql_splitter_is_terminator(&splitter, &token))
            span = (SqlSpan){span.start ? span.start : token.start, cursor};
        else if (span.start)
            break;
    }
    return span;
}
