/* Sends steps, and tracks each until it is completed. */
#include "engine/scheduler/run_state.h"

constexpr int MAX_STEPS = 10'000;
constexpr guint MAX_EVENTS = 4'000'000;

static const char *find_injected_sqlstate(const RunState *run, const Step *step,
                                          const ConnectionState *connection)
{
    const GArray *failures = run->options->injected_failures;
    bool is_standalone = step == step->first_in_transaction && step->control.kind != CONTROL_BEGIN;

    for (guint i = 0;
         failures && i < failures->len && connection->block != BLOCK_FAILED && step->kind == STEP_STATEMENT;
         i++) {
        const InjectedFailure *failure = &g_array_index(failures, InjectedFailure, i);

        if (failure->step_id == step->id || (failure->transaction_id == step->first_in_transaction->id &&
                                             (step_is_commit(step) || is_standalone)))
            return failure->sqlstate;
    }
    return nullptr;
}

static void set_stop(const PendingStep *pending)
{
    pending->connection->slot->stop_kind = pending->stop.kind;
    pending->connection->slot->stop_occurrence = pending->stop.occurrence;
}

/* A commit that bypasses the scheduler continues the statement's numbering of points. */
static void prepare_slot(const RunState *run, const PendingStep *pending)
{
    ObserverSlot *slot = pending->connection->slot;
    const Step *step = pending->step;

    set_stop(pending);
    slot->is_observed = true;
    if (step->kind == STEP_SYNC && step->bypasses_scheduler)
        return;
    slot->step_number++;
    slot->statement_id = step->statement_id;
    slot->step_id = step->id;
    slot->actor = step->actor;
    slot->step_options = step->bypasses_scheduler || step->is_auxiliary ? STEP_HAS_NO_POINTS
                         : step_is_commit(step)                         ? STEP_PAUSES_AFTER_DEFERRED_WORK
                                                                        : 0;
    if (step->actor == scenario_get_migration_actor(run->sandbox->options.scenario))
        slot->step_options |= STEP_IS_MIGRATION;
}

bool pending_step_send(RunState *run, int actor, const Request *request, GError **error)
{
    if (run->trace->steps->len == MAX_STEPS) {
        g_set_error(error, RUN_ERROR, RUN_ERROR_INCOMPLETE, "a run took more than %d steps", MAX_STEPS);
        return false;
    }

    PendingStep *pending = g_new(PendingStep, 1);
    Step *step = driver_add_step(run->trace, run->occurrences, actor, request);

    step->first_move = run->move_index;
    step->rows_text = run->options->records_details ? g_string_new(nullptr) : nullptr;
    *pending = (PendingStep){.step = step,
                             .connection = request->connection,
                             .stop = run->stops[actor],
                             .move = run->stop_moves[actor],
                             .has_changed = true};
    g_ptr_array_add(run->pending_steps, pending);
    connection_state_start_step(pending->connection, step);
    step->injected_sqlstate = find_injected_sqlstate(run, step, pending->connection);
    fault_injection_begin_step(run, step, pending->connection);
    observation_begin_step(run->observation, pending->connection, step);
    if (!step->bypasses_scheduler)
        event_builder_begin_step(run->builder, step);
    if (pending->connection->slot)
        prepare_slot(run, pending);
    return run->driver->send_step(run->driver, actor, step, error);
}

void pending_step_resume(RunState *run, PendingStep *pending)
{
    bool is_suspended = pending->state != PENDING_WOKEN || pending->wait_type != LOCK_TAG_SAFE_SNAPSHOT;

    if (run->move_index >= 0)
        event_builder_open(run->builder, pending->step->actor);
    if (pending->command == COMMAND_TIME_OUT)
        observation_time_out(run->observation, pending->connection);
    if (!is_suspended && run->move_index >= 0)
        event_builder_add_flags(run->builder, EVENT_IS_OPAQUE);
    run->stops[pending->step->actor] = pending->stop;
    run->stop_moves[pending->step->actor] = pending->move;
    pending->state = PENDING_EXECUTING;
    pending->has_changed = true;
    if (is_suspended) {
        set_stop(pending);
        observer_send_command(pending->connection->slot,
                              pending->command ? pending->command : COMMAND_RESUME);
    }
    pending->command = COMMAND_NONE;
}

