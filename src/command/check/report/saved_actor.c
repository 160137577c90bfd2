#include "command/check/report/saved_actor.h"

#include "base/error.h"
#include "base/hash.h"
#include "scenario/scenario_writer.h"
#include "sql/lexer.h"
#include "sql/quote.h"

constexpr int MAX_COMPARED_BYTES = 80;

typedef struct {
    GString *out;
    const Trace *trace;
    const SavedActorOptions *options;
    GHashTable *contended_steps; /* the set of the actor's steps that another actor can affect */
    const Step *open_step;       /* the actor's latest step, if it left a transaction open */
    bool has_added_begin;        /* the open transaction is implicit, and the writer added a BEGIN for it */
    char *settings_sql;          /* the statements that have given the current connection its settings */
} ActorWriter;

static void clear_writer(ActorWriter *writer)
{
    g_hash_table_unref(writer->contended_steps);
    g_free(writer->settings_sql);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ActorWriter, clear_writer)

/* Returns the table or advisory lock that `operation` uses, or nullptr if no other actor can affect it. The
 * partitions of a table count as one. */
static gpointer get_resource_key(const Trace *trace, const Operation *operation)
{
    const char *table = trace_get_relation_name(trace, operation->relation);

    if (operation->kind == OPERATION_ROW_COUNT_TEST ||
        (operation->kind == OPERATION_LOCK && operation->lock.target == TARGET_RELATION))
        return nullptr;
    if (operation->kind == OPERATION_LOCK && operation->lock.target == TARGET_ADVISORY)
        return HASH_KEY(operation->object);
    return HASH_KEY(hash_text(table ? 0 : operation->relation, table));
}

/* Returns the set of the steps of `actor` that use a table or an advisory lock which another actor writes or
 * locks. Rows are not compared, since a statement may match others under another schedule. */
static GHashTable *find_contended_steps(const Trace *trace, int actor)
{
    g_autoptr(GHashTable) resources = g_hash_table_new(nullptr, nullptr);
    GHashTable *steps = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step->actor != actor && operation->kind != OPERATION_READ)
            g_hash_table_add(resources, get_resource_key(trace, operation));
    }
    g_hash_table_remove(resources, nullptr);
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step->actor == actor &&
            g_hash_table_contains(resources, get_resource_key(trace, operation)))
            g_hash_table_add(steps, (gpointer)operation->step);
    }
    return steps;
}

/* Returns true if `step` could return a different result under another schedule. */
static bool needs_guard(const ActorWriter *writer, const Step *step)
{
    if (!writer->options->has_result_guards || step_has_failed(step))
        return false;
    /* A statement has no tag if the program has fetched only its first rows. */
    if (!step->tag)
        return step->row_count > 0 && g_hash_table_contains(writer->contended_steps, step);
    if (g_str_has_prefix(step->tag, "COPY") || !g_ascii_isdigit(step->tag[MAX(strlen(step->tag), 1) - 1]))
        return false;
    if (g_str_has_prefix(step->tag, "INSERT") && !strcasestr(step->sql, "select") &&
        !strcasestr(step->sql, "conflict"))
        return false;
    return g_hash_table_contains(writer->contended_steps, step);
}

/* Returns false for a value that is too long, that may be undecoded binary, or that may differ in each run of
 * the setup: a time or a UUID. */
static bool is_comparable(const char *value)
{
    return strlen(value) <= MAX_COMPARED_BYTES && g_utf8_validate(value, -1, nullptr) &&
           !g_regex_match_simple("^\\\\x|\\d\\d:\\d\\d|\\d{4}-\\d\\d-\\d\\d|[0-9a-f]{8}-[0-9a-f]{4}-", value,
                                 0, 0);
}

static void append_row_comparison(GString *out, char **values)
{
    bool is_first = true;

    for (int i = 0; values[i]; i++) {
        g_autofree char *literal = sql_quote_literal(values[i]);

        if (!is_comparable(values[i]))
            continue;
        g_string_append_printf(out, "%sconcat(c%d) = %s", is_first ? "\n    OR NOT bool_or(" : " AND ", i + 1,
                               literal);
        is_first = false;
    }
    g_string_append(out, is_first ? "" : ")");
}

/* PostgreSQL allows a data-modifying WITH only at the top level of a statement. */
static bool can_wrap_in_cte(const Step *step, const GArray *tokens)
{
    return sql_token_in(sql_token_get(tokens, 0), "select update delete") ||
           (sql_token_is(sql_token_get(tokens, 0), "with") && !(step->effects & EFFECT_ATTEMPTS_WRITE));
}

