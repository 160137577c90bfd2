#include "engine/fix/row_keys.h"

#include "engine/fix/query_syntax.h"

/* A longer list would be a copy of the scenario's data. */
constexpr guint MAX_VALUES = 32;

#define LITERAL_PATTERN "(?:E?'(?:[^']|'')*'|-?[0-9][0-9.]*)"

/* One actor's use of one value. */
typedef struct {
    const CodeStatement *statement;
    const Operation *operation;
    const Column *column;
    char *literal;
} ValueUse;

static void value_use_clear(gpointer use)
{
    g_free(((ValueUse *)use)->literal);
}

/* Appends the values of `column` in the operation's label, such as "id=1, day=2" or "id IN (1, 2) AND day =
 * 2". */
static void read_label(GArray *uses, const CodeStatement *statement, const Operation *operation,
                       const Column *column)
{
    static GRegex *condition_regex;
    static GRegex *literal_regex;
    g_autoptr(GMatchInfo) condition = nullptr;

    if (g_once_init_enter(&condition_regex)) {
        literal_regex = g_regex_new(LITERAL_PATTERN, G_REGEX_RAW, 0, nullptr);
        g_once_init_leave(&condition_regex,
                          g_regex_new("(\"(?:[^\"]|\"\")+\"|[^\\s=,]+)(?:=| = | IN \\()((?:" LITERAL_PATTERN
                                      "(?:, )?)+)",
                                      G_REGEX_RAW, 0, nullptr));
    }
    for (g_regex_match(condition_regex, operation->label, 0, &condition); g_match_info_matches(condition);
         g_match_info_next(condition, nullptr)) {
        g_autofree char *name = g_match_info_fetch(condition, 1);
        g_autofree char *list = g_match_info_fetch(condition, 2);
        g_autoptr(GMatchInfo) literal = nullptr;

        if (!g_str_equal(name, operation->kind == OPERATION_READ ? column->sql_name : column->name))
            continue;
        for (g_regex_match(literal_regex, list, 0, &literal); g_match_info_matches(literal);
             g_match_info_next(literal, nullptr))
            g_array_append_vals(uses,
                                &(ValueUse){statement, operation, column, g_match_info_fetch(literal, 0)}, 1);
    }
}

static bool is_on_table(const Operation *operation, const Workload *workload, const Table *table)
{
    return !operation_is_rowless(operation) &&
           catalog_get_table(workload->catalog, operation->relation) == table;
}

static GArray *list_uses(const TransactionUnit *unit, const Workload *workload, const Table *table,
                         const Column *column)
{
    GArray *uses = g_array_new(FALSE, FALSE, sizeof(ValueUse));

    g_array_set_clear_func(uses, value_use_clear);
    for (int i = 0; i < unit->statement_count; i++) {
        const CodeStatement *statement = unit->statements[i];
        bool has_condition = false;

        for (guint j = 0; j < statement->operations->len; j++) {
            const Operation *operation = statement->operations->pdata[j];
            bool is_found_row = operation->kind == OPERATION_LOCK && operation->lock.target == TARGET_ROW;

            if (!operation->label || !is_on_table(operation, workload, table) ||
                (is_found_row && has_condition))
                continue;
            has_condition |= operation->kind == OPERATION_READ;
            read_label(uses, statement, operation, column);
        }
    }
    return uses;
}

/* Returns a literal's content. The caller owns it. */
static char *unquote_literal(const char *literal)
{
    SqlToken token = sql_scan_token(literal, literal + strlen(literal));

    return token.kind == SQL_STRING ? sql_token_get_value(&token) : g_strdup(literal);
}

static bool has_use(const GArray *uses, int actor, const char *value)
{
    for (guint i = 0; value && i < uses->len; i++) {
        const ValueUse *use = &g_array_index(uses, ValueUse, i);
        g_autofree char *used_value =
            use->operation->step->actor == actor ? unquote_literal(use->literal) : nullptr;

        if (g_strcmp0(used_value, value) == 0)
            return true;
    }
    return false;
}

static const char *get_variable(const Workload *workload, int actor, const char *name)
{
    return g_hash_table_lookup(((const ScenarioActor *)workload->scenario->actors->pdata[actor])->variables,
                               name);
}

/* Returns true if every actor in `uses` uses its own value of the variable. */
static bool is_used_by_all(const GArray *uses, const Workload *workload, const char *name)
{
    ActorSet actors = 0;

    for (guint i = 0; i < uses->len; i++)
        actors |= ACTOR_BIT(g_array_index(uses, ValueUse, i).operation->step->actor);
    for (int actor = -1; (actor = g_bit_nth_lsf(actors, actor)) >= 0;) {
        if (!has_use(uses, actor, get_variable(workload, actor, name)))
            return false;
    }
    return true;
}

/* Returns false for a literal that equals the key by chance: the 1 in "LIMIT 1" or "n + 1", or that in
 * "account_id = 1" if the row that it finds has id 1. */
