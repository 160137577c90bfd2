#include "scenario/spec_file.h"

#include <string.h>

#include "base/text.h"
#include "scenario/source_file.h"
#include "scenario/source_location.h"

#define INLINE_WHITESPACE " \t\r\f"
#define GRAMMAR_HINT                                                                                         \
    "the order is: setup { }, teardown { }, then each session NAME with its setup { }, step NAME { } and "   \
    "teardown { }, then each permutation; keywords are in lower case, and comments start with #"

typedef enum : uint8_t {
    TOKEN_END,
    TOKEN_KEYWORD, /* also punctuation */
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_BLOCK,
} TokenKind;

/* Only the first error is kept. After it, every token is TOKEN_END. */
typedef struct {
    SpecFile *spec;
    GHashTable *steps;    /* name -> SpecStep */
    const char *position; /* after the token */
    int line;             /* of `position` */
    TokenKind kind;
    const char *value;
    SourceLocation location; /* of the token */
    GError *error;
} Parser;

/* Stops the parser, and returns the destination for the error, or nullptr if there is one already. */
static GError **begin_error(Parser *parser)
{
    parser->kind = TOKEN_END;
    return parser->error ? nullptr : &parser->error;
}

static const char *copy_string(Parser *parser, const char *start, const char *end)
{
    return g_string_chunk_insert_len(parser->spec->strings, start, end - start);
}

static void skip_space(Parser *parser)
{
    for (;;) {
        parser->position += strspn(parser->position, INLINE_WHITESPACE);
        if (*parser->position == '#') {
            const char *end = parser->position + strcspn(parser->position, "\r\n");
            SpecComment comment = {copy_string(parser, parser->position + 1, end), parser->line};

            g_array_append_val(parser->spec->comments, comment);
            parser->position = end;
        } else if (*parser->position == '\n') {
            parser->position++;
            parser->line++;
        } else {
            return;
        }
    }
}

static void scan_block(Parser *parser)
{
    const char *start = parser->position + 1 + strspn(parser->position + 1, INLINE_WHITESPACE);
    const char *end = strchr(start, '}');

    if (!end) {
        error_set_at_location(begin_error(parser), parser->location, "close it with }",
                              "this block is never closed");
        return;
    }
    parser->line = source_location_advance(parser->location, start, end).line;
    parser->position = end + 1;
    while (end > start && strchr(INLINE_WHITESPACE, end[-1]))
        end--;
    parser->kind = TOKEN_BLOCK;
    parser->value = copy_string(parser, start, end);
}

static void scan_quoted_name(Parser *parser)
{
    g_autoptr(GString) name = g_string_new(nullptr);
    const char *position = parser->position + 1;

    for (; *position != '"' || position[1] == '"'; position += 1 + (*position == '"')) {
        if (!*position || *position == '\n') {
            error_set_at_location(begin_error(parser), parser->location, "close it with \" on the same line",
                                  "this quoted name is never closed");
            return;
        }
        g_string_append_c(name, *position);
    }
    parser->position = position + 1;
    parser->kind = TOKEN_NAME;
    parser->value = copy_string(parser, name->str, name->str + name->len);
}

static bool is_name_start(char c)
{
    return g_ascii_isalpha(c) || c == '_' || (c & 0x80);
}

static void scan_unquoted_token(Parser *parser)
{
    static const char *const keywords[] = {"notices", "permutation", "session", "setup",
                                           "step",    "teardown",    nullptr};
    const char *start = parser->position;

    if (is_name_start(*start)) {
        while (is_name_start(*parser->position) || g_ascii_isdigit(*parser->position) ||
               *parser->position == '$')
            parser->position++;
        parser->kind = TOKEN_NAME;
    } else if (g_ascii_isdigit(*start)) {
        parser->position += strspn(start, "0123456789");
        parser->kind = TOKEN_NUMBER;
    } else {
        parser->position++;
        parser->kind = TOKEN_KEYWORD;
    }
    parser->value = copy_string(parser, start, parser->position);
    if (g_strv_contains(keywords, parser->value))
        parser->kind = TOKEN_KEYWORD;
}

