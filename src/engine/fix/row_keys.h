/* The values by which a transaction selects its rows, as SQL that it can evaluate before it uses them. A
 * value counts only if the transaction itself supplies it: one that it merely found in this scenario's data
 * would make a fix that holds for no other data. */
#pragma once

#include "engine/fix/workload.h"

/* Returns the distinct variable references and literals that `unit` compares `column` with, or writes to it
 * as a key. The caller owns the array and its strings. */
[[nodiscard]] GPtrArray *row_keys_list_values(const TransactionUnit *unit, const Workload *workload,
                                              const Table *table, const Column *column);

/* Returns true if two actors use the same value of `column`. */
bool row_keys_are_shared(const GArray *units, const Workload *workload, const Table *table,
                         const Column *column);

/* Returns a SELECT that locks, in key order, the rows of `table` that `unit` uses later; or nullptr if
 * they cannot be named in advance. The caller owns it. */
[[nodiscard]] char *row_keys_build_lock(const TransactionUnit *unit, const Workload *workload,
                                        const Table *table, RowLockMode mode);

/* Returns the elements of `values` as a SQL list. The caller owns it. */
[[nodiscard]] char *row_keys_join(const GPtrArray *values);
