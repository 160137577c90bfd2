#include "engine/scheduler/runner.h"

#include "engine/scheduler/invariants.h"
#include "engine/scheduler/relation_names.h"
#include "engine/scheduler/run_memory.h"
#include "engine/scheduler/run_state.h"
#include "engine/scheduler/spin_detection.h"
#include "engine/scheduler/waits.h"
#include "engine/trace/long_steps.h"

struct Runner {
    Sandbox *sandbox;
    ActorDriver *driver;
    GPtrArray *invariants;
    Tracking tracking;
    int control_pid; /* of the control connection that has prepared the query for waits */
    bool has_run;
    bool has_failed;
};

G_DEFINE_QUARK(pgtangle_run_error, run_error)

Runner *runner_new(Sandbox *sandbox, ActorDriver *driver)
{
    return g_memdup2(
        &(Runner){.sandbox = sandbox, .driver = driver, .invariants = invariants_get_sql(sandbox)},
        sizeof(Runner));
}

void runner_free(Runner *runner)
{
    runner->driver->free(runner->driver);
    g_ptr_array_unref(runner->invariants);
    g_free(runner);
}

Sandbox *runner_get_sandbox(const Runner *runner)
{
    return runner->sandbox;
}

bool runner_is_usable(const Runner *runner)
{
    const Session *control = runner->sandbox->control;

    return !runner->has_failed && control && !session_is_busy(control);
}

void runner_reset(Runner *runner)
{
    g_assert(runner_is_usable(runner) && runner->driver->reset);
    runner->driver->reset(runner->driver);
    g_ptr_array_unref(runner->invariants);
    *runner = (Runner){runner->sandbox, runner->driver, .invariants = invariants_get_sql(runner->sandbox)};
}

void runner_disconnect(Runner *runner)
{
    runner->driver->disconnect(runner->driver);
}

/* A backend's caches decide which weak table locks it requests, and so which events it has. Runs that track
 * such locks therefore need new connections. */
static void expire_connections(const Runner *runner)
{
    if (memcmp(&runner->tracking.relations, &(RelationSet){}, sizeof(RelationSet)) != 0)
        runner->sandbox->generation++;
}

void runner_set_tracking(Runner *runner, const Tracking *tracking)
{
    runner->tracking = *tracking;
    expire_connections(runner);
}

static PendingStep *find_paused_step(const RunState *run, int actor)
{
    for (guint i = 0; i < run->pending_steps->len; i++) {
        PendingStep *pending = run->pending_steps->pdata[i];

        if (pending->step->actor == actor &&
            (pending->state == PENDING_PAUSED || pending->state == PENDING_WOKEN))
            return pending;
    }
    return nullptr;
}

static ActorSet get_pending_actors(const RunState *run)
{
    ActorSet actors = 0;

    for (guint i = 0; i < run->pending_steps->len; i++)
        actors |= ACTOR_BIT(((const PendingStep *)run->pending_steps->pdata[i])->step->actor);
    return actors;
}

static void find_enabled_actors(RunState *run, SchedulingPoint *point)
{
    bool has_programs = scenario_has_programs(run->sandbox->options.scenario);
    ActorSet spinning = 0;

    point->trace = run->trace;
    point->enabled = point->paused = 0;
    for (int actor = 0; actor < run->actor_count; actor++) {
        Request *request = &point->requests[actor];

        *request = (Request){};
        if (find_paused_step(run, actor)) {
            point->paused |= ACTOR_BIT(actor);
        } else if (run->driver->get_actor_state(run->driver, actor, request) == ACTOR_READY) {
            point->enabled |= ACTOR_BIT(actor);
            spinning |= has_programs && actor_is_spinning(run->trace, actor, request) ? ACTOR_BIT(actor) : 0;
        }
        point->permutation_indexes[actor] = request->permutation_index;
    }
    point->enabled = (point->enabled & ~run->halted_actors) | point->paused;
    if (spinning && point->enabled & ~spinning) {
        point->enabled &= ~spinning;
        run->trace->coverage_gaps |= GAP_POLLING;
    }
    if (run->options->defers_retries && point->enabled) {
        ActorSet others = point->enabled & ~run->trace->retrying_actors;

        if (!others && run->pending_steps->len == 0)
            event_builder_end_sequence(run->builder);
        point->enabled = others ? others : ACTOR_BIT(g_bit_nth_lsf(point->enabled, -1));
    }
}

