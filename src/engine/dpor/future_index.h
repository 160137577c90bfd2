/* The accesses that the actors have made in any run. They include all that an explored state can lead to. */
#pragma once

#include "engine/dpor/causality.h"

typedef struct {
    Access access;
    guint64 site;
    StepId canonical_step_id;
    guint8 actor;       /* the first that made it; an interchangeable actor can make it too */
    LockSet held_locks; /* some of those that its actor has always held before it */
} KnownAccess;

typedef struct FutureIndex FutureIndex;

[[nodiscard]] FutureIndex *future_index_new(DependenceFacts *facts);
void future_index_free(FutureIndex *index);

/* Each transition of the facts must be in an added run before the next update. */
void future_index_add_run(FutureIndex *index, const RunEvent *events, int count);

/* Adds what has been learned since the last call. Returns a number that increases with each change. */
guint future_index_update(FutureIndex *index);

/* These return arrays of KnownAccess, which stay valid until the next update. */
const GPtrArray *future_index_find_by_object(const FutureIndex *index, guint64 object);
const GPtrArray *future_index_find_by_step(const FutureIndex *index, StepId canonical_step_id);
