/* The strategies that change statements which the actors already have. */
#include "engine/fix/query_syntax.h"
#include "engine/fix/rewrite.h"
#include "engine/fix/row_keys.h"
#include "engine/fix/strategies.h"

/* Returns true if the text of some statement of the unit changed. */
static bool rewrite_unit(Candidate *candidate, const TransactionUnit *unit, StatementRewriter *rewrite,
                         const char *target, const char *argument)
{
    bool has_changed = false;

    for (int i = 0; i < unit->statement_count; i++)
        has_changed |= candidate_rewrite(candidate, unit->statements[i], rewrite, target, argument);
    return has_changed;
}

static void rewrite_all(Candidate *candidate, const Generator *generator, StatementRewriter *rewrite,
                        const char *target, const char *argument)
{
    for (guint i = 0; i < generator->units->len; i++)
        rewrite_unit(candidate, generator_get_unit(generator, i), rewrite, target, argument);
}

/* Returns the only table of the statement's locking join that the unit writes, or nullptr. */
static const Table *find_written_join_table(const Workload *workload, const TransactionUnit *unit,
                                            const CodeStatement *statement)
{
    const GPtrArray *tables = workload->catalog->tables;
    const Table *written_table = nullptr;

    for (guint i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        g_autofree char *restricted = rewrite_restrict_locking_clause(statement->text, table->name, nullptr);

        if (!restricted || !unit_writes_table(unit, workload, table))
            continue;
        if (written_table)
            return nullptr;
        written_table = table;
    }
    return written_table;
}

void strategy_restrict_locks(const Generator *generator)
{
    Candidate *candidate = candidate_new("lock_scope", nullptr);

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);

        for (int j = 0; j < unit->statement_count; j++) {
            const Table *table = find_written_join_table(generator->workload, unit, unit->statements[j]);

            if (table)
                candidate_rewrite(candidate, unit->statements[j], rewrite_restrict_locking_clause,
                                  table->name, nullptr);
        }
    }
    generator_add(generator, candidate);
}

void strategy_weaken_locks(const Generator *generator)
{
    Candidate *candidate = candidate_new("weaker_lock", nullptr);

    if (workload_has_cause(generator->workload, "foreign_key"))
        rewrite_all(candidate, generator, rewrite_replace_phrase, "for update", "FOR NO KEY UPDATE");
    generator_add(generator, candidate);
}

void strategy_strengthen_locks(const Generator *generator)
{
    static const char *const replacements[][2] = {
        {"for key share", nullptr},
        {"for share", nullptr},
        {"for no key update", nullptr},
        {"pg_advisory_xact_lock_shared", "pg_advisory_xact_lock"},
        {"in share mode", "IN SHARE ROW EXCLUSIVE MODE"},
    };

    for (RowLockMode mode = ROW_LOCK_NO_KEY_UPDATE; mode <= ROW_LOCK_UPDATE; mode++) {
        Candidate *candidate = candidate_new("stronger_lock", nullptr);

        for (size_t i = 0; i < G_N_ELEMENTS(replacements); i++) {
            const char *replacement =
                replacements[i][1] ? replacements[i][1] : row_lock_mode_get_clause(mode);

            if (g_ascii_strcasecmp(replacements[i][0], replacement) != 0)
                rewrite_all(candidate, generator, rewrite_replace_phrase, replacements[i][0], replacement);
        }
        generator_add(generator, candidate);
    }
}

/* A program passes its rows as parameters, whose types a subquery would lose. */
void strategy_sort_rows(const Generator *generator)
{
    for (guint i = 0; !scenario_has_programs(generator->workload->scenario) && i < generator->tables->len;
         i++) {
        const Table *table = generator->tables->pdata[i];
        Candidate *candidate = candidate_new("sorted_rows", table);

        if (table->is_in_conflict)
            rewrite_all(candidate, generator, rewrite_sort_rows, table->name, table->key);
        generator_add(generator, candidate);
    }
}

