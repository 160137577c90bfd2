#include "counters.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "clock.h"
#include "result.h"

/* For percentiles, each power of two is divided into 32 bins, so a bin's midpoint is within 1/64 of every
 * value in the bin. */
constexpr int BIN_BITS = 5;
constexpr int BIN_COUNT = (64 - BIN_BITS) << BIN_BITS;

const uint64_t pgt_attempt_bounds[BUCKET_COUNT] = {1, 2, 3, 4, 5, 6, 8, 10, 15, 25, 50, 100};
const uint64_t pgt_duration_bounds[BUCKET_COUNT] = {1000,   2500,   5000,   10000,   25000,   50000,
                                                    100000, 250000, 500000, 1000000, 5000000, 30000000};

struct PgtangleCounters {
    pthread_mutex_t mutex;
    CountersSnapshot totals;
    uint64_t bins[BIN_COUNT];
    char name[];
};

PgtangleCounters *pgtangle_counters_new(const char *name)
{
    size_t length = name ? strlen(name) : 0;
    PgtangleCounters *counters = calloc(1, sizeof *counters + length + 1);

    if (!counters)
        return nullptr;
    snprintf(counters->name, length + 1, "%s", name ? name : "");
    counters->totals.name = counters->name;
    pthread_mutex_init(&counters->mutex, nullptr);
    return counters;
}

void pgtangle_counters_free(PgtangleCounters *counters)
{
    if (counters)
        pthread_mutex_destroy(&counters->mutex);
    free(counters);
}

static int get_bin_index(uint64_t duration_us)
{
    int shift = MAX(63 - __builtin_clzll(duration_us | 1) - BIN_BITS, 0);

    return (shift << BIN_BITS) + (int)(duration_us >> shift);
}

static uint64_t get_bin_midpoint(int bin)
{
    int shift = MAX((bin >> BIN_BITS) - 1, 0);

    return ((uint64_t)(bin - (shift << BIN_BITS)) << shift) + ((uint64_t)1 << shift >> 1);
}

static void add_observation(Histogram *histogram, const uint64_t *bounds, uint64_t value)
{
    histogram->sum += value;
    for (int i = 0; i < BUCKET_COUNT; i++)
        histogram->cumulative_counts[i] += value <= bounds[i];
}

void pgt_count_error(PgtangleCounters *counters, const char *sqlstate)
{
    if (!*sqlstate)
        return;
    pthread_mutex_lock(&counters->mutex);
    counters->totals.stats.serialization_failures += strcmp(sqlstate, SQLSTATE_SERIALIZATION_FAILURE) == 0;
    counters->totals.stats.deadlocks += strcmp(sqlstate, SQLSTATE_DEADLOCK) == 0;
    pthread_mutex_unlock(&counters->mutex);
}

void pgt_count_transaction(PgtangleCounters *counters, const PgtangleResult *result, bool has_used_retry_lock)
{
    PgtangleStats *stats = &counters->totals.stats;
    uint64_t duration_us = pgt_seconds_to_us(result->seconds);

    pthread_mutex_lock(&counters->mutex);
    stats->transactions++;
    stats->outcomes[result->outcome]++;
    stats->attempts += result->attempts;
    stats->turns += has_used_retry_lock;
    stats->most_attempts = MAX(stats->most_attempts, result->attempts);
    stats->max_seconds = MAX(stats->max_seconds, result->seconds);
    add_observation(&counters->totals.attempts, pgt_attempt_bounds, result->attempts);
    add_observation(&counters->totals.durations, pgt_duration_bounds, duration_us);
    counters->bins[get_bin_index(duration_us)]++;
    pthread_mutex_unlock(&counters->mutex);
}

static double compute_percentile(const PgtangleCounters *counters, unsigned percent)
{
    const PgtangleStats *stats = &counters->totals.stats;
    uint64_t rank = (stats->transactions * percent + 99) / 100;
    int bin = 0;

    for (uint64_t cumulative_count = counters->bins[0]; cumulative_count < rank;)
        cumulative_count += counters->bins[++bin];
    return MIN((double)get_bin_midpoint(bin) / SECOND, stats->max_seconds);
}

CountersSnapshot pgt_get_counters_snapshot(PgtangleCounters *counters)
{
    pthread_mutex_lock(&counters->mutex);
    CountersSnapshot totals = counters->totals;
    totals.stats.p50_seconds = compute_percentile(counters, 50);
    totals.stats.p90_seconds = compute_percentile(counters, 90);
    totals.stats.p99_seconds = compute_percentile(counters, 99);
    pthread_mutex_unlock(&counters->mutex);
    return totals;
}

PgtangleStats pgtangle_counters_read(PgtangleCounters *counters)
{
    return pgt_get_counters_snapshot(counters).stats;
}
