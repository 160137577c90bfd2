#include "scenario/meta_command.h"

#include <string.h>

#include "scenario/guard.h"
#include "scenario/source_file.h"
#include "scenario/variables.h"

typedef struct {
    SourceReader *source;
    ScriptBuilder *builder;
    SourceLocation location;
    const char *name;
    const char *text; /* the unparsed arguments; the script owns them */
    const Arguments *arguments;
} MetaCommand;

static const char *get_first_argument(const MetaCommand *command)
{
    return command->arguments->values->len ? command->arguments->values->pdata[0] : nullptr;
}

static bool set_shell_error(SourceLocation location, GError **error)
{
    return error_set_at_location(error, location, GUARD_SHELL_HINT,
                                 "a scenario may not start a shell command");
}

/* Rejects AUTOCOMMIT off and ON_ERROR_ROLLBACK on. Ignoring them would check different transactions from
 * those that psql runs. */
static bool check_special_variable(const MetaCommand *command, GError **error)
{
    const GPtrArray *values = command->arguments->values;
    bool is_on = true;
    bool is_boolean = values->len < 2 || variables_parse_boolean(values->pdata[1], &is_on);

    if (g_strcmp0(get_first_argument(command), "AUTOCOMMIT") == 0 && !(is_boolean && is_on))
        return error_set_at_location(error, command->location,
                                     "remove it, and start each transaction with BEGIN",
                                     "AUTOCOMMIT cannot be turned off");
    if (g_strcmp0(get_first_argument(command), "ON_ERROR_ROLLBACK") == 0 && is_on &&
        (values->len < 2 || g_ascii_strcasecmp(values->pdata[1], "interactive") != 0))
        return error_set_at_location(error, command->location,
                                     "remove it, and write SAVEPOINT and ROLLBACK TO yourself",
                                     "ON_ERROR_ROLLBACK cannot be turned on");
    return true;
}

static bool read_set(const MetaCommand *command, GError **error)
{
    bool is_set = strcmp(command->name, "set") == 0;
    const char *name = get_first_argument(command);

    if (name && !command->arguments->has_reference && !variables_name_is_valid(name))
        return error_set_at_location(error, command->location,
                                     "write \\set NAME VALUE, with letters, digits and _ in the name",
                                     "\"%s\" is not a valid variable name", name);
    script_builder_add_item(
        command->builder,
        (Item){.kind = is_set ? ITEM_SET : ITEM_UNSET, .text = command->text, .location = command->location});
    return !is_set || check_special_variable(command, error);
}

static bool read_condition(const MetaCommand *command, GError **error)
{
    if (!get_first_argument(command))
        return error_set_at_location(error, command->location,
                                     "give it a variable that holds a boolean, as in \\if :found",
                                     "\\%s has no condition", command->name);
    if (strcmp(command->name, "elif") == 0)
        return script_builder_add_else(command->builder, command->text, command->location,
                                       command->source->outer_branch_count, error);
    script_builder_add_if(command->builder, command->text, command->location);
    return true;
}

/* psql ignores extra arguments with a warning. Here that would silently lose a statement or a condition. */
static bool check_argument_count(const MetaCommand *command, unsigned max_count, GError **error)
{
    const GPtrArray *values = command->arguments->values;

    if (values->len <= max_count || strcmp(values->pdata[max_count], ";") == 0 ||
        g_str_has_prefix(values->pdata[max_count], "--"))
        return true;
    return error_set_at_location(
        error, command->location, "a backslash command takes the rest of its line: start a new one",
        "\\%s is followed by \"%s\"", command->name, (const char *)values->pdata[max_count]);
}

static bool read_else(const MetaCommand *command, GError **error)
{
    return check_argument_count(command, 0, error) &&
           script_builder_add_else(command->builder, nullptr, command->location,
                                   command->source->outer_branch_count, error);
}

static bool read_endif(const MetaCommand *command, GError **error)
{
    return check_argument_count(command, 0, error) &&
           script_builder_add_endif(command->builder, command->location, command->source->outer_branch_count,
                                    error);
}

/* Output redirection is ignored, but a pipe to a shell command is rejected. */
static bool read_output(const MetaCommand *command, GError **error)
{
    for (unsigned i = 0; i < command->arguments->values->len; i++) {
        if (*(const char *)command->arguments->values->pdata[i] == '|')
            return set_shell_error(command->location, error);
    }
    return true;
}

