/* A ring buffer of recent samples, for the charts of --watch. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"

constexpr int HISTORY_LENGTH = 1024; /* over a minute at the minimum --interval */

typedef enum : guint8 {
    SERIES_WAITERS,
    SERIES_DEADLOCKS_PER_MINUTE,
} Series;

/* Must be zero-initialized. */
typedef struct {
    struct {
        gint64 time;
        gint64 new_deadlocks;
        int values[2]; /* by Series; -1 if the query failed */
    } samples[HISTORY_LENGTH];
    guint sample_count;
    gint64 deadlock_total; /* the server's counter at the last successful sample */
    bool has_total;
} History;

/* Adds a sample. `analysis` is nullptr if the query failed. */
void history_add(History *history, const LockAnalysis *analysis);

/* Returns the value `samples_ago` samples before the newest, or -1 if there is none. */
int history_get_value(const History *history, Series series, guint samples_ago);
