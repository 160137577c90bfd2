#include "scenario/scenario_writer.h"

#include <string.h>

#include "base/output_file.h"
#include "base/text.h"
#include "scenario/source_file.h"
#include "sql/quote.h"

constexpr mode_t SAVED_SCENARIO_MODE = 0600;

void scenario_writer_append_directive(GString *out, const char *name, const char *argument)
{
    g_autofree char *line = text_to_single_line(argument, 0);

    g_string_append_printf(out, "\n-- @%s %s\n", name, line);
}

void scenario_writer_append_comment(GString *out, const char *label, const char *text)
{
    g_assert(*label && *label != '@');

    g_autofree char *line = text_to_single_line(text, 0);

    g_string_append_printf(out, "-- %s %s\n", label, line);
}

static bool ends_with_semicolon(const GArray *tokens)
{
    return sql_token_is(sql_token_get(tokens, (int)tokens->len - 1), ";");
}

/* Appends what separates two adjacent tokens. A separator that contains a comment becomes one space. */
static void append_separator(GString *out, const SqlToken *previous, const SqlToken *next,
                             bool collapses_whitespace)
{
    const char *start = previous->start + previous->length;
    gssize length = next->start - start;

    if (!collapses_whitespace && (gssize)strspn(start, " \t\r\n") >= length)
        g_string_append_len(out, start, length);
    else if (length > 0)
        g_string_append_c(out, ' ');
}

void scenario_writer_append_sql(GString *out, const char *sql, const SqlWriteOptions *options)
{
    static const SqlWriteOptions default_options;
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    int token_count = (int)tokens->len - ends_with_semicolon(tokens);

    options = options ? options : &default_options;
    for (int i = 0; i < token_count; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        if (i > 0)
            append_separator(out, sql_token_get(tokens, i - 1), token, options->collapses_whitespace);
        if (!options->rewrite_token || !options->rewrite_token(out, token, options->context))
            g_string_append_len(out, token->start, (gssize)token->length);
    }
}

void scenario_writer_append_statement(GString *out, const char *sql, const SqlWriteOptions *options)
{
    scenario_writer_append_sql(out, sql, options);
    g_string_append(out, ";\n");
}

/* \i and \copy resolve paths relative to their file. A setup file may also end itself with \q, and may have
 * "@" comments that are not directives, which only an included file is allowed. */
static bool needs_include(const char *text, bool is_scenario)
{
    return g_regex_match_simple(is_scenario ? "\\\\(i|copy)" : "\\\\(i|copy|q)|--\\s*@", text, G_REGEX_RAW,
                                0);
}

bool scenario_writer_append_file(GString *out, const char *path, bool is_scenario, GError **error)
{
    g_autofree char *text = source_file_read(path, error);

    if (!text)
        return false;
    if (needs_include(text, is_scenario)) {
        g_autofree char *absolute_path = g_canonicalize_filename(path, nullptr);
        g_autofree char *literal = sql_quote_literal(absolute_path);

        /* psql's arguments take backslash escapes without an E prefix. */
        g_string_append_printf(out, "\n\\ir %s\n", strchr(literal, '\''));
        return true;
    }

    g_autoptr(GArray) tokens = sql_tokenize(g_strchomp(text));

    g_string_append_printf(out, "\n%s\n%s", text,
                           tokens->len == 0 || ends_with_semicolon(tokens) ? "" : ";\n");
    return true;
}

bool scenario_writer_save(const char *path, const char *text, GError **error)
{
    if (output_file_write(path, text, strlen(text), SAVED_SCENARIO_MODE, error))
        return true;
    g_prefix_error(error, "--save: ");
    return false;
}
