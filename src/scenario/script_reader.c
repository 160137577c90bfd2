#include "scenario/script_reader.h"

#include <stdlib.h>
#include <string.h>

#include "scenario/meta_command.h"
#include "scenario/source_file.h"
#include "scenario/variables.h"

constexpr int MAX_INCLUDE_DEPTH = 32;
constexpr int MAX_FILES = 20'000;

typedef struct {
    Script *script;
    int item;
} QuitJump;

/* Returns the location of `position`, which must not precede the position of the previous call. */
static SourceLocation advance_location(SourceReader *source, const char *position)
{
    source->location = source_location_advance(source->location, source->location_position, position);
    source->location_position = position;
    return source->location;
}

static bool is_copy_from_stdin(const char *sql)
{
    if (g_ascii_strncasecmp(sql, "copy", strlen("copy")) != 0)
        return false;

    g_autoptr(GArray) tokens = sql_tokenize(sql);

    return sql_tokens_match(tokens, 0, "copy") && !sql_tokens_match(tokens, 1, "(") &&
           sql_tokens_find(tokens, "from stdin") >= 0;
}

static const char *find_next_line(const char *position)
{
    position = strchrnul(position, '\n');
    return position + (*position == '\n');
}

static bool is_copy_terminator(const char *line)
{
    return line[0] == '\\' && line[1] == '.' && strchr("\n", line[2 + strspn(line + 2, " \t\r")]);
}

static bool read_copy_data(SourceReader *source, Item *statement, GError **error)
{
    const char *data = find_next_line(source->position);
    const char *line = data;
    SqlTokenKind trailing = sql_scan_token(source->position, data).kind;

    if (trailing != SQL_END && trailing != SQL_COMMENT)
        return error_set_at_location(error, statement->location,
                                     "put the rows on the next lines, and \\. after them",
                                     "something follows COPY ... FROM stdin on its line");
    while (*line && !is_copy_terminator(line))
        line = find_next_line(line);
    if (!*line && !source->reader->ignores_unknown_directives)
        return error_set_at_location(error, statement->location,
                                     "put a line with only \\. after the last row",
                                     "the rows of this COPY never end");
    statement->copy_data = script_copy_string(source->reader->builder.script, data, line);
    source->position = find_next_line(line);
    return true;
}

bool source_reader_end_statement(SourceReader *source, Item ending, GError **error)
{
    ScriptBuilder *builder = &source->reader->builder;
    Item *statement = script_builder_end_statement(builder, ending);

    if (statement && !statement->copy_data &&
        is_copy_from_stdin(script_get_source(builder->script, statement->target)))
        return read_copy_data(source, statement, error);
    return true;
}

static bool read_comment(SourceReader *source, const SqlToken *token, GError **error)
{
    const char *indent_start = token->start;

    while (indent_start > source->text && indent_start[-1] != '\n' && g_ascii_isspace(indent_start[-1]))
        indent_start--;

    ScriptComment comment = {*token, advance_location(source, token->start),
                             indent_start == source->text || indent_start[-1] == '\n',
                             source->reader->ignores_unknown_directives};

    return source->reader->on_comment(source->reader, &comment, error);
}

/* A string without its closing quote ends at the opening quote of the next string, so the lexer reports an
 * unterminated token far from the mistake. Records the likely origin, for the error message. */
static void record_suspicious_token(SourceReader *source, const SqlToken *token)
{
    bool is_quoted = token->kind == SQL_QUOTED_NAME || (token->kind == SQL_STRING && *token->start != '$');

    if (!is_quoted || source->suspicious_token.start || !memchr(token->start, '\n', token->length))
        return;

    const char *line_end = strchr(token->start, '\n');

    if (memmem(token->start, token->length, ";\n", 2) || memchr(token->start, '\\', line_end - token->start))
        source->suspicious_token = *token;
}

static bool set_unclosed_error(const SourceReader *source, const SqlToken *token, GError **error)
{
    const SqlToken *suspicious_token = &source->suspicious_token;
    const char *start = suspicious_token->kind == token->kind && *token->start != '$'
                            ? suspicious_token->start
                            : token->start;

    return script_set_unclosed_error(
        start, source_location_advance((SourceLocation){source->location.file, 1}, source->text, start),
        error);
}

