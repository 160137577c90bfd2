/* Finds the parts of a run that are excluded from the serial runs that it is compared with: aborted
 * transactions, and the iterations that detected a conflict and wrote no row, as after a failed
 * compare-and-set or try-lock. */
#pragma once

#include "engine/oracle/iterations.h"
#include "engine/scheduler/runner.h"

typedef struct {
    ActorSet excluded_actors;       /* they do not run at all */
    GArray *injected_failures;      /* InjectedFailure, for the other actors; nullptr if there is none */
    bool has_rolled_back_iteration; /* some of those roll back an iteration that had no failure */

    /* A program's UPDATE or DELETE that matched no row and followed no read, if that excludes the program. */
    const Step *blind_write;
} ExclusionSet;

/* `sandbox` evaluates conditions, and must be between two runs. `kept_actors` are never excluded. The caller
 * must clear the result. */
ExclusionSet exclusions_find(const Trace *trace, Sandbox *sandbox, const Iterations *iterations,
                             ActorSet kept_actors);
/* Makes the transaction of `step` count as run, unless its whole actor is excluded. */
void exclusions_keep_transaction(ExclusionSet *exclusions, const Step *step);

void exclusions_clear(ExclusionSet *exclusions);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExclusionSet, exclusions_clear)

/* Returns the failures that abort, in a serial run, each transaction of `actors` that `trace` aborted; or
 * nullptr if there is none. The caller owns the array. */
[[nodiscard]] GArray *exclusions_list_aborts(const Trace *trace, ActorSet actors);
