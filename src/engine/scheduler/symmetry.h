/* Which actors are interchangeable. See "Interchangeable actors" in ../dpor/README.md. */
#pragma once

#include "engine/trace/event.h"

/* An INSERT that stores variables in which interchangeable actors differ. */
typedef struct {
    guint8 representative;
    guint64 identity; /* as in Step */
    guint32 relation;
    guint64 columns; /* the mask of those that receive such a variable */
} ActorLabelStatement;

typedef struct {
    guint8 representatives[MAX_ACTORS]; /* for each actor, the first one that is interchangeable with it */
    GArray *actor_label_statements;     /* nullptr if there are none */
} Symmetry;

/* Each actor is its own representative. */
constexpr Symmetry NO_SYMMETRY = {.representatives = {0, 1, 2, 3, 4, 5, 6, 7}};

static inline void symmetry_clear(Symmetry *symmetry)
{
    g_clear_pointer(&symmetry->actor_label_statements, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Symmetry, symmetry_clear)

/* Returns the actors that are interchangeable with `actor`, including itself. */
static inline ActorSet symmetry_get_peers(const Symmetry *symmetry, int actor)
{
    ActorSet peers = 0;

    for (int other = 0; other < MAX_ACTORS; other++)
        peers |= symmetry->representatives[other] == symmetry->representatives[actor] ? ACTOR_BIT(other) : 0;
    return peers;
}
