/* Decides what is wrong with a run, by comparing it with serial runs. README.md has the rules. */
#pragma once

#include "engine/oracle/finding.h"

typedef struct Oracle Oracle;

/* All arguments are borrowed. `permutation` is the listed permutation that the traces follow, or nullptr.
 * The oracle runs its serial orders on `runner`, and adds its notes to `findings`. */
[[nodiscard]] Oracle *oracle_new(Runner *runner, const GArray *permutation, bool is_strict,
                                 Findings *findings);
void oracle_free(Oracle *oracle);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Oracle, oracle_free)

/* Examines a trace without recording a finding. Fails with TANGLE_ERROR_INPUT for an error in the scenario
 * that every serial order shows. */
[[nodiscard]] bool oracle_has_violations(Oracle *oracle, Trace *trace, bool *has_violations, GError **error);

/* Repeats a run of whole scripts with a slow clock, unless a similar run was repeated. If the result differs,
 * it sets has_clock_ticks in the trace's required tracking. */
[[nodiscard]] bool oracle_test_elapsed_time(Oracle *oracle, Trace *trace, GError **error);

/* Returns the tick of the slow clock that has changed a result, or 0. */
int oracle_get_slow_tick_ms(const Oracle *oracle);

/* Call this after a complete search, a replay, or each listed permutation. If the search would pass although
 * some run could not be compared, it fails with RUN_ERROR_INCOMPLETE. */
[[nodiscard]] bool oracle_finish(Oracle *oracle, GError **error);

/* Call this after the scenario's last search. It adds a note for each write that never matched a row. If the
 * scenario would pass although no write and no locking read matched a row, it fails with TANGLE_ERROR_INPUT.
 */
[[nodiscard]] bool oracle_check_write_coverage(const Scenario *scenario, Findings *findings, GError **error);

/* Appends a Note to `scope` for what the comparisons left out. */
void oracle_describe_scope(const Oracle *oracle, GPtrArray *scope);
