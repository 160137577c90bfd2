/* Thread-safe counters of transactions, attempts and latencies. */
#pragma once

#include "pgtangle.h"

/* The histogram buckets have fixed upper bounds, so that Prometheus can aggregate them across processes. */
constexpr int BUCKET_COUNT = 12;
extern const uint64_t pgt_attempt_bounds[BUCKET_COUNT];
extern const uint64_t pgt_duration_bounds[BUCKET_COUNT]; /* in microseconds */

typedef struct {
    uint64_t cumulative_counts[BUCKET_COUNT];
    uint64_t sum;
} Histogram;

typedef struct {
    const char *name;
    PgtangleStats stats;
    Histogram attempts, durations;
} CountersSnapshot;

/* Counts the error of one attempt. `sqlstate` is empty if there was none. */
void pgt_count_error(PgtangleCounters *counters, const char *sqlstate);

/* Counts a finished transaction. */
void pgt_count_transaction(PgtangleCounters *counters, const PgtangleResult *result,
                           bool has_used_retry_lock);

/* Returns a consistent copy of the counters. `counters` owns its `name`. */
CountersSnapshot pgt_get_counters_snapshot(PgtangleCounters *counters);
