/* Lists the positions at which the end of a second, a day or another period can change what the actors do. */
#pragma once

#include "engine/scheduler/symmetry.h"
#include "engine/trace/trace.h"

/* How the runs so far have used the clock. It starts zeroed. */
typedef struct {
    GArray *periods;        /* ClockRollover: distinct, and without positions; nullptr before the first */
    GHashTable *positions;  /* the actor and the tick number of each time that was used; likewise */
    bool has_omitted_times; /* a statement has used more than MAX_ROLLOVERS_PER_STATEMENT in one run */
    bool has_durations;     /* see Trace.uses_durations */
} ClockUses;

/* A statement may read the clock for each of its rows, or in a polling loop. */
constexpr guint MAX_ROLLOVERS_PER_STATEMENT = 16;

void clock_uses_add_run(ClockUses *uses, const Trace *trace);

/* Adds a PERIOD_SETUP_EXPIRY for each timestamp of the near future that the setup has computed. */
void clock_uses_add_expiry_times(ClockUses *uses, const SetupExpiryTimes *expiry_times);
void clock_uses_clear(ClockUses *uses);

/* Returns an array of ClockRollover, which the caller owns. It is empty unless an actor uses the clock. */
[[nodiscard]] GArray *clock_uses_list_rollovers(const ClockUses *uses, const Symmetry *symmetry);