static bool read_token(SourceReader *source, const SqlToken *token, GError **error)
{
    ScriptBuilder *builder = &source->reader->builder;
    const char *start = token->start;
    size_t reference_length = variables_get_reference_length(start);
    bool is_escaped_colon = start[0] == '\\' && start[1] == ':';

    source->position = start + (reference_length ? reference_length : token->length + is_escaped_colon);
    record_suspicious_token(source, token);
    if (token->is_unclosed)
        return set_unclosed_error(source, token, error);
    if (!script_reject_unicode_space(token, source->location, source->location_position, error))
        return false;
    if (token->kind == SQL_COMMENT)
        return read_comment(source, token, error);
    if (*start == '\\' && !is_escaped_colon)
        return meta_command_read(source, advance_location(source, start), error);
    if (sql_splitter_is_terminator(&builder->splitter, token))
        return source_reader_end_statement(source, (Item){.location = advance_location(source, start)},
                                           error);
    if (!builder->has_open_statement)
        builder->location = advance_location(source, start);
    builder->has_open_statement = true;
    builder->has_variables |= reference_length || is_escaped_colon;
    script_builder_extend(builder, start, source->position);
    return true;
}

static bool read_source(ScriptReader *reader, const SourceReader *includer, const char *path,
                        const char *real_path, const char *text, GError **error)
{
    g_autoptr(GArray) quit_jumps = g_array_new(FALSE, FALSE, sizeof(QuitJump));
    SourceReader source = {
        .reader = reader,
        .includer = includer,
        .real_path = real_path,
        .text = text,
        .position = text,
        .end = text + strlen(text),
        .location_position = text,
        .location = {g_string_chunk_insert_const(reader->file_names, path), 1},
        .outer_branch_count = (int)reader->builder.branches->len,
        .quit_jumps = quit_jumps,
    };

    g_ptr_array_add(reader->input_paths, g_strdup(path));
    for (SqlToken token; (token = sql_scan_token(source.position, source.end)).kind != SQL_END;) {
        if (!read_token(&source, &token, error))
            return false;
    }
    if (!script_builder_finish(&reader->builder, source.outer_branch_count, error))
        return false;
    for (unsigned i = 0; i < quit_jumps->len; i++) {
        const QuitJump *quit = &g_array_index(quit_jumps, QuitJump, i);

        script_get_item(quit->script, quit->item)->target = (int)quit->script->items->len;
    }
    return true;
}

bool script_reader_read_file(ScriptReader *reader, const char *path, const char *text, GError **error)
{
    g_autofree char *contents = text ? nullptr : source_file_read(path, error);
    g_autofree char *real_path = realpath(path, nullptr);

    text = text ? text : contents;
    return text && read_source(reader, nullptr, path, real_path, text, error);
}

bool script_reader_switch_script(ScriptReader *reader, Script *script, GError **error)
{
    if (!script_builder_finish(&reader->builder, 0, error))
        return false;
    reader->builder.script = script;
    return true;
}

static bool check_include(const SourceReader *source, const char *path, const char *real_path,
                          SourceLocation location, GError **error)
{
    int depth = 0;

    if (source->reader->builder.has_open_statement)
        return error_set_at_location(error, source->reader->builder.location, "end it with a semicolon",
                                     "this statement is still open where %s is included", path);
    for (const SourceReader *outer = source; outer; outer = outer->includer, depth++) {
        if (real_path && g_strcmp0(outer->real_path, real_path) == 0)
            return error_set_at_location(error, location, "remove this line", "%s includes itself", path);
    }
    if (depth > MAX_INCLUDE_DEPTH || ++source->reader->file_count > MAX_FILES)
        return error_set_at_location(error, location, "merge some of the files",
                                     "more than %d files are included, or they nest more than %d deep",
                                     MAX_FILES, MAX_INCLUDE_DEPTH);
    return true;
}

bool source_reader_include(SourceReader *source, const char *path, SourceLocation location, GError **error)
{
    ScriptReader *reader = source->reader;
    g_autofree char *real_path = realpath(path, nullptr);

    if (!check_include(source, path, real_path, location, error))
        return false;

    g_autofree char *text = source_file_read(path, error);
    Script *script = reader->builder.script;
    bool ignores_unknown_directives = reader->ignores_unknown_directives;

    if (!text) {
        g_prefix_error(error, "%s:%d: ", location.file, location.line);
        return false;
    }
    reader->ignores_unknown_directives = true;
    if (!read_source(reader, source, path, real_path, text, error))
        return false;
    reader->ignores_unknown_directives = ignores_unknown_directives;
    /* A directive in the included file does not apply to the rest of the including file. */
    reader->builder.script = script;
    return true;
}

void source_reader_quit(SourceReader *source)
{
    ScriptBuilder *builder = &source->reader->builder;
    QuitJump quit = {builder->script, script_builder_add_item(builder, (Item){.kind = ITEM_JUMP})};

    g_array_append_val(source->quit_jumps, quit);
}
