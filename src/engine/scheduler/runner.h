/* Runs one schedule of the actors, and returns its trace. */
#pragma once

#include "engine/scheduler/actor_driver.h"
#include "engine/scheduler/symmetry.h"

/* A failure that a serial run must repeat, so that the transaction has no effect. */
typedef struct {
    StepId step_id;        /* the step that failed, or 0 */
    StepId transaction_id; /* the first step of a transaction that must not commit even without that step; or
                              0 */
    char sqlstate[6];
    StepId halting_step_id; /* the step before which its actor disconnects and makes no more moves; or 0 */
} InjectedFailure;

/* A state in which the next move is chosen. */
typedef struct {
    const Trace *trace; /* so far */
    ActorSet enabled;
    ActorSet paused; /* the enabled actors that are in the middle of a step */

    /* For each enabled actor that is not paused; what they point to is valid during the call. */
    Request requests[MAX_ACTORS];
    int permutation_indexes[MAX_ACTORS];
} SchedulingPoint;

/* What a search needs to know of a run besides its outcome. */
typedef struct {
    bool has_pauses;      /* events end at pause points; else only at the ends of steps and at waits */
    bool keeps_all_waits; /* each wait is an event, even if it does not affect the outcome */
    guint prescribed_event_count; /* this many events were prescribed, and each wait among them is kept */
    bool coalesces_events;        /* as long_steps_coalesce_events() does */
    const Symmetry *symmetry;     /* nullptr if the events need no hashes of the state */
    unsigned disabled_rules;      /* bit i for DependenceRule i */
} EventOptions;

constexpr int MAX_TICK_MS = 100;

/* How the logical clock of a run differs from the usual one. */
typedef struct {
    int start_offset_ms;
    int tick_ms; /* 0 for that of the sandbox */
} ClockSkew;

typedef struct {
    ActorSelection selection;
    const GArray *injected_failures; /* may be nullptr */
    FaultSet faults;

    /* GeneratedValue; may be nullptr. Each statement receives, in order, the values listed for its
     * statement_id and source, and new ones after those. Random values need no listing unless their number
     * changed: they depend only on the step. */
    const GArray *replayed_values;
    ClockSkew clock_skew;
    const EventOptions *events; /* nullptr if the trace needs no events */
    bool defers_retries;        /* an actor that must retry continues only when no other actor can */
    bool records_details;       /* keep result rows as text, and all operations with their labels */

    /* Must return an enabled actor. A run may restart, which shows as a trace without moves. */
    Move (*choose)(void *context, const SchedulingPoint *point);
    void *context;
} RunOptions;

typedef struct Runner Runner;

/* Takes ownership of the driver. The sandbox must outlive the runner. */
[[nodiscard]] Runner *runner_new(Sandbox *sandbox, ActorDriver *driver);
void runner_free(Runner *runner);

Sandbox *runner_get_sandbox(const Runner *runner);

/* Returns false once a run has failed, or if sandbox_clone() has. */
bool runner_is_usable(const Runner *runner);

void runner_disconnect(Runner *runner);

/* Makes a usable runner like a new one for the sandbox's current scenario, but keeps its idle connections.
 * Its driver must have `reset`. */
void runner_reset(Runner *runner);

/* Sets the optional observations of all later runs. */
void runner_set_tracking(Runner *runner, const Tracking *tracking);

#define RUN_ERROR (run_error_quark())
GQuark run_error_quark(void);

typedef enum {
    RUN_ERROR_INCOMPLETE,    /* the verdict is "incomplete" */
    RUN_ERROR_RESTART,       /* the run must start again; runner_run() does so, and never returns this */
    RUN_ERROR_RESCHEDULE,    /* likewise, but its moves are chosen anew, since the steps have changed */
    RUN_ERROR_REPEAT_SEARCH, /* all runs so far may lack steps; the runner stays usable */
} RunErrorCode;

/* The sandbox is restored afterwards. After an error the runner can only be freed. */
[[nodiscard]] Trace *runner_run(Runner *runner, const RunOptions *options, GError **error);

/* Call it before a search passes. Waits for statements that its runs may still cause, and fails with
 * RUN_ERROR_REPEAT_SEARCH if there are any. */
[[nodiscard]] bool runner_wait_for_late_work(Runner *runner, GError **error);
