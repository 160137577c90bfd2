/* The strategies that add a lock at the start of each transaction in conflict. */
#include "engine/fix/query_syntax.h"
#include "engine/fix/row_keys.h"
#include "engine/fix/strategies.h"
#include "sql/quote.h"

#define GLOBAL_LOCK_KEY "hashtext('global lock')"

RowLockMode lock_strategies_select_mode(const TransactionUnit *unit, const Workload *workload,
                                        const Table *table)
{
    g_autoptr(GPtrArray) operations = unit_list_operations(unit, workload, table);
    /* A table that nobody writes, such as a parent, serves as a mutex. */
    RowLockMode mode = !table->is_in_conflict || !table->writers || unit_writes_table(unit, workload, table)
                           ? ROW_LOCK_NO_KEY_UPDATE
                           : ROW_LOCK_SHARE;

    for (guint i = 0; i < operations->len; i++) {
        const Operation *request = operations->pdata[i];

        if (request->kind == OPERATION_LOCK && request->lock.target == TARGET_ROW)
            mode = MAX(mode, row_lock_mode_from_tuple_lock(request->lock.mode));
    }
    return mode;
}

/* Returns the statement before which `table` is locked: `unit->anchor`, or an earlier one that uses it. */
static const CodeStatement *find_lock_position(const TransactionUnit *unit, const Workload *workload,
                                               const Table *table)
{
    for (int i = 0; unit->statements[i] != unit->anchor; i++) {
        g_autoptr(GPtrArray) operations = unit_list_operations(
            &(TransactionUnit){.statements = unit->statements + i, .statement_count = 1}, workload, table);

        if (operations->len > 0)
            return unit->statements[i];
    }
    return unit->anchor;
}

/* Returns true if the unit locks only one row of `table`, in `mode`, and does so before anything else. */
static bool begins_with_lock(const TransactionUnit *unit, const Workload *workload, const Table *table,
                             RowLockMode mode)
{
    const CodeStatement *statement = find_lock_position(unit, workload, table);
    g_autoptr(GPtrArray) operations = unit_list_operations(unit, workload, table);
    const Operation *first_lock = nullptr;

    if (statement->effects & (EFFECT_USES_SEQUENCE | EFFECT_USES_CLOCK) &&
        workload_has_cause(workload, "commit_order"))
        return false;
    for (guint i = 0; i < statement->operations->len; i++) {
        const Operation *operation = statement->operations->pdata[i];
        bool is_on_table = catalog_get_table(workload->catalog, operation->relation) == table;

        if (operation->kind == OPERATION_READ && workload->has_race && !first_lock &&
            !(is_on_table && operation->read.predicate->flags & READ_LOCKS_ROWS &&
              operation->read.predicate->flags & READ_IS_SINGLE_ROW))
            return false;
        if (operation->kind != OPERATION_LOCK || operation->lock.target == TARGET_RELATION || first_lock)
            continue;
        if (!is_on_table || operation->lock.target != TARGET_ROW ||
            row_lock_mode_from_tuple_lock(operation->lock.mode) < mode)
            return false;
        first_lock = operation;
    }
    for (guint i = 0; first_lock && i < operations->len; i++) {
        const Operation *other = operations->pdata[i];

        if (other->kind == OPERATION_LOCK && other->lock.target == TARGET_ROW &&
            g_strcmp0(other->label, first_lock->label) != 0)
            return false;
    }
    return first_lock != nullptr;
}

void lock_strategies_lock_rows(Candidate *candidate, const Generator *generator, const Table *table)
{
    const Workload *workload = generator->workload;

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        RowLockMode mode = lock_strategies_select_mode(unit, workload, table);
        g_autofree char *lock = row_keys_build_lock(unit, workload, table, mode);

        if (!lock || begins_with_lock(unit, workload, table, mode))
            continue;
        candidate_wrap_in_transaction(candidate, unit, nullptr);
        candidate_insert(candidate, find_lock_position(unit, workload, table), "%s;", lock);
    }
}

/* Locks the rows of every table in conflict: parents first, or with `is_reversed` last. */
static void lock_all_rows(const Generator *generator, bool is_reversed)
{
    const GPtrArray *tables = generator->tables;
    Candidate *candidate = candidate_new("lock_order", nullptr);

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        bool is_wrapped = false;

        for (guint j = 0; j < tables->len; j++) {
            const Table *table = tables->pdata[is_reversed ? tables->len - 1 - j : j];
            RowLockMode mode = lock_strategies_select_mode(unit, generator->workload, table);
            g_autofree char *lock =
                table->is_in_conflict ? row_keys_build_lock(unit, generator->workload, table, mode) : nullptr;

            if (lock && !is_wrapped)
                candidate_wrap_in_transaction(candidate, unit, nullptr);
            if (lock)
                candidate_insert(candidate, unit->anchor, "%s;", lock);
            is_wrapped |= lock != nullptr;
        }
    }
    generator_add(generator, candidate);
}

