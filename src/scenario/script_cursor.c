#include <string.h>

#include "base/text.h"
#include "scenario/guard.h"
#include "scenario/script_items.h"
#include "scenario/variables.h"
#include "sql/split.h"

/* Replaces a statement that is forbidden only after variable expansion or branching. It fails in every
 * schedule with a class 42 error, which is reported as a mistake in the scenario. */
#define ERROR_STATEMENT(reason) "DO $$BEGIN RAISE insufficient_privilege USING MESSAGE = '" reason "'; END$$"

struct ScriptCursor {
    const Script *script;
    int position; /* index of the next item */
    GHashTable *variables;
    GHashTable *variable_inputs; /* name -> its Statement.input_bits */
    guint64 input_bits;          /* of the statement that is being built */
    guint64 condition_bits;      /* the input bits of the \if and \elif conditions since the last statement */
    GString *sql;                /* of the current statement */
    const Item *item;            /* the item of the current statement */
    Statement statement;
    char *remaining_sql; /* further statements of `item`, from a variable that contains semicolons */
    bool is_skipping;    /* skipping the remaining statements of a message that failed */
    GHashTable
        *overwritten_values; /* name -> the value, or nullptr, that the current statement's \gset replaced */
    GError *warning;
};

ScriptCursor *script_cursor_new(const Script *script, GHashTable *inherited, GHashTable *variables)
{
    ScriptCursor *cursor = g_new0(ScriptCursor, 1);

    cursor->script = script;
    cursor->sql = g_string_new(nullptr);
    cursor->variables = variables_new();
    cursor->variable_inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    variables_copy_into(cursor->variables, inherited);
    variables_set(cursor->variables, "LAST_ERROR_SQLSTATE", "00000");
    variables_set(cursor->variables, "LAST_ERROR_MESSAGE", "");
    variables_copy_into(cursor->variables, variables);
    return cursor;
}

static void copy_entry(gpointer name, gpointer value, gpointer table)
{
    g_hash_table_insert(table, g_strdup(name), value);
}

ScriptCursor *script_cursor_copy(const ScriptCursor *cursor)
{
    ScriptCursor *copy = g_memdup2(cursor, sizeof *cursor);

    copy->variables = variables_new();
    variables_copy_into(copy->variables, cursor->variables);
    copy->variable_inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_hash_table_foreach(cursor->variable_inputs, copy_entry, copy->variable_inputs);
    copy->sql = g_string_new(cursor->sql->str);
    copy->statement.sql = copy->sql->str;
    copy->remaining_sql = g_strdup(cursor->remaining_sql);
    copy->overwritten_values = nullptr;
    copy->warning = nullptr;
    return copy;
}

void script_cursor_free(ScriptCursor *cursor)
{
    g_hash_table_unref(cursor->variables);
    g_hash_table_unref(cursor->variable_inputs);
    g_string_free(cursor->sql, TRUE);
    g_free(cursor->remaining_sql);
    g_clear_pointer(&cursor->overwritten_values, g_hash_table_unref);
    g_clear_error(&cursor->warning);
    g_free(cursor);
}

/* Returns the destination for a new warning, or nullptr if there is one already: only the first is kept. */
static GError **get_warning_destination(ScriptCursor *cursor)
{
    return cursor->warning ? nullptr : &cursor->warning;
}

static void set_position(ScriptCursor *cursor, int position)
{
    cursor->position = position;
    g_clear_pointer(&cursor->remaining_sql, g_free);
}

static void apply_on_error_stop(ScriptCursor *cursor)
{
    const char *setting = g_hash_table_lookup(cursor->variables, "ON_ERROR_STOP");
    bool should_stop = false;

    if (setting && (!*setting || (variables_parse_boolean(setting, &should_stop) && should_stop)))
        set_position(cursor, (int)cursor->script->items->len);
}

/* Returns the arguments from index `first` on, joined by `separator`. The caller owns the result. */
static char *join_arguments(Arguments *arguments, unsigned first, const char *separator)
{
    g_ptr_array_add(arguments->values, nullptr);
    return g_strjoinv(separator, (char **)arguments->values->pdata + first);
}

