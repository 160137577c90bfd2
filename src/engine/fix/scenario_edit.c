#include "engine/fix/scenario_edit.h"

#include "sql/lexer.h"

/* Replaces [start, end) of the text. */
typedef struct {
    const char *start;
    const char *end;
    char *replacement;
} Splice;

typedef struct {
    const char *text;
    const char *text_end;
    GArray *splices;
} Editor;

static void splice_clear(gpointer splice)
{
    g_free(((Splice *)splice)->replacement);
}

static gint compare_splices(gconstpointer a, gconstpointer b)
{
    const Splice *first = a;
    const Splice *second = b;

    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    return (first->end > second->end) - (first->end < second->end);
}

/* Takes ownership of `replacement`. */
static void add_splice(const Editor *editor, const char *start, const char *end, char *replacement)
{
    g_array_append_vals(editor->splices, &(Splice){start, end, replacement}, 1);
}

static const char *find_line_start(const Editor *editor, const char *position)
{
    while (position > editor->text && position[-1] != '\n')
        position--;
    return position;
}

/* Returns the text between two statements at the position of `statement`: a newline with its indentation if
 * it starts a line or `needs_newline` is set, and else a space. The caller owns it. */
static char *build_separator(const Editor *editor, const CodeStatement *statement, bool needs_newline)
{
    const char *start = editor->text + statement->offset;
    const char *line = find_line_start(editor, start);
    int indent = (int)strspn(line, " \t");

    return line + indent == start || needs_newline ? g_strdup_printf("\n%.*s", indent, line) : g_strdup(" ");
}

static bool is_meta_command(const SqlToken *token, const char *name)
{
    size_t length = strlen(name);

    return *token->start == '\\' && strncmp(token->start + 1, name, length) == 0 &&
           !g_ascii_isalpha(token->start[1 + length]);
}

typedef struct {
    const char *position;
    bool is_terminated; /* false at the end of a block, an actor or the file */
    bool ends_line;     /* nothing else may follow on this line */
} StatementEnd;

/* Finds the position after the statement's semicolon or \gset. */
static StatementEnd find_statement_end(const Editor *editor, const CodeStatement *statement)
{
    const char *end = editor->text + statement->offset + strlen(statement->text);
    SqlToken token = sql_scan_token(end, editor->text_end);

    if (sql_token_is(&token, ";"))
        return (StatementEnd){token.start + 1, true, false};
    if (token.kind == SQL_END || token.start[0] != '\\')
        return (StatementEnd){end, false, false};
    if (token.start[1] == ';')
        return (StatementEnd){token.start + 2, true, false};
    return (StatementEnd){strchrnul(token.start, '\n'), true, true};
}

/* Moves `end` past the \endif of each \if that is opened between `opening_statement` and it. */
static void skip_open_branches(const Editor *editor, const CodeStatement *opening_statement,
                               StatementEnd *end)
{
    int depth = 0;

    for (SqlToken token = sql_scan_token(editor->text + opening_statement->offset, editor->text_end);
         token.kind != SQL_END && (token.start < end->position || depth > 0);
         token = sql_scan_token(token.start + token.length, editor->text_end)) {
        depth += is_meta_command(&token, "if") - is_meta_command(&token, "endif");
        if (depth == 0 && token.start >= end->position)
            *end = (StatementEnd){strchrnul(token.start, '\n'), true, true};
    }
}

static void append_statement(const Editor *editor, const Edit *edit)
{
    StatementEnd end = find_statement_end(editor, edit->statement);

    skip_open_branches(editor, edit->opening_statement, &end);

    bool is_meta = edit->sql[0] == '\\';
    g_autofree char *separator = build_separator(editor, edit->opening_statement, end.ends_line || is_meta);
    const char *rest = end.position + strspn(end.position, " \t");

    /* A comment stays on the line of its statement. */
    if (end.is_terminated && *separator == '\n' && g_str_has_prefix(rest, "--"))
        end.position = rest = strchrnul(rest, '\n');
    add_splice(editor, end.position, end.position,
               g_strconcat(end.is_terminated ? "" : ";", separator, edit->sql,
                           is_meta && *rest != '\n' ? "\n" : "", nullptr));
}