/* When every actor waits, a timeout or a program's own action may still release one. */
static bool wait_for_scheduling_point(RunState *run, SchedulingPoint *point, GError **error)
{
    gint64 all_blocked_deadline = 0;

    while (run_wait_until_quiescent(run, error)) {
        find_enabled_actors(run, point);
        if (point->enabled)
            return true;
        if ((run->pending_steps->len > 0 && run_end_stalled_wait(run)) ||
            (run->driver->extend_outside_waits && run->driver->extend_outside_waits(run->driver)))
            continue;
        if (run->pending_steps->len == 0)
            return true;
        all_blocked_deadline = all_blocked_deadline
                                   ? all_blocked_deadline
                                   : g_get_monotonic_time() + run->driver->all_blocked_timeout_us;
        if (g_get_monotonic_time() >= all_blocked_deadline)
            return true;
        if (!run->driver->poll_events(run->driver, all_blocked_deadline, error))
            return false;
    }
    return false;
}

static bool execute_move(RunState *run, const SchedulingPoint *point, GError **error)
{
    Move move = run->options->choose(run->options->context, point);
    PendingStep *paused = find_paused_step(run, move.actor);

    g_assert(point->enabled & ACTOR_BIT(move.actor));
    observation_set_move(run->observation, ++run->move_index);
    g_array_append_vals(run->trace->moves, &(Move){.actor = move.actor}, 1);
    run->variant = move.variant;
    run->stops[move.actor] = move.stop;
    run->stop_moves[move.actor] = run->move_index;
    if (paused) {
        paused->stop = move.stop;
        paused->move = run->move_index;
        pending_step_resume(run, paused);
        return true;
    }
    event_builder_open(run->builder, move.actor);
    return pending_step_send(run, move.actor, &point->requests[move.actor], error);
}

static void find_unfinished_actors(RunState *run)
{
    Trace *trace = run->trace;
    ActorSet failed_actors = 0;
    Request ignored;

    for (int actor = 0; actor < run->actor_count; actor++)
        trace->stuck_actors |=
            run->driver->get_actor_state(run->driver, actor, &ignored) == ACTOR_DONE ? 0 : ACTOR_BIT(actor);
    trace->stuck_actors &= ~run->halted_actors;
    /* A failure skips the rest of its message, which may contain the COMMIT. */
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        failed_actors |= step_has_failed(step) ? ACTOR_BIT(step->actor) : 0;
        if (!step->is_committed && !step->is_aborted &&
            !((trace->stuck_actors | failed_actors) & ACTOR_BIT(step->actor)))
            trace->actors_in_transaction |= ACTOR_BIT(step->actor);
    }
}

static bool execute_moves(RunState *run, GError **error)
{
    SchedulingPoint point;
    ActorSet disabled = 0; /* for another reason than a wait in the server */

    if (!run->driver->start(run->driver, &run->options->selection, run->trace, error))
        return false;
    for (;;) {
        if (!wait_for_scheduling_point(run, &point, error))
            return false;
        pending_steps_record(run);
        for (int actor = -1; (actor = g_bit_nth_lsf(disabled & point.enabled, actor)) >= 0;)
            event_builder_enable(run->builder, actor);
        disabled = ~(point.enabled | get_pending_actors(run)) | (point.paused & ~point.enabled);
        if (!point.enabled)
            break;
        if (!execute_move(run, &point, error))
            return false;
    }
    find_unfinished_actors(run);
    return true;
}

static bool check_invariants(const Runner *runner, RunState *run, GError **error)
{
    if (runner->invariants->len == 0)
        return true;

    ObserverSlot *slot = run_memory_observe_control(run->sandbox);
    bool is_checked = invariants_check(run->sandbox, runner->invariants, run->trace, error);

    if (slot)
        observer_detach(slot);
    if (slot && is_checked)
        observation_read_invariant_log(run->observation, slot);
    return is_checked;
}

