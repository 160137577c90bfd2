#include "engine/fix/strategies.h"

/* Further tables are unlikely to matter, and each multiplies the candidates. */
constexpr guint MAX_TABLES = 6;

void generator_add(const Generator *generator, Candidate *candidate)
{
    if (candidate_is_applicable(candidate, generator->workload))
        g_ptr_array_add(generator->candidates, candidate);
    else
        candidate_free(candidate);
}

static bool needs_retry(const Workload *workload)
{
    return workload->scenario->max_attempts == 1;
}

static bool has_own_snapshot(const TransactionUnit *unit)
{
    for (int i = 0; i < unit->statement_count; i++) {
        if (unit->statements[i]->step->has_first_snapshot)
            return true;
    }
    return false;
}

/* A lock helps only if the statements after it take a new snapshot. */
static void strategy_use_read_committed(const Generator *generator)
{
    Candidate *candidate = candidate_new("read_committed", nullptr);

    for (guint i = 0; generator->workload->has_advisory_conflict && i < generator->units->len; i++) {
        if (has_own_snapshot(generator_get_unit(generator, i)))
            candidate_wrap_in_transaction(candidate, generator_get_unit(generator, i), "READ COMMITTED");
    }
    generator_add(generator, candidate);
}

/* A transaction that writes no contended table never fails at REPEATABLE READ, and blocks nobody. */
static void strategy_share_snapshot(const Generator *generator)
{
    const Workload *workload = generator->workload;
    Candidate *candidate = candidate_new("one_snapshot", nullptr);
    bool applies = workload_has_cause(workload, "read_skew") || workload_has_cause(workload, "phantom") ||
                   workload_has_cause(workload, "non_repeatable_read");

    for (guint i = 0; applies && i < generator->units->len; i++) {
        const TransactionUnit *unit = generator_get_unit(generator, i);
        bool is_writer = false;

        for (guint j = 0; j < generator->tables->len; j++) {
            const Table *table = generator->tables->pdata[j];

            is_writer |= table->is_in_conflict && unit_writes_table(unit, workload, table);
        }
        if (!is_writer)
            candidate_wrap_in_transaction(candidate, unit, "REPEATABLE READ");
    }
    generator_add(generator, candidate);
}

static void strategy_add_retry(const Generator *generator)
{
    Candidate *candidate = candidate_new("retry", nullptr);

    candidate->adds_retry =
        needs_retry(generator->workload) && workload_has_sqlstate(generator->workload, "40001");
    generator_add(generator, candidate);
}

/* The proxy cannot make a program run its transaction again. */
static void raise_isolation(const Generator *generator, const char *strategy, const char *level)
{
    Candidate *candidate = candidate_new(strategy, nullptr);

    for (guint i = 0; !scenario_has_programs(generator->workload->scenario) && i < generator->units->len; i++)
        candidate_wrap_in_transaction(candidate, generator_get_unit(generator, i), level);
    candidate->adds_retry = candidate->edits->len > 0 && needs_retry(generator->workload);
    generator_add(generator, candidate);
}

static void strategy_use_repeatable_read(const Generator *generator)
{
    raise_isolation(generator, "repeatable_read", "REPEATABLE READ");
}

static void strategy_use_serializable(const Generator *generator)
{
    raise_isolation(generator, "serializable", "SERIALIZABLE");
}

static void strategy_use_one_transaction(const Generator *generator)
{
    Candidate *candidate = candidate_new("one_transaction", nullptr);

    for (guint i = 0; generator->workload->has_multi_transaction_race && i < generator->units->len; i++) {
        if (generator_get_unit(generator, i)->statement_count > 1)
            candidate_wrap_in_transaction(candidate, generator_get_unit(generator, i), nullptr);
    }
    generator_add(generator, candidate);
}

typedef enum : guint8 {
    FOR_DEADLOCKS = 1 << 0,
    FOR_RACES = 1 << 1,
    SETS_ISOLATION = 1 << 2,
    IGNORES_TRANSACTIONS = 1 << 3, /* it edits single statements, whichever transactions they are in */
} StrategyFlag;

