/* Runs serial orders, in which no two actors overlap, when they are needed, and caches them. */
#pragma once

#include "engine/oracle/iterations.h"
#include "engine/oracle/outcome_normalizer.h"
#include "engine/scheduler/runner.h"

/* An actor that is listed several times runs one iteration each time, and all remaining ones the last time.
 */
typedef struct {
    guint8 actors[MAX_ITERATIONS];
    int count;
} SerialOrder;

/* How a serial run differs from an unmodified one, whose conditions are all zero. */
typedef struct {
    ActorSet excluded_actors;
    GArray *injected_failures;  /* InjectedFailure, or nullptr */
    GArray *replayed_values;    /* GeneratedValue, or nullptr */
    LoopHead heads[MAX_ACTORS]; /* needed for the actors that an order lists several times */

    /* If positive, the order's last actor runs uninterrupted once trace_count_writing_commits() reaches this
     * count. */
    int commits_before_migration;
} SerialConditions;

constexpr int MAX_SERIAL_EXECUTIONS = 5;

typedef struct SerialRun {
    SerialOrder order;
    SerialConditions conditions;
    bool is_complete; /* false for a prefix of an order */
    Trace *trace;
    guint64 effects_hash; /* outcome_hash_effects() */

    /* If the order lists an actor several times, the first move of each element, or 0 if it has none. */
    int first_moves[MAX_ITERATIONS];

    bool has_cold_repetition;                   /* a repetition used no recording and no process snapshot */
    TimedRun executions[MAX_SERIAL_EXECUTIONS]; /* the first has `trace` */
    int execution_count;
    OutcomeNormalizer *normalizer; /* nullptr until the run has been repeated */
    GHashTable *failure_keys;      /* see serial_run_has_unhandled_failure() */
} SerialRun;

typedef struct SerialRunCache SerialRunCache;

/* The arguments are borrowed. `permutation` may be nullptr. */
[[nodiscard]] SerialRunCache *serial_runs_new(Runner *runner, const GArray *permutation);
void serial_runs_free(SerialRunCache *cache);

/* Caches a run of the search if it happens to be an unmodified serial run. */
void serial_runs_add_if_serial(SerialRunCache *cache, Trace *trace);

/* Frees all but the unmodified runs if the cache has grown large, and returns true if it did. */
bool serial_runs_trim(SerialRunCache *cache);

/* Returns the cached complete runs of whole actors that have no conditions. */
const GPtrArray *serial_runs_list_unmodified(const SerialRunCache *cache);

/* Returns `trace` with the bounds of the times that its actors can have read. */
TimedRun serial_runs_get_timed_run(const SerialRunCache *cache, const Trace *trace);

/* The cache owns the result. */
[[nodiscard]] SerialRun *serial_runs_get(SerialRunCache *cache, const SerialOrder *order,
                                         const SerialConditions *conditions, GError **error);

/* Executes the run again, and replaces its normalizer. `starts_cold` starts new processes. Without it, the
 * run may use recordings and snapshots, which show only some of the values that vary. It must have fewer than
 * MAX_SERIAL_EXECUTIONS executions. */
[[nodiscard]] bool serial_runs_repeat(SerialRunCache *cache, SerialRun *run, bool starts_cold,
                                      GError **error);

/* A program's clock may count whole seconds, and then differs only between executions a second apart. If
 * `run` needs one more execution for that reason, waits until that second has passed and returns true. */
bool serial_run_wait_for_clock_tick(const SerialRun *run);

/* Returns the number of transactions that have committed a write so far. */
int trace_count_writing_commits(const Trace *trace);

typedef struct {
    bool (*is_match)(SerialRun *run, void *context);
    void *context;
    bool accepts_prefix;   /* the first actors of an order suffice */
    bool compares_results; /* prefixes that leave the same data are not interchangeable */
} SerialQuery;

/* Tests `likeliest` and then the other orders of the same actors or iterations. *match is the first run that
 * matches, or nullptr. */
[[nodiscard]] bool serial_runs_find(SerialRunCache *cache, const SerialOrder *likeliest,
                                    const SerialConditions *conditions, const SerialQuery *query,
                                    SerialRun **match, GError **error);

/* As serial_runs_find(), among the unmodified runs. `trace` suggests the order to test first. */
[[nodiscard]] bool serial_runs_find_unmodified(SerialRunCache *cache, const Trace *trace, SerialQuery query,
                                               SerialRun **match, GError **error);

/* Returns true if a transaction that begins as that of `step` has a failure of the same kind, which is
 * neither injected nor followed by a retry or a ROLLBACK TO. */
bool serial_run_has_unhandled_failure(SerialRun *run, const Step *step);

typedef enum : guint8 {
    ORDER_BY_COMMIT,
    ORDER_BY_FIRST_LOCK,
    ORDER_CRITERION_COUNT
} OrderCriterion;

/* Returns the order that `trace` suggests for its iterations, except those of `excluded_actors`. */
SerialOrder serial_order_from_trace(const Trace *trace, const Iterations *iterations,
                                    ActorSet excluded_actors, OrderCriterion criterion);

/* Returns one iteration for each actor. */
Iterations serial_order_get_unsplit_actors(int actor_count);

/* Returns text such as "ana, bo". The caller owns it. */
[[nodiscard]] char *serial_order_format(const SerialOrder *order, const Scenario *scenario);
