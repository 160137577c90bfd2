#include "scenario/sql_scenario.h"

#include <string.h>

#include "scenario/fault_kind.h"
#include "scenario/scenario_builder.h"
#include "scenario/script_reader.h"
#include "scenario/spelling.h"
#include "scenario/variables.h"

#define INLINE_WHITESPACE " \t\f"
#define ACTOR_HINT "write: -- @actor NAME [variable=value ...], with quotes around a value that has spaces"

typedef bool DirectiveReader(ScriptReader *reader, const char *text, SourceLocation location, GError **error);

/* Appends the value at `position` to `value`, and returns its end, or nullptr if a quote is unterminated. It
 * may have single or double quotes, inside which a quote is doubled. */
static const char *read_value(const char *position, GString *value)
{
    char quote = *position == '\'' || *position == '"' ? *position++ : '\0';

    for (; *position && (quote || !strchr(INLINE_WHITESPACE, *position)); position++) {
        if (*position == quote) {
            position++;
            if (*position != quote)
                return position;
        }
        g_string_append_c(value, *position);
    }
    return quote ? nullptr : position;
}

static bool read_actor_variables(ScenarioActor *actor, const char *position, GError **error)
{
    while (*(position += strspn(position, INLINE_WHITESPACE)) && strncmp(position, "--", 2) != 0) {
        g_autofree char *name = g_strndup(position, strcspn(position, "=" INLINE_WHITESPACE));
        g_autoptr(GString) value = g_string_new(nullptr);

        if (!variables_name_is_valid(name) || position[strlen(name)] != '=')
            return error_set_at_location(error, actor->location, ACTOR_HINT,
                                         "\"%.*s\" is not of the form variable=value",
                                         (int)strcspn(position, INLINE_WHITESPACE), position);
        position = read_value(position + strlen(name) + 1, value);
        if (!position)
            return error_set_at_location(error, actor->location, ACTOR_HINT,
                                         "the quote around %s's value is never closed", name);
        if (!g_utf8_validate(value->str, -1, nullptr))
            return error_set_at_location(error, actor->location, "save the file as UTF-8",
                                         "%s's value is not UTF-8", name);
        if (g_hash_table_contains(actor->variables, name))
            return error_set_at_location(error, actor->location, "remove one of them",
                                         "%s is given two values", name);
        variables_set(actor->variables, name, value->str);
    }
    return true;
}

static bool read_actor(ScriptReader *reader, const char *text, SourceLocation location, GError **error)
{
    Scenario *scenario = reader->owner;
    g_autofree char *name = g_strndup(text, strcspn(text, INLINE_WHITESPACE));
    g_autofree char *without_dashes = g_strdelimit(g_strdup(name), "-", '_');
    const ScenarioActor *previous_actor =
        scenario->actors->len ? scenario->actors->pdata[scenario->actors->len - 1] : nullptr;
    Script *current = reader->builder.script;
    bool shares_script = previous_actor && previous_actor->script == current && current->items->len == 0 &&
                         !reader->builder.has_open_statement;

    if (!*name || strchr(name, '='))
        return error_set_at_location(error, location, ACTOR_HINT, "this actor has no name");
    if (!variables_name_is_valid(without_dashes))
        return error_set_at_location(error, location,
                                     "use letters, digits, _ and -, and one @actor line for each actor",
                                     "\"%s\" cannot be an actor's name", name);

    ScenarioActor *actor = scenario_add_actor(scenario, name, location, error);

    if (!actor)
        return false;
    actor->script = shares_script ? script_ref(current) : script_new();
    return script_reader_switch_script(reader, actor->script, error) &&
           read_actor_variables(actor, text + strlen(name), error);
}

static bool read_invariant(ScriptReader *reader, const char *text, SourceLocation location, GError **error)
{
    ScenarioInvariant *invariant = scenario_add_invariant(reader->owner, text, location, error);

    return invariant && script_reader_switch_script(reader, invariant->script, error);
}

/* Returns the part of `text` before any "--". The caller owns it. */
static char *strip_trailing_comment(const char *text)
{
    const char *comment = strstr(text, "--");

    return g_strchomp(comment ? g_strndup(text, comment - text) : g_strdup(text));
}