/* From the narrowest: changes to one statement, locks on rows, locks on keys, isolation levels, one lock. */
static const struct {
    void (*generate)(const Generator *generator);
    unsigned flags;
} strategies[] = {
    {strategy_restrict_locks, FOR_DEADLOCKS | IGNORES_TRANSACTIONS},
    {strategy_weaken_locks, FOR_DEADLOCKS | IGNORES_TRANSACTIONS},
    {strategy_strengthen_locks, FOR_DEADLOCKS | IGNORES_TRANSACTIONS},
    {strategy_sort_rows, FOR_DEADLOCKS | IGNORES_TRANSACTIONS},
    {strategy_release_session_locks, FOR_DEADLOCKS | IGNORES_TRANSACTIONS},
    {strategy_scope_session_locks, FOR_DEADLOCKS | FOR_RACES},
    {strategy_order_advisory_locks, FOR_DEADLOCKS},
    {strategy_try_session_locks, FOR_DEADLOCKS | IGNORES_TRANSACTIONS},
    {strategy_lock_tables_first, FOR_DEADLOCKS},
    {strategy_use_read_committed, FOR_RACES | SETS_ISOLATION},
    {strategy_add_retry, FOR_RACES},
    {strategy_share_snapshot, FOR_RACES | SETS_ISOLATION},
    {strategy_make_updates_atomic, FOR_RACES},
    {strategy_ignore_conflicts, FOR_RACES | IGNORES_TRANSACTIONS},
    {strategy_use_clock_time, FOR_RACES},
    {strategy_wait_for_locks, FOR_RACES | IGNORES_TRANSACTIONS},
    {strategy_use_one_transaction, FOR_RACES},
    {strategy_lock_reads, FOR_RACES},
    {strategy_lock_rows_first, FOR_DEADLOCKS | FOR_RACES},
    {strategy_lock_keys, FOR_DEADLOCKS | FOR_RACES},
    {strategy_add_unique_index, FOR_RACES | IGNORES_TRANSACTIONS},
    {strategy_use_repeatable_read, FOR_RACES | SETS_ISOLATION},
    {strategy_use_serializable, FOR_RACES | SETS_ISOLATION},
    {strategy_lock_globally, FOR_DEADLOCKS | FOR_RACES},
    {strategy_lock_sessions_globally, FOR_DEADLOCKS | FOR_RACES | IGNORES_TRANSACTIONS},
};

/* A lock on another row that all actors use, such as a setting, would in effect be a global lock. */
static bool is_shared_parent(const Table *table, const GPtrArray *all_tables)
{
    for (guint i = 0;
         !table->is_in_conflict && __builtin_popcount(table->accessors) > 1 && i < all_tables->len; i++) {
        const Table *child = all_tables->pdata[i];

        if (child->is_in_conflict && table_may_be_parent(table, child))
            return true;
    }
    return false;
}

static GPtrArray *list_shared_tables(const Workload *workload)
{
    const GPtrArray *all_tables = workload->catalog->tables;
    GPtrArray *tables = g_ptr_array_new();

    for (guint i = 0; i < 2 * all_tables->len && tables->len < MAX_TABLES; i++) {
        Table *table = all_tables->pdata[i % all_tables->len];

        if (i < all_tables->len ? table->is_in_conflict : is_shared_parent(table, all_tables))
            g_ptr_array_add(tables, table);
    }
    return tables;
}

GPtrArray *strategies_list_candidates(const Workload *workload, bool has_fixed_isolation)
{
    g_autoptr(GArray) transactions = workload_list_units(workload, false);
    g_autoptr(GArray) merged_transactions = workload_list_units(workload, true);
    g_autoptr(GPtrArray) tables = list_shared_tables(workload);
    Generator generator = {workload, transactions, tables,
                           g_ptr_array_new_with_free_func((GDestroyNotify)candidate_free)};
    unsigned kinds = (workload->has_deadlock ? FOR_DEADLOCKS : 0) | (workload->has_race ? FOR_RACES : 0);
    bool can_merge = merged_transactions->len < transactions->len;

    for (size_t i = 0; i < G_N_ELEMENTS(strategies); i++) {
        unsigned flags = strategies[i].flags;
        bool merges_transactions = can_merge && !(flags & IGNORES_TRANSACTIONS);

        if (!(flags & kinds) || (flags & SETS_ISOLATION && has_fixed_isolation))
            continue;
        generator.units = transactions;
        if (!merges_transactions || !workload->has_multi_transaction_race)
            strategies[i].generate(&generator);
        generator.units = merged_transactions;
        if (merges_transactions)
            strategies[i].generate(&generator);
    }
    return generator.candidates;
}
