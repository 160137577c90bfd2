/* Selects the sequence values, times and random values of a run that a serial run receives in place of new
 * ones. Each function returns an array of GeneratedValue that the caller owns, or nullptr for no values. */
#pragma once

#include "engine/trace/trace.h"

typedef enum : guint8 {
    REPLAY_KEPT, /* the values that were not discarded: a serial run retries nothing */
    REPLAY_ALL,  /* for a serial run that rolls back the same transactions */
    REPLAY_SELECTION_COUNT,
} ReplaySelection;

/* A program compares the server's times with its own clock, so `includes_times` must be false for one. */
[[nodiscard]] GArray *replayed_values_select(const Trace *trace, ReplaySelection selection,
                                             bool includes_times);

/* Returns the values that `serial_trace` generated, with each actor's last kept values of `trace` in place of
 * its own. This suits an actor that generated its values in a retry, or on a branch that serial runs do not
 * take. An id passes to another actor if that one inserts the row in the serial run, in any order. Returns
 * nullptr if that changes no value. */
[[nodiscard]] GArray *replayed_values_align(const Trace *trace, const Trace *serial_trace,
                                            bool includes_times);

/* "ORDER BY random()" gives its values to other rows once a row is gone or has moved. Returns `values` with
 * the random values of each statement rotated as `variant` selects, from 1, and padded to the number that
 * `serial_trace` has. Returns nullptr after the last variant. */
[[nodiscard]] GArray *replayed_values_rotate(const GArray *values, const Trace *serial_trace, guint variant);

/* The result depends only on the order of each statement's values. `values` may be nullptr. */
guint64 replayed_values_hash(const GArray *values);
