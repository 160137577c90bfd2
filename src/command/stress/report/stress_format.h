/* Text that the terminal and HTML reports of `pgtangle stress` share. `results` is an array of StressResult.
 * The caller owns every return value, and must escape it for the output format. */
#pragma once

#include "command/stress/stress_result.h"

/* Returns the scenario's path, and the isolation level if --isolation set one. */
[[nodiscard]] char *stress_format_name(const StressResult *result);

/* "412 of 1,000 rounds went wrong" */
[[nodiscard]] char *stress_format_headline(const StressResult *result);

/* "41.2%", and never "0%" or "100%" unless that is exact. */
[[nodiscard]] char *stress_format_percentage(gint64 count, gint64 total);

/* "1,234" */
[[nodiscard]] char *stress_format_count(gint64 count);

/* "0.42 ms" or "1.50 s"; "-" for a negative value. */
[[nodiscard]] char *stress_format_duration(gint64 microseconds);

/* "ana at x.sql:9, 12 times" */
[[nodiscard]] char *stress_format_failing_statement(const StressResult *result,
                                                    const FailingStatement *statement);

/* Returns sentences about the reliability of the measurements, and about what to try next. */
[[nodiscard]] GPtrArray *stress_format_notes(const StressResult *result);

/* Returns the sentences that end every report. */
[[nodiscard]] GPtrArray *stress_format_caveats(const GPtrArray *results);

/* Both return an array of rows, each an array of strings, starting with the headings. All columns after the
 * first *label_column_count hold numbers. */
[[nodiscard]] GPtrArray *stress_format_actor_table(const StressResult *result, guint *label_column_count);
[[nodiscard]] GPtrArray *stress_format_comparison_table(const GPtrArray *results, guint *label_column_count);
