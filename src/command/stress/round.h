/* Runs the actors once from the setup's data: all together and unscheduled, which is a round, or one after
 * another, which is a serial run. The server module records neither. */
#pragma once

#include "command/stress/stress_database.h"
#include "command/stress/stress_result.h"
#include "command/stress/stress_worker.h"

/* The state that consecutive runs share. */
typedef struct {
    StressDatabase *database;
    Sandbox *sandbox;
    TimingOptions timing;
    int actor_count;
    ScriptActor actors[MAX_ACTORS];
    GPtrArray *invariants;
    GHashTable *volatile_routines; /* names */
    GRegex *custom_setting_regex;
    int configured_timeout_ms; /* see StallDetector */
    int wait_query_generation; /* the sandbox's `generation` at the last waits_prepare() */
} StressContext;

/* `database` must outlive the context, and no run may have started. Call stress_context_clear() also after a
 * failure. */
[[nodiscard]] bool stress_context_init(StressContext *context, StressDatabase *database, TimingOptions timing,
                                       GError **error);
void stress_context_clear(StressContext *context);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StressContext, stress_context_clear)

/* Returns the round's trace, which the caller owns, and adds its statistics to `result`. The trace has steps,
 * actor sets, invariants and a diff. Its `writing_actors` are those that certainly committed a row change,
 * and a step's effects are inferred from its text: EFFECT_READS for any query, and EFFECT_ATTEMPTS_WRITE.
 * After a failure the context can only be cleared. */
[[nodiscard]] Trace *round_run(StressContext *context, StressResult *result, GError **error);

constexpr int MAX_ORDER_LENGTH = 64;

/* Each element lets an actor run its next iteration: up to one of the plan's `stop_statements`, or to the end
 * of its script. */
typedef struct {
    guint8 actors[MAX_ORDER_LENGTH];
    int length;
} StressSerialOrder;

typedef struct {
    StressSerialOrder order;
    GHashTable *stop_statements;     /* statement ids; may be nullptr */
    ActorSet complete_actors;        /* their last iteration in `order` ignores `stop_statements` */
    const GArray *injected_failures; /* StressInjectedFailure; may be nullptr. It must outlive the trace. */
    int sequence_offset;             /* see stress_database_start_run() */
} StressSerialPlan;

/* As round_run(), for a serial run. It ends early if an actor is stuck: blocked forever. */
[[nodiscard]] Trace *round_run_serially(StressContext *context, const StressSerialPlan *plan, GError **error);