static void lock_rows_of_tables(const Generator *generator, bool is_in_conflict)
{
    for (guint i = 0; i < generator->tables->len; i++) {
        const Table *table = generator->tables->pdata[i];
        const char *strategy = !is_in_conflict                     ? "parent_lock"
                               : generator->workload->has_deadlock ? "lock_order"
                                                                   : "row_lock";
        Candidate *candidate = candidate_new(strategy, table);

        if (table->is_in_conflict == is_in_conflict)
            lock_strategies_lock_rows(candidate, generator, table);
        generator_add(generator, candidate);
    }
}

void strategy_lock_rows_first(const Generator *generator)
{
    const Workload *workload = generator->workload;

    /* A row that does not exist yet cannot be locked, but its parent can. */
    if (workload->has_phantom_race)
        lock_rows_of_tables(generator, false);
    if (!workload_has_cause(workload, "check_then_insert") &&
        !workload_has_cause(workload, "unique_insert") &&
        !workload_has_cause(workload, "exclusion_constraint"))
        lock_rows_of_tables(generator, true);
    if (generator->tables->len > 1 && ((const Table *)generator->tables->pdata[1])->is_in_conflict) {
        lock_all_rows(generator, false);
        lock_all_rows(generator, true);
    }
    lock_rows_of_tables(generator, false);
}

/* Returns the strongest lock that the unit takes on the relation. */
static LockMode get_table_lock_mode(const TransactionUnit *unit, guint32 relation)
{
    LockMode mode = LOCK_MODE_UNKNOWN;

    for (int i = 0; i < unit->statement_count; i++) {
        for (guint j = 0; j < unit->statements[i]->operations->len; j++) {
            const Operation *request = unit->statements[i]->operations->pdata[j];

            if (request->kind == OPERATION_LOCK && request->lock.target == TARGET_RELATION &&
                request->relation == relation)
                mode = MAX(mode, request->lock.mode);
        }
    }
    return mode;
}

/* Locks the tables in `names`, if there are any, and empties it. */
static void insert_table_lock(Candidate *candidate, const TransactionUnit *unit, GPtrArray *names,
                              LockMode mode)
{
    static const char *const mode_names[LOCK_MODE_COUNT] = {
        nullptr, "ACCESS SHARE",        "ROW SHARE", "ROW EXCLUSIVE",   "SHARE UPDATE EXCLUSIVE",
        "SHARE", "SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE"};
    g_autofree char *list = row_keys_join(names);

    if (names->len > 0)
        candidate_insert(candidate, unit->anchor, "LOCK TABLE %s IN %s MODE;", list, mode_names[mode]);
    g_ptr_array_set_size(names, 0);
}

/* Each unit takes only locks that it would take later. Without `includes_weak_locks`, only the units with a
 * lock that blocks writers do. */
static void lock_tables(const Generator *generator, bool is_reversed, bool includes_weak_locks)
{
    const GArray *relations = generator->workload->awaited_relations;
    Candidate *candidate = candidate_new("table_order", nullptr);

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        LockMode names_mode = LOCK_MODE_UNKNOWN;
        LockMode strongest_mode = LOCK_MODE_UNKNOWN;

        for (guint j = 0; j < relations->len; j++)
            strongest_mode =
                MAX(strongest_mode, get_table_lock_mode(unit, g_array_index(relations, guint32, j)));
        if (strongest_mode <= (includes_weak_locks ? LOCK_MODE_UNKNOWN : LOCK_ROW_EXCLUSIVE))
            continue;
        candidate_wrap_in_transaction(candidate, unit, nullptr);
        for (guint j = 0; j < relations->len; j++) {
            guint32 relation = g_array_index(relations, guint32, is_reversed ? relations->len - 1 - j : j);
            LockMode mode = get_table_lock_mode(unit, relation);

            if (mode && mode != names_mode)
                insert_table_lock(candidate, unit, names, names_mode);
            if (mode)
                g_ptr_array_add(names,
                                (gpointer)catalog_get_relation_name(generator->workload->catalog, relation));
            names_mode = mode ? mode : names_mode;
        }
        insert_table_lock(candidate, unit, names, names_mode);
    }
    generator_add(generator, candidate);
}

void strategy_lock_tables_first(const Generator *generator)
{
    lock_tables(generator, false, false);
    lock_tables(generator, true, false);
    lock_tables(generator, false, true);
}

/* Locks each of `keys`, in sorted order. `prefix` is a SQL literal to hash them with, or nullptr if they are
 * advisory keys already. */
