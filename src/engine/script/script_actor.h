/* One script actor: it iterates over its script, and turns each statement into steps on its connection. */
#pragma once

#include "engine/scheduler/actor_driver.h"

typedef struct {
    ScriptCursor *cursor;
    bool is_in_session_setup;
    int permutation_index;
} ScriptPosition;

/* The caller sets `sandbox` and `index`, and zeroes the rest. */
typedef struct {
    Sandbox *sandbox;
    int index;
    Session *session;
    ConnectionState connection;

    const ActorSelection *selection;
    ScriptPosition position;
    ScriptPosition checkpoint;   /* before the open transaction */
    Isolation chained_isolation; /* its level, if a COMMIT AND CHAIN opened it */
    Statement chained_begin;
    int attempt;
    bool has_retried;
    const Statement *statement; /* the next to send, or nullptr */
    Control control;            /* of that statement */
    bool is_finished;
    Step *step; /* the latest */
    bool is_waiting_for_response;
    bool is_rolling_back; /* after a failure or a fault, which the step already records */
    bool is_sync_pending;
    bool is_in_own_block;          /* pgtangle has sent a BEGIN for a message with several statements */
    bool shares_message_with_next; /* the next statement belongs to the same message */
} ScriptActor;

[[nodiscard]] bool script_actor_connect(ScriptActor *actor, GError **error);
void script_actor_disconnect(ScriptActor *actor);

/* `selection` must stay valid until script_actor_stop(). */
void script_actor_start(ScriptActor *actor, const ActorSelection *selection);
void script_actor_stop(ScriptActor *actor);

/* These two are as in ActorDriver. */
ActorState script_actor_get_state(ScriptActor *actor, Request *request);
[[nodiscard]] bool script_actor_send_step(ScriptActor *actor, Step *step, GError **error);

/* Reads what has arrived for the pending step, without blocking. */
[[nodiscard]] bool script_actor_receive(ScriptActor *actor, GError **error);

/* Returns the Step.identity of a statement of a script. */
guint64 script_actor_get_identity(bool is_in_session_setup, int statement_index);
