#include "command/locks/watch/history.h"

static guint get_sample_index(const History *history, guint samples_ago)
{
    return (history->sample_count - 1 - samples_ago) % HISTORY_LENGTH;
}

static gint64 count_new_deadlocks(History *history, const PGresult *rows)
{
    gint64 previous_total = history->deadlock_total;
    bool has_previous_total = history->has_total;

    history->deadlock_total = 0;
    history->has_total = true;
    for (int row = 0; row < PQntuples(rows); row++)
        history->deadlock_total += query_get_int(rows, row, 1);
    /* The total decreases after a crash, a statistics reset or DROP DATABASE. */
    return has_previous_total ? MAX(0, history->deadlock_total - previous_total) : 0;
}

void history_add(History *history, const LockAnalysis *analysis)
{
    gint64 now = g_get_monotonic_time();
    gint64 last_minute_count = 0;
    guint newest = history->sample_count++ % HISTORY_LENGTH;

    history->samples[newest].time = now;
    history->samples[newest].new_deadlocks =
        analysis
            ? count_new_deadlocks(history, snapshot_get_info(lock_analysis_get_snapshot(analysis))->deadlocks)
            : 0;
    for (guint samples_ago = 0; samples_ago < MIN(history->sample_count, HISTORY_LENGTH); samples_ago++) {
        if (now - history->samples[get_sample_index(history, samples_ago)].time < G_TIME_SPAN_MINUTE)
            last_minute_count += history->samples[get_sample_index(history, samples_ago)].new_deadlocks;
    }
    history->samples[newest].values[SERIES_WAITERS] =
        analysis ? lock_analysis_get_totals(analysis)->waiter_count : -1;
    history->samples[newest].values[SERIES_DEADLOCKS_PER_MINUTE] = analysis ? last_minute_count : -1;
}

int history_get_value(const History *history, Series series, guint samples_ago)
{
    return samples_ago < MIN(history->sample_count, HISTORY_LENGTH)
               ? history->samples[get_sample_index(history, samples_ago)].values[series]
               : -1;
}