static void append_guarded_statement(GString *out, const Step *step, const char *sql, bool is_in_transaction)
{
    g_autoptr(GArray) tokens = sql_tokenize(sql);
    const char *comparison = step->tag ? "<>" : "<";
    const char *tag_count = step->tag ? strrchr(step->tag, ' ') : nullptr;

    if (step->values && *(char **)step->values->pdata[0] && can_wrap_in_cte(step, tokens)) {
        g_string_append(out, "WITH answer (c1");
        for (guint i = 2; i <= g_strv_length(step->values->pdata[0]); i++)
            g_string_append_printf(out, ", c%u", i);
        g_string_append(out, ") AS (\n    ");
        scenario_writer_append_sql(out, sql, nullptr);
        g_string_append_printf(out, "\n) SELECT count(*) %s %" G_GINT64_FORMAT, comparison, step->row_count);
        for (guint i = 0; i < step->values->len; i++)
            append_row_comparison(out, step->values->pdata[i]);
        g_string_append(out, " AS differs FROM answer \\gset\n");
    } else {
        scenario_writer_append_statement(out, sql, nullptr);
        g_string_append_printf(out, "SELECT :ROW_COUNT %s %" G_GINT64_FORMAT " AS differs \\gset\n",
                               comparison,
                               tag_count ? g_ascii_strtoll(tag_count, nullptr, 10) : step->row_count);
    }
    g_string_append_printf(out, "\\if :differs\n%s    \\q\n\\endif\n",
                           is_in_transaction ? "    ROLLBACK;\n" : "");
}

/* Returns true if the step at `index` shares a transaction with a later statement, or with a rollback that
 * the script repeats, without a BEGIN. */
static bool opens_implicit_transaction(const Trace *trace, guint index, bool repeats_faults)
{
    const Step *step = trace->steps->pdata[index];

    for (guint i = index + 1; step->block_after == BLOCK_IMPLICIT && i < trace->steps->len; i++) {
        const Step *next = trace->steps->pdata[i];

        if (next->first_in_transaction != step->first_in_transaction)
            continue;
        if (next->kind == STEP_SYNC)
            return repeats_faults && next->fault == FAULT_ROLLBACK;
        if (next->kind == STEP_STATEMENT && !next->is_auxiliary)
            return true;
    }
    return false;
}

static bool changes_setting(const Step *step)
{
    g_autoptr(GArray) tokens = sql_tokenize(step->sql);

    return !step_has_failed(step) && (sql_token_in(sql_token_get(tokens, 0), "set reset") ||
                                      sql_tokens_find(tokens, "set_config (") >= 0);
}

static void append_statement(ActorWriter *writer, guint index)
{
    const Step *step = writer->trace->steps->pdata[index];
    Isolation isolation = writer->options->isolation;
    g_autofree char *sql = isolation ? isolation_replace(step->sql, isolation) : g_strdup(step->sql);
    g_autofree char *location = step->location.file ? source_location_format(step->location) : nullptr;

    if (step->is_auxiliary && !changes_setting(step))
        return;
    if (!step->is_auxiliary && !writer->has_added_begin &&
        opens_implicit_transaction(writer->trace, index, writer->options->repeats_faults)) {
        g_string_append(writer->out, "BEGIN;\n");
        writer->has_added_begin = true;
    }
    if (location)
        scenario_writer_append_comment(writer->out, "From", location);
    if (needs_guard(writer, step)) {
        append_guarded_statement(writer->out, step, sql,
                                 writer->has_added_begin || step->block_after == BLOCK_OPEN);
        return;
    }
    scenario_writer_append_statement(writer->out, sql, nullptr);
    if (step->copy_data)
        g_string_append_printf(writer->out, "%s%s\\.\n", step->copy_data->str,
                               g_str_has_suffix(step->copy_data->str, "\n") ? "" : "\n");
}

/* Returns the statements that give a session the isolation level of --isolation and the settings of `step`.
 */
static char *build_settings_sql(const Step *step, Isolation isolation)
{
    static const char *const omitted_names[] = {"application_name", "client_encoding", "role", nullptr};
    g_auto(GStrv) lines = g_strsplit(step->startup_settings ? step->startup_settings : "", "\n", -1);
    GString *sql = g_string_new(nullptr);

    for (char **setting = lines; setting[0] && setting[1]; setting += 2) {
        g_autofree char *name = sql_quote_literal(setting[0]);
        g_autofree char *value = sql_quote_literal(setting[1]);

        if (!g_strv_contains(omitted_names, setting[0]))
            g_string_append_printf(sql, "SELECT set_config(%s, %s, false);\n", name, value);
    }
    if (isolation)
        g_string_append_printf(sql, "SET default_transaction_isolation = '%s';\n",
                               isolation_get_name(isolation));
    return g_string_free(sql, FALSE);
}