static void insert_advisory_locks(Candidate *candidate, const TransactionUnit *unit, const GPtrArray *keys,
                                  const char *prefix)
{
    g_autofree char *list = row_keys_join(keys);
    const char *key = keys->len == 1 ? list : "key";
    g_autofree char *argument = prefix ? g_strdup_printf("hashtext(%s || %s)", prefix, key) : g_strdup(key);

    if (keys->len == 0)
        return;
    candidate_wrap_in_transaction(candidate, unit, nullptr);
    if (keys->len == 1)
        candidate_insert(candidate, unit->anchor, "SELECT pg_advisory_xact_lock(%s);", argument);
    else
        candidate_insert(candidate, unit->anchor,
                         "SELECT pg_advisory_xact_lock(%s) FROM unnest(ARRAY[%s]) AS key ORDER BY key;",
                         argument, list);
}

void strategy_order_advisory_locks(const Generator *generator)
{
    Candidate *candidate = candidate_new("advisory_order", nullptr);
    bool applies = workload_has_cause(generator->workload, "advisory_lock");

    for (guint i = 0; applies && i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

        for (int j = 0; j < unit->statement_count; j++) {
            query_list_arguments(unit->statements[j]->text, "pg_advisory_xact_lock", keys);
            query_list_arguments(unit->statements[j]->text, "pg_advisory_lock", keys);
        }
        insert_advisory_locks(candidate, unit, keys, nullptr);
    }
    generator_add(generator, candidate);
}

/* Returns the literal that makes the advisory keys of one column distinct from others. */
static char *build_key_prefix(const Table *table, const char *key)
{
    g_autofree char *prefix = g_strconcat(table->name, ".", key, "=", nullptr);

    return sql_quote_literal(prefix);
}

static void lock_column_values(const Generator *generator, const Table *table, const Column *column)
{
    g_autofree char *prefix = build_key_prefix(table, column->name);
    g_autoptr(Candidate) candidate = candidate_new("key_lock", table);
    ActorSet actors = 0;

    candidate->key = g_strdup(column->sql_name);
    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        g_autoptr(GPtrArray) values = row_keys_list_values(unit, generator->workload, table, column);

        insert_advisory_locks(candidate, unit, values, prefix);
        actors |= values->len > 0 ? unit->code->actors : 0;
    }
    if (__builtin_popcount(actors) > 1)
        generator_add(generator, g_steal_pointer(&candidate));
}

static void lock_expression_values(const Generator *generator, const Table *table)
{
    Candidate *candidate = candidate_new("key_lock", table);

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func(g_free);
        char *expression = nullptr;
        char *value = nullptr;

        if (!query_find_expression_key(unit->anchor->text, &expression, &value))
            continue;
        g_free(candidate->key);
        candidate->key = expression;
        g_ptr_array_add(values, value);

        g_autofree char *prefix = build_key_prefix(table, "key");

        insert_advisory_locks(candidate, unit, values, prefix);
    }
    generator_add(generator, candidate);
}

void strategy_lock_keys(const Generator *generator)
{
    for (guint i = 0; i < generator->tables->len; i++) {
        const Table *table = generator->tables->pdata[i];

        if (!table->is_in_conflict)
            continue;
        lock_expression_values(generator, table);
        for (guint j = 0; j < table->columns->len; j++) {
            const Column *column = &g_array_index(table->columns, Column, j);

            if (column_identifies_rows(column, table) &&
                row_keys_are_shared(generator->units, generator->workload, table, column))
                lock_column_values(generator, table, column);
        }
    }
}

void strategy_lock_globally(const Generator *generator)
{
    Candidate *candidate = candidate_new(GLOBAL_LOCK_STRATEGY, nullptr);

    for (guint i = 0; i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);

        candidate_wrap_in_transaction(candidate, unit, nullptr);
        candidate_insert(candidate, unit->first_query, "SELECT pg_advisory_xact_lock(" GLOBAL_LOCK_KEY ");");
    }
    generator_add(generator, candidate);
}

/* This lock precedes every snapshot and now(), and spans commits. A program's disconnect releases it. */
void strategy_lock_sessions_globally(const Generator *generator)
{
    const GPtrArray *actor_codes = generator->workload->actor_codes;
    Candidate *candidate = candidate_new(GLOBAL_LOCK_STRATEGY, nullptr);

    for (guint i = 0; i < actor_codes->len; i++) {
        const ActorCode *code = actor_codes->pdata[i];
        const CodeStatement *first = nullptr;

        for (guint j = 0; j < code->statements->len && !first; j++) {
            const CodeStatement *statement = code->statements->pdata[j];

            first = statement->position >= 0 ? statement : nullptr;
        }
        if (first)
            candidate_insert(candidate, first, "SELECT pg_advisory_lock(" GLOBAL_LOCK_KEY ");");
        if (first && !code->is_program)
            candidate_append(candidate, code->statements->pdata[code->statements->len - 1], first,
                             "SELECT pg_advisory_unlock(" GLOBAL_LOCK_KEY ");");
    }
    generator_add(generator, candidate);
}