static bool read_retry(ScriptReader *reader, const char *text, SourceLocation location, GError **error)
{
    Scenario *scenario = reader->owner;
    g_autofree char *number = strip_trailing_comment(text);
    gint64 attempts;

    if (!g_ascii_string_to_signed(number, 10, 1, SCENARIO_MAX_ATTEMPTS, &attempts, nullptr))
        return error_set_at_location(error, location, "give the total number of attempts, as in: -- @retry 3",
                                     "@retry needs a number from 1 to %d, and got \"%s\"",
                                     SCENARIO_MAX_ATTEMPTS, number);
    if (scenario->max_attempts && scenario->max_attempts != attempts)
        return error_set_at_location(error, location, "keep one: it applies to all actors",
                                     "there is already a @retry %d", scenario->max_attempts);
    scenario->max_attempts = (int)attempts;
    return true;
}

static bool read_allow(ScriptReader *reader, const char *text, SourceLocation location, GError **error)
{
    g_autofree char *list = strip_trailing_comment(text);

    return scenario_add_allowed_findings(reader->owner, list, location, error);
}

static bool read_fault(ScriptReader *reader, const char *text, SourceLocation location, GError **error)
{
    g_autofree char *list = strip_trailing_comment(text);

    return scenario_add_fault_kinds(reader->owner, list, location, error);
}

typedef struct {
    const char *name;
    DirectiveReader *handler;
} Directive;

static const Directive *find_directive(const char *word, int max_distance)
{
    static const Directive directives[] = {{"actor", read_actor},
                                           {"invariant", read_invariant},
                                           {"retry", read_retry},
                                           {"allow", read_allow},
                                           {"fault", read_fault}};

    for (size_t i = 0; i < G_N_ELEMENTS(directives); i++) {
        if (spelling_is_within_distance(word, directives[i].name, max_distance))
            return &directives[i];
    }
    return nullptr;
}

static bool check_unknown_word(const char *word, const ScriptComment *comment, GError **error)
{
    const Directive *similar =
        find_directive(word, comment->ignores_unknown_directives || strlen(word) < 7 ? 1 : 2);
    g_autofree char *suggestion = similar ? g_strdup_printf("did you mean @%s?", similar->name) : nullptr;

    if (!similar && comment->ignores_unknown_directives)
        return true;
    return error_set_at_location(
        error, comment->location,
        suggestion
            ? suggestion
            : "the directives are @actor, @invariant, @retry, @allow and @fault; the text before the first "
              "one is the setup, and a plain comment does not start with @",
        "there is no directive @%s", word);
}

static bool read_comment(ScriptReader *reader, const ScriptComment *comment, GError **error)
{
    const SqlToken *token = &comment->token;
    bool is_line_comment = *token->start == '-';
    g_autofree char *normalized = spelling_replace_no_break_spaces(token->start, token->length);
    char *position = normalized + (is_line_comment ? strspn(normalized, "-") : 2);

    position += strspn(position, INLINE_WHITESPACE);
    if (*position != '@')
        return true;

    bool is_adjacent_to_at_sign = !g_ascii_isspace(position[1]);
    const char *text = g_strstrip(position + 1);
    size_t length = 0;

    while (g_ascii_isalpha(text[length]) || text[length] == '_')
        length++;

    g_autofree char *word = g_strndup(text, length);
    const Directive *directive = find_directive(word, 0);

    if (!directive)
        return !*word || !is_adjacent_to_at_sign || !is_line_comment || !comment->is_on_own_line ||
               check_unknown_word(word, comment, error);
    if (!is_line_comment || !comment->is_on_own_line)
        return error_set_at_location(error, comment->location,
                                     "write it on a line of its own that starts with --",
                                     "@%s is in the wrong kind of comment", directive->name);
    if (text[length] && !strchr(":" INLINE_WHITESPACE, text[length]))
        return error_set_at_location(error, comment->location, "put a space after it",
                                     "@%s is not followed by a space", word);
    return directive->handler(reader, text + length + strspn(text + length, ":" INLINE_WHITESPACE),
                              comment->location, error);
}

bool sql_scenario_read(Scenario *scenario, const char *path, const char *text, bool is_setup_file,
                       GError **error)
{
    ScriptReader reader = {
        .builder = script_builder_new(scenario_add_setup(scenario)),
        .file_names = scenario->strings,
        .input_paths = scenario->input_paths,
        .on_comment = read_comment,
        .owner = scenario,
        .ignores_unknown_directives = is_setup_file,
    };
    bool is_read = script_reader_read_file(&reader, path, text, error);

    script_builder_clear(&reader.builder);
    return is_read;
}