static void append_settings(ActorWriter *writer, const Step *step)
{
    g_autofree char *previous_sql = writer->settings_sql;

    writer->settings_sql = build_settings_sql(step, writer->options->isolation);
    if (g_strcmp0(previous_sql, writer->settings_sql) != 0)
        g_string_append_printf(writer->out, "%s%s", previous_sql ? "RESET ALL;\n" : "", writer->settings_sql);
}

/* Appends what a rollback or a dropped connection does to the session. */
static void append_fault(ActorWriter *writer, const Step *step)
{
    scenario_writer_append_comment(writer->out, "Fault:", fault_kind_get_name(step->fault));
    g_string_append(writer->out, writer->open_step ? "ROLLBACK;\n" : "");
    g_string_append(writer->out, step->fault == FAULT_ROLLBACK ? "" : "SELECT pg_advisory_unlock_all();\n");
    writer->has_added_begin = false;
    writer->open_step = nullptr;
}

static void append_step(ActorWriter *writer, guint index)
{
    const Step *step = writer->trace->steps->pdata[index];

    if (!writer->open_step && step->kind != STEP_START)
        append_settings(writer, step);
    if (step->kind == STEP_STATEMENT)
        append_statement(writer, index);
    if (step->kind == STEP_DISCONNECT)
        g_string_append(writer->out,
                        writer->open_step ? "ROLLBACK;\n" : "SELECT pg_advisory_unlock_all();\n");
    else if (writer->has_added_begin ? step->is_completed && step->block_after == BLOCK_NONE
                                     : step->kind == STEP_SYNC && writer->open_step &&
                                           writer->open_step->block_after == BLOCK_OPEN)
        g_string_append(writer->out, "COMMIT;\n");
    writer->has_added_begin &= step->block_after == BLOCK_IMPLICIT;
    writer->open_step = step->block_after == BLOCK_NONE ? nullptr : step;
}

static bool set_unsupported_error(const Scenario *scenario, int actor, const char *behavior, GError **error)
{
    return error_set(error, TANGLE_ERROR_INPUT, "omit --save, and keep the finding's Replay command instead",
                     "--save: %s %s, which a SQL actor cannot do", scenario_get_actor_name(scenario, actor),
                     behavior);
}

static bool is_binary_copy(const Step *step)
{
    return step->copy_data && strlen(step->copy_data->str) != step->copy_data->len;
}

bool saved_actor_append(GString *out, const Scenario *scenario, const Trace *trace, int actor,
                        const SavedActorOptions *options, GError **error)
{
    const ScenarioActor *definition = scenario->actors->pdata[actor];
    g_autofree char *role = options->role ? sql_quote_name(options->role) : nullptr;
    g_auto(ActorWriter) writer = {out, trace, options, .contended_steps = find_contended_steps(trace, actor)};

    scenario_writer_append_directive(out, "actor", definition->name);
    if (definition->command)
        scenario_writer_append_comment(out, "Sent by", definition->command);
    if (role)
        g_string_append_printf(out, "SET ROLE %s;\n", role);
    g_string_append(out, options->has_result_guards ? "\\set differs false\n" : "");

    gsize header_length = out->len;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        bool is_other_connection = writer.open_step && writer.open_step->pid != step->pid;

        if (step->actor != actor || (is_other_connection && step->is_auxiliary))
            continue;
        if (is_other_connection)
            return set_unsupported_error(scenario, actor, "uses a second connection during a transaction",
                                         error);
        if (options->repeats_faults && step->fault == FAULT_ROLLBACK && !step_is_commit(step))
            return set_unsupported_error(scenario, actor, "has a commit inside a statement fail", error);
        if (is_binary_copy(step))
            return set_unsupported_error(scenario, actor, "copies rows in binary", error);
        if (!options->repeats_faults || !step->fault || step->fault == FAULT_LOST_COMMIT)
            append_step(&writer, i);
        if (options->repeats_faults && step->fault)
            append_fault(&writer, step);
    }
    if (options->records_completion)
        g_string_append_printf(out, "INSERT INTO public.finished_actors VALUES ('%s');\n", definition->name);
    g_string_append(out, out->len == header_length ? "SELECT;\n" : "");
    return true;
}