static bool may_be_key(const GArray *tokens, int index, const ValueUse *use)
{
    g_autofree char *compared_name = sql_token_get_value(sql_token_get(tokens, index - 2));

    if (!sql_tokens_match(tokens, index - 1, "="))
        return sql_token_in(sql_token_get(tokens, index - 1), "( , [");
    return use->operation->kind == OPERATION_READ || g_str_equal(compared_name, use->column->name);
}

static bool is_array_element(const char *value, const char *array)
{
    g_auto(GStrv) elements = g_strsplit_set(*array == '{' ? array : "", "{},\" ", -1);

    return *value && g_strv_contains((const char *const *)elements, value);
}

/* Returns the variable reference or literal in `statement` that supplies the value, or nullptr. */
static char *find_in_statement(const CodeStatement *statement, const ValueUse *use, const GArray *uses,
                               const Workload *workload)
{
    g_autoptr(GArray) tokens = query_tokenize(statement->text);
    g_autofree char *value = unquote_literal(use->literal);
    bool has_literal = false;

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);
        g_autofree char *text = token->kind == SQL_PARAMETER ? g_strndup(token->start + 1, token->length - 1)
                                                             : sql_token_get_value(token);
        g_autofree char *name = token->kind == SQL_PARAMETER ? unquote_literal(text) : nullptr;

        if (name && g_strcmp0(get_variable(workload, use->operation->step->actor, name), value) == 0 &&
            is_used_by_all(uses, workload, name))
            return g_strdup_printf(g_str_has_suffix(use->literal, "'") ? ":'%s'" : ":%s", name);
        if (token->kind == SQL_STRING)
            has_literal |= g_str_equal(text, value) || is_array_element(value, text);
        else if (token->kind == SQL_NUMBER)
            has_literal |= g_str_equal(text, value) && may_be_key(tokens, i, use);
    }
    return has_literal ? g_strdup(use->literal) : nullptr;
}

/* Returns true if all executions of the statement by its actor that use the column use this value. */
static bool is_constant(const ValueUse *use, const GArray *uses)
{
    g_autoptr(GHashTable) steps_with_value = g_hash_table_new(nullptr, nullptr);
    const ValueUse *end = &g_array_index(uses, ValueUse, uses->len);

    for (const ValueUse *other = &g_array_index(uses, ValueUse, 0); other < end; other++) {
        if (g_str_equal(other->literal, use->literal))
            g_hash_table_add(steps_with_value, (gpointer)other->operation->step);
    }
    for (const ValueUse *other = &g_array_index(uses, ValueUse, 0); other < end; other++) {
        const Step *step = other->operation->step;

        if (step->statement_id == use->operation->step->statement_id && other->statement == use->statement &&
            !step_has_failed(step) && !g_hash_table_contains(steps_with_value, step))
            return false;
    }
    return true;
}

static char *find_source(const TransactionUnit *unit, const ValueUse *use, const GArray *uses,
                         const Workload *workload)
{
    const Operation *operation = use->operation;
    bool is_nested_constant = operation->kind == OPERATION_READ && operation->origin &&
                              !g_str_has_prefix(operation->origin, "foreign key") &&
                              g_str_has_suffix(use->literal, "'");
    char *source = find_in_statement(use->statement, use, uses, workload);

    for (int i = 0; !source && i < unit->statement_count; i++)
        source = unit->statements[i] == use->statement
                     ? nullptr
                     : find_in_statement(unit->statements[i], use, uses, workload);
    if (!source && is_nested_constant)
        source = g_strdup(use->literal);
    /* A program's statements also contain the values that it has read. */
    if (source && (unit->code->is_program || is_nested_constant) && !is_constant(use, uses))
        g_clear_pointer(&source, g_free);
    return source;
}

static gint compare_values(gconstpointer a, gconstpointer b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

GPtrArray *row_keys_list_values(const TransactionUnit *unit, const Workload *workload, const Table *table,
                                const Column *column)
{
    g_autoptr(GArray) uses = list_uses(unit, workload, table, column);
    g_autoptr(GHashTable) examined = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    GPtrArray *values = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < uses->len; i++) {
        const ValueUse *use = &g_array_index(uses, ValueUse, i);

        if (!g_hash_table_add(examined, g_strdup_printf("%d %s", use->operation->step->actor, use->literal)))
            continue;
        if (g_hash_table_size(examined) > MAX_VALUES) {
            g_ptr_array_set_size(values, 0);
            break;
        }

        g_autofree char *source = find_source(unit, use, uses, workload);

        if (source && !g_ptr_array_find_with_equal_func(values, source, g_str_equal, nullptr))
            g_ptr_array_add(values, g_steal_pointer(&source));
    }
    g_ptr_array_sort(values, compare_values);
    return values;
}