static bool end_statement(const MetaCommand *command, const char *gset, GError **error)
{
    if (!command->builder->has_open_statement && script_get_statement_count(command->builder->script) == 0)
        return error_set_at_location(error, command->location,
                                     "write the query before it, without a semicolon", "\\%s has no query",
                                     command->name);
    return source_reader_end_statement(
        command->source, (Item){.location = command->location, .repeats_previous = true, .gset = gset},
        error);
}

static bool read_g_command(const MetaCommand *command, GError **error)
{
    return read_output(command, error) && end_statement(command, nullptr, error);
}

static bool read_gset(const MetaCommand *command, GError **error)
{
    const char *prefix = get_first_argument(command);

    if (prefix && !command->arguments->has_reference && *prefix && !variables_name_is_valid(prefix))
        return error_set_at_location(error, command->location, "put no semicolon or comment after \\gset",
                                     "\\gset takes \"%s\" as a prefix for the variables' names", prefix);
    return check_argument_count(command, 1, error) && end_statement(command, command->text, error);
}

/* Resolves `path` against the directory of the file being read. The caller owns the result. */
static char *resolve_relative_to_source(const SourceReader *source, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(source->location.file);

    return g_path_is_absolute(path) || strcmp(directory, ".") == 0
               ? g_strdup(path)
               : g_build_filename(directory, path, nullptr);
}

/* Resolves `path` against the working directory, as psql does, and falls back to the directory of the file
 * being read, so that a scenario works from any directory. The caller owns the result. */
static char *resolve_path(const SourceReader *source, const char *path)
{
    g_autofree char *relative_path = resolve_relative_to_source(source, path);

    return !g_file_test(path, G_FILE_TEST_EXISTS) && g_file_test(relative_path, G_FILE_TEST_EXISTS)
               ? g_steal_pointer(&relative_path)
               : g_strdup(path);
}

static bool read_include(const MetaCommand *command, GError **error)
{
    if (!get_first_argument(command) || command->arguments->has_reference)
        return error_set_at_location(
            error, command->location,
            "write the file name literally: files are read before any statement runs",
            "\\%s needs a file name without variables", command->name);

    g_autofree char *name = g_strdup(get_first_argument(command));
    bool is_relative = strcmp(command->name, "ir") == 0 || strcmp(command->name, "include_relative") == 0;

    for (size_t length = strlen(name); length > 0 && name[length - 1] == ';';)
        name[--length] = '\0';

    g_autofree char *path =
        is_relative ? resolve_relative_to_source(command->source, name) : resolve_path(command->source, name);

    return source_reader_include(command->source, path, command->location, error);
}

static bool read_quit(const MetaCommand *command, GError **error)
{
    if (command->builder->has_open_statement &&
        !source_reader_end_statement(command->source, (Item){}, error))
        return false;
    source_reader_quit(command->source);
    return true;
}

static bool reject_connect(const MetaCommand *command, GError **error)
{
    return error_set_at_location(
        error, command->location, "remove it; make a dump with pg_dump, without --create",
        "a scenario runs in one database of its own, so it cannot \\%s", command->name);
}

static bool ignore_display_command([[maybe_unused]] const MetaCommand *command,
                                   [[maybe_unused]] GError **error)
{
    return true;
}

static bool reject_unknown_command(const MetaCommand *command, GError **error)
{
    if (g_str_has_suffix(command->name, ";"))
        return error_set_at_location(error, command->location, "put no semicolon after a backslash command",
                                     "there is no command \\%s", command->name);
    return error_set_at_location(
        error, command->location,
        "it can use \\set, \\unset, \\gset, \\g, \\if, \\elif, \\else, \\endif, \\i, \\ir, \\copy and \\q",
        "a scenario has no command \\%s", command->name);
}

typedef bool CommandReader(const MetaCommand *command, GError **error);

