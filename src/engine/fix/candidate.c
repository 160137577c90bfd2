#include "engine/fix/candidate.h"

#include "engine/fix/rewrite.h"

#define COMMIT_SQL "COMMIT;"

static void edit_clear(gpointer data)
{
    Edit *edit = data;

    g_free(edit->sql);
    g_free(edit->target);
    g_free(edit->argument);
}

Candidate *candidate_new(const char *strategy, const Table *table)
{
    Candidate *candidate = g_new(Candidate, 1);

    *candidate = (Candidate){.strategy = strategy,
                             .edits = g_array_new(FALSE, FALSE, sizeof(Edit)),
                             .table = table ? g_strdup(table->sql_name) : nullptr};
    g_array_set_clear_func(candidate->edits, edit_clear);
    return candidate;
}

void candidate_free(Candidate *candidate)
{
    g_array_unref(candidate->edits);
    g_free(candidate->setup_sql);
    g_free(candidate->table);
    g_free(candidate->key);
    g_free(candidate);
}

/* Copies the strings of `edit`. */
static void add_edit(Candidate *candidate, Edit edit)
{
    edit.sql = g_strdup(edit.sql);
    edit.target = g_strdup(edit.target);
    edit.argument = g_strdup(edit.argument);
    g_array_append_val(candidate->edits, edit);
}

Candidate *candidate_copy_without(const Candidate *candidate, const ActorCode *code)
{
    Candidate *copy = candidate_new(candidate->strategy, nullptr);

    copy->setup_sql = g_strdup(candidate->setup_sql);
    copy->adds_retry = candidate->adds_retry;
    copy->table = g_strdup(candidate->table);
    copy->key = g_strdup(candidate->key);
    for (guint i = 0; i < candidate->edits->len; i++) {
        if (g_array_index(candidate->edits, Edit, i).statement->code != code)
            add_edit(copy, g_array_index(candidate->edits, Edit, i));
    }
    return copy;
}

void candidate_insert(Candidate *candidate, const CodeStatement *statement, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    g_autofree char *sql = g_strdup_vprintf(format, arguments);

    va_end(arguments);
    add_edit(candidate, (Edit){EDIT_INSERT, statement, .sql = sql});
}

void candidate_append(Candidate *candidate, const CodeStatement *statement,
                      const CodeStatement *opening_statement, const char *sql)
{
    add_edit(candidate,
             (Edit){EDIT_APPEND, statement, .sql = (char *)sql, .opening_statement = opening_statement});
}

void candidate_delete(Candidate *candidate, const CodeStatement *statement)
{
    add_edit(candidate, (Edit){EDIT_DELETE, .statement = statement});
}

/* Returns the index of the last replacement of the statement, or -1. */
static int find_replacement(const Candidate *candidate, const CodeStatement *statement)
{
    int index = (int)candidate->edits->len - 1;

    while (index >= 0 && (g_array_index(candidate->edits, Edit, index).statement != statement ||
                          g_array_index(candidate->edits, Edit, index).kind != EDIT_REPLACE))
        index--;
    return index;
}

bool candidate_is_edit_superseded(const Candidate *candidate, guint index)
{
    const Edit *edit = &g_array_index(candidate->edits, Edit, index);

    return edit->kind == EDIT_REPLACE && find_replacement(candidate, edit->statement) != (int)index;
}

bool candidate_rewrite(Candidate *candidate, const CodeStatement *statement, StatementRewriter *rewrite,
                       const char *target, const char *argument)
{
    int index = find_replacement(candidate, statement);
    const char *text = index < 0 ? statement->text : g_array_index(candidate->edits, Edit, index).sql;
    g_autofree char *sql = rewrite(text, target, argument);

    if (!sql || g_str_equal(sql, text))
        return false;
    add_edit(candidate, (Edit){EDIT_REPLACE, statement, sql, .rewrite = rewrite, .target = (char *)target,
                               .argument = (char *)argument});
    return true;
}

void candidate_wrap_in_transaction(Candidate *candidate, const TransactionUnit *unit, const char *level)
{
    const CodeStatement *first = unit->statements[0];
    const CodeStatement *last = unit->statements[unit->statement_count - 1];
    bool is_last_explicit = false;

    if (first->step->control.kind != CONTROL_BEGIN)
        candidate_insert(candidate, first, "BEGIN%s%s;", level ? " ISOLATION LEVEL " : "",
                         level ? level : "");
    for (int i = 0; i < unit->statement_count; i++) {
        const CodeStatement *statement = unit->statements[i];
        ControlKind control = statement->step->control.kind;
        bool is_in_last = statement->transaction == last->transaction;

        is_last_explicit |= control == CONTROL_BEGIN && is_in_last;
        /* A program's BEGIN inside the block only causes a warning. */
        if ((control == CONTROL_BEGIN && i > 0 && !unit->code->is_program) ||
            (control == CONTROL_COMMIT && !is_in_last))
            candidate_delete(candidate, statement);
        else if (level && control != CONTROL_NONE && (control != CONTROL_BEGIN || i == 0))
            candidate_rewrite(candidate, statement, rewrite_set_isolation, level, nullptr);
    }
    if (!is_last_explicit)
        candidate_append(candidate, last, first, COMMIT_SQL);
}

bool candidate_inserts_statement(const Candidate *candidate, const char *prefix)
{
    for (guint i = 0; i < candidate->edits->len; i++) {
        const Edit *edit = &g_array_index(candidate->edits, Edit, i);

        if (edit->kind == EDIT_INSERT && g_str_has_prefix(edit->sql, prefix))
            return true;
    }
    return false;
}

static bool is_edit_applicable(const Edit *edit)
{
    if (!edit->statement->code->is_program)
        return edit->statement->offset >= 0;
    return edit->kind == EDIT_APPEND ? g_str_equal(edit->sql, COMMIT_SQL) : edit->kind != EDIT_DELETE;
}

bool candidate_is_applicable(const Candidate *candidate, const Workload *workload)
{
    bool has_script_edit = false;

    for (guint i = 0; i < candidate->edits->len; i++) {
        const Edit *edit = &g_array_index(candidate->edits, Edit, i);

        if (!is_edit_applicable(edit))
            return false;
        has_script_edit |= !edit->statement->code->is_program;
    }
    if (!candidate->setup_sql && !candidate->adds_retry)
        return candidate->edits->len > 0;
    return workload->text && !workload_is_spec(workload) &&
           (has_script_edit || !scenario_has_programs(workload->scenario));
}

void candidate_add_patch_entries(const Candidate *candidate, GArray *patch)
{
    for (guint i = 0; i < candidate->edits->len; i++) {
        const Edit *edit = &g_array_index(candidate->edits, Edit, i);
        PatchEntry entry = {.step = edit->statement->step,
                            .preceding_sql = edit->kind == EDIT_INSERT ? edit->sql : nullptr,
                            .commits = edit->kind == EDIT_APPEND,
                            .rewrite = edit->rewrite,
                            .target = edit->target,
                            .argument = edit->argument};

        if (edit->statement->code->is_program)
            g_array_append_val(patch, entry);
    }
}