static void make_update_atomic(Candidate *candidate, const Workload *workload, const TransactionUnit *unit,
                               int index)
{
    const CodeStatement *update = unit->statements[index];

    for (int i = index - 1; i >= 0 && update->effects & EFFECT_ATTEMPTS_WRITE; i--) {
        const CodeStatement *select = unit->statements[i];

        if (select->offset < 0 || update->offset < select->offset)
            continue;

        g_autofree char *between =
            g_strndup(workload->text + select->offset, update->offset - select->offset);

        if (candidate_rewrite(candidate, update, rewrite_make_atomic, select->text, between))
            return;
    }
}

void strategy_make_updates_atomic(const Generator *generator)
{
    Candidate *candidate = candidate_new("atomic_update", nullptr);

    for (guint i = 0; i < generator->units->len; i++) {
        for (int j = 0; j < generator_get_unit(generator, i)->statement_count; j++)
            make_update_atomic(candidate, generator->workload, generator_get_unit(generator, i), j);
    }
    generator_add(generator, candidate);
}

void strategy_ignore_conflicts(const Generator *generator)
{
    bool applies = workload_has_cause(generator->workload, "check_then_insert");

    for (guint i = 0; applies && i < generator->tables->len; i++) {
        const Table *table = generator->tables->pdata[i];
        Candidate *candidate = candidate_new("upsert", table);

        if (table->is_in_conflict && table->key &&
            (workload_has_sqlstate(generator->workload, "23505") ||
             workload_has_sqlstate(generator->workload, "23P01")))
            rewrite_all(candidate, generator, rewrite_ignore_conflict, table->name, nullptr);
        generator_add(generator, candidate);
    }
}

/* Returns the expressions by which the unit searches `table`, as a SQL list. The caller owns it. */
static char *list_searched_columns(const TransactionUnit *unit, const Workload *workload, const Table *table)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) operations = unit_list_operations(unit, workload, table);
    const Operation *read = operations->len > 0 ? operations->pdata[0] : nullptr;
    char *expression = nullptr;
    g_autofree char *value = nullptr;

    for (guint i = 1; read && read->kind != OPERATION_READ; i++)
        read = i < operations->len ? operations->pdata[i] : nullptr;
    if (!read)
        return g_strdup("");
    if (query_find_expression_key(read->step->sql, &expression, &value))
        return expression;
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = &g_array_index(table->columns, Column, i);

        if (predicate_get_condition_columns(read->read.predicate) & observer_get_column_bit(column->number))
            g_ptr_array_add(columns, g_strdup(column->sql_name));
    }
    return row_keys_join(columns);
}

void strategy_add_unique_index(const Generator *generator)
{
    const Workload *workload = generator->workload;
    bool applies = workload_has_cause(workload, "check_then_insert") &&
                   !workload_has_sqlstate(workload, "23505") && generator->units->len > 0;

    for (guint i = 0; applies && i < generator->tables->len; i++) {
        const Table *table = generator->tables->pdata[i];
        Candidate *candidate = candidate_new("unique_index", table);

        candidate->key = list_searched_columns(generator_get_unit(generator, 0), workload, table);
        if (table->is_in_conflict && *candidate->key)
            rewrite_all(candidate, generator, rewrite_ignore_conflict, table->name, nullptr);
        if (candidate->edits->len > 0)
            candidate->setup_sql =
                g_strdup_printf("CREATE UNIQUE INDEX ON %s (%s);", table->sql_name, candidate->key);
        generator_add(generator, candidate);
    }
}

/* Returns true if the statement picks the first of several rows by a condition that the unit then falsifies,
 * as a worker claims a job. */
static bool claims_row(const CodeStatement *statement, const Workload *workload, const Table *table)
{
    g_autoptr(GArray) tokens = query_tokenize(statement->text);

    for (guint i = 0; sql_tokens_find(tokens, "limit") >= 0 && i < statement->operations->len; i++) {
        const Operation *read = statement->operations->pdata[i];

        if (read->kind == OPERATION_READ && catalog_get_table(workload->catalog, read->relation) == table &&
            !(read->read.predicate->flags & READ_IS_SINGLE_ROW) &&
            predicate_get_condition_columns(read->read.predicate) & table->updated_columns)
            return true;
    }
    return false;
}

