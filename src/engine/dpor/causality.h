/* The happens-before order of one run's events, and its races. See README.md. */
#pragma once

#include "engine/dpor/dependence_facts.h"

/* One event of a stored run. */
typedef struct {
    guint32 transition; /* an index for dependence_facts_get_transition() */
    int enabler;        /* the index of the event that ended its actor's wait, or -1 */
    guint64 history;    /* a hash of its actor's last summary, and of the sites and inputs since */
} RunEvent;

/* Two dependent events that another schedule can execute in the other order. */
typedef struct {
    int first;
    int second;
    bool is_for_lock; /* both acquire one lock, which the first actor released in between */
} Race;

constexpr int LOCK_SET_CAPACITY = 4;

typedef struct {
    guint64 objects[LOCK_SET_CAPACITY];
    guint8 modes[LOCK_SET_CAPACITY];
    guint8 count;
} LockSet;

typedef struct Causality Causality;

[[nodiscard]] Causality *causality_new(DependenceFacts *facts);
void causality_free(Causality *causality);

/* Analyzes a run, in place of the previous one. Returns its races whose second event is at or after
 * `first_index`, ordered by that event. The array stays valid until the next call. */
const GArray *causality_analyze(Causality *causality, const RunEvent *events, int count, int first_index);

/* Returns true if event `first` must precede event `second`, which is later in the run. */
bool causality_happens_before(const Causality *causality, int first, int second);

/* Returns true if no other actor's event after `start` must precede event `index`. */
bool causality_is_initial(const Causality *causality, int index, int start);

/* Returns true if another actor holds a lock that the event requests, after the first `depth` events. The
 * event may be one after those analyzed. */
bool causality_is_lock_held(const Causality *causality, guint32 transition_index, int depth);

/* Returns the objects that the analyzed events access. The caller owns the list. */
[[nodiscard]] GList *causality_list_objects(const Causality *causality);

/* Assumes that `actor` performs `access` at some time after the analyzed events, while it holds `held_locks`.
 * Adds the actor to racing_actors[i] for each event i that may then race with it. */
void causality_find_later_races(Causality *causality, int actor, Access access, const LockSet *held_locks,
                                ActorSet *racing_actors);

/* Returns true if the event could not be executed after only the first `depth` events: its actor is still
 * waiting there, or its lock is held. */
bool causality_is_blocked(const Causality *causality, int index, int depth);
