/* The outcome of a run: the data that it leaves, the notifications that it delivers, and its results. */
#pragma once

#include "engine/scheduler/symmetry.h"
#include "engine/trace/trace.h"

/* Returns a hash of the data, the notifications, and every step's result and failure. It leaves out only the
 * columns that outcome_hash_data() does. It does not say which interchangeable actor had which results. */
guint64 outcome_hash(const Trace *trace, const Symmetry *symmetry);

/* Returns a hash of the data without the columns whose type is a time or a transaction id. */
guint64 outcome_hash_data(const DatabaseDiff *diff);

/* Returns an exact hash of the data and of the notifications, in any order. */
guint64 outcome_hash_effects(const Trace *trace);

/* The name of the table in which outcome_tabulate_notifications() returns them. */
#define NOTIFICATION_TABLE_NAME "(notifications)"

/* Returns the delivered notifications as added rows. The caller owns the result. */
[[nodiscard]] DatabaseDiff *outcome_tabulate_notifications(const Trace *trace);

/* Returns a hash of the results that `actors` received, except in transactions that were rolled back. For
 * the statement ids in `nondeterministic_statements`, only the command tag counts. For an actor with
 * ProcessResult.is_call, only its error output counts. */
guint64 outcome_hash_results(const Trace *trace, ActorSet actors, GHashTable *nondeterministic_statements);

/* Returns the first step of `actors` whose result no step of `other` has, or nullptr. */
const Step *outcome_find_differing_result(const Trace *trace, const Trace *other, ActorSet actors,
                                          GHashTable *nondeterministic_statements);

/* Adds to `nondeterministic_statements` the id of each statement whose rows differ between two runs of a
 * schedule. */
void outcome_find_unstable_statements(const Trace *trace, const Trace *repetition,
                                      GHashTable *nondeterministic_statements);

/* Returns a hash that is equal for failures of the same kind, in any statement. */
guint64 failure_hash_kind(const Failure *failure);

/* Returns a hash of `text` without its numbers and uuids. `text` may be nullptr. */
guint64 outcome_hash_message(const char *text);

bool column_holds_times(const TableColumn *column);
bool column_holds_transaction_ids(const TableColumn *column);
