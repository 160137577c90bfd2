/* Counts of transactions and attempts, and the durations of scripts. */
#pragma once

#include <glib.h>

#include "pgtangle.h"

typedef struct {
    gint64 transaction_count;
    gint64 outcome_counts[PGTANGLE_OUTCOME_COUNT];
    gint64 attempt_count;
    gint64 serialization_failure_count;
    gint64 deadlock_count;
    int max_attempt_count; /* of one transaction */
    GArray *durations_us;  /* gint64: one for each completed script, including retries and waits */
} TransactionStats;

/* The caller must release the value with transaction_stats_clear(). */
[[nodiscard]] TransactionStats transaction_stats_new(void);
void transaction_stats_clear(TransactionStats *stats);

void transaction_stats_record(TransactionStats *stats, const PgtangleResult *transaction);
void transaction_stats_merge(TransactionStats *total, const TransactionStats *addend);

/* Sorts the durations, which transaction_stats_get_percentile() requires. */
void transaction_stats_sort(TransactionStats *stats);

/* Returns the nearest-rank percentile in microseconds (100 is the maximum), or -1 if no script has finished.
 */
gint64 transaction_stats_get_percentile(const TransactionStats *stats, int percent);

double transaction_stats_get_mean_attempts(const TransactionStats *stats);
