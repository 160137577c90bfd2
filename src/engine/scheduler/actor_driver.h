/* The interface through which the runner drives a scenario's actors, whether scripts or programs. */
#pragma once

#include "engine/sandbox/sandbox.h"
#include "engine/scheduler/connection_state.h"

#define DRIVER_UNLOCK_ALL_SQL "SELECT pg_catalog.pg_advisory_unlock_all()"

typedef enum : guint8 {
    ACTOR_COMPUTING, /* it has neither sent its next request nor finished */
    ACTOR_READY,
    ACTOR_BUSY, /* it waits for a response, for a connection, or for another actor outside the server */
    ACTOR_DONE,
} ActorState;

/* The next step of an actor. The driver owns what it points to, until the step is sent. */
typedef struct {
    StepKind kind;
    ConnectionState *connection;
    const char *sql;
    Control control; /* CONTROL_NONE unless the kind is STEP_STATEMENT */
    SourceLocation location;
    const CallStack *stack;
    const char *name;        /* of its .spec step */
    guint64 identity;        /* distinguishes the statement from the actor's others, in every run */
    int permutation_index;   /* its position in a listed permutation */
    bool bypasses_scheduler; /* it is sent at once, without a move of its own */
    bool is_continuation;    /* it belongs to the move that its actor has just made */
    bool is_auxiliary;       /* as in Step */
} Request;

/* Which actors take part in a run, and how. */
typedef struct {
    ActorSet excluded_actors;
    bool is_serial;            /* nothing of an actor runs before its first move */
    const GArray *permutation; /* PermutationStep; nullptr for whole scripts */
    bool disables_playback;    /* programs are started, and none is played back from a recording */
    bool sets_hash_seed;       /* also if ValueSettings.hash_seed is 0 */
} ActorSelection;

/* What an event does to a service's connection pool. */
typedef enum : guint8 {
    POOL_ACQUIRE = 1 << 0,
    POOL_RELEASE = 1 << 1,
} PoolUse;

typedef struct ActorDriver ActorDriver;

struct ActorDriver {
    bool (*start)(ActorDriver *driver, const ActorSelection *selection, Trace *trace, GError **error);

    /* Fills *request for ACTOR_READY. */
    ActorState (*get_actor_state)(ActorDriver *driver, int actor, Request *request);

    /* Sends the request that get_actor_state() returned. Later calls of poll_events() fill in the response.
     */
    bool (*send_step)(ActorDriver *driver, int actor, Step *step, GError **error);

    /* Returns once anything has arrived, or at `deadline`. */
    bool (*poll_events)(ActorDriver *driver, gint64 deadline, GError **error);

    /* Called when a step with `is_auxiliary` turns out to use shared data. The run then
     * restarts. May be nullptr. */
    void (*reclassify_step)(ActorDriver *driver, const Step *step);

    /* Called when no actor can continue. Returns true if those that wait outside the server get more time,
     * during which they are ACTOR_COMPUTING. May be nullptr. */
    bool (*extend_outside_waits)(ActorDriver *driver);

    /* Returns the PoolUse bits of the step that the actor has just completed. May be nullptr. */
    unsigned (*get_pool_use)(ActorDriver *driver, int actor);

    /* Ends every statement and transaction, and releases every lock. `error` is nullptr if the run is
     * discarded anyway. */
    bool (*finish)(ActorDriver *driver, GError **error);

    /* Waits for statements that finished runs may still cause; see runner_wait_for_late_work(). May be
     * nullptr. */
    bool (*wait_for_late_work)(ActorDriver *driver, GError **error);

    /* Closes all connections; the next start() opens new ones. */
    void (*disconnect)(ActorDriver *driver);

    /* Implements runner_reset(). May be nullptr. */
    void (*reset)(ActorDriver *driver);
    void (*free)(ActorDriver *driver);

    /* Returns true if the next run may differ from all later ones, so that its trace must be dropped. May be
     * nullptr. */
    bool (*needs_warm_up_run)(ActorDriver *driver);

    gint64
        longest_wait_us; /* the longest wait for the actors that has ended, in any run; the runner sets it */
    gint64
        all_blocked_timeout_us; /* how long to wait, when all actors are blocked, for one to act by itself */
};

/* Returns the `statement_id` that the request's step will have. */
StepId driver_get_statement_id(int actor, const Request *request);

/* Adds the request to the trace as a step, which is returned. `occurrences` counts the steps of each
 * statement since the start of the run. */
Step *driver_add_step(Trace *trace, GHashTable *occurrences, int actor, const Request *request);

/* Returns what a statement does to its transaction and session. */
Control driver_read_control(const char *sql);

/* Returns a statement that fails as `step->injected_sqlstate` requests. The caller owns it. */
[[nodiscard]] char *driver_build_failing_sql(const Step *step);

/* Call it when the server has completed `step`. Clears a FAULT_LOST_COMMIT if the step has not committed.
 * Returns true if the step's fault drops the connection. */
bool driver_resolve_fault(Step *step, TransactionBlock block_after);

/* Returns the statement with the level of --isolation in place of one that it states. The caller owns it. */
[[nodiscard]] char *driver_apply_isolation(const Sandbox *sandbox, const char *sql);
