/* Finds where a schema change blocks the other actors. See "Migrations" in README.md. */
#pragma once

#include "engine/oracle/finding.h"

/* A lock of the schema change, and a conflicting lock of another actor, in one trace. */
typedef struct {
    MigrationCause cause;
    const Operation *lock;           /* it is held during `work`, or requested without a timeout */
    const WholeTableOperation *work; /* for MIGRATION_LONG_LOCK */
    const Operation *other_lock;     /* nullptr if `work` conflicts with no actor */
} Hazard;

/* Returns the Hazards of `actor`, whether or not anyone waited. The caller owns the array. */
[[nodiscard]] GArray *blocking_list_hazards(const Trace *trace, const Scenario *scenario, int actor);

/* Returns the key of the hazard's violation. */
guint64 hazard_get_key(const Hazard *hazard);

/* A hazard whose wait occurred in the trace. */
typedef struct {
    Hazard hazard;      /* for MIGRATION_LOCK_QUEUE, `other_lock` is the one that the migration waits for */
    const Step *waiter; /* waits for the migration; nullptr if no actor queued behind it */
    const LockWait *wait;
} Blocking;

/* Returns the Blockings of the scenario's migration, one for each waiter. The caller owns the array. */
[[nodiscard]] GArray *blocking_list_waits(const Trace *trace, const Scenario *scenario);

/* Returns the move in which the last wait of a FINDING_BLOCKING begins. */
int blocking_get_last_move(const Trace *trace, const Scenario *scenario, guint64 key);

/* Returns a static verb such as "rewrites". */
const char *table_work_get_verb(TableWork work);
