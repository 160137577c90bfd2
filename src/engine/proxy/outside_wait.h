/* Distinguishes a program that waits for another actor outside the server, as on a file, a queue or a
 * notification, from one that is merely slow. See "Waits outside the server" in README.md. */
#pragma once

#include "engine/proxy/process.h"
#include "engine/trace/trace.h"

/* The state of the programs after a proxy_poll(). */
typedef struct {
    /* The process of each *idle* actor, which has neither exited nor sent its next request; else nullptr. */
    const Process *idle_processes[MAX_ACTORS];
    ActorSet unfinished_actors;
    bool is_move_complete; /* no step of the latest scheduling decision (Move) is still to be sent */
    gint64 last_activity_time;
} ProgramStates;

typedef struct OutsideWaits OutsideWaits;

[[nodiscard]] OutsideWaits *outside_waits_new(void);
void outside_waits_free(OutsideWaits *waits);

/* `trace` must stay valid until the next call. */
void outside_waits_begin_run(OutsideWaits *waits, Trace *trace);

/* Call it whenever `states` may have changed. Lowers *next_poll_time to the time of the next call. */
void outside_waits_update(OutsideWaits *waits, const ProgramStates *states, gint64 *next_poll_time);

/* Returns true if the idle actor will not continue before another actor has moved. */
bool outside_waits_is_waiting(const OutsideWaits *waits, int actor);

/* Implements ActorDriver.extend_outside_waits. Once it returns false, the trace has its `outside_waits`. */
bool outside_waits_extend(OutsideWaits *waits, const ProgramStates *states);

/* Returns true if this run may have misclassified a slow actor as waiting, and must restart. */
bool outside_waits_need_restart(const OutsideWaits *waits);