static void advance_token(Parser *parser)
{
    skip_space(parser);
    parser->location.line = parser->line;
    if (parser->error || !*parser->position)
        parser->kind = TOKEN_END;
    else if (*parser->position == '{')
        scan_block(parser);
    else if (*parser->position == '"')
        scan_quoted_name(parser);
    else
        scan_unquoted_token(parser);
}

static void set_syntax_error(Parser *parser, const char *expected)
{
    bool is_after_brace_in_sql = parser->kind == TOKEN_KEYWORD && strchr("'}", *parser->value);
    const char *hint = is_after_brace_in_sql
                           ? "the first } ends a block, even inside a string: write ARRAY[...] "
                             "or jsonb_build_object(...) instead"
                           : GRAMMAR_HINT;

    if (parser->kind == TOKEN_END || parser->kind == TOKEN_BLOCK) {
        const char *found = parser->kind == TOKEN_END ? "the end of the file" : "a block";

        error_set_at_location(begin_error(parser), parser->location, hint,
                              "syntax error: expected %s, found %s", expected, found);
    } else {
        g_autofree char *found = text_to_single_line(parser->value, 40);

        error_set_at_location(begin_error(parser), parser->location, hint,
                              "syntax error: expected %s, found \"%s\"", expected, found);
    }
}

static bool accept_keyword(Parser *parser, const char *keyword)
{
    if (parser->kind != TOKEN_KEYWORD || strcmp(parser->value, keyword) != 0)
        return false;
    advance_token(parser);
    return true;
}

/* Consumes a token of `kind` and returns its value. Otherwise sets a syntax error and returns "". */
static const char *expect_token(Parser *parser, TokenKind kind, const char *expected)
{
    const char *value = parser->value;

    if (parser->kind != kind) {
        set_syntax_error(parser, expected);
        return "";
    }
    advance_token(parser);
    return value;
}

static SpecBlock parse_block(Parser *parser)
{
    int line = parser->location.line;

    return (SpecBlock){expect_token(parser, TOKEN_BLOCK, "SQL in { }"), line};
}

static SpecBlock parse_optional_block(Parser *parser, const char *keyword)
{
    return accept_keyword(parser, keyword) ? parse_block(parser) : (SpecBlock){};
}

static void parse_step(Parser *parser, SpecSession *session)
{
    SpecStep *step = g_new0(SpecStep, 1);
    SourceLocation location = parser->location;

    g_ptr_array_add(session->steps, step);
    step->line = location.line;
    step->session = (int)parser->spec->sessions->len - 1;
    step->name = expect_token(parser, TOKEN_NAME, "the step's name");
    step->block = parse_block(parser);
    if (!g_hash_table_insert(parser->steps, (char *)step->name, step))
        error_set_at_location(begin_error(parser), location,
                              "give each step a unique name, across all sessions", "duplicate step name: %s",
                              step->name);
}

static void parse_session(Parser *parser)
{
    SpecSession *session = g_new0(SpecSession, 1);

    g_ptr_array_add(parser->spec->sessions, session);
    session->steps = g_ptr_array_new_with_free_func(g_free);
    session->line = parser->location.line;
    session->name = expect_token(parser, TOKEN_NAME, "the session's name");
    session->setup = parse_optional_block(parser, "setup");
    while (accept_keyword(parser, "step"))
        parse_step(parser, session);
    if (session->steps->len == 0)
        set_syntax_error(parser, "\"step\"");
    session->teardown = parse_optional_block(parser, "teardown");
}

static SpecStep *parse_step_name(Parser *parser)
{
    SourceLocation location = parser->location;
    const char *name = expect_token(parser, TOKEN_NAME, "a step's name");
    SpecStep *step = g_hash_table_lookup(parser->steps, name);

    if (!step)
        error_set_at_location(begin_error(parser), location, "check its spelling and letter case",
                              "undefined step \"%s\" specified in permutation", name);
    return step;
}