/* Returns the union of the input_bits of the variables that `text` names. */
static guint64 find_input_bits(const ScriptCursor *cursor, const char *text)
{
    guint64 bits = 0;

    while (g_hash_table_size(cursor->variable_inputs) > 0 && (text = strchr(text, ':'))) {
        text += 1 + (text[1] == '\'' || text[1] == '"');

        g_autofree char *name = g_strndup(text, strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"));

        bits |= GPOINTER_TO_SIZE(g_hash_table_lookup(cursor->variable_inputs, name));
    }
    return bits;
}

static void set_input_bits(ScriptCursor *cursor, const char *name, guint64 bits)
{
    g_hash_table_insert(cursor->variable_inputs, g_strdup(name), GSIZE_TO_POINTER(bits));
}

static void execute_assignment(ScriptCursor *cursor, const Item *item)
{
    g_auto(Arguments) arguments = variables_read_arguments(cursor->variables, item->text);

    if (arguments.values->len == 0)
        return;

    const char *name = arguments.values->pdata[0];
    g_autofree char *value = item->kind == ITEM_SET ? join_arguments(&arguments, 1, "") : nullptr;

    if (variables_name_is_valid(name)) {
        variables_set(cursor->variables, name, value);
        set_input_bits(cursor, name, find_input_bits(cursor, item->text) | cursor->condition_bits);
    } else {
        error_set_at_location(get_warning_destination(cursor), item->location, "use letters, digits and _",
                              "\"%s\" is not a valid variable name", name);
        apply_on_error_stop(cursor);
    }
}

static bool evaluate_condition(ScriptCursor *cursor, const Item *item)
{
    g_auto(Arguments) arguments = variables_read_arguments(cursor->variables, item->text);
    g_autofree char *condition = join_arguments(&arguments, 0, " ");
    bool is_true = false;

    if (!variables_parse_boolean(condition, &is_true)) {
        g_autofree char *short_condition = text_to_single_line(condition, 60);

        error_set_at_location(get_warning_destination(cursor), item->location,
                              *condition == ':'
                                  ? "that variable is not set: is it misspelled, or did its \\gset get NULL "
                                    "or no row?"
                                  : "evaluate the condition in SQL: SELECT ... AS ok \\gset, then \\if :ok",
                              "\\if needs true or false, and got \"%s\"", short_condition);
    }
    return is_true;
}

/* Makes the first statement of `text` current and stores the remainder. Returns false if there is none. */
static bool load_first_statement(ScriptCursor *cursor, const char *text)
{
    const char *end = text + strlen(text);
    SqlSpan first = sql_split_next(text, end);
    bool has_more = first.start && sql_split_next(first.end, end).start;

    if (!first.start)
        return false;
    g_string_append_len(g_string_truncate(cursor->sql, 0), first.start, first.end - first.start);
    cursor->remaining_sql = has_more ? g_strdup(first.end) : nullptr;
    if (guard_starts_shell(cursor->sql->str))
        g_string_assign(cursor->sql, ERROR_STATEMENT("a scenario may not start a shell command"));
    return true;
}

static void append_part(ScriptCursor *cursor, const Item *item, GString *parts)
{
    cursor->input_bits |= find_input_bits(cursor, item->text);
    if (parts->len > 0)
        g_string_append_c(parts, '\n');
    if (!variables_expand(cursor->variables, item->text, parts))
        g_string_assign(parts, ERROR_STATEMENT("these variables nest too deeply or grow too large") ";");
}

/* Makes the statement that ends at `item` current. Returns false if it is empty. */
static bool build_statement(ScriptCursor *cursor, const Item *item, GString **parts)
{
    if (!*parts && !item->has_variables) {
        if (*item->text)
            g_string_assign(cursor->sql, item->text);
        return *item->text || (item->repeats_previous && cursor->sql->len > 0);
    }

    g_autoptr(GString) sql = *parts ? g_steal_pointer(parts) : g_string_new(nullptr);

    append_part(cursor, item, sql);
    return load_first_statement(cursor, sql->str);
}

/* Returns true if `condition` names a variable that the \gset of the current statement may set: without the
 * prefix, its name occurs in that statement, or the statement selects "*". */
static bool uses_gset_variable(const ScriptCursor *cursor, const Item *statement, const char *condition)
{
    g_auto(Arguments) arguments = variables_read_arguments(cursor->variables, statement->gset);
    const char *prefix = arguments.values->len > 0 ? arguments.values->pdata[0] : "";
    const char *start = condition + strspn(condition, " \t:{?'\"");
    g_autofree char *name = g_strndup(start, strcspn(start, " \t}'\""));
    g_autofree char *column = g_regex_escape_string(name + MIN(strlen(prefix), strlen(name)), -1);
    g_autofree char *pattern = g_strdup_printf("\\b%s\\b|(select|returning|[.,])\\s*\\*", column);

    /* Without RETURNING, the result does not depend on a data-modifying CTE. */
    return g_str_has_prefix(name, prefix) &&
           (strcasestr(cursor->sql->str, "returning") ||
            !g_regex_match_simple("\\(\\s*(insert|update|delete|merge)\\b", cursor->sql->str,
                                  G_REGEX_CASELESS | G_REGEX_RAW, 0)) &&
           g_regex_match_simple(pattern, cursor->sql->str, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* Returns true if the item at `position` tests :ROW_COUNT, or keeps it for a later item. */
static bool uses_row_count(const Script *script, int position)
{
    const Item *item = script_get_item(script, position);

    if (!item->text || !strstr(item->text, ":ROW_COUNT"))
        return false;
    if (item->kind != ITEM_SET)
        return item->kind != ITEM_STATEMENT || item->gset;

    const char *start = item->text + strspn(item->text, " \t");
    g_autofree char *name = g_strndup(start, strcspn(start, " \t"));

    while (++position < (int)script->items->len) {
        const char *text = script_get_item(script, position)->text;

        if (text && strchr(text, ':') && strstr(strchr(text, ':'), name))
            return true;
    }
    return false;
}

/* Computes Statement.is_row_count_tested from the items between the cursor and the next statement. */
static bool is_row_count_tested(const ScriptCursor *cursor, const Item *statement)
{
    for (int position = cursor->position; position < (int)cursor->script->items->len;) {
        const Item *item = script_get_item(cursor->script, position);

        if (uses_row_count(cursor->script, position) || (item->kind == ITEM_BRANCH && statement->gset &&
                                                         uses_gset_variable(cursor, statement, item->text)))
            return true;
        if (item->kind == ITEM_STATEMENT)
            break;
        position = item->kind == ITEM_JUMP ? item->target : position + 1;
    }
    return false;
}

static const Statement *set_current_statement(ScriptCursor *cursor, const Item *item)
{
    cursor->item = item;
    cursor->statement = (Statement){
        .sql = cursor->sql->str,
        .location = script_get_location(cursor->script, item->target),
        .index = item->target,
        .step = item->step,
        .shares_message_with_next = item->shares_message_with_next && !cursor->remaining_sql,
        .copy_data = item->copy_data,
        .is_row_count_tested = is_row_count_tested(cursor, item),
        .result_bit = item->gset ? (guint64)1 << item->target % 64 : 0,
        .input_bits = cursor->input_bits,
    };
    if (cursor->statement.is_row_count_tested)
        cursor->statement.row_count_bit = (guint64)1 << item->target % 64;
    if (cursor->statement.is_row_count_tested || g_hash_table_size(cursor->variable_inputs) > 0)
        set_input_bits(cursor, "ROW_COUNT", cursor->statement.row_count_bit);
    return &cursor->statement;
}

const Statement *script_cursor_next(ScriptCursor *cursor)
{
    g_autofree char *remaining_sql = g_steal_pointer(&cursor->remaining_sql);
    g_autoptr(GString) parts = nullptr;

    g_clear_pointer(&cursor->overwritten_values, g_hash_table_unref);
    if (remaining_sql && load_first_statement(cursor, remaining_sql))
        return set_current_statement(cursor, cursor->item);
    cursor->input_bits = cursor->condition_bits = 0;
    while (cursor->position < (int)cursor->script->items->len) {
        const Item *item = script_get_item(cursor->script, cursor->position++);

        if (item->kind == ITEM_BRANCH && item->text)
            cursor->condition_bits |= find_input_bits(cursor, item->text);
        if (item->kind == ITEM_STATEMENT) {
            bool is_skipped = cursor->is_skipping;

            cursor->is_skipping &= item->shares_message_with_next;
            if (build_statement(cursor, item, &parts) && !is_skipped)
                return set_current_statement(cursor, item);
            g_clear_pointer(&cursor->remaining_sql, g_free);
        } else if (item->kind == ITEM_TEXT) {
            parts = parts ? parts : g_string_new(nullptr);
            append_part(cursor, item, parts);
        } else if (item->kind == ITEM_SET || item->kind == ITEM_UNSET) {
            execute_assignment(cursor, item);
        } else if (item->kind == ITEM_JUMP || !evaluate_condition(cursor, item)) {
            cursor->position = item->target;
        }
    }
    return nullptr;
}

void script_cursor_seek_step(ScriptCursor *cursor, const char *step)
{
    int position = 0;

    while (position < (int)cursor->script->items->len &&
           g_strcmp0(script_get_item(cursor->script, position)->step, step) != 0)
        position++;
    cursor->is_skipping = false;
    set_position(cursor, position);
}

bool script_cursor_can_run_ahead(const ScriptCursor *cursor)
{
    if (cursor->item->gset || cursor->remaining_sql || cursor->position == (int)cursor->script->items->len)
        return false;

    const Item *next = script_get_item(cursor->script, cursor->position);

    return next->kind == ITEM_STATEMENT && !next->has_variables && *next->text;
}

static bool store_gset_row(ScriptCursor *cursor, const PGresult *result)
{
    g_auto(Arguments) arguments = variables_read_arguments(cursor->variables, cursor->item->gset);
    const char *prefix = arguments.values->len ? arguments.values->pdata[0] : "";
    SourceLocation location = cursor->statement.location;

    if (PQntuples(result) == 0)
        return error_set_at_location(
            get_warning_destination(cursor), location,
            "does the setup insert that row? If it may be missing, select count(*) or EXISTS (...)",
            "\\gset needs one row, and the query returned none");
    if (PQntuples(result) > 1)
        return error_set_at_location(get_warning_destination(cursor), location,
                                     "add a condition to the query, or add ORDER BY and LIMIT 1",
                                     "\\gset needs one row, and the query returned %d", PQntuples(result));
    if (!cursor->overwritten_values)
        cursor->overwritten_values = variables_new();
    for (int column = 0; column < PQnfields(result); column++) {
        g_autofree char *name = g_strconcat(prefix, PQfname(result, column), nullptr);

        if (!variables_name_is_valid(name))
            return error_set_at_location(get_warning_destination(cursor), location, "name the column with AS",
                                         "\\gset cannot make a variable of the column \"%s\"", name);
        if (!g_hash_table_contains(cursor->overwritten_values, name))
            g_hash_table_insert(cursor->overwritten_values, g_strdup(name),
                                g_strdup(g_hash_table_lookup(cursor->variables, name)));
        variables_set(cursor->variables, name,
                      PQgetisnull(result, 0, column) ? nullptr : PQgetvalue(result, 0, column));
        set_input_bits(cursor, name, cursor->statement.result_bit | cursor->statement.input_bits);
    }
    return true;
}

/* Restores the variables that \gset replaced: psql never receives the row of a statement whose implicit
 * commit failed. */
static void undo_gset(ScriptCursor *cursor)
{
    g_autoptr(GHashTable) overwritten_values = g_steal_pointer(&cursor->overwritten_values);
    GHashTableIter iterator;
    void *name, *value;

    if (!overwritten_values)
        return;
    for (g_hash_table_iter_init(&iterator, overwritten_values);
         g_hash_table_iter_next(&iterator, &name, &value);)
        variables_set(cursor->variables, name, value);
}

static void set_result_variables(ScriptCursor *cursor, bool failed, const char *sqlstate,
                                 const char *row_count)
{
    variables_set(cursor->variables, "ERROR", failed ? "true" : "false");
    variables_set(cursor->variables, "SQLSTATE", sqlstate ? sqlstate : "");
    variables_set(cursor->variables, "ROW_COUNT", *row_count ? row_count : "0");
}

static void report_failure(ScriptCursor *cursor, const PGresult *result)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    set_result_variables(cursor, true, sqlstate, "0");
    variables_set(cursor->variables, "LAST_ERROR_SQLSTATE", sqlstate ? sqlstate : "");
    variables_set(cursor->variables, "LAST_ERROR_MESSAGE", message ? message : "");
    cursor->is_skipping = cursor->statement.shares_message_with_next;
    apply_on_error_stop(cursor);
}

void script_cursor_report_result(ScriptCursor *cursor, const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    g_return_if_fail(cursor->item);
    if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE || status == PGRES_PIPELINE_ABORTED) {
        undo_gset(cursor);
        report_failure(cursor, result);
    } else if (status == PGRES_TUPLES_OK && cursor->item->gset && !cursor->remaining_sql &&
               !store_gset_row(cursor, result)) {
        report_failure(cursor, result);
    } else if (!cursor->statement.shares_message_with_next) {
        set_result_variables(cursor, false, "00000", PQcmdTuples((PGresult *)result));
    }
}

GError *script_cursor_take_warning(ScriptCursor *cursor)
{
    return g_steal_pointer(&cursor->warning);
}

GHashTable *script_cursor_get_variables(const ScriptCursor *cursor)
{
    return cursor->variables;
}
