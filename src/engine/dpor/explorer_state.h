/* An explorer, and the run that it is analyzing. Private to this directory. */
#pragma once

#include "engine/dpor/future_index.h"
#include "engine/dpor/run_tree.h"
#include "engine/dpor/state_hasher.h"

constexpr int PRIORITY_COUNT = 64;
constexpr guint32 NO_TRANSITION = G_MAXUINT32;

/* For each sleeping actor, its next transition; NO_TRANSITION for the others. */
typedef struct {
    guint32 transitions[MAX_ACTORS];
} SleepSet;

/* The switches away from an actor that could continue. */
typedef struct {
    guint8 count;
    guint8 pause_count; /* those inside a step */
} Preemptions;

/* The state before an event of the run that is being analyzed. */
typedef struct {
    Branch *branch; /* nullptr if only this run's event is tried from it */
    guint32 sleep_set_index;
    int next_index; /* of the same actor's next event, or the number of events */
    Preemptions preemptions;
} State;

struct Explorer {
    DependenceFacts *facts;
    ExplorerOptions options;
    ExplorerStatus status;
    Causality *causality;
    FutureIndex *futures; /* the accesses that the actors have made in any run */
    StateHasher *hasher;
    GPtrArray *runs;
    GQueue queues[PRIORITY_COUNT]; /* Task, by priority */
    guint task_count;
    guint32 batch;                  /* the number of calls of explorer_take_tasks() */
    GHashTable *deadlock_reversals; /* pair of steps -> count of its reversed deadlock races; also a key for
                                       each such race */
    GHashTable *explored_states;    /* the keys of the states from which some run's subtree is explored */

    /* What was known when all runs were last analyzed. */
    int analyzed_version;
    guint analyzed_future_count;
    bool has_new_dependence;
    bool depends_on_futures; /* some analysis has left out a schedule because of `futures` */

    /* See "Shards" in README.md. */
    guint split_run_count;
    int split_version;
    GQueue skipped_tasks;

    /* The run that is being analyzed. */
    Run *run;
    GArray *states;
    GArray *sleep_sets;
    int blocked_depth; /* of the first event of a sleeping actor, or the number of events */
};

static inline State *get_state(const Explorer *explorer, int depth)
{
    return &g_array_index(explorer->states, State, depth);
}

static inline const Transition *get_transition(const Explorer *explorer, int index)
{
    return dependence_facts_get_transition(explorer->facts, explorer->run->events[index].transition);
}

/* Returns the index of the first event that the run was free to choose. */
static inline int get_first_own_index(const Run *run)
{
    return run->origin ? run->origin->depth + 1 : 0;
}

/* run_states.c */

/* Fills the states, except for their sleep sets, and sets next_indexes to each actor's first event. */
void load_states(Explorer *explorer, int next_indexes[MAX_ACTORS]);

/* Advances next_indexes to each actor's first event from blocked_depth on. */
void compute_sleep_sets(Explorer *explorer, int next_indexes[MAX_ACTORS]);

/* Returns the actor of the event before `depth` if it could continue, and else NO_ACTOR. */
int find_preemptible_actor(const Explorer *explorer, int depth);

/* Returns the preemptions of a schedule in which `actor` executes the event at `depth`. */
Preemptions count_preemptions(const Explorer *explorer, int depth, int actor);

const SleepSet *get_sleep_set(const Explorer *explorer, int depth);
ActorSet get_sleeping_actors(const Explorer *explorer, int depth);
ActorSet get_planned_actors(const Explorer *explorer, int depth);

/* Returns the actors that need no new task at `depth`: those that are planned or in the sleep set. */
ActorSet get_covered_actors(const Explorer *explorer, int depth);

Branch *ensure_branch(Explorer *explorer, int depth);

/* Plans a run that executes the first `depth` events and then `moves`, of which it takes ownership. With
 * `is_urgent` it runs first, regardless of its preemption count. */
void plan_task(Explorer *explorer, int depth, GArray *moves, bool is_urgent);
void plan_actor(Explorer *explorer, int depth, int actor);

/* race_reversal.c */

/* Plans the runs of EXPLORE_RACES. `next_indexes` is as load_states() left it. */
void reverse_races(Explorer *explorer, int next_indexes[MAX_ACTORS]);

/* The events between `first` and `end` that do not follow from event `first`. */
typedef struct {
    int first_index; /* of the first of them, or `end` if there is none */
    bool is_covered; /* an actor that can begin them is planned or asleep before `first` */
} IndependentEvents;

/* Appends the moves of those events and then one of `racing_actor` to `moves`, unless they are covered. */
IndependentEvents list_independent_events(const Explorer *explorer, int first, int end, int racing_actor,
                                          GArray *moves);

/* deadlock_pruning.c */

/* Returns true if the race was replaced by the schedule in which the waiting step begins before the holding
 * one. */
bool prune_deadlock_race(Explorer *explorer, Race race);

/* state_merging.c */

/* Returns the first depth up to `max_depth` whose state is explored from another run, or else the number of
 * events. The run's own states before it count as explored from now on. */
int find_merge_depth(Explorer *explorer, int max_depth);

/* Reverses each race that an event before `merge_depth` can have with any continuation. */
void reverse_later_races(Explorer *explorer, int merge_depth);

/* enumeration.c */

/* Plans the runs of the other two strategies. `next_indexes` is as load_states() left it. */
void enumerate_schedules(Explorer *explorer, int next_indexes[MAX_ACTORS]);
