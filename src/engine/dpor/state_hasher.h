/* Hashes the state after each event of a run. States have equal hashes if they are equal up to a permutation
 * of interchangeable actors. See "Equal states" in README.md. */
#pragma once

#include "engine/dpor/causality.h"

typedef struct StateHasher StateHasher;

/* Borrows both. `representatives` is as in ExplorerOptions. */
[[nodiscard]] StateHasher *state_hasher_new(DependenceFacts *facts, const guint8 *representatives);
void state_hasher_free(StateHasher *hasher);

/* Returns to the state before a run's first event. */
void state_hasher_reset(StateHasher *hasher);

/* Returns true if the state after the event is known, and differs from the one before in more than a read. */
bool state_hasher_add_event(StateHasher *hasher, const RunEvent *event);

typedef struct {
    guint64 hash;
    guint8 marked_ranks; /* the marked actors, numbered in an order that is the same in equal states */
} StateKey;

/* `marked_actors` is a set that is compared along with the state: the sleep set, or the running actor. */
StateKey state_hasher_get_key(const StateHasher *hasher, ActorSet marked_actors);
