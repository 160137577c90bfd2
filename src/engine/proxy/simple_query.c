#include "engine/proxy/simple_query.h"

#include <libpq-fe.h>
#include <string.h>

#include "sql/split.h"

struct SimpleQuery {
    char *text;
    char *lexable_text;
    gsize length;
    char *encoding;             /* client_encoding when the Query arrived */
    bool has_backslash_escapes; /* standard_conforming_strings was off when the Query arrived */
    bool is_split;
    bool has_next;
    gsize start; /* byte offsets of the current statement */
    gsize end;
    guint position; /* `start` in characters */
};

static bool has_backslash_escapes(const ServerParameters *parameters)
{
    return strcmp(server_parameters_get(parameters, "standard_conforming_strings"), "off") == 0;
}

/* Returns the opening quote of a '...' or N'...' literal, and nullptr for any other token. */
static const char *find_plain_string_quote(const SqlToken *token)
{
    if (token->kind != SQL_STRING || !strchr("'nN", *token->start))
        return nullptr;
    return token->start + (*token->start != '\'');
}

/* In SJIS, BIG5, GBK and other client-only encodings, a later byte of a character can look like ASCII. */
static void mask_continuation_bytes(char *sql, const char *encoding)
{
    int encoding_id = pg_char_to_encoding(encoding);

    if (encoding_id < 0 || pg_valid_server_encoding_id(encoding_id))
        return;
    while (*sql) {
        const char *character_end = sql + PQmblenBounded(sql, encoding_id);

        for (sql++; sql < character_end; sql++)
            *sql = (char)(*sql | 0x80);
    }
}

/* Replaces \' with '' in the literal that starts at `quote`. Returns the end of the literal. */
static char *double_escaped_quotes(char *quote)
{
    char *cursor = quote + 1;

    for (; *cursor && (*cursor != '\'' || cursor[1] == '\''); cursor++) {
        if ((*cursor == '\\' || *cursor == '\'') && cursor[1]) {
            if (cursor[1] == '\'')
                *cursor = '\'';
            cursor++;
        }
    }
    return *cursor ? cursor + 1 : cursor;
}

char *sql_make_lexable(const char *sql, const ServerParameters *parameters)
{
    char *copy = g_strdup(sql);
    const char *end = copy + strlen(copy);
    const char *cursor = has_backslash_escapes(parameters) ? copy : end;

    mask_continuation_bytes(copy, server_parameters_get(parameters, "client_encoding"));
    for (SqlToken token; (token = sql_scan_token(cursor, end)).kind != SQL_END;) {
        const char *quote = find_plain_string_quote(&token);

        cursor = quote ? double_escaped_quotes(copy + (quote - copy)) : token.start + token.length;
    }
    return copy;
}

/* Returns the offset of the second statement after `offset`, or the length of the text if there is none. */
static gsize find_statement_end(const SimpleQuery *query, gsize offset)
{
    const char *end = query->lexable_text + query->length;
    SqlSpan first = sql_split_next(query->lexable_text + offset, end);
    const char *second = first.start ? sql_split_next(first.end, end).start : nullptr;

    return second ? (gsize)(second - query->lexable_text) : query->length;
}

SimpleQuery *simple_query_new(const char *sql, const ServerParameters *parameters)
{
    SimpleQuery *query = g_new(SimpleQuery, 1);

    *query = (SimpleQuery){.text = g_strdup(sql),
                           .lexable_text = sql_make_lexable(sql, parameters),
                           .length = strlen(sql),
                           .encoding = g_strdup(server_parameters_get(parameters, "client_encoding")),
                           .has_backslash_escapes = has_backslash_escapes(parameters),
                           .has_next = true};
    query->is_split = find_statement_end(query, 0) < query->length;
    return query;
}

void simple_query_free(SimpleQuery *query)
{
    g_free(query->text);
    g_free(query->lexable_text);
    g_free(query->encoding);
    g_free(query);
}

bool simple_query_is_split(const SimpleQuery *query)
{
    return query->is_split;
}

void simple_query_disable_splitting(SimpleQuery *query)
{
    g_assert(query->end == 0);
    query->is_split = false;
}

bool simple_query_has_next(const SimpleQuery *query)
{
    return query->has_next;
}

char *simple_query_advance(SimpleQuery *query)
{
    int encoding_id = pg_char_to_encoding(query->encoding);

    g_assert(query->has_next);
    for (gsize offset = query->start; offset < query->end; query->position++)
        offset += PQmblenBounded(query->text + offset, encoding_id);
    query->start = query->end;
    query->end = query->is_split ? find_statement_end(query, query->start) : query->length;
    query->has_next = query->end < query->length;
    return g_strndup(query->lexable_text + query->start, query->end - query->start);
}

void simple_query_abort(SimpleQuery *query)
{
    query->has_next = false;
}

/* Returns the current statement with each plain literal that contains a backslash written as E'...', whose
 * value does not depend on standard_conforming_strings. */
static char *convert_to_escape_strings(const SimpleQuery *query)
{
    GString *sql = g_string_new(nullptr);
    const char *end = query->lexable_text + query->end;

    for (const char *cursor = query->lexable_text + query->start; cursor < end;) {
        SqlToken token = sql_scan_token(cursor, end);
        const char *quote = find_plain_string_quote(&token);
        bool needs_conversion = quote && memchr(token.start, '\\', token.length);

        g_string_append_len(sql, cursor, token.start - cursor);
        if (needs_conversion)
            g_string_append(sql, quote == token.start ? " E" : "nchar E");
        for (cursor = needs_conversion ? quote : token.start; cursor < token.start + token.length; cursor++) {
            if (needs_conversion && *cursor == '\\' && !query->has_backslash_escapes)
                g_string_append_c(sql, '\\');
            /* Restores the bytes that mask_continuation_bytes() changed. */
            g_string_append_c(sql, *cursor & 0x80 ? query->text[cursor - query->lexable_text] : *cursor);
        }
    }
    return g_string_free(sql, FALSE);
}

/* Returns iconv's name for one of the server's encodings. The caller owns it. */
static char *get_iconv_name(const char *encoding)
{
    if (g_str_has_prefix(encoding, "WIN"))
        return g_strconcat("CP", encoding + strlen("WIN"), nullptr);
    return g_strdelimit(g_strdup(encoding), "_", '-');
}

char *simple_query_get_statement(const SimpleQuery *query, const ServerParameters *parameters)
{
    const char *encoding = server_parameters_get(parameters, "client_encoding");
    g_autofree char *sql = query->has_backslash_escapes == has_backslash_escapes(parameters)
                               ? g_strndup(query->text + query->start, query->end - query->start)
                               : convert_to_escape_strings(query);

    if (strcmp(encoding, query->encoding) == 0)
        return g_steal_pointer(&sql);

    g_autofree char *source_encoding = get_iconv_name(query->encoding);
    g_autofree char *target_encoding = get_iconv_name(encoding);
    char *converted = g_convert(sql, -1, target_encoding, source_encoding, nullptr, nullptr, nullptr);

    return converted ? converted : g_steal_pointer(&sql);
}

guint simple_query_get_position(const SimpleQuery *query)
{
    return query->position;
}