static bool has_plain_read(const CodeStatement *statement, const Workload *workload, const Table *table)
{
    for (guint i = 0; i < statement->operations->len; i++) {
        const Operation *read = statement->operations->pdata[i];

        if (read->kind == OPERATION_READ && catalog_get_table(workload->catalog, read->relation) == table &&
            !(read->read.predicate->flags & (READ_LOCKS_ROWS | READ_IS_NESTED)))
            return true;
    }
    return false;
}

/* Locks the unit's first plain read of `table` that can take a locking clause. Returns true if it did. */
static bool lock_read(Candidate *candidate, const Workload *workload, const TransactionUnit *unit,
                      const Table *table)
{
    RowLockMode mode = lock_strategies_select_mode(unit, workload, table);

    /* An ORM has a method for FOR UPDATE, and seldom one for FOR NO KEY UPDATE. */
    if (unit->code->is_program && mode == ROW_LOCK_NO_KEY_UPDATE && table->writers)
        mode = ROW_LOCK_UPDATE;
    for (int i = 0; i < unit->statement_count; i++) {
        const CodeStatement *statement = unit->statements[i];
        bool skips_locked_rows = mode > ROW_LOCK_SHARE && claims_row(statement, workload, table);
        g_autofree char *clause =
            g_strconcat(row_lock_mode_get_clause(mode), skips_locked_rows ? " SKIP LOCKED" : "", nullptr);

        if (has_plain_read(statement, workload, table) &&
            candidate_rewrite(candidate, statement, rewrite_add_locking_clause, table->name, clause))
            return true;
    }
    return false;
}

/* With `table` nullptr, locks the reads of all tables in conflict. */
static void lock_reads(const Generator *generator, const Table *table)
{
    Candidate *candidate = candidate_new("locking_read", table);

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        bool has_changed = false;

        for (guint j = 0; j < generator->tables->len; j++) {
            const Table *other = generator->tables->pdata[j];

            if (table ? other == table : other->is_in_conflict)
                has_changed |= lock_read(candidate, generator->workload, unit, other);
        }
        if (has_changed && unit->statement_count > 1)
            candidate_wrap_in_transaction(candidate, unit, nullptr);
    }
    generator_add(generator, candidate);
}

void strategy_lock_reads(const Generator *generator)
{
    bool has_missing_row = workload_has_cause(generator->workload, "check_then_insert");

    for (guint i = 0; i < generator->tables->len; i++) {
        const Table *table = generator->tables->pdata[i];

        if (!has_missing_row || !table->is_in_conflict)
            lock_reads(generator, table);
    }
    if (!has_missing_row)
        lock_reads(generator, nullptr);
}

/* With `table`, its rows are locked before the clock is read. */
static void use_clock_time(const Generator *generator, const Table *table)
{
    static const char *const functions[] = {"now ( )", "transaction_timestamp ( )", "statement_timestamp ( )",
                                            "current_timestamp"};
    Candidate *candidate = candidate_new("clock_time", table);

    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
        rewrite_all(candidate, generator, rewrite_replace_phrase, functions[i], "clock_timestamp()");
    if (table && candidate->edits->len > 0)
        lock_strategies_lock_rows(candidate, generator, table);
    generator_add(generator, candidate);
}

void strategy_use_clock_time(const Generator *generator)
{
    if (!workload_has_cause(generator->workload, "commit_order"))
        return;
    use_clock_time(generator, nullptr);
    for (guint i = 0; i < generator->tables->len; i++)
        use_clock_time(generator, generator->tables->pdata[i]);
}

static GPtrArray *list_arguments(const CodeStatement *statement, const char *function)
{
    GPtrArray *arguments = g_ptr_array_new_with_free_func(g_free);

    query_list_arguments(statement->text, function, arguments);
    return arguments;
}

/* A try-lock succeeds if its transaction holds the lock already. */
static void wait_for_locks(Candidate *candidate, const TransactionUnit *unit)
{
    rewrite_unit(candidate, unit, rewrite_replace_phrase, "skip locked", "");
    rewrite_unit(candidate, unit, rewrite_replace_phrase, "nowait", "");
    for (int i = 0; i < unit->statement_count; i++) {
        g_autoptr(GPtrArray) keys = list_arguments(unit->statements[i], "pg_try_advisory_xact_lock");

        if (keys->len == 1 && !(unit->statements[i]->effects & EFFECT_READS))
            candidate_insert(candidate, unit->statements[i], "SELECT pg_advisory_xact_lock(%s);",
                             (char *)keys->pdata[0]);
    }
}