static SpecMarker parse_marker(Parser *parser, const SpecStep *marked_step)
{
    SourceLocation location = parser->location;

    if (accept_keyword(parser, "*"))
        return (SpecMarker){.kind = SPEC_MARKER_ONCE};

    SpecMarker marker = {.kind = SPEC_MARKER_STEP, .step = parse_step_name(parser)};

    if (marker.step && marker.step->session == marked_step->session)
        error_set_at_location(begin_error(parser), location, "name a step of another session",
                              "permutation step \"%s\" cannot block on its own session", marked_step->name);
    if (accept_keyword(parser, "notices")) {
        guint64 count =
            g_ascii_strtoull(expect_token(parser, TOKEN_NUMBER, "a number of notices"), nullptr, 10);

        marker.kind = SPEC_MARKER_NOTICES;
        marker.notices = (int)MIN(count, G_MAXINT / 2);
    }
    return marker;
}

static void permutation_step_clear(void *step)
{
    g_array_unref(((SpecPermutationStep *)step)->markers);
}

static void parse_permutation(Parser *parser)
{
    GArray *permutation = g_array_new(FALSE, FALSE, sizeof(SpecPermutationStep));

    g_array_set_clear_func(permutation, permutation_step_clear);
    g_ptr_array_add(parser->spec->permutations, permutation);
    do {
        SpecStep *step = parse_step_name(parser);

        if (!step)
            return;

        SpecPermutationStep entry = {step, g_array_new(FALSE, FALSE, sizeof(SpecMarker))};

        step->is_used = true;
        g_array_append_val(permutation, entry);
        if (accept_keyword(parser, "(")) {
            do {
                SpecMarker marker = parse_marker(parser, step);

                g_array_append_val(entry.markers, marker);
            } while (accept_keyword(parser, ","));
            if (!accept_keyword(parser, ")"))
                set_syntax_error(parser, "\",\" or \")\"");
        }
    } while (parser->kind == TOKEN_NAME);
}

static void parse_file(Parser *parser)
{
    SpecFile *spec = parser->spec;

    advance_token(parser);
    while (accept_keyword(parser, "setup")) {
        SpecBlock block = parse_block(parser);

        g_array_append_val(spec->setups, block);
    }
    spec->teardown = parse_optional_block(parser, "teardown");
    while (accept_keyword(parser, "session"))
        parse_session(parser);
    if (spec->sessions->len == 0)
        set_syntax_error(parser, "\"session\"");
    while (accept_keyword(parser, "permutation"))
        parse_permutation(parser);
    if (parser->kind != TOKEN_END)
        set_syntax_error(parser, spec->permutations->len ? "a step's name or \"permutation\""
                                                         : "\"step\", \"session\" or \"permutation\"");
}

static void session_free(void *session)
{
    g_ptr_array_unref(((SpecSession *)session)->steps);
    g_free(session);
}

SpecFile *spec_file_parse(const char *path, const char *text, GError **error)
{
    g_autoptr(SpecFile) spec = g_new0(SpecFile, 1);
    g_autoptr(GHashTable) steps = g_hash_table_new(g_str_hash, g_str_equal);
    Parser parser = {.spec = spec, .steps = steps, .position = text, .line = 1, .location = {path, 1}};

    spec->setups = g_array_new(FALSE, FALSE, sizeof(SpecBlock));
    spec->sessions = g_ptr_array_new_with_free_func(session_free);
    spec->permutations = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    spec->comments = g_array_new(FALSE, FALSE, sizeof(SpecComment));
    spec->strings = g_string_chunk_new(4096);
    parse_file(&parser);
    if (parser.error) {
        g_propagate_error(error, parser.error);
        return nullptr;
    }
    return g_steal_pointer(&spec);
}

SpecFile *spec_file_read(const char *path, GError **error)
{
    g_autofree char *text = source_file_read(path, error);

    return text ? spec_file_parse(path, text, error) : nullptr;
}

void spec_file_free(SpecFile *spec)
{
    g_array_unref(spec->setups);
    g_ptr_array_unref(spec->sessions);
    g_ptr_array_unref(spec->permutations);
    g_array_unref(spec->comments);
    g_string_chunk_free(spec->strings);
    g_free(spec);
}