static void delete_statement(const Editor *editor, const CodeStatement *statement)
{
    const char *start = editor->text + statement->offset;
    const char *end = find_statement_end(editor, statement).position;

    end += strspn(end, " \t");
    /* The statement's line is removed by joining the next one, so that text may be inserted at its start. */
    if (*end == '\n' && strchr("\n \t", start[-1]) && !g_str_has_prefix(end + 1, "--"))
        end += 1 + strspn(end + 1, " \t");
    add_splice(editor, start, end, g_strdup(""));
}

static void apply_edit(const Editor *editor, const Edit *edit)
{
    const char *start = editor->text + edit->statement->offset;
    g_autofree char *separator = build_separator(
        editor, edit->statement, edit->kind == EDIT_INSERT && !g_str_has_suffix(edit->sql, ";"));

    if (edit->kind == EDIT_INSERT)
        add_splice(editor, start, start, g_strconcat(edit->sql, separator, nullptr));
    else if (edit->kind == EDIT_REPLACE)
        add_splice(editor, start, start + strlen(edit->statement->text), g_strdup(edit->sql));
    else if (edit->kind == EDIT_APPEND)
        append_statement(editor, edit);
    else
        delete_statement(editor, edit->statement);
}

static int get_earlier_line(int line, SourceLocation location, const Scenario *scenario)
{
    return g_strcmp0(location.file, scenario->path) == 0 ? MIN(line, location.line) : line;
}

/* Returns the start of the first @actor line, or with `includes_invariants` of an earlier @invariant line. */
static const char *find_first_directive(const Editor *editor, const Scenario *scenario,
                                        bool includes_invariants)
{
    const char *position = editor->text;
    int line = G_MAXINT;

    for (guint i = 0; i < scenario->actors->len; i++)
        line =
            get_earlier_line(line, ((const ScenarioActor *)scenario->actors->pdata[i])->location, scenario);
    for (guint i = 0; includes_invariants && i < scenario->invariants->len; i++)
        line = get_earlier_line(line, ((const ScenarioInvariant *)scenario->invariants->pdata[i])->location,
                                scenario);
    for (; line > 1 && *position; position++)
        line -= *position == '\n';
    return position;
}

static void add_setup_statement(const Editor *editor, const Scenario *scenario, const char *sql)
{
    const char *position = find_first_directive(editor, scenario, true);

    while (position - editor->text >= 2 && position[-1] == '\n' && position[-2] == '\n')
        position--;
    add_splice(editor, position, position, g_strconcat(sql, "\n", nullptr));
}

char *scenario_edit_apply(const Workload *workload, const Candidate *candidate)
{
    g_assert(workload->text);

    g_autoptr(GArray) splices = g_array_new(FALSE, FALSE, sizeof(Splice));
    Editor editor = {workload->text, workload->text + strlen(workload->text), splices};
    GString *result = g_string_new(nullptr);
    const char *position = editor.text;

    g_array_set_clear_func(splices, splice_clear);
    if (candidate->setup_sql)
        add_setup_statement(&editor, workload->scenario, candidate->setup_sql);
    if (candidate->adds_retry) {
        const char *actors = find_first_directive(&editor, workload->scenario, false);

        add_splice(&editor, actors, actors, g_strdup_printf("-- @retry %d\n", CANDIDATE_MAX_ATTEMPTS));
    }
    for (guint i = 0; i < candidate->edits->len; i++) {
        const Edit *edit = &g_array_index(candidate->edits, Edit, i);

        if (!edit->statement->code->is_program && !candidate_is_edit_superseded(candidate, i))
            apply_edit(&editor, edit);
    }
    /* The sort is stable, so the insertions at one position keep their order. */
    g_array_sort(splices, compare_splices);
    for (guint i = 0; i < splices->len; i++) {
        const Splice *splice = &g_array_index(splices, Splice, i);

        g_string_append_len(result, position, MAX(splice->start - position, 0));
        g_string_append(result, splice->replacement);
        position = MAX(position, splice->end);
    }
    return g_string_free(g_string_append(result, position), FALSE);
}