void strategy_wait_for_locks(const Generator *generator)
{
    Candidate *candidate = candidate_new("blocking_lock", nullptr);
    bool applies = workload_has_cause(generator->workload, "skipped_lock") ||
                   workload_has_sqlstate(generator->workload, "55P03");

    for (guint i = 0; applies && i < generator->units->len; i++)
        wait_for_locks(candidate, generator_get_unit(generator, i));
    generator_add(generator, candidate);
}

/* Returns the first statement of `code` that does nothing but call `function`, or nullptr. */
static const CodeStatement *find_call(const ActorCode *code, const char *function)
{
    for (guint i = 0; i < code->statements->len; i++) {
        const CodeStatement *statement = code->statements->pdata[i];
        g_autoptr(GArray) tokens = query_tokenize(statement->text);

        if (sql_tokens_match(tokens, 0, "select") && sql_tokens_match(tokens, 1, function) &&
            sql_tokens_find_closing_bracket(tokens, 2) == (int)tokens->len - 1)
            return statement;
    }
    return nullptr;
}

/* A statement that waits for an advisory lock holds a snapshot, for which a concurrent index build waits. */
void strategy_try_session_locks(const Generator *generator)
{
    const Workload *workload = generator->workload;
    Candidate *candidate = candidate_new("try_lock", nullptr);
    bool applies = workload_has_cause(workload, "concurrent_index") && !workload_is_spec(workload);

    for (guint i = 0; applies && i < workload->actor_codes->len; i++) {
        const CodeStatement *lock = find_call(workload->actor_codes->pdata[i], "pg_advisory_lock (");
        const CodeStatement *unlock = find_call(workload->actor_codes->pdata[i], "pg_advisory_unlock (");
        g_autoptr(GPtrArray) keys = lock && unlock ? list_arguments(lock, "pg_advisory_lock") : nullptr;

        if (!keys)
            continue;
        candidate_insert(candidate, lock, "SELECT pg_try_advisory_lock(%s) AS has_lock \\gset",
                         (char *)keys->pdata[0]);
        candidate_insert(candidate, lock, "\\if :has_lock");
        candidate_delete(candidate, lock);
        candidate_append(candidate, unlock, lock, "\\endif");
    }
    generator_add(generator, candidate);
}

void strategy_release_session_locks(const Generator *generator)
{
    const GPtrArray *actor_codes = generator->workload->actor_codes;
    Candidate *candidate = candidate_new("unlock", nullptr);

    for (guint i = 0; i < actor_codes->len; i++) {
        const ActorCode *code = actor_codes->pdata[i];
        const CodeStatement *lock = find_call(code, "pg_advisory_lock (");

        if (!lock || find_call(code, "pg_advisory_unlock ("))
            continue;

        g_autoptr(GPtrArray) keys = list_arguments(lock, "pg_advisory_lock");
        g_autofree char *unlock = g_strdup_printf("SELECT pg_advisory_unlock(%s);", (char *)keys->pdata[0]);

        candidate_append(candidate, code->statements->pdata[code->statements->len - 1], lock, unlock);
    }
    generator_add(generator, candidate);
}

/* A session's lock may be released before the commit, or never. */
void strategy_scope_session_locks(const Generator *generator)
{
    Candidate *candidate = candidate_new("transaction_lock", nullptr);
    bool applies = !workload_has_cause(generator->workload, "concurrent_index");

    for (guint i = 0; applies && i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);

        if (unit->statement_count == 1 || !rewrite_unit(candidate, unit, rewrite_replace_phrase,
                                                        "pg_advisory_lock", "pg_advisory_xact_lock"))
            continue;

        const CodeStatement *unlock = find_call(unit->code, "pg_advisory_unlock (");

        candidate_wrap_in_transaction(candidate, unit, nullptr);
        if (unlock)
            candidate_delete(candidate, unlock);
    }
    generator_add(generator, candidate);
}
