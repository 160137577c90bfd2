/* Collects the events of a run as its actors execute, one at a time. See ../dpor/README.md for why most waits
 * are dropped. */
#pragma once

#include "engine/scheduler/runner.h"

typedef struct EventBuilder EventBuilder;

/* The index of an event that does not exist. */
constexpr int NO_EVENT = -1;

[[nodiscard]] EventBuilder *event_builder_new(EventOptions options, const Tracking *tracking);
void event_builder_free(EventBuilder *builder);

/* Opens an event of `actor`. None may be open. */
void event_builder_open(EventBuilder *builder, int actor);

/* Returns the actor of the open event, or -1. */
int event_builder_get_actor(const EventBuilder *builder);

/* Says which step the actor's following events belong to. */
void event_builder_begin_step(EventBuilder *builder, const Step *step);

/* The next ten functions add to the open event. */
void event_builder_add_input(EventBuilder *builder, guint64 input);
void event_builder_add_data_change(EventBuilder *builder, guint64 change);
void event_builder_set_summary(EventBuilder *builder, guint64 summary);
void event_builder_add_access(EventBuilder *builder, Access access);
void event_builder_add_flags(EventBuilder *builder, EventFlag flags);
void event_builder_add_notification(EventBuilder *builder);
void event_builder_add_clock_tick(EventBuilder *builder, Access access);
void event_builder_add_sleep(EventBuilder *builder);
void event_builder_add_new_version(EventBuilder *builder, const RowChange *change);
void event_builder_add_committed_row(EventBuilder *builder, const RowChange *change);

/* Adds the PoolUse bits `use` to the open event. */
void event_builder_add_pool_use(EventBuilder *builder, unsigned use);

/* Gives EVENT_HAS_UNKNOWN_STATE to the open event and all later ones. */
void event_builder_mark_state_unknown(EventBuilder *builder);

/* Returns the open event's index, for event_builder_add_late_access(). */
int event_builder_reserve_late_access(EventBuilder *builder);

/* `event_index` is NO_EVENT for the scan of an invariant. The builder sets the site and the readers. */
void event_builder_add_late_access(EventBuilder *builder, int event_index, LateAccess access);

/* Adds `change` to the count of a LateAccess's condition. The run meets those whose count ends above 0. */
void event_builder_count_condition(EventBuilder *builder, guint64 condition, int change);

/* Closes the open event at a point, or for POINT_NONE at the end of its step. */
void event_builder_close(EventBuilder *builder, PausePoint end);

/* Drops the event that was opened for `actor` after the point at which it has paused. */
void event_builder_discard(EventBuilder *builder, int actor);

/* Closes the open event at a wait. `request` may be nullptr if no logged request explains the wait.
 * `is_covered` says that a holder blocks everyone whom the waiter could delay. */
void event_builder_close_at_wait(EventBuilder *builder, const Access *request, bool is_covered);

/* Notes that the end of the actor's wait will not give it the lock, as with a row or a key. */
void event_builder_expect_new_request(EventBuilder *builder, int actor);

/* Adds the wait of a deadlock's victim, or one that times out at once, to the open event. */
void event_builder_add_failed_wait(EventBuilder *builder, const Access *request, bool is_deadlock);

/* Keeps the event of each wait that has not ended yet. */
void event_builder_keep_waits(EventBuilder *builder);

/* Notes that the latest event has let a waiting or disabled actor continue. */
void event_builder_enable(EventBuilder *builder, int actor);

/* Leaves all later events out of the sequence, so that no other order of them is tried. */
void event_builder_end_sequence(EventBuilder *builder);

const EventOptions *event_builder_get_options(const EventBuilder *builder);
guint event_builder_get_count(const EventBuilder *builder);

/* Returns the events, which the caller owns. The builder can then only be freed. */
[[nodiscard]] EventSequence *event_builder_finish(EventBuilder *builder);