static CommandReader *find_reader(const char *name)
{
    static const struct {
        const char *names; /* each name has a space on both sides */
        CommandReader *handler;
    } readers[] = {
        {" set unset ", read_set},
        {" if elif ", read_condition},
        {" else ", read_else},
        {" endif ", read_endif},
        {" g gx ", read_g_command},
        {" gset ", read_gset},
        {" i ir include include_relative ", read_include},
        {" q quit ", read_quit},
        {" o out ", read_output},
        {" c connect ", reject_connect},
        {" echo qecho warn pset timing x t a f C H T p print conninfo errverbose l l+ list z sf sf+ sv sv+ "
         "restrict unrestrict ",
         ignore_display_command},
    };
    g_autofree char *word = g_strdup_printf(" %s ", name);

    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
        if (strstr(readers[i].names, word))
            return readers[i].handler;
    }
    return *name == 'd' ? ignore_display_command : reject_unknown_command;
}

/* Translates \copy ... FROM to COPY ... FROM STDIN, with the rows from the named file or from the following
 * lines. */
static bool read_copy(SourceReader *source, SourceLocation location, GError **error)
{
    ScriptBuilder *builder = &source->reader->builder;
    g_autofree char *line = g_strndup(source->position, strcspn(source->position, "\n"));
    g_autoptr(GArray) tokens = sql_tokenize(line);
    int direction_index = 0;

    source->position += strlen(line);
    while (direction_index < (int)tokens->len &&
           !sql_token_in(sql_token_get(tokens, direction_index), "from to"))
        direction_index = sql_tokens_find_closing_bracket(tokens, direction_index) + 1;

    const SqlToken *file = sql_token_get(tokens, direction_index + 1);

    if (sql_token_is(file, "program"))
        return set_shell_error(location, error);
    if (builder->has_open_statement || !sql_tokens_match(tokens, direction_index, "from") ||
        file->kind == SQL_END || file->is_unclosed)
        return error_set_at_location(error, location,
                                     "write \\copy TABLE FROM 'FILE' [OPTIONS], between statements",
                                     "a scenario can use \\copy only to load a table");

    size_t length = file->kind == SQL_STRING ? file->length : strcspn(file->start, " \t\r;");
    g_autofree char *name =
        file->kind == SQL_STRING ? sql_token_get_value(file) : g_strndup(file->start, length);
    g_autofree char *path = resolve_path(source, name);
    g_autofree char *sql =
        g_strdup_printf("COPY%.*sSTDIN%s", (int)(file->start - line), line, file->start + length);
    bool is_inline = sql_token_is(file, "stdin");
    g_autofree char *rows = is_inline ? nullptr : source_file_read(path, error);
    SqlSpan span = sql_split_next(sql, sql + strlen(sql));

    if (!is_inline && !rows) {
        g_prefix_error(error, "%s:%d: ", location.file, location.line);
        return false;
    }
    if (rows)
        g_ptr_array_add(source->reader->input_paths, g_strdup(path));
    builder->has_open_statement = true;
    builder->location = location;
    script_builder_extend(builder, span.start, span.end);
    return source_reader_end_statement(
        source,
        (Item){.copy_data = rows ? script_copy_string(builder->script, rows, rows + strlen(rows)) : nullptr},
        error);
}

bool meta_command_read(SourceReader *source, SourceLocation location, GError **error)
{
    ScriptBuilder *builder = &source->reader->builder;

    if (*source->position == ';') {
        source->position++;
        return source_reader_end_statement(
            source, (Item){.location = location, .shares_message_with_next = true}, error);
    }
    if (*source->position == '!')
        return set_shell_error(location, error);

    g_autofree char *name = g_strndup(source->position, strcspn(source->position, " \t\r\n\f\\"));

    source->position += strlen(name);
    if (g_ascii_strcasecmp(name, "copy") == 0)
        return read_copy(source, location, error);

    g_auto(Arguments) arguments = variables_read_arguments(nullptr, source->position);
    MetaCommand command = {source,
                           builder,
                           location,
                           name,
                           script_copy_string(builder->script, source->position, arguments.end),
                           &arguments};

    source->position = arguments.end + (strncmp(arguments.end, "\\\\", 2) == 0 ? 2 : 0);
    if (arguments.has_backtick)
        return set_shell_error(location, error);
    if (arguments.is_unclosed && find_reader(name) != ignore_display_command)
        return error_set_at_location(error, location, "close it on the same line",
                                     "a quote after \\%s is never closed", name);
    return find_reader(name)(&command, error);
}
