/* Decides which steps of a run get a fault. The drivers inject it. */
#include <postgres_ext.h>

#include "engine/scheduler/run_state.h"

/* Outside a transaction block, the failure of a read's commit would only repeat a disconnect before it. */
static bool has_work_to_commit(const ConnectionState *connection)
{
    for (guint i = 0; i < connection->steps->len; i++) {
        const Step *step = connection->steps->pdata[i];

        if (connection->block == BLOCK_OPEN ? !step_is_session_local(step) : step_may_write(step))
            return true;
    }
    return false;
}

/* Returns the open transaction's step before the one that is being sent. There must be one. */
static const Step *get_previous_step(const ConnectionState *connection)
{
    g_assert(connection->steps->len > 1);
    return connection->steps->pdata[connection->steps->len - 2];
}

/* The commit of a statement that holds no lock, such as pg_notify(), bypasses the scheduler although it has
 * an effect.
 */
static bool is_sent_by_actor(const Step *step, const ConnectionState *connection)
{
    if (step->kind == STEP_SYNC && connection->steps->len > 1)
        step = get_previous_step(connection);
    return step->kind == STEP_STATEMENT && !step->bypasses_scheduler && !step->is_auxiliary;
}

/* After a procedure's last COMMIT, the transaction that is left is empty, and cannot fail. */
static bool follows_final_commit(const Step *step, const ConnectionState *connection)
{
    return step->bypasses_scheduler && get_previous_step(connection)->commit_count > 0;
}

/* A procedure can commit inside its step, and so does a statement such as NOTIFY, whose commit is no separate
 * step. */
static bool can_commit_inside(const Step *step, const ConnectionState *connection)
{
    return is_sent_by_actor(step, connection) && step->kind == STEP_STATEMENT &&
           connection->block == BLOCK_NONE &&
           (step->control.kind == CONTROL_NONE || step->control.kind == CONTROL_SESSION);
}

/* The result depends only on the actor's own steps so far, so equivalent schedules get the same faults. */
static unsigned get_applicable_faults(const Step *step, const ConnectionState *connection)
{
    unsigned kinds = 0;

    if (!is_sent_by_actor(step, connection))
        return 0;
    if (step->kind == STEP_STATEMENT)
        kinds |= FAULT_BIT(FAULT_DISCONNECT);
    if (step_is_commit(step) && connection->block != BLOCK_FAILED && has_work_to_commit(connection))
        kinds |= FAULT_BIT(FAULT_LOST_COMMIT) |
                 (follows_final_commit(step, connection) ? 0 : FAULT_BIT(FAULT_ROLLBACK));
    if (can_commit_inside(step, connection))
        kinds |= FAULT_BIT(FAULT_LOST_COMMIT);
    return kinds;
}

static bool is_halt_requested(const RunState *run, const Step *step)
{
    const GArray *failures = run->options->injected_failures;

    for (guint i = 0; failures && i < failures->len; i++) {
        if (g_array_index(failures, InjectedFailure, i).halting_step_id == step->id)
            return true;
    }
    return false;
}

static const char *get_disconnect_field(const void *, char code)
{
    return code == PG_DIAG_SQLSTATE          ? "08006"
           : code == PG_DIAG_MESSAGE_PRIMARY ? "the connection drops before this statement"
                                             : nullptr;
}

static Fault make_fault(const Step *step, FaultKind kind)
{
    return (Fault){kind, step->actor, step->number, .commit_number = 0};
}

/* Returns the number of the commit inside `step` that must fail, or 0. The server module injects that fault.
 */
static guint32 find_failing_commit(const RunState *run, const Step *step, const ConnectionState *connection)
{
    const FaultSet *set = &run->options->faults;

    for (int i = 0; i < set->count && can_commit_inside(step, connection); i++) {
        Fault fault = set->faults[i];

        if (fault.actor == step->actor && fault.step_number == step->number && fault.commit_number > 0)
            return fault.commit_number;
    }
    return 0;
}

void fault_injection_begin_step(RunState *run, Step *step, const ConnectionState *connection)
{
    unsigned kinds = get_applicable_faults(step, connection);

    run->step_counts[step->actor] += !step->is_auxiliary && step->kind != STEP_START;
    step->number = run->step_counts[step->actor];
    step->possible_faults = (kinds | (can_commit_inside(step, connection) ? FAULT_BIT(FAULT_ROLLBACK) : 0)) &
                            run->sandbox->options.scenario->fault_kinds;
    if (connection->slot)
        connection->slot->commits_until_failure = find_failing_commit(run, step, connection);
    for (FaultKind kind = FAULT_ROLLBACK; kind < FAULT_KIND_COUNT && !step->fault; kind++) {
        if (kinds & FAULT_BIT(kind) && fault_set_contains(&run->options->faults, make_fault(step, kind)))
            step->fault = kind;
    }
    if (is_halt_requested(run, step)) {
        step->fault = FAULT_DISCONNECT;
        run->halted_actors |= ACTOR_BIT(step->actor);
    }
    if (step->fault == FAULT_ROLLBACK)
        step->injected_sqlstate = "40001";
    if (step->fault == FAULT_DISCONNECT)
        step_set_failure(step, get_disconnect_field, nullptr);
}

void fault_injection_end_step(RunState *run, Step *step, const ConnectionState *connection)
{
    Fault fault = make_fault(step, step->fault);

    if (!step->fault && connection->slot && connection->slot->commits_until_failure == 0) {
        fault.commit_number = find_failing_commit(run, step, connection);
        fault.kind = step->fault = fault.commit_number > 0 ? FAULT_ROLLBACK : FAULT_NONE;
    }
    if (connection->slot)
        connection->slot->commits_until_failure = 0;
    if (!step->fault)
        return;
    fault_set_add(&run->trace->faults, fault);
    run->trace->faulted_actors |= ACTOR_BIT(step->actor);
}
