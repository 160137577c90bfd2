/* The observed locks and waits of a timeline. Here a row is an index into the timeline; only the quoted
 * examples refer to the rows of a table. */
#pragma once

#include "render/timeline.h"

constexpr int MAX_LISTED_HELD_LOCKS = 6;

/* One lock, or many that one row acquires on one table. Weak table locks are omitted unless they are awaited.
 */
typedef struct {
    int actor;
    int start_row;    /* the row that acquires it */
    int end_row;      /* the row that releases it, or the timeline's length if none does */
    char *object;     /* "row accounts(id=1)", "200 rows of accounts" */
    const char *mode; /* "FOR UPDATE"; or nullptr */
    bool is_awaited;  /* another actor waits for it */
} TimelineLock;

typedef struct {
    int actor;
    int start_row;
    int end_row; /* the row in which the step resumes; `start_row` if it fails immediately */
    int holder;
    int acquired_row; /* the holder's row that acquired the lock, or else its latest row; -1 if it has none */
    char *lock;       /* "row accounts(id=1)" */
    char *description; /* "waits for row accounts(id=1), held by ana" */
    bool is_in_cycle;
} TimelineWait;

/* What an actor holds after a row. For a row that fails, it is what the actor held before the rollback. */
typedef struct {
    int lock_count;
    int listed_count;
    const TimelineLock *listed_locks[MAX_LISTED_HELD_LOCKS]; /* the awaited ones, then the latest */
} TimelineActorState;

typedef struct {
    GArray *waits; /* TimelineWait; those of a deadlock cycle come first */

    /* Private. */
    GArray *locks; /* TimelineLock, by row */
    int *first_lock_indexes;
    int *first_wait_indexes;
    TimelineActorState (*actor_states)[MAX_ACTORS];
} TimelineLockState;

/* `timeline` was built from `trace`, to which `finding` belongs unless it is nullptr. The caller must clear
 * the result. */
[[nodiscard]] TimelineLockState timeline_lock_state_build(const GArray *timeline, const Trace *trace,
                                                          const Scenario *scenario, const Finding *finding);
void timeline_lock_state_clear(TimelineLockState *state);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TimelineLockState, timeline_lock_state_clear)

/* Returns the `*lock_count` locks that `row` acquires, the awaited ones first. */
const TimelineLock *timeline_lock_state_get_acquired(const TimelineLockState *state, int row,
                                                     int *lock_count);

/* Returns the first wait that starts at `row`, or nullptr. */
const TimelineWait *timeline_lock_state_get_wait(const TimelineLockState *state, int row);

const TimelineActorState *timeline_lock_state_get_actor(const TimelineLockState *state, int row, int actor);
