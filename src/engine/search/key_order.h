/* Detects a program that iterates over a hash set, and so locks its keys in another order in each process.
 * With one order the search might never run the schedule that deadlocks. */
#pragma once

#include "engine/scheduler/schedule.h"

/* An actor's first statement that writes several keys, in one execution or in several. */
typedef struct {
    guint64 identity;
    Schedule schedule; /* of a run with that statement; `moves` is nullptr if there is none */
    int process_count; /* the actor's processes with their own hash seed that have sent it */
} KeyWriter;

/* Starts zeroed. */
typedef struct {
    GHashTable *statements; /* a step's id and its actor's earlier responses -> its SQL */
    KeyWriter writers[MAX_ACTORS];
    int actor;
    char *sql; /* the first statement that was sent with another of the actor's keys; or nullptr */
} KeyOrderDetector;

/* Records the statements of `trace`. Sets `sql` and `actor` if one has another key than in an earlier run. */
void key_order_add_run(KeyOrderDetector *detector, const Trace *trace);

/* Two processes iterate over two keys in the same order half of the time, so n comparisons miss a varying
 * order once in 2^n searches. The first count applies at the start of a search, and the second before it
 * reports a pass. */
constexpr int INITIAL_KEY_COMPARISON_COUNT = 4;
constexpr int FINAL_KEY_COMPARISON_COUNT = 12;

/* Repeats runs with new processes, until `sql` is set, `comparison_count` is reached, or `end_time`
 * (g_get_monotonic_time) has passed. */
[[nodiscard]] bool key_order_sample(KeyOrderDetector *detector, Runner *runner, int comparison_count,
                                    gint64 end_time, GError **error);

/* Leaves the detector zeroed. */
void key_order_clear(KeyOrderDetector *detector);
