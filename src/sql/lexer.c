#include "sql/lexer.h"

#include <string.h>

static bool starts_word(char c)
{
    return g_ascii_isalpha(c) || c == '_' || (c & 0x80);
}

static bool continues_word(char c)
{
    return starts_word(c) || g_ascii_isdigit(c);
}

static bool has_pair_at(const char *cursor, const char *end, const char *pair)
{
    return cursor + 1 < end && cursor[0] == pair[0] && cursor[1] == pair[1];
}

/* The scan_ functions return the end of the token, or NULL if the text ends inside it. */

static const char *scan_quoted(const char *cursor, const char *end, bool has_backslash_escapes)
{
    char quote = *cursor++;

    for (; cursor < end; cursor++) {
        bool is_doubled_quote = *cursor == quote && cursor + 1 < end && cursor[1] == quote;

        if (is_doubled_quote || (has_backslash_escapes && *cursor == '\\' && cursor + 1 < end))
            cursor++;
        else if (*cursor == quote)
            return cursor + 1;
    }
    return nullptr;
}

static const char *scan_block_comment(const char *cursor, const char *end)
{
    for (int depth = 0; cursor < end; cursor++) {
        if (has_pair_at(cursor, end, "/*")) {
            depth++;
            cursor++;
        } else if (has_pair_at(cursor, end, "*/")) {
            cursor++;
            if (--depth == 0)
                return cursor + 1;
        }
    }
    return nullptr;
}

static const char *scan_number(const char *cursor, const char *end)
{
    for (cursor++; cursor < end; cursor++) {
        bool is_exponent_sign = (*cursor == '+' || *cursor == '-') && g_ascii_tolower(cursor[-1]) == 'e' &&
                                cursor + 1 < end && g_ascii_isdigit(cursor[1]);

        if (has_pair_at(cursor, end, "..") ||
            !(g_ascii_isalnum(*cursor) || *cursor == '.' || *cursor == '_' || is_exponent_sign))
            break;
    }
    return cursor;
}

static const char *scan_symbol(const char *start, const char *end)
{
    const char *cursor = start;
    bool may_end_in_sign = false;

    if (has_pair_at(cursor, end, "::"))
        return cursor + 2;
    for (; cursor < end && *cursor && strchr("+-*/<>=~!@#%^&|`?", *cursor); cursor++) {
        if (has_pair_at(cursor, end, "--") || has_pair_at(cursor, end, "/*"))
            break;
        may_end_in_sign |= !strchr("+-*/<>=", *cursor);
    }
    /* As in the server, "=-1" is "=" and "-1". */
    while (!may_end_in_sign && cursor > start + 1 && (cursor[-1] == '+' || cursor[-1] == '-'))
        cursor--;
    return MAX(cursor, start + 1);
}

/* Returns the length of the "$tag$" at `cursor`, or 0. */
static size_t measure_dollar_tag(const char *cursor, const char *end)
{
    const char *tag_end = cursor + 1;

    while (tag_end < end && continues_word(*tag_end))
        tag_end++;
    return tag_end < end && *tag_end == '$' ? (size_t)(tag_end + 1 - cursor) : 0;
}

static const char *scan_token(const char *cursor, const char *end, SqlTokenKind *kind)
{
    char next = cursor + 1 < end ? cursor[1] : '\0';
    size_t tag_length = 0;

    if (has_pair_at(cursor, end, "--")) {
        *kind = SQL_COMMENT;
        while (cursor < end && *cursor != '\n' && *cursor != '\r')
            cursor++;
        return cursor;
    }
    if (has_pair_at(cursor, end, "/*")) {
        *kind = SQL_COMMENT;
        return scan_block_comment(cursor, end);
    }
    if (*cursor == '\'' || *cursor == '"') {
        *kind = *cursor == '"' ? SQL_QUOTED_NAME : SQL_STRING;
        return scan_quoted(cursor, end, false);
    }
    if (next == '\'' && *cursor && strchr("eEbBxXnN", *cursor)) {
        *kind = SQL_STRING;
        return scan_quoted(cursor + 1, end, g_ascii_tolower(*cursor) == 'e');
    }
    if (*cursor == '$' && g_ascii_isdigit(next)) {
        *kind = SQL_PARAMETER;
        for (cursor++; cursor < end && g_ascii_isdigit(*cursor);)
            cursor++;
        return cursor;
    }
    if (*cursor == '$')
        tag_length = measure_dollar_tag(cursor, end);
    if (tag_length) {
        const char *closing = memmem(cursor + tag_length, end - cursor - tag_length, cursor, tag_length);

        *kind = SQL_STRING;
        return closing ? closing + tag_length : nullptr;
    }
    if (g_ascii_isdigit(*cursor) || (*cursor == '.' && g_ascii_isdigit(next))) {
        *kind = SQL_NUMBER;
        return scan_number(cursor, end);
    }
    if (starts_word(*cursor)) {
        *kind = SQL_WORD;
        while (cursor < end && (continues_word(*cursor) || *cursor == '$'))
            cursor++;
        return cursor;
    }
    *kind = SQL_SYMBOL;
    return scan_symbol(cursor, end);
}