bool row_keys_are_shared(const GArray *units, const Workload *workload, const Table *table,
                         const Column *column)
{
    g_autoptr(GHashTable) steps_by_literal = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (guint i = 0; i < units->len; i++) {
        g_autoptr(GArray) uses =
            list_uses(&g_array_index(units, TransactionUnit, i), workload, table, column);

        for (guint j = 0; j < uses->len; j++) {
            const ValueUse *use = &g_array_index(uses, ValueUse, j);
            const Step *other_step = g_hash_table_lookup(steps_by_literal, use->literal);

            if (other_step && other_step->actor != use->operation->step->actor)
                return true;
            g_hash_table_insert(steps_by_literal, g_strdup(use->literal), (gpointer)use->operation->step);
        }
    }
    return false;
}

char *row_keys_join(const GPtrArray *values)
{
    GString *list = g_string_new(nullptr);

    for (guint i = 0; i < values->len; i++)
        g_string_append_printf(list, "%s%s", i > 0 ? ", " : "", (const char *)values->pdata[i]);
    return g_string_free(list, FALSE);
}

/* Returns the lock that the first statement with an unlabelled locking scan of `table` implies, or nullptr.
 */
static char *build_lock_from_statement(const TransactionUnit *unit, const Workload *workload,
                                       const Table *table, const char *clause)
{
    for (int i = 0; i < unit->statement_count; i++) {
        const CodeStatement *statement = unit->statements[i];
        bool locks_rows = false;
        bool locks_every_row = false;
        bool reads_other_table = false;

        for (guint j = 0; j < statement->operations->len; j++) {
            const Operation *read = statement->operations->pdata[j];
            const Predicate *predicate = read->kind == OPERATION_READ ? read->read.predicate : nullptr;

            reads_other_table |= predicate && !is_on_table(read, workload, table);
            if (!predicate || !is_on_table(read, workload, table) || !(predicate->flags & READ_LOCKS_ROWS))
                continue;
            locks_rows |= !(read->label && predicate->flags & READ_IS_SINGLE_ROW);
            /* The scan of a write's target has no condition where a join supplies it. */
            locks_every_row |=
                !predicate_get_condition_columns(predicate) &&
                (!(predicate->flags & READ_IS_WRITE_TARGET) || predicate->flags & READ_IS_NESTED);
        }
        /* That scan may be in a subquery, a view or a function. */
        if (locks_every_row && !reads_other_table && table->key && !strcasestr(statement->text, "limit") &&
            !strcasestr(statement->text, "join"))
            return g_strdup_printf("SELECT 1 FROM %s ORDER BY %s %s", table->sql_name, table->key, clause);

        char *lock =
            locks_rows ? query_build_row_lock(statement->text, table->name, table->key, clause) : nullptr;

        if (lock)
            return lock;
    }
    return nullptr;
}

/* Returns a condition on the key columns, or else on the first other column that has values; "" if none has.
 */
static GString *build_condition(const TransactionUnit *unit, const Workload *workload, const Table *table,
                                bool *is_single_row)
{
    GString *condition = g_string_new(nullptr);

    *is_single_row = table->key != nullptr;
    for (guint i = 0; i < 2 * table->columns->len; i++) {
        const Column *column = &g_array_index(table->columns, Column, i % table->columns->len);

        if (i < table->columns->len
                ? !column->is_key
                : column->is_key || condition->len > 0 || !column_identifies_rows(column, table))
            continue;

        g_autoptr(GPtrArray) values = row_keys_list_values(unit, workload, table, column);
        g_autofree char *list = row_keys_join(values);

        *is_single_row &= values->len == 1;
        if (values->len > 0)
            g_string_append_printf(condition, values->len > 1 ? "%s%s IN (%s)" : "%s%s = %s",
                                   condition->len > 0 ? " AND " : "", column->sql_name, list);
    }
    return condition;
}

static int count_statements_on_table(const TransactionUnit *unit, const Workload *workload,
                                     const Table *table)
{
    int count = 0;

    for (int i = 0; i < unit->statement_count; i++) {
        g_autoptr(GPtrArray) operations = unit_list_operations(
            &(TransactionUnit){.statements = unit->statements + i, .statement_count = 1}, workload, table);

        count += operations->len > 0;
    }
    return count;
}

char *row_keys_build_lock(const TransactionUnit *unit, const Workload *workload, const Table *table,
                          RowLockMode mode)
{
    const char *clause = row_lock_mode_get_clause(mode);
    bool is_single_row = false;
    g_autoptr(GString) condition = build_condition(unit, workload, table, &is_single_row);
    g_autofree char *statement_lock = build_lock_from_statement(unit, workload, table, clause);
    bool is_ordered = table->key && !is_single_row;

    /* One statement's own condition is exact. For several, only their keys cover all the rows. */
    if (condition->len == 0 ||
        (statement_lock && (is_single_row || count_statements_on_table(unit, workload, table) == 1)))
        return g_steal_pointer(&statement_lock);
    return g_strdup_printf("SELECT 1 FROM %s WHERE %s%s%s %s", table->sql_name, condition->str,
                           is_ordered ? " ORDER BY " : "", is_ordered ? table->key : "", clause);
}
