/* The state of an oracle, shared only by the files of this directory. */
#pragma once

#include "engine/oracle/oracle.h"
#include "engine/oracle/serial_runs.h"

struct Oracle {
    const Scenario *scenario;
    Runner *runner;
    const GArray *permutation;
    SerialRunCache *serial_runs;
    Findings *findings;
    bool is_strict;
    GArray *violations;         /* of the latest trace */
    GPtrArray *serial_failures; /* its steps whose failure must not be injected into a serial run */

    GHashTable *invariant_violations; /* key -> Violation */
    GHashTable
        *anomaly_verdicts; /* hash of an outcome and its exclusions -> Violation, with key 0 for none */
    bool compares_results; /* false once a finding shows a differing result */
    bool expects_generated_values; /* some values or results may differ between runs of one schedule */
    GHashTable *nondeterministic_statements; /* the ids of statements whose rows differ between such runs */
    GPtrArray *normalized_columns; /* interned "table.column", for each that holds a generated value */
    const char *unstable_table;    /* one whose rows differ even after normalization, or nullptr */
    GPtrArray
        *rollover_failures; /* the scope's message for each failure that the clock's rollover alone causes */
    bool has_masked_overwrite; /* a run matched only after normalization, and may have lost an update */
    bool has_undecided_run;    /* it may match one of the orders of its iterations that were not tried */

    GHashTable *tested_control_flows; /* hashes of the runs that were repeated with a slow clock */
    int slow_tick_ms;                 /* of the slow clock with which one of them ended differently; or 0 */

    GHashTable *hazard_test_keys;       /* of the runs that have tested a migration's hazards */
    GHashTable *untested_locks;         /* hazard_get_key() -> the message of its note */
    GHashTable *schema_change_verdicts; /* the key of a failure -> true if the traffic alone lacks it */
    bool is_migration_checked;          /* it has run without traffic */
};

typedef enum : guint8 {
    EXAMINE_ALL,
    EXAMINE_NEW,   /* an anomaly that resembles a recorded finding may be left out */
    EXAMINE_WAITS, /* only deadlocks and stuck actors, which need no serial run */
} ExaminationMode;

/* Replaces oracle->violations. It may run serial orders. */
[[nodiscard]] bool oracle_examine(Oracle *oracle, Trace *trace, ExaminationMode mode, GError **error);

/* Bounds the memory of the caches. It invalidates the serial run of every earlier anomaly. */
void oracle_trim_caches(Oracle *oracle);

static inline bool oracle_is_program(const Oracle *oracle, int actor)
{
    return ((const ScenarioActor *)oracle->scenario->actors->pdata[actor])->command != nullptr;
}

/* Returns the latest trace's first violation with this key, or nullptr. */
static inline const Violation *oracle_find_violation(const Oracle *oracle, guint64 key)
{
    for (guint i = 0; i < oracle->violations->len; i++) {
        if (g_array_index(oracle->violations, Violation, i).key == key)
            return &g_array_index(oracle->violations, Violation, i);
    }
    return nullptr;
}

/* The following functions append to oracle->violations. */
[[nodiscard]] bool oracle_examine_scripts(Oracle *oracle, const Trace *trace, ActorSet skipped_actors,
                                          GError **error);
[[nodiscard]] bool oracle_examine_program(Oracle *oracle, const Trace *trace, int actor, GError **error);
[[nodiscard]] bool oracle_examine_outcome(Oracle *oracle, const Trace *trace, ExaminationMode mode,
                                          GError **error);

/* Returns the interned names of the tables in which `trace` differs from `serial_run`. The caller owns the
 * array. */
[[nodiscard]] GPtrArray *oracle_find_differing_tables(const Oracle *oracle, const Trace *trace,
                                                      const SerialRun *serial_run);

/* Returns true if the current search has a ClockRollover (the clock jumps to the end of a period, such as a
 * day), and then adds to the scope that the statement or invariant at `location` fails in a serial order. The
 * scenario may assume that it runs within one period, or soon after its setup. */
bool oracle_attribute_failure_to_rollover(Oracle *oracle, SourceLocation location);
