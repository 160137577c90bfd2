/* Interprets the server module's logs of one run: it fills the trace's operations, waits and generated
 * values, and gives the accesses of each event to an EventBuilder. */
#pragma once

#include "engine/scheduler/event_builder.h"

typedef struct Observation Observation;

/* Borrows all three. */
[[nodiscard]] Observation *observation_new(Trace *trace, EventBuilder *builder, const Sandbox *sandbox,
                                           bool records_details);
void observation_free(Observation *observation);

/* Sets the move to which later observations belong. */
void observation_set_move(Observation *observation, int move);

int observation_get_position(const Observation *observation);

/* Attributes the connection's following records to `step`. */
void observation_begin_step(Observation *observation, ConnectionState *connection, Step *step);

/* Where the backend's log ended. */
typedef struct {
    PausePoint point;           /* its last point; POINT_NONE if there was none */
    bool follows_deferred_work; /* that point is a commit at which the step always pauses */
    bool has_timeout;           /* of its last wait */
} LogPosition;

/* Interprets and empties the log of a backend that is idle or suspended. */
LogPosition observation_read_log(Observation *observation, ConnectionState *connection);

/* Interprets the log of a backend in SLOT_LOG_FULL, which continues meanwhile. */
void observation_continue_full_log(Observation *observation, ConnectionState *connection);

/* Completes the observation of a step whose response has arrived. */
void observation_end_step(Observation *observation, ConnectionState *connection);

/* Records a wait that is not for a lock, and closes the open event at it. */
void observation_add_wait(Observation *observation, ConnectionState *connection, LockTagType type,
                          const int *blocker_pids, int blocker_count);

/* Notes that the connection's wait is being ended by its timeout. */
void observation_time_out(Observation *observation, ConnectionState *connection);

/* Returns a count that increases whenever a connection other than this one releases a lock or commits a
 * change. */
int observation_count_other_releases(Observation *observation, const ConnectionState *connection);

/* Interprets and empties the log of the connection that evaluated the invariants. */
void observation_read_invariant_log(Observation *observation, ObserverSlot *slot);
