#include "scenario/variables.h"

#include <string.h>

#include "sql/lexer.h"
#include "sql/quote.h"

constexpr int MAX_NESTING = 32;
constexpr int MAX_NESTED_REFERENCES = 100'000;
constexpr int MAX_EXPANDED_BYTES = (256 * 1024 * 1024);

GHashTable *variables_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void variables_set(GHashTable *variables, const char *name, const char *value)
{
    if (!value)
        g_hash_table_remove(variables, name);
    else if (g_strcmp0(g_hash_table_lookup(variables, name), value) != 0)
        g_hash_table_insert(variables, g_strdup(name), g_strdup(value));
}

void variables_copy_into(GHashTable *variables, GHashTable *source)
{
    GHashTableIter iterator;
    void *name, *value;

    if (!source)
        return;
    for (g_hash_table_iter_init(&iterator, source); g_hash_table_iter_next(&iterator, &name, &value);)
        g_hash_table_insert(variables, g_strdup(name), g_strdup(value));
}

static size_t get_name_length(const char *name)
{
    size_t length = 0;

    while (g_ascii_isalnum(name[length]) || name[length] == '_' || (name[length] & 0x80))
        length++;
    return length;
}

bool variables_name_is_valid(const char *name)
{
    return *name && !name[get_name_length(name)];
}

static const char *find_reference_name(const char *reference)
{
    bool is_quoted = reference[1] == '\'' || reference[1] == '"';

    return reference + (is_quoted ? 2 : reference[1] == '{' && reference[2] == '?' ? 3 : 1);
}

size_t variables_get_reference_length(const char *position)
{
    if (*position != ':')
        return 0;

    const char *name = find_reference_name(position);
    const char *end = name + get_name_length(name);

    if (end == name)
        return 0;
    if (name == position + 1)
        return end - position;
    return *end == (position[1] == '{' ? '}' : position[1]) ? end + 1 - position : 0;
}

static const char *get_reference_value(GHashTable *variables, const char *reference)
{
    const char *start = find_reference_name(reference);
    g_autofree char *name = g_strndup(start, get_name_length(start));

    return variables ? g_hash_table_lookup(variables, name) : nullptr;
}

static void append_reference(GString *out, const char *reference, const char *value)
{
    g_autofree char *quoted = nullptr;

    if (reference[1] == '{')
        value = value ? "TRUE" : "FALSE";
    else if (value && reference[1] == '\'')
        value = quoted = sql_quote_literal(value);
    else if (value && reference[1] == '"')
        value = quoted = sql_quote_name(value);
    if (value)
        g_string_append(out, value);
    else
        g_string_append_len(out, reference, (gssize)variables_get_reference_length(reference));
}

typedef struct {
    GHashTable *variables;
    GString *out;
    const char
        *active_values[MAX_NESTING]; /* the values being expanded; a recursive reference is left unexpanded */
    int depth;
    int nested_references;
} Expansion;

static bool is_being_expanded(const Expansion *expansion, const char *value)
{
    for (int i = 0; i < expansion->depth; i++) {
        if (expansion->active_values[i] == value)
            return true;
    }
    return false;
}

static bool expand_sql(Expansion *expansion, const char *sql);

static bool expand_reference(Expansion *expansion, const char *reference)
{
    const char *value = get_reference_value(expansion->variables, reference);
    bool is_unquoted = find_reference_name(reference) == reference + 1;

    expansion->nested_references += expansion->depth > 0;
    if (expansion->nested_references > MAX_NESTED_REFERENCES || expansion->depth == MAX_NESTING ||
        expansion->out->len > MAX_EXPANDED_BYTES)
        return false;
    if (!is_unquoted || !value || is_being_expanded(expansion, value)) {
        append_reference(expansion->out, reference, is_unquoted ? nullptr : value);
        return true;
    }
    expansion->active_values[expansion->depth++] = value;

    bool is_complete = expand_sql(expansion, value);

    expansion->depth--;
    return is_complete;
}

