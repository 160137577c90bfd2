/* Tests that a changed scenario does, in each serial order, what the original does. Without this test, a
 * change that drops a write would count as a fix. */
#pragma once

#include "engine/scheduler/runner.h"

/* A scenario with the same setup, actors and invariants as the sandbox's. */
typedef struct {
    const Scenario *scenario;
    const GArray *patch; /* PatchEntry; may be nullptr */
} Variant;

/* Makes the runner's later runs use `variant`, which must outlive them and the next call. */
void variant_select(Runner *runner, Variant variant);

typedef struct SerialBaseline SerialBaseline;

/* `original` must outlive the baseline. */
[[nodiscard]] SerialBaseline *serial_baseline_new(const Scenario *original);
void serial_baseline_free(SerialBaseline *baseline);

/* Returns the traces, with `records_details`, of some serial orders of `variant`, in which each actor comes
 * first once. The caller owns the array. */
[[nodiscard]] GPtrArray *serial_baseline_observe(SerialBaseline *baseline, Runner *runner, Variant variant,
                                                 GError **error);

/* Compares the first serial order, or with `is_complete` the others. `runner` runs the original, and
 * `variant_runner`, which may be the same, the variant. */
[[nodiscard]] bool serial_baseline_compare(SerialBaseline *baseline, Runner *runner, Runner *variant_runner,
                                           Variant variant, bool is_complete, bool *is_equal, GError **error);

/* Returns the number of runs so far. */
int serial_baseline_get_run_count(const SerialBaseline *baseline);
