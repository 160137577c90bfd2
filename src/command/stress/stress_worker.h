/* Runs one script actor unscheduled on its own thread, with libpgtangle's retry policy. */
#pragma once

#include <gio/gio.h>

#include "command/stress/transaction_stats.h"
#include "engine/script/script_actor.h"

typedef struct {
    int deadlock_timeout_ms;      /* 0 if the role may not set it */
    double mean_pause_ms;         /* the mean of a random pause before each statement */
    bool sends_commit_separately; /* sends the same steps as `check`, so that outcomes are comparable */
} TimingOptions;

/* A failure of a round that a serial run repeats, so that the transaction has no effect there either. */
typedef struct {
    StepId statement_id;
    char sqlstate[8]; /* "" if the statement begins a transaction that is rolled back instead of committed */
} StressInjectedFailure;

/* The state that the workers of one run share. */
typedef struct {
    const TimingOptions *timing;
    GHashTable *volatile_routines; /* names */
    const char *settings_sql;      /* gives a session the run's settings */
    ActorSelection selection;
    const GArray *injected_failures; /* StressInjectedFailure; may be nullptr */
    GHashTable *stop_statements; /* a worker stops before a statement with one of these ids; may be nullptr */
    Trace *trace;
    GMutex trace_mutex; /* protects the trace's steps */
    int event_counter;  /* atomic; numbers each step's start and end, as its `first_move` and `last_move` */
    GCancellable *stop_request;
    int stop_descriptor; /* readable once `stop_request` is cancelled */
} RoundState;

typedef struct {
    RoundState *state;
    ScriptActor *script_actor;
    TransactionStats stats;
    gint64 start_time;
    gint64 end_time;
    GError *error;
    int pending_event; /* atomic: the `first_move` of the running step, or 0 */
    int is_running;    /* atomic: set by the caller of stress_worker_run(), which clears it */

    GHashTable *occurrences;   /* statement id -> number of executions */
    PgtangleRetry *retry;      /* for the current transaction */
    const Step *first_failure; /* the transaction's first failed step that has not been recovered from */
    bool is_counted;           /* in `stats`: the transaction is more than a single read or SET */
    bool has_deadlock_notice;  /* for the running step */
} StressWorker;

/* Initializes `worker`, and starts the script of `script_actor`, which must be connected. The caller must
 * call stress_worker_clear(). */
void stress_worker_init(StressWorker *worker, RoundState *state, ScriptActor *script_actor);
void stress_worker_clear(StressWorker *worker);

/* Runs a .spec session's setup, unless the run is serial. */
[[nodiscard]] bool stress_worker_run_session_setup(StressWorker *worker, GError **error);

/* Runs the script until it ends, reaches one of `stop_statements`, fails (see `error`) or `stop_request` is
 * cancelled. A further call continues the script. */
void stress_worker_run(StressWorker *worker);