static bool expand_sql(Expansion *expansion, const char *sql)
{
    const char *end = sql + strlen(sql);
    const char *copied_end = sql;

    for (const char *position = sql; position < end;) {
        SqlToken token = sql_scan_token(position, end);
        size_t reference_length = variables_get_reference_length(token.start);
        bool is_escaped_colon = token.start[0] == '\\' && token.start[1] == ':';

        position = token.start + (reference_length ? reference_length : token.length + is_escaped_colon);
        if (!reference_length && !is_escaped_colon)
            continue;
        g_string_append_len(expansion->out, copied_end, token.start - copied_end);
        copied_end = position - is_escaped_colon;
        if (reference_length && !expand_reference(expansion, token.start))
            return false;
    }
    g_string_append_len(expansion->out, copied_end, end - copied_end);
    return true;
}

bool variables_expand(GHashTable *variables, const char *sql, GString *out)
{
    return expand_sql(&(Expansion){.variables = variables, .out = out}, sql);
}

static bool is_line_end(char c)
{
    return c == '\0' || c == '\n';
}

/* Decodes the escape sequence at `position`, which follows a backslash, and returns its end. */
static const char *read_escape(const char *position, GString *value)
{
    static const char letters[] = "ntbrf", replacements[] = "\n\t\b\r\f";
    bool is_hexadecimal = *position == 'x' && g_ascii_isxdigit(position[1]);
    int base = is_hexadecimal ? 16 : 8, code = 0;
    const char *end = position + is_hexadecimal;

    for (; end < position + 3 && g_ascii_isxdigit(*end) && g_ascii_xdigit_value(*end) < base; end++)
        code = code * base + g_ascii_xdigit_value(*end);
    if (end > position) {
        g_string_append_c(value, (char)code);
        return end;
    }

    const char *letter = strchr(letters, *position);

    g_string_append_c(value, letter ? replacements[letter - letters] : *position);
    return position + 1;
}

/* As in psql, single quotes are removed, and double quotes and backticks are kept. */
static const char *read_quoted(const char *position, GString *value, Arguments *arguments)
{
    char quote = *position++;
    bool is_single_quoted = quote == '\'';

    arguments->has_backtick |= quote == '`';
    if (!is_single_quoted)
        g_string_append_c(value, quote);
    while (!is_line_end(*position)) {
        if (is_single_quoted && *position == '\\' && !is_line_end(position[1])) {
            position = read_escape(position + 1, value);
        } else if (*position != quote || (is_single_quoted && position[1] == quote)) {
            g_string_append_c(value, *position);
            position += 1 + (*position == quote);
        } else {
            if (!is_single_quoted)
                g_string_append_c(value, quote);
            return position + 1;
        }
    }
    arguments->is_unclosed = true;
    return position;
}

static const char *read_argument(GHashTable *variables, const char *position, Arguments *arguments)
{
    GString *value = g_string_new(nullptr);

    while (*position && *position != '\\' && !g_ascii_isspace(*position)) {
        size_t reference_length = variables_get_reference_length(position);

        if (reference_length) {
            if (value->len <= MAX_EXPANDED_BYTES)
                append_reference(value, position, get_reference_value(variables, position));
            arguments->has_reference = true;
            position += reference_length;
        } else if (strchr("'\"`", *position)) {
            position = read_quoted(position, value, arguments);
        } else {
            g_string_append_c(value, *position++);
        }
    }
    g_ptr_array_add(arguments->values, g_string_free(value, FALSE));
    return position;
}

Arguments variables_read_arguments(GHashTable *variables, const char *position)
{
    Arguments arguments = {.values = g_ptr_array_new_with_free_func(g_free)};

    while (!is_line_end(*position) && *position != '\\')
        position = g_ascii_isspace(*position) ? position + 1 : read_argument(variables, position, &arguments);
    arguments.end = position;
    return arguments;
}

void arguments_clear(Arguments *arguments)
{
    g_ptr_array_unref(arguments->values);
}

bool variables_parse_boolean(const char *text, bool *value)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    size_t length = strlen(text);

    if (length == 0 || g_ascii_strcasecmp(text, "o") == 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        if (g_ascii_strncasecmp(text, spellings[i], length) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}
