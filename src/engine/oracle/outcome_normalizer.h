/* Compares a run with a serial run up to the values that the engine does not control: a program's own
 * timestamps and tokens, the output of C extensions, and transaction ids. README.md has the method. */
#pragma once

#include "engine/trace/trace.h"

/* A run, and the real times (g_get_real_time) between which its actors read their clocks. */
typedef struct {
    const Trace *trace;
    gint64 earliest_us;
    gint64 latest_us;
} TimedRun;

/* What the repetitions of one serial run have shown about its values. */
typedef struct OutcomeNormalizer OutcomeNormalizer;

/* `runs` are `run_count` executions of the same schedule, at least two. The trace of the first is the
 * reference, and must outlive the normalizer. */
[[nodiscard]] OutcomeNormalizer *outcome_normalizer_new(const TimedRun *runs, int run_count);
void outcome_normalizer_free(OutcomeNormalizer *normalizer);

/* Returns the interned names of the tables in which `run` differs from the reference, sorted.
 * NOTIFICATION_TABLE_NAME stands for the notifications. The caller owns the array. */
[[nodiscard]] GPtrArray *outcome_normalizer_compare(const OutcomeNormalizer *normalizer, const TimedRun *run);

/* Returns true if some value differed between the executions. */
bool outcome_normalizer_has_generated_values(const OutcomeNormalizer *normalizer);

/* Returns the interned names, as "table.column", of the columns that hold generated values, except those
 * whose type is a transaction id. */
const GPtrArray *outcome_normalizer_get_columns(const OutcomeNormalizer *normalizer);

/* Returns the interned names of the tables that differ between the executions even after normalization. */
const GPtrArray *outcome_normalizer_get_unstable_tables(const OutcomeNormalizer *normalizer);

/* As outcome_normalizer_compare(), with no value normalized. */
[[nodiscard]] GPtrArray *outcome_compare_exactly(const Trace *trace, const Trace *other);

/* Returns false if the numbers of changed rows differ, so that no normalization can make the runs equal. */
bool outcome_has_same_row_counts(const Trace *trace, const Trace *other);

/* Returns true if an added row holds a time in whole seconds, which two quick executions may share. */
bool outcome_has_coarse_time(const Trace *trace);