static bool needs_relation_names(const RunState *run)
{
    for (guint i = 0; i < run->trace->steps->len; i++) {
        if (((const Step *)run->trace->steps->pdata[i])->is_deadlock_victim)
            return true;
    }
    return run->options->records_details;
}

static bool restore_sandbox(const Runner *runner, RunState *run, GError **error)
{
    bool needs_names = needs_relation_names(run);
    bool is_catalog_changed = false;

    if (needs_names && !relation_names_complete(run->sandbox, run->trace, error))
        return false;
    run->trace->first_new_oid = observer_get_memory(run->sandbox->observer)->first_new_oid;
    run->trace->diff = sandbox_restore(run->sandbox, &is_catalog_changed, error);
    /* Restoring a changed catalog empties the backends' caches too, at a third of the cost of new
     * connections. */
    if (!is_catalog_changed || scenario_get_migration_actor(run->sandbox->options.scenario) < 0 ||
        runner->tracking.has_persistent_caches)
        expire_connections(runner);
    return run->trace->diff &&
           (!needs_names || !is_catalog_changed || relation_names_complete(run->sandbox, run->trace, error));
}

static bool requests_restart(const GError *error)
{
    return g_error_matches(error, RUN_ERROR, RUN_ERROR_RESTART) ||
           g_error_matches(error, RUN_ERROR, RUN_ERROR_RESCHEDULE);
}

static bool is_recoverable(const GError *error)
{
    return requests_restart(error) || g_error_matches(error, RUN_ERROR, RUN_ERROR_REPEAT_SEARCH);
}

static void finish_events(const Runner *runner, RunState *run)
{
    Trace *trace = run->trace;

    trace->events = event_builder_finish(run->builder);
    trace->required_tracking.shared_locks = runner->tracking.shared_locks;
    if (run->options->events->coalesces_events)
        long_steps_coalesce_events(trace->events, &trace->required_tracking.shared_locks);
}

static bool complete_run(const Runner *runner, RunState *run, GError **error)
{
    g_autoptr(GError) run_error = nullptr;
    bool is_executed = execute_moves(run, &run_error);

    run_memory_end(run->sandbox, &run->trace->required_tracking);
    if (!is_executed && !is_recoverable(run_error)) {
        g_propagate_error(error, g_steal_pointer(&run_error));
        return false;
    }
    if (!run->driver->finish(run->driver, is_executed ? &run_error : nullptr) && !is_recoverable(run_error)) {
        g_propagate_error(error, g_steal_pointer(&run_error));
        return false;
    }
    if (!run_error && !check_invariants(runner, run, error))
        return false;
    if (trace_has_effect(run->trace, EFFECT_USES_RANDOM))
        run->trace->random_uses =
            trace_adopt(run->trace, g_memdup2(&observer_get_memory(run->sandbox->observer)->random_uses,
                                              sizeof(RandomUses)));
    /* Both this and the restore need much memory after a long statement. */
    g_clear_pointer(&run->observation, observation_free);
    if (!run_error && run->options->events)
        finish_events(runner, run);
    if (!restore_sandbox(runner, run, error))
        return false;
    if (run_error)
        g_propagate_error(error, g_steal_pointer(&run_error));
    return is_executed && !*error;
}

