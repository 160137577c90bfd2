#include "engine/scheduler/connection_state.h"

#include <postgres_ext.h>

/* The server's XactIsoLevel from which a transaction has one snapshot. */
constexpr int XACT_REPEATABLE_READ = 2;

void connection_state_init(ConnectionState *connection, int pid, ObserverSlot *slot)
{
    *connection = (ConnectionState){.pid = pid, .slot = slot, .steps = g_ptr_array_new()};
}

void connection_state_clear(ConnectionState *connection)
{
    g_clear_pointer(&connection->steps, g_ptr_array_unref);
}

void connection_state_reset(ConnectionState *connection)
{
    g_ptr_array_set_size(connection->steps, 0);
    connection->session_lock_count = 0;
    connection->block = BLOCK_NONE;
}

bool connection_state_handle_notice(ConnectionState *connection,
                                    const char *(*get_field)(const void *source, char code),
                                    const void *source)
{
    bool is_suspension = g_strcmp0(get_field(source, PG_DIAG_SQLSTATE), OBSERVER_NOTICE_SQLSTATE) == 0 &&
                         g_strcmp0(get_field(source, PG_DIAG_SEVERITY_NONLOCALIZED), "LOG") == 0;

    connection->suspension_count += is_suspension;
    return is_suspension;
}

Delivery connection_state_get_delivery(const ConnectionState *connection, Control control,
                                       bool shares_message_with_next)
{
    if (connection->block != BLOCK_NONE || control.kind == CONTROL_BEGIN || control.kind == CONTROL_COMMIT ||
        control.kind == CONTROL_ROLLBACK)
        return DELIVER_PLAIN;
    if (connection->commits_with_statement && !shares_message_with_next)
        return DELIVER_PLAIN;
    return shares_message_with_next       ? DELIVER_IN_BLOCK
           : control.kind == CONTROL_NONE ? DELIVER_UNCOMMITTED
                                          : DELIVER_PLAIN;
}

bool connection_state_holds_locks(const ConnectionState *connection)
{
    return !connection->slot || connection->slot->holds_locks;
}

bool connection_state_needs_snapshot(const ConnectionState *connection)
{
    return connection->block == BLOCK_OPEN && connection->slot && !connection->slot->has_snapshot &&
           connection->slot->isolation >= XACT_REPEATABLE_READ;
}

void connection_state_start_step(ConnectionState *connection, Step *step)
{
    step->startup_settings = connection->startup_settings;
    const Step *previous =
        connection->steps->len > 0 ? connection->steps->pdata[connection->steps->len - 1] : nullptr;

    if (connection->block == BLOCK_NONE)
        connection->isolation = ISOLATION_UNSPECIFIED;
    if (step->control.isolation && !step->control.sets_default_isolation)
        connection->isolation = step->control.isolation;
    g_ptr_array_add(connection->steps, step);
    /* Another run may lack a client driver's own steps, so they do not identify a transaction. */
    step->first_in_transaction =
        previous && !previous->first_in_transaction->is_auxiliary ? previous->first_in_transaction : step;
}

static void end_transaction(ConnectionState *connection, bool is_commit, int move)
{
    bool discards_results = false;

    for (guint i = 0; !is_commit && i < connection->steps->len; i++) {
        const Step *step = connection->steps->pdata[i];

        discards_results |=
            step_has_failed(step) || step->effects & (EFFECT_ATTEMPTS_WRITE | EFFECT_CHANGES_CATALOG);
    }
    for (guint i = 0; i < connection->steps->len; i++) {
        Step *step = connection->steps->pdata[i];

        step->are_results_discarded = discards_results;
        step->is_committed = is_commit;
        step->is_aborted = !is_commit;
        step->transaction_end_move = move;
    }
    g_ptr_array_set_size(connection->steps, 0);
}

/* Earlier failures were marked by the ROLLBACK TO that followed them. */
static void mark_failures_recovered(ConnectionState *connection)
{
    for (guint i = connection->steps->len - 1; i-- > 0;) {
        Step *step = connection->steps->pdata[i];

        if (step->control.kind == CONTROL_ROLLBACK_TO && !step_has_failed(step))
            return;
        step->is_failure_handled |= step_has_failed(step);
    }
}

void connection_state_end_step(ConnectionState *connection, Step *step)
{
    ControlKind kind = step->control.kind;
    bool has_failed = step_has_failed(step);
    bool is_rollback = kind == CONTROL_ROLLBACK || step->kind == STEP_DISCONNECT || step->injected_sqlstate;

    if (kind == CONTROL_ROLLBACK_TO && !has_failed)
        mark_failures_recovered(connection);
    if (step->block_after == BLOCK_NONE ||
        (!has_failed && (kind == CONTROL_COMMIT || kind == CONTROL_ROLLBACK)))
        end_transaction(connection, !has_failed && !is_rollback && connection->block != BLOCK_FAILED,
                        step->last_move);
    connection->block = step->block_after;
}