static void add_entry(RunState *run, PendingStep *pending, TimelineEntryKind kind)
{
    const Step *step = pending->step;
    const LockWait *wait = kind == ENTRY_WAITING ? step->waits->pdata[step->waits->len - 1] : nullptr;
    TimelineEntry entry = {.step = pending->step,
                           .move = run->move_index,
                           .kind = kind,
                           .is_continuation = pending->has_entry,
                           .blockers = wait ? wait->blockers : 0,
                           .wait = wait,
                           .point = kind == ENTRY_PAUSED ? pending->point : (PausePoint){},
                           .position = observation_get_position(run->observation)};

    g_array_append_val(run->trace->timeline, entry);
    pending->has_entry = true;
    pending->has_changed = false;
}

void pending_steps_record(RunState *run)
{
    for (guint i = 0; i < run->pending_steps->len; i++) {
        PendingStep *pending = run->pending_steps->pdata[i];

        if (pending->has_changed)
            add_entry(run, pending, pending->state == PENDING_WAITING ? ENTRY_WAITING : ENTRY_PAUSED);
    }
}

static bool complete_step(RunState *run, PendingStep *pending, GError **error)
{
    Step *step = pending->step;

    observation_end_step(run->observation, pending->connection);
    step->last_move = run->move_index;
    run->trace->retrying_actors |= step->is_failure_handled ? ACTOR_BIT(step->actor) : 0;
    fault_injection_end_step(run, step, pending->connection);
    connection_state_end_step(pending->connection, step);
    add_entry(run, pending, ENTRY_COMPLETED);
    if (!step->is_auxiliary || step->kind != STEP_STATEMENT || step_is_session_local(step) ||
        !run->driver->reclassify_step)
        return true;
    run->driver->reclassify_step(run->driver, step);
    g_set_error_literal(error, RUN_ERROR, RUN_ERROR_RESTART, "a driver's query used shared data");
    return false;
}

/* Only a stop that was reached belongs to the run's schedule. */
static void record_stop(RunState *run, const PendingStep *pending)
{
    if (pending->move >= 0)
        g_array_index(run->trace->moves, Move, pending->move).stop = pending->stop;
}

static void begin_wait(RunState *run, PendingStep *pending, LockTagType type)
{
    pending->state = PENDING_WAITING;
    pending->wait_type = type;
    pending->rank = ++run->rank_count;
    if (pending->stop.kind == POINT_WAIT)
        record_stop(run, pending);
}

void pending_step_wait(RunState *run, PendingStep *pending, LockTagType type, const int *blocker_pids,
                       int blocker_count)
{
    observation_add_wait(run->observation, pending->connection, type, blocker_pids, blocker_count);
    begin_wait(run, pending, type);
}

void pending_step_wake(RunState *run, PendingStep *pending, SlotCommand command)
{
    pending->state = PENDING_WOKEN;
    pending->command = command;
    pending->point = (PausePoint){.kind = POINT_WAIT};
    pending->has_changed = true;
    event_builder_enable(run->builder, pending->step->actor);
}

static void handle_suspension(RunState *run, PendingStep *pending, SlotState state)
{
    LogPosition position = observation_read_log(run->observation, pending->connection);

    if (state == SLOT_WAITING) {
        pending->has_timeout = position.has_timeout;
        begin_wait(run, pending, LOCK_TAG_TRANSACTION);
    } else if (state == SLOT_POLLING) {
        pending->other_release_count =
            observation_count_other_releases(run->observation, pending->connection);
        pending_step_wait(run, pending, LOCK_TAG_POLLING, nullptr, 0);
    } else {
        pending->state = state == SLOT_PAUSED ? PENDING_PAUSED : PENDING_YIELDED;
        pending->point = position.point;
        pending->rank = ++run->rank_count;
        if (state == SLOT_PAUSED && !position.follows_deferred_work)
            record_stop(run, pending);
        event_builder_discard(run->builder, pending->step->actor);
    }
}

bool pending_steps_process(RunState *run, GError **error)
{
    for (guint i = 0; i < run->pending_steps->len; i++) {
        PendingStep *pending = run->pending_steps->pdata[i];
        SlotState state = pending->connection->slot ? pending->connection->slot->state : SLOT_EXECUTING;

        if (pending->state != PENDING_EXECUTING)
            continue;
        if (pending->step->is_completed) {
            if (!complete_step(run, pending, error))
                return false;
            g_ptr_array_remove_index(run->pending_steps, i--);
        } else if (state == SLOT_LOG_FULL) {
            observation_continue_full_log(run->observation, pending->connection);
        } else if (state != SLOT_EXECUTING) {
            handle_suspension(run, pending, state);
        }
    }
    if (event_builder_get_count(run->builder) <= MAX_EVENTS)
        return true;
    g_set_error(
        error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
        "a run locked or wrote rows more than %u times\nHINT: use fewer rows; a race needs only a few",
        MAX_EVENTS);
    return false;
}
