#include "command/check/export/block.h"

#include "base/text.h"
#include "sql/lexer.h"

static bool needs_escape(const char *position, bool is_single_line)
{
    gunichar c = g_utf8_get_char_validated(position, -1);

    if (c == '\n' || c == '\r')
        return is_single_line;
    return c == '}' || (g_unichar_validate(c) && text_is_terminal_control(c));
}

static bool range_needs_escape(const char *start, const char *end, bool is_single_line)
{
    while (start < end && !needs_escape(start, is_single_line))
        start++;
    return start < end;
}

/* Appends `text` as E'...' or U&"...". `keeps_escapes` is true if `text` is the unparsed body of an E'...'
 * string. */
static void append_escaped(GString *out, const char *text, char quote, bool keeps_escapes,
                           bool is_single_line)
{
    g_string_append(out, out->len > 0 && g_ascii_isalnum(out->str[out->len - 1]) ? " " : "");
    g_string_append(out, quote == '"' ? "U&\"" : "E'");
    for (const char *position = text; *position; position++) {
        bool is_escaped = keeps_escapes && *position == '\\' && position[1];

        position += is_escaped;
        if (needs_escape(position, is_single_line)) {
            g_string_append_printf(out, quote == '"' ? "\\%04x" : "\\u%04x", g_utf8_get_char(position));
            position = g_utf8_next_char(position) - 1;
            continue;
        }
        if (is_escaped || (!keeps_escapes && (*position == '\\' || *position == quote)))
            g_string_append_c(out, is_escaped ? '\\' : *position);
        g_string_append_c(out, *position);
    }
    g_string_append_c(out, quote);
}

static bool append_token(GString *out, const SqlToken *token, const SqlToken *previous, bool is_single_line)
{
    bool has_escapes = token->kind == SQL_STRING && g_ascii_tolower(*token->start) == 'e';
    bool is_quoted = token->kind == SQL_STRING || token->kind == SQL_QUOTED_NAME;

    if (!range_needs_escape(token->start, token->start + token->length, is_single_line)) {
        g_string_append_len(out, token->start, (gssize)token->length);
        return true;
    }
    /* The continuation of a string, and a string with Unicode escapes, cannot take another prefix. */
    if (!is_quoted || token->is_unclosed || (!has_escapes && g_ascii_isalpha(*token->start)) ||
        (token->kind == SQL_STRING && previous->kind == SQL_STRING) ||
        (sql_token_is(previous, "&") && previous->start + 1 == token->start))
        return false;

    g_autofree char *text =
        has_escapes ? g_strndup(token->start + 2, token->length - 3) : sql_token_get_value(token);

    append_escaped(out, text, token->kind == SQL_STRING ? '\'' : '"', has_escapes, is_single_line);
    return true;
}

char *block_escape_sql(const char *sql, bool is_single_line, SourceLocation location, GError **error)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    g_autoptr(GString) out = g_string_new(nullptr);

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i), *previous = sql_token_get(tokens, i - 1);
        const char *separator = i > 0 ? previous->start + previous->length : token->start;

        if (range_needs_escape(separator, token->start, is_single_line))
            g_string_append_c(out, is_single_line ? ' ' : '\n');
        else
            g_string_append_len(out, separator, token->start - separator);
        if (!append_token(out, token, previous, is_single_line)) {
            error_set_at_location(
                error, location, "write it as one plain '...' string",
                "a .spec file cannot hold the \"}\" or the control character in this statement");
            return nullptr;
        }
    }
    return g_string_free(g_steal_pointer(&out), FALSE);
}

/* Appends one COPY field as a literal, and returns its end. COPY has the escapes of E'...', except \v and \u.
 */
static const char *append_field(GString *out, const char *position)
{
    size_t length = strcspn(position, "\t\r\n");

    if (length == 2 && g_str_has_prefix(position, "\\N")) {
        g_string_append(out, "NULL");
        return position + length;
    }
    g_string_append(out, memchr(position, '\\', length) ? "E'" : "'");
    for (; *position && !strchr("\t\r\n", *position); position++) {
        if (*position == '\\' && position[1] == 'v')
            g_string_append(out, "\\x0b");
        else if (*position == '\\' && position[1])
            g_string_append_printf(out, "%s%c", g_ascii_tolower(position[1]) == 'u' ? "" : "\\", position[1]);
        else
            g_string_append_len(out, *position == '\'' ? "''" : position, *position == '\'' ? 2 : 1);
        position += *position == '\\' && position[1];
    }
    g_string_append_c(out, '\'');
    return position;
}

char *block_convert_copy_to_insert(const char *sql, const char *rows, SourceLocation location, GError **error)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    int from_index = (int)tokens->len - 2;

    if (!sql_tokens_match(tokens, from_index, "from stdin")) {
        error_set_at_location(
            error, location, "use INSERT, or COPY's plain text format as pg_dump writes it",
            "isolationtester cannot send rows to a COPY, and this one has options that no INSERT has");
        return nullptr;
    }

    const char *target = sql_token_get(tokens, 1)->start;
    GString *out = g_string_new(nullptr);

    for (const char *position = rows; *position;
         position += *position == '\r', position += *position == '\n') {
        if (position == rows)
            g_string_printf(out, "INSERT INTO %.*sOVERRIDING SYSTEM VALUE VALUES",
                            (int)(sql_token_get(tokens, from_index)->start - target), target);
        g_string_append(out, position == rows ? "\n  (" : ",\n  (");
        while (*(position = append_field(out, position)) == '\t') {
            g_string_append(out, ", ");
            position++;
        }
        g_string_append_c(out, ')');
    }
    return g_string_free(out, FALSE);
}