static Trace *run_once(Runner *runner, const RunOptions *options, GError **error)
{
    Sandbox *sandbox = runner->sandbox;
    int control_pid = PQbackendPID(sandbox->control->connection);

    if ((runner->control_pid != control_pid && !waits_prepare(sandbox->control->connection, error)) ||
        !run_memory_begin(sandbox, options, &runner->tracking, error))
        return nullptr;
    runner->control_pid = control_pid;

    g_autoptr(Trace) trace = trace_new();
    EventBuilder *builder =
        event_builder_new(options->events ? *options->events : (EventOptions){}, &runner->tracking);
    RunState run = {.sandbox = sandbox,
                    .driver = runner->driver,
                    .options = options,
                    .trace = trace,
                    .builder = builder,
                    .observation = observation_new(trace, builder, sandbox, options->records_details),
                    .actor_count = (int)sandbox->options.scenario->actors->len,
                    .pending_steps = g_ptr_array_new_with_free_func(g_free),
                    .occurrences = g_hash_table_new(nullptr, nullptr),
                    .move_index = -1};

    trace->has_details = options->records_details;
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        run.stop_moves[actor] = -1;

    bool is_complete = complete_run(runner, &run, error);

    trace->required_tracking.has_connection_pool = trace->coverage_gaps & GAP_INFERRED_REQUEST;
    g_clear_pointer(&run.observation, observation_free);
    event_builder_free(builder);
    g_ptr_array_unref(run.pending_steps);
    g_hash_table_unref(run.occurrences);
    return is_complete ? g_steal_pointer(&trace) : nullptr;
}

static Move choose_first_actor(void *, const SchedulingPoint *point)
{
    return (Move){.actor = g_bit_nth_lsf(point->enabled, -1)};
}

/* A run that restarts repeats the moves chosen so far, so that the caller is asked for each move only once.
 */
typedef struct {
    const RunOptions *options;
    GArray *moves;
} ChosenMoves;

static Move choose_move_once(void *context, const SchedulingPoint *point)
{
    ChosenMoves *chosen = context;
    guint index = point->trace->moves->len;

    if (index == chosen->moves->len)
        g_array_append_vals(chosen->moves, (Move[]){chosen->options->choose(chosen->options->context, point)},
                            1);

    Move move = g_array_index(chosen->moves, Move, index);

    return point->enabled & ACTOR_BIT(move.actor) ? move : choose_first_actor(nullptr, point);
}

static Trace *run_with_restarts(Runner *runner, RunOptions options, GError **error)
{
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(Move));
    g_autoptr(GError) run_error = nullptr;
    RunOptions original_options = options;
    Trace *trace = nullptr;

    options.choose = choose_move_once;
    options.context = &(ChosenMoves){&original_options, moves};
    options.selection.disables_playback |= options.records_details;
    options.selection.sets_hash_seed |= options.records_details;
    do {
        if (g_error_matches(run_error, RUN_ERROR, RUN_ERROR_RESCHEDULE))
            g_array_set_size(moves, 0);
        g_clear_error(&run_error);
        trace = run_once(runner, &options, &run_error);
    } while (requests_restart(run_error));
    runner->has_failed |= !trace && !is_recoverable(run_error);
    if (run_error)
        g_propagate_error(error, g_steal_pointer(&run_error));
    return trace;
}

/* The first run of a search has the same order as its warm-up run. */
static void compare_with_warm_up(Trace *trace, const Trace *warm_up)
{
    for (guint i = 0; i < warm_up->steps->len; i++) {
        const Step *step = warm_up->steps->pdata[i];

        if (step->effects & EFFECT_ATTEMPTS_WRITE && !trace_has_statement(trace, step->statement_id))
            trace->coverage_gaps |= GAP_WARM_UP;
    }
}

Trace *runner_run(Runner *runner, const RunOptions *options, GError **error)
{
    g_autoptr(Trace) warm_up = nullptr;

    if (runner->driver->needs_warm_up_run && runner->driver->needs_warm_up_run(runner->driver)) {
        warm_up = run_with_restarts(
            runner, (RunOptions){.selection.is_serial = true, .choose = choose_first_actor}, error);
        if (!warm_up)
            return nullptr;
    }

    Trace *trace = run_with_restarts(runner, *options, error);

    if (trace && warm_up && !runner->has_run)
        compare_with_warm_up(trace, warm_up);
    runner->has_run = true;
    return trace;
}

bool runner_wait_for_late_work(Runner *runner, GError **error)
{
    g_autoptr(GError) wait_error = nullptr;

    if (!runner->driver->wait_for_late_work ||
        runner->driver->wait_for_late_work(runner->driver, &wait_error))
        return true;
    runner->has_failed |= !is_recoverable(wait_error);
    g_propagate_error(error, g_steal_pointer(&wait_error));
    return false;
}
