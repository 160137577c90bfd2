/* The runs so far, the states at which they branch, and the tasks that extend them. Private to this
 * directory. */
#pragma once

#include "engine/dpor/causality.h"
#include "engine/dpor/explorer.h"

typedef struct Run Run;

/* A state from which more than one actor is tried: that after the first `depth` events of `run`. */
typedef struct {
    Run *run; /* the first run that passed through the state */
    int depth;
    ActorSet planned;      /* the actors that have been tried, or will be */
    bool has_no_sleep_set; /* its first child was not explored in full, so no actor is put to sleep here */
    guint32 batch;         /* the latest batch with a task that starts here */
    int child_count;
    guint32 children[MAX_ACTORS]; /* the transitions tried, in that order */
} Branch;

struct Run {
    Branch *origin;      /* where it left the earlier runs; nullptr for the first */
    GPtrArray *branches; /* those after its origin; nullptr if there are none */
    int event_count;
    RunEvent events[];
};

struct Task {
    const DependenceFacts *facts;
    Branch *branch;          /* nullptr for the first run */
    guint8 actor;            /* the actor to try at `branch` */
    ActorSet sleeping;       /* the actors to choose only if no other is enabled */
    guint8 preemption_count; /* up to and including its first new event */
    GArray *moves;           /* those after the branch, until the task is taken; then all */
    guint move_index;
    int last_actor;
};

static inline bool transition_ends_inside_step(const Transition *transition)
{
    return transition->end.kind != POINT_NONE && transition->end.kind != POINT_WAIT &&
           !(transition->flags & EVENT_ENDS_MOVE);
}

/* Appends the move that executes one more event, merged with the previous move where that continues its step.
 */
void append_event_move(GArray *moves, const Transition *transition, bool *ends_inside_step);

/* Prepends the moves of the prefix to those of the task. */
void task_add_prefix(Task *task);

void task_free(gpointer task);
