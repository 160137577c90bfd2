#include "engine/fix/description.h"

#include "base/resource.h"
#include "base/template.h"
#include "base/text.h"
#include "engine/fix/orm.h"

constexpr int MAX_QUOTED_COLUMNS = 50;

static char *fill_part(const char *resource, const char *part, const char *const *values)
{
    g_autofree char *template = template_get_part(resource, part);
    g_autofree char *text = template ? template_fill(template, values) : nullptr;

    return text ? text_to_single_line(text, 0) : nullptr;
}

static const char *format_flag(bool is_set)
{
    return is_set ? "yes" : nullptr;
}

/* Returns the last edit that adds or changes a statement other than the BEGIN and COMMIT of a block. */
static const Edit *find_main_edit(const Candidate *candidate)
{
    const Edit *main_edit = nullptr;

    for (guint i = 0; i < candidate->edits->len; i++) {
        const Edit *edit = &g_array_index(candidate->edits, Edit, i);

        if (edit->kind == EDIT_REPLACE || (edit->kind == EDIT_INSERT && !g_str_equal(edit->sql, "BEGIN;")))
            main_edit = edit;
    }
    return main_edit;
}

/* Returns the part of data/fix/orms.txt that shows the change, or nullptr. */
static const char *get_orm_operation(const Candidate *candidate, const Edit *edit)
{
    if (!edit)
        return "transaction";
    if (g_str_equal(candidate->strategy, "lock_scope"))
        return "lock_scope";
    if (g_str_equal(candidate->strategy, "upsert"))
        return "upsert";
    if (strstr(edit->sql, "ISOLATION LEVEL"))
        return "isolation";
    if (edit->kind == EDIT_REPLACE)
        return strstr(edit->argument ? edit->argument : "", "UPDATE") ? "locking_read" : nullptr;
    return g_str_has_prefix(edit->sql, "SELECT 1 FROM") ? "row_lock" : "statement";
}

static char *describe_in_orm(const Candidate *candidate, const Workload *workload)
{
    const Edit *edit = find_main_edit(candidate);
    const CodeStatement *statement =
        candidate->edits->len > 0 ? g_array_index(candidate->edits, Edit, 0).statement : nullptr;
    const char *orm =
        statement && statement->code->is_program ? orm_detect(workload, statement->code) : nullptr;
    const char *operation = orm ? get_orm_operation(candidate, edit) : nullptr;

    if (!operation)
        return nullptr;

    const char *sql = !edit ? "" : edit->argument ? edit->argument : edit->sql;
    g_autofree char *part = g_strconcat(orm, " ", operation, nullptr);
    g_autofree char *transaction_part = g_strconcat(orm, " transaction", nullptr);
    g_autofree char *transaction = fill_part("fix/orms.txt", transaction_part, TEMPLATE_VALUES("", nullptr));
    /* clang-format off */
    g_autofree char *code = fill_part("fix/orms.txt", part, TEMPLATE_VALUES(
        "no_key", format_flag(strstr(sql, "NO KEY")),
        "skips", format_flag(strstr(sql, "SKIP LOCKED")),
        "level", strstr(sql, "REPEATABLE READ") ? "REPEATABLE READ" : "READ COMMITTED"));
    /* clang-format on */
    bool mentions_transaction =
        edit && candidate_inserts_statement(candidate, "BEGIN") && !g_str_equal(operation, "isolation");

    return code ? g_strconcat(" In ", orm, ": ", code, mentions_transaction ? ", inside " : "",
                              mentions_transaction ? transaction : "", ".", nullptr)
                : nullptr;
}

char *description_summarize(const Candidate *candidate, const Workload *workload)
{
    const Edit *edit = find_main_edit(candidate);
    /* clang-format off */
    g_autofree char *summary = fill_part("fix/strategies.txt", candidate->strategy, TEMPLATE_VALUES(
        "table", candidate->table,
        "key", candidate->key,
        "program_race", format_flag(workload->has_race && scenario_has_programs(workload->scenario) &&
                                    !workload_has_cause(workload, "catalog_race")),
        "block", format_flag(candidate_inserts_statement(candidate, "BEGIN")),
        "skips", format_flag(edit && edit->argument && strstr(edit->argument, "SKIP LOCKED"))));
    /* clang-format on */
    g_autofree char *orm_text = describe_in_orm(candidate, workload);

    g_assert(summary);
    return g_strconcat(summary, orm_text, nullptr);
}

/* Returns text such as "line 9", "app.py:12" or "a's \"SELECT ...\"". */
static char *format_position(const CodeStatement *statement, const Scenario *scenario)
{
    const Step *step = statement->step;
    const char *actor = scenario_get_actor_name(scenario, step->actor);

    if (!statement->code->is_program)
        return g_strdup_printf("line %d", step->location.line);
    if (step->location.file)
        return source_location_format(step->location);

    g_autofree char *sql = text_to_single_line(step->sql, MAX_QUOTED_COLUMNS);

    return g_strdup_printf("%s's %s", actor, sql);
}

static gint compare_edits(gconstpointer a, gconstpointer b)
{
    const Edit *first = *(const Edit *const *)a;
    const Edit *second = *(const Edit *const *)b;
    static const int ranks[] = {[EDIT_INSERT] = 0, [EDIT_REPLACE] = 1, [EDIT_DELETE] = 1, [EDIT_APPEND] = 2};

    if (first->statement->code != second->statement->code)
        return first->statement->code->actors - second->statement->code->actors;
    if (first->statement != second->statement)
        return first->statement->position - second->statement->position;
    return ranks[first->kind] - ranks[second->kind];
}

char *description_list_edits(const Candidate *candidate, const Workload *workload)
{
    static const char *const relations[] = {[EDIT_INSERT] = "before",
                                            [EDIT_APPEND] = "after",
                                            [EDIT_REPLACE] = "replaces",
                                            [EDIT_DELETE] = "remove"};
    g_autoptr(GPtrArray) edits = g_ptr_array_new();
    g_autoptr(GHashTable) listed_lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    GString *lines = g_string_new(nullptr);

    if (candidate->setup_sql)
        g_string_append_printf(lines, "%s  -- in the setup\n", candidate->setup_sql);
    if (candidate->adds_retry)
        g_string_append_printf(lines, "-- @retry %d\n", CANDIDATE_MAX_ATTEMPTS);
    for (guint i = 0; i < candidate->edits->len; i++) {
        if (!candidate_is_edit_superseded(candidate, i))
            g_ptr_array_add(edits, &g_array_index(candidate->edits, Edit, i));
    }
    g_ptr_array_sort(edits, compare_edits);
    for (guint i = 0; i < edits->len; i++) {
        const Edit *edit = edits->pdata[i];
        g_autofree char *position = format_position(edit->statement, workload->scenario);
        g_autofree char *sql = text_to_single_line(edit->sql ? edit->sql : "", 0);

        char *line = g_strdup_printf("%s%s%s-- %s %s\n", sql, edit->kind == EDIT_REPLACE ? ";" : "",
                                     *sql ? "  " : "", relations[edit->kind], position);

        /* Programs that share their code have the same edits. */
        if (g_hash_table_add(listed_lines, line) || !edit->statement->code->is_program)
            g_string_append(lines, line);
    }
    return g_strchomp(g_string_free(lines, FALSE));
}
