#include "command/stress/transaction_stats.h"

TransactionStats transaction_stats_new(void)
{
    return (TransactionStats){.durations_us = g_array_new(FALSE, FALSE, sizeof(gint64))};
}

void transaction_stats_clear(TransactionStats *stats)
{
    g_clear_pointer(&stats->durations_us, g_array_unref);
}

void transaction_stats_record(TransactionStats *stats, const PgtangleResult *transaction)
{
    stats->transaction_count++;
    stats->outcome_counts[transaction->outcome]++;
    stats->attempt_count += transaction->attempts;
    stats->max_attempt_count = MAX(stats->max_attempt_count, transaction->attempts);
}

void transaction_stats_merge(TransactionStats *total, const TransactionStats *addend)
{
    total->transaction_count += addend->transaction_count;
    for (int i = 0; i < PGTANGLE_OUTCOME_COUNT; i++)
        total->outcome_counts[i] += addend->outcome_counts[i];
    total->attempt_count += addend->attempt_count;
    total->serialization_failure_count += addend->serialization_failure_count;
    total->deadlock_count += addend->deadlock_count;
    total->max_attempt_count = MAX(total->max_attempt_count, addend->max_attempt_count);
    g_array_append_vals(total->durations_us, addend->durations_us->data, addend->durations_us->len);
}

static gint compare_durations(gconstpointer a, gconstpointer b)
{
    return (*(const gint64 *)a > *(const gint64 *)b) - (*(const gint64 *)a < *(const gint64 *)b);
}

void transaction_stats_sort(TransactionStats *stats)
{
    g_array_sort(stats->durations_us, compare_durations);
}

gint64 transaction_stats_get_percentile(const TransactionStats *stats, int percent)
{
    g_assert(percent > 0 && percent <= 100);

    gint64 rank = ((gint64)stats->durations_us->len * percent + 99) / 100;

    return rank > 0 ? g_array_index(stats->durations_us, gint64, rank - 1) : -1;
}

double transaction_stats_get_mean_attempts(const TransactionStats *stats)
{
    return (double)stats->attempt_count / (double)MAX(stats->transaction_count, 1);
}
