/* The transaction and session state of one of the actors' server connections. An ActorDriver owns these. */
#pragma once

#include "engine/trace/trace.h"

typedef struct {
    int pid;
    ObserverSlot *slot;           /* nullptr if the server has no module */
    const char *startup_settings; /* as in Step */
    TransactionBlock block;
    Isolation isolation;    /* as declared by the open transaction; else ISOLATION_UNSPECIFIED */
    GPtrArray *steps;       /* of the open transaction */
    int session_lock_count; /* the advisory locks that outlast a transaction, as far as they were observed */
    int suspension_count;   /* the module's notices that the backend is suspended */
    bool commits_with_statement; /* an autocommit statement is sent as written, without a STEP_SYNC */
} ConnectionState;

void connection_state_init(ConnectionState *connection, int pid, ObserverSlot *slot);
void connection_state_clear(ConnectionState *connection);

/* Clears the steps of a finished run. No transaction may be open. */
void connection_state_reset(ConnectionState *connection);

/* Returns true if the notice is the module's, and must not reach the actor. `get_field` is as for
 * step_set_failure(). */
bool connection_state_handle_notice(ConnectionState *connection,
                                    const char *(*get_field)(const void *source, char code),
                                    const void *source);

typedef enum : guint8 {
    DELIVER_PLAIN,
    DELIVER_UNCOMMITTED, /* executed, with the commit left to a Sync */
    DELIVER_IN_BLOCK,    /* after a BEGIN of pgtangle's, as one of several statements in a message */
} Delivery;

/* Returns how to send a statement so that its commit is a separate step. `shares_message_with_next` is true
 * if the next statement belongs to the same message. */
Delivery connection_state_get_delivery(const ConnectionState *connection, Control control,
                                       bool shares_message_with_next);

/* Returns true if the open transaction holds a lock for which others may wait, other than a table's read
 * lock. Only then does the commit of an implicit transaction need a move of its own. Without the module,
 * returns true. */
bool connection_state_holds_locks(const ConnectionState *connection);

/* Returns true if the next query takes the snapshot of the whole open transaction. */
bool connection_state_needs_snapshot(const ConnectionState *connection);

/* Adds a step that is about to be sent to the open transaction. */
void connection_state_start_step(ConnectionState *connection, Step *step);

/* Updates the state after the server's response to `step`. If it ended the transaction, records the outcome
 * in each of the transaction's steps. */
void connection_state_end_step(ConnectionState *connection, Step *step);
