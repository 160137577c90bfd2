/* Converts the statements that one program sent in one run to the script of a SQL actor. */
#pragma once

#include "engine/trace/trace.h"
#include "scenario/scenario.h"

typedef struct {
    Isolation isolation;     /* --isolation */
    const char *role;        /* --role, or nullptr */
    bool has_result_guards;  /* the actor stops when a result differs from the recorded one */
    bool records_completion; /* the actor inserts its name into a table if no guard stopped it */
    bool repeats_faults;     /* the script has the effect of each fault; else it has the step without it */
} SavedActorOptions;

/* Appends the @actor directive and script of the program with index `actor`. Returns false and sets `error`
 * if the program did something in `trace` that a script cannot express. */
[[nodiscard]] bool saved_actor_append(GString *out, const Scenario *scenario, const Trace *trace, int actor,
                                      const SavedActorOptions *options, GError **error);
