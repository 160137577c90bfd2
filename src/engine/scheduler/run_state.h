/* The state of a run in progress, shared by runner.c, pending_step.c and quiescence.c. */
#pragma once

#include "engine/scheduler/observation.h"

typedef enum : guint8 {
    PENDING_EXECUTING,
    PENDING_PAUSED,  /* at its move's stop; it needs another move */
    PENDING_YIELDED, /* it continues after the waiters that it woke */
    PENDING_WAITING,
    PENDING_WOKEN, /* its wait is over; it continues in this move, unless its stop is POINT_WAIT */
} PendingState;

/* A step that has been sent and not yet completed. */
typedef struct {
    Step *step;
    ConnectionState *connection;
    PendingState state;
    PausePoint stop;  /* where it must pause next */
    int move;         /* the index of the move that last let it execute */
    PausePoint point; /* where it is paused */
    int rank;         /* of waiters the lowest continues first, and of those that yielded the highest */
    LockTagType wait_type;
    bool has_timeout;
    SlotCommand command;     /* that resumes it */
    int other_release_count; /* when it began to poll */
    int stalled_poll_count;  /* how often its polling loop was resumed while no actor was enabled */
    bool has_entry;          /* in the timeline */
    bool has_changed;        /* in this move */
} PendingStep;

typedef struct {
    Sandbox *sandbox;
    ActorDriver *driver;
    const RunOptions *options;
    Trace *trace;
    EventBuilder *builder;
    Observation *observation;
    int actor_count;
    GPtrArray *pending_steps;
    GHashTable *occurrences;      /* for driver_add_step() */
    int move_index;               /* -1 before the first move */
    int variant;                  /* of the current move, until it has been applied */
    int rank_count;               /* the highest PendingStep.rank so far */
    PausePoint stops[MAX_ACTORS]; /* of each actor's latest move */
    int stop_moves[MAX_ACTORS];   /* the index of that move */
    int step_counts[MAX_ACTORS];  /* for Step.number */
    ActorSet halted_actors;       /* see InjectedFailure.halting_step_id */
} RunState;

/* pending_step.c */

[[nodiscard]] bool pending_step_send(RunState *run, int actor, const Request *request, GError **error);

/* Lets a suspended step execute up to `pending->stop`. */
void pending_step_resume(RunState *run, PendingStep *pending);

/* Handles each executing step that has been completed or has suspended itself. */
[[nodiscard]] bool pending_steps_process(RunState *run, GError **error);

/* Marks an executing step as waiting for something other than a lock. */
void pending_step_wait(RunState *run, PendingStep *pending, LockTagType type, const int *blocker_pids,
                       int blocker_count);

void pending_step_wake(RunState *run, PendingStep *pending, SlotCommand command);

/* Adds the steps that the current move left waiting or paused to the timeline. */
void pending_steps_record(RunState *run);

/* fault_injection.c */

/* Numbers a step that `connection` is about to send, and sets its fault. */
void fault_injection_begin_step(RunState *run, Step *step, const ConnectionState *connection);

/* Adds the fault of a completed step to the trace. Call it before connection_state_end_step(). */
void fault_injection_end_step(RunState *run, Step *step, const ConnectionState *connection);

/* quiescence.c */

/* Returns when every step is completed, paused or waiting, and no actor is computing. */
[[nodiscard]] bool run_wait_until_quiescent(RunState *run, GError **error);

/* When no actor is enabled, ends one wait that would end by itself. Returns false if there is none. */
bool run_end_stalled_wait(RunState *run);
