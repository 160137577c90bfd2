/* Chooses the schedules to run: source-set DPOR with sleep sets. It does no I/O. See README.md. */
#pragma once

#include "engine/dpor/dependence_facts.h"

typedef enum : guint8 {
    EXPLORE_RACES,       /* one schedule for each order of the dependent events */
    EXPLORE_PREEMPTIONS, /* the schedules with at most `max_count` preemptions */
    EXPLORE_EXHAUSTIVE,  /* every order of the events, with at most `max_count` pauses unless that is 0 */
} ExplorerStrategy;

/* The part `index`, from 0, of `count`. A count below 2 means the whole search. */
typedef struct {
    guint index;
    guint count;
} Shard;

typedef struct {
    ExplorerStrategy strategy;
    int max_count;
    bool prunes_deadlocks; /* a deadlock of two long statements is not repeated at every row */

    /* For each actor, the first actor that is interchangeable with it. With nullptr, no states are merged. */
    const guint8 *representatives;
    Shard shard;
} ExplorerOptions;

typedef struct Explorer Explorer;

/* A schedule to run: a known prefix of events, an actor not yet tried after that prefix, and suggested
 * further moves. */
typedef struct Task Task;

/* `facts` must outlive the explorer, which adds to them. */
[[nodiscard]] Explorer *explorer_new(DependenceFacts *facts, ExplorerOptions options);
void explorer_free(Explorer *explorer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Explorer, explorer_free)

/* Returns at most `count` tasks, those with few preemptions first, which may run in parallel. An empty array
 * means that the search is complete, unless `deadline` (g_get_monotonic_time) has passed. All must have run
 * before the first is added. The caller owns the array, which owns the tasks. */
[[nodiscard]] GPtrArray *explorer_take_tasks(Explorer *explorer, guint count, gint64 deadline);

/* Adds the run of a task, which must have followed it. */
void explorer_add_run(Explorer *explorer, const Task *task, const EventSequence *sequence);

typedef struct {
    bool has_pruned;         /* prunes_deadlocks has left out a schedule */
    bool has_reached_bound;  /* EXPLORE_PREEMPTIONS has left out a schedule */
    bool has_split;          /* it has partitioned its tasks among the shards */
    bool skips_tasks;        /* it does not run the tasks of the other shards */
    bool has_coalesced_race; /* an event with EVENT_IS_COALESCED depends on another actor's */
} ExplorerStatus;

ExplorerStatus explorer_get_status(const Explorer *explorer);

/* The functions for tasks may be called from any thread, while the explorer is not being changed. */

/* Returns the number of events that the task prescribes, before any are coalesced. */
guint task_get_prescribed_event_count(const Task *task);

int task_get_preemption_count(const Task *task);

/* Prepares the task for a run, also for a repeated one. */
void task_rewind(Task *task);

/* Returns the next move of the run. `enabled` is not empty. */
Move task_choose_move(Task *task, ActorSet enabled);

/* Returns true if the run began with the prescribed events. */
bool task_was_followed(const Task *task, const EventSequence *sequence);
