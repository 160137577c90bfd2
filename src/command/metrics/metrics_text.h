/* Formats a lock analysis in the Prometheus text format. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"

/* Tracks which application names have a series, to bound the label cardinality across scrapes. */
typedef struct Metrics Metrics;

[[nodiscard]] Metrics *metrics_new(void);
void metrics_free(Metrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metrics, metrics_free)

/* Appends all metrics. `analysis` is nullptr if the query failed; `duration_seconds` is how long the attempt
 * took. */
void metrics_append(GString *out, Metrics *metrics, const LockAnalysis *analysis, double duration_seconds);