SqlToken sql_scan_token(const char *cursor, const char *end)
{
    while (cursor < end && g_ascii_isspace(*cursor))
        cursor++;

    SqlToken token = {.kind = SQL_END, .start = cursor};

    if (cursor < end) {
        const char *token_end = scan_token(cursor, end, &token.kind);

        token.is_unclosed = !token_end;
        token.length = (token_end ? token_end : end) - cursor;
    }
    return token;
}

GArray *sql_tokenize(const char *sql)
{
    GArray *tokens = g_array_sized_new(TRUE, TRUE, sizeof(SqlToken), 32);
    const char *end = sql + strlen(sql);

    for (SqlToken token = sql_scan_token(sql, end); token.kind != SQL_END;
         token = sql_scan_token(token.start + token.length, end)) {
        if (token.kind != SQL_COMMENT)
            g_array_append_val(tokens, token);
    }
    return tokens;
}

const SqlToken *sql_token_get(const GArray *tokens, int index)
{
    static const SqlToken end = {.kind = SQL_END, .start = ""};

    return index >= 0 && index < (int)tokens->len ? &g_array_index(tokens, SqlToken, index) : &end;
}

static bool token_equals(const SqlToken *token, const char *text, size_t length)
{
    return (token->kind == SQL_WORD || token->kind == SQL_SYMBOL) && token->length == length &&
           g_ascii_strncasecmp(token->start, text, length) == 0;
}

bool sql_token_is(const SqlToken *token, const char *text)
{
    return token_equals(token, text, strlen(text));
}

bool sql_token_in(const SqlToken *token, const char *choices)
{
    while (*choices) {
        size_t length = strchrnul(choices, ' ') - choices;

        if (token_equals(token, choices, length))
            return true;
        choices += length + (choices[length] == ' ');
    }
    return false;
}

bool sql_tokens_match(const GArray *tokens, int index, const char *phrase)
{
    while (*phrase) {
        size_t length = strchrnul(phrase, ' ') - phrase;

        if (!token_equals(sql_token_get(tokens, index++), phrase, length))
            return false;
        phrase += length + (phrase[length] == ' ');
    }
    return true;
}

int sql_tokens_find(const GArray *tokens, const char *phrase)
{
    for (int i = 0; i < (int)tokens->len; i++) {
        if (sql_tokens_match(tokens, i, phrase))
            return i;
    }
    return -1;
}

int sql_tokens_find_closing_bracket(const GArray *tokens, int index)
{
    for (int depth = 0; index < (int)tokens->len; index++) {
        const SqlToken *token = sql_token_get(tokens, index);

        depth += sql_token_in(token, "( [") - sql_token_in(token, ") ]");
        if (depth == 0)
            break;
    }
    return index;
}

int sql_tokens_find_top_level(const GArray *tokens, int start, int end, const char *phrase)
{
    for (int i = start; i < end; i++) {
        if (sql_tokens_match(tokens, i, phrase))
            return i;
        if (sql_token_in(sql_token_get(tokens, i), "( ["))
            i = sql_tokens_find_closing_bracket(tokens, i);
    }
    return end;
}

bool sql_token_is_name(const SqlToken *token)
{
    return token->kind == SQL_WORD || token->kind == SQL_QUOTED_NAME;
}

static char *decode_quoted_token(const SqlToken *token)
{
    bool has_prefix = g_ascii_isalpha(*token->start);
    bool has_backslash_escapes = g_ascii_tolower(*token->start) == 'e';
    char quote = token->start[has_prefix];
    const char *end = token->start + token->length - !token->is_unclosed;
    GString *value = g_string_new(nullptr);

    for (const char *cursor = token->start + has_prefix + 1; cursor < end; cursor++) {
        if (has_backslash_escapes && *cursor == '\\' && cursor + 1 < end) {
            cursor++;
            g_string_append_c(value, *cursor == 'n'   ? '\n'
                                     : *cursor == 't' ? '\t'
                                     : *cursor == 'r' ? '\r'
                                                      : *cursor);
        } else {
            g_string_append_c(value, *cursor);
            cursor += *cursor == quote;
        }
    }
    return g_string_free(value, FALSE);
}

char *sql_token_get_value(const SqlToken *token)
{
    if (token->kind == SQL_WORD)
        return g_ascii_strdown(token->start, (gssize)token->length);
    if (token->kind == SQL_STRING && *token->start == '$') {
        size_t tag_length = measure_dollar_tag(token->start, token->start + token->length);

        return g_strndup(token->start + tag_length,
                         token->length - (token->is_unclosed ? tag_length : 2 * tag_length));
    }
    if (token->kind == SQL_STRING || token->kind == SQL_QUOTED_NAME)
        return decode_quoted_token(token);
    return g_strndup(token->start, token->length);
}
