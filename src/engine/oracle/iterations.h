/* Divides actors into the units that a serial order keeps whole. An actor that repeats one transaction, as a
 * worker's loop does, has one unit for each iteration; any other actor is a single iteration. */
#pragma once

#include "engine/trace/trace.h"

constexpr int MAX_ITERATIONS = 64;

/* The statement with which each iteration of an actor begins. */
typedef struct {
    guint64 key;         /* 0 if the actor has no loop */
    bool ignores_values; /* its literals may differ between iterations */

    /* For a loop inside one CALL or DO, and else 0. */
    StepId procedure_step_id;
    int first_commit_count; /* the commits of that step up to the end of the first iteration */
    int commits_per_iteration;
} LoopHead;

typedef struct {
    int count;
    guint8 actors[MAX_ITERATIONS];   /* of each iteration; those of one actor are adjacent and in order */
    int first_moves[MAX_ITERATIONS]; /* a transaction that begins at or after this move is part of it */
    int end_moves[MAX_ITERATIONS];   /* 1 + the move of its last commit if its procedure continues; else 0 */
    LoopHead heads[MAX_ACTORS];
    ActorSet parameterized_actors; /* their iterations begin with different values */
} Iterations;

/* Each of `unsplit_actors` is one iteration, even if it has a loop. */
Iterations iterations_find(const Trace *trace, int actor_count, ActorSet unsplit_actors);

void iterations_append(Iterations *iterations, int actor, int first_move);

/* Returns the index of the iteration that `step` belongs to. */
int iterations_get_index(const Iterations *iterations, const Step *step);

/* Returns true if no two iterations used shared data at the same time. */
bool iterations_are_sequential(const Iterations *iterations, const Trace *trace);

/* Returns the head that matches `sql` with any literals. */
LoopHead loop_head_from_sql(const char *sql);

bool loop_head_matches(LoopHead head, const char *sql);
