/* Searches the serial runs of a scenario for one with a given property. Runs are executed on demand, and
 * cached. An actor's script is one iteration, unless it repeats a transaction: then each repetition is one.
 */
#pragma once

#include "command/stress/data_mask.h"
#include "command/stress/round.h"

typedef struct {
    StressSerialPlan plan;
    GArray *injected_failures; /* the plan's; nullptr for none */
    Trace *trace;
    gint64 start_second; /* of the wall clock, before its latest execution */
    bool is_repeated;    /* it has been compared with other executions of its plan */
    guint64 data_hash;   /* valid for `mask_version` */
    int mask_version;
} StressSerialRun;

typedef struct SerialSearch SerialSearch;

/* Executes a first serial run, which must precede the rounds. The arguments must outlive the search. */
[[nodiscard]] SerialSearch *serial_search_new(StressContext *context, DataMask *mask, GError **error);
void serial_search_free(SerialSearch *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SerialSearch, serial_search_free)

/* Frees cached runs if there are too many, which invalidates every StressSerialRun. */
void serial_search_trim(SerialSearch *search);

int serial_search_get_iteration_count(const SerialSearch *search);

typedef struct {
    bool (*test)(StressSerialRun *run, void *context);
    void *context;
    const Trace *round;        /* the order of its commits is tried first */
    ActorSet required_actors;  /* these run to their end; the others may be omitted */
    GArray *injected_failures; /* StressInjectedFailure; may be nullptr */
    bool depends_on_results;   /* orders that reach the same data are not equivalent for `test` */
} StressSerialQuery;

/* Sets *match to a run that passes the test, or to nullptr. The search owns it. */
[[nodiscard]] bool serial_search_find(SerialSearch *search, const StressSerialQuery *query,
                                      StressSerialRun **match, GError **error);

guint64 serial_search_hash_data(const SerialSearch *search, StressSerialRun *run);

/* Executes the first serial run and those in `runs` again where that may reveal a generated value, and
 * extends the mask. Call it before reporting a difference from those runs. */
[[nodiscard]] bool serial_search_extend_mask(SerialSearch *search, const GPtrArray *runs, GError **error);
