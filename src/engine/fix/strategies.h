/* Derives candidates (changes that may fix a finding) from a workload. docs/fix.md describes each strategy.
 */
#pragma once

#include "engine/fix/candidate.h"

/* Returns the applicable candidates, those that restrict concurrency the least first. Some may make the same
 * change. The caller owns the array, which borrows from the workload. `has_fixed_isolation` says that
 * --isolation overrides every level.
 */
[[nodiscard]] GPtrArray *strategies_list_candidates(const Workload *workload, bool has_fixed_isolation);

/* The rest is for the files that implement strategies. */

typedef struct {
    const Workload *workload;
    const GArray *units; /* TransactionUnit */
    GPtrArray *tables;   /* those in conflict, and then their parents */
    GPtrArray *candidates;
} Generator;

/* Takes ownership of `candidate`, and drops it unless it is applicable. */
void generator_add(const Generator *generator, Candidate *candidate);

static inline const TransactionUnit *generator_get_unit(const Generator *generator, guint index)
{
    return &g_array_index(generator->units, TransactionUnit, index);
}

/* Each of these adds any number of candidates. */

/* statement_strategies.c */
void strategy_restrict_locks(const Generator *generator);
void strategy_strengthen_locks(const Generator *generator);
void strategy_weaken_locks(const Generator *generator);
void strategy_sort_rows(const Generator *generator);
void strategy_make_updates_atomic(const Generator *generator);
void strategy_ignore_conflicts(const Generator *generator);
void strategy_add_unique_index(const Generator *generator);
void strategy_lock_reads(const Generator *generator);
void strategy_use_clock_time(const Generator *generator);
void strategy_wait_for_locks(const Generator *generator);
void strategy_try_session_locks(const Generator *generator);
void strategy_release_session_locks(const Generator *generator);
void strategy_scope_session_locks(const Generator *generator);

/* lock_strategies.c */
void strategy_lock_rows_first(const Generator *generator);
void strategy_lock_tables_first(const Generator *generator);
void strategy_order_advisory_locks(const Generator *generator);
void strategy_lock_keys(const Generator *generator);
void strategy_lock_globally(const Generator *generator);
void strategy_lock_sessions_globally(const Generator *generator);

/* Adds to `candidate` a first lock on the rows of `table` that each unit uses. */
void lock_strategies_lock_rows(Candidate *candidate, const Generator *generator, const Table *table);

/* Returns the lock on rows of `table` that keeps others from changing them, and that the unit need not
 * upgrade. */
RowLockMode lock_strategies_select_mode(const TransactionUnit *unit, const Workload *workload,
                                        const Table *table);
