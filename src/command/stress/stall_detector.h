/* Applies stall detection (command/common/stall.h) to the workers of a round. A stall is a state in which no
 * wait can ever end. Its blocked actors are *stuck*. */
#pragma once

#include "command/stress/stress_worker.h"
#include "engine/scheduler/waits.h"

/* The most recent sample of the workers. The caller sets `configured_timeout_ms`, and zeroes the rest. */
typedef struct {
    int configured_timeout_ms;      /* the longest timeout that a routine or the configuration sets */
    int pending_events[MAX_ACTORS]; /* each worker's `pending_event`, or -1 if it is not running */
    Wait waits[MAX_ACTORS];
    gint64 confirmation_time; /* when every timeout will have expired; 0 unless the sample shows a stall */
} StallDetector;

/* Returns the longest timeout that the SQL or the settings in `text` assign, or 0. */
int stall_detector_find_timeout_ms(const char *text);

/* Takes a sample over `connection`, which waits_prepare() must have prepared. Sets *is_stalled if consecutive
 * samples have shown the same stall for longer than any timeout that could end it. */
[[nodiscard]] bool stall_detector_poll(StallDetector *detector, PGconn *connection,
                                       const StressWorker *workers, int worker_count, bool *is_stalled,
                                       GError **error);

/* Adds the stuck actors and their blockers to `trace`. The workers must have stopped. */
void stall_detector_record(const StallDetector *detector, const StressWorker *workers, int worker_count,
                           Trace *trace);
