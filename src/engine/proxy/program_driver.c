/* The ActorDriver for programs: each actor is a process, and its steps are the requests of its connections.
 * It passes the scenario's SQL actors on to a script driver. */
#include "base/hash.h"
#include "base/text.h"
#include "engine/proxy/actor_clients.h"
#include "engine/proxy/dispatch.h"
#include "engine/proxy/driver_queries.h"
#include "engine/proxy/idle_detector.h"
#include "engine/proxy/long_transaction.h"
#include "engine/proxy/outside_wait.h"
#include "engine/proxy/playback.h"
#include "engine/proxy/service.h"
#include "engine/proxy/warm_start.h"
#include "engine/scheduler/runner.h"
#include "engine/script/script_driver.h"
#include "engine/trace/step_origins.h"

/* How long to wait when all actors are blocked, since a program may have a timeout of its own. */
constexpr gint64 STUCK_TIMEOUT_US = G_USEC_PER_SEC;

/* How long the programs may go unserved while a SQL actor executes. */
constexpr gint64 SCRIPT_POLL_INTERVAL_US = 1'000;

typedef struct {
    bool is_excluded;
    Process *process; /* nullptr until it is started, and during playback */
    ConnectionState
        start_connection;          /* placeholder connection for the STEP_START of a request to a service */
    ClientConnection *last_client; /* the connection of its latest step */
    int grouped_step_move_count;   /* the number of moves when a step that is scheduled together with the next
                                      one was sent; else G_MININT */
    IdleDetector idle_detector;
} ProgramActor;

typedef struct {
    ActorDriver base;
    Sandbox *sandbox;
    int actor_count;
    ActorDriver *script_driver;
    ActorSet script_actors;
    Proxy *proxy;
    Service service;
    Dispatch *dispatch; /* nullptr without a service */
    Playback playback;
    OutsideWaits *outside_waits;
    WarmStarts *warm_starts;
    bool starts_cold; /* this run uses no process snapshot */
    bool is_warm_up_run;
    bool has_finished_run;
    bool tracks_pool_use;
    int revision; /* see Tracking.driver_revision */
    int run_count;
    int hash_seed;                    /* of the recordings and snapshots */
    int sandbox_generation;           /* in which the idle server connections were opened */
    ActorSet multi_connection_actors; /* actors that have had several connections at once */
    Trace *trace;
    ProgramActor actors[MAX_ACTORS];
    gint64 next_poll_time;
} ProgramDriver;

static void stop_actor(ProgramDriver *driver, int actor)
{
    proxy_remove_clients(driver->proxy, actor, true);
    proxy_stop_process(driver->proxy, &driver->actors[actor].process);
    connection_state_clear(&driver->actors[actor].start_connection);
}

static void disconnect_all(ActorDriver *base)
{
    ProgramDriver *driver = (ProgramDriver *)base;

    driver->script_driver->disconnect(driver->script_driver);
    if (!driver->proxy)
        return;
    for (int actor = 0; actor < driver->actor_count; actor++)
        stop_actor(driver, actor);
    service_stop(&driver->service, driver->proxy);
    server_pool_close_idle(proxy_get_pool(driver->proxy));
}

/* A service initializes lazily during its first requests, so that run differs from all later ones. */
static bool needs_warm_up_run(ActorDriver *base)
{
    const ProgramDriver *driver = (const ProgramDriver *)base;

    return driver->service.flags->service && !driver->service.process;
}

static bool start_process(ProgramDriver *driver, int actor, GError **error)
{
    const ScenarioActor *definition = driver->sandbox->options.scenario->actors->pdata[actor];

    return (driver->actors[actor].process = warm_starts_start_process(
                driver->warm_starts, actor, definition->command, driver->starts_cold, error));
}

static bool open_proxy(ProgramDriver *driver, GError **error)
{
    Sandbox *sandbox = driver->sandbox;

    if (!driver->proxy)
        driver->proxy = proxy_new((ServerPool){&sandbox->options, .sandbox = sandbox}, error);
    if (!driver->proxy)
        return false;
    driver->warm_starts = warm_starts_new(driver->proxy);
    if (driver->service.flags->service || driver->service.flags->no_recordings)
        warm_starts_disable(driver->warm_starts);
    else
        playback_init(&driver->playback, driver->proxy, driver->actor_count);
    if (driver->service.flags->service)
        driver->dispatch = dispatch_new(driver->proxy, driver->service.background);
    return true;
}

/* Fails with RUN_ERROR_REPEAT_SEARCH if earlier runs may have missed late work: statements that a request to
 * the service causes after its run. */
static bool check_late_work(const ProgramDriver *driver, int old_revision, GError **error)
{
    if (!driver->has_finished_run || background_get_revision(driver->service.background) == old_revision)
        return true;
    g_set_error_literal(error, RUN_ERROR, RUN_ERROR_REPEAT_SEARCH,
                        "a request to the service has continued after its run");
    return false;
}

static bool wait_for_late_work(ActorDriver *base, GError **error)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    int revision = background_get_revision(driver->service.background);

    return service_end_search(&driver->service, driver->proxy, error) &&
           check_late_work(driver, revision, error);
}

/* A run that is shown to the user must be repeatable, so it has `sets_hash_seed`. */
static void select_hash_seed(ProgramDriver *driver, const ActorSelection *selection)
{
    int seed = driver->sandbox->options.values.hash_seed;

    proxy_set_hash_seed(driver->proxy, seed > 0 || selection->sets_hash_seed ? seed : RANDOM_HASH_SEED);
    if (seed == driver->hash_seed || selection->disables_playback)
        return;
    driver->hash_seed = seed;
    playback_discard_recordings(&driver->playback);
    warm_starts_discard_snapshots(driver->warm_starts);
}

static bool start_programs(ActorDriver *base, const ActorSelection *selection, Trace *trace, GError **error)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    int background_revision = background_get_revision(driver->service.background);

    driver->is_warm_up_run = needs_warm_up_run(base);
    if ((!driver->warm_starts && !open_proxy(driver, error)) ||
        (driver->dispatch && !service_begin_run(&driver->service, driver->proxy, trace, error)))
        return false;
    if (driver->sandbox_generation != driver->sandbox->generation)
        server_pool_close_idle(proxy_get_pool(driver->proxy));
    driver->sandbox_generation = driver->sandbox->generation;
    driver->trace = trace;
    driver->run_count++;
    driver->starts_cold = selection->disables_playback;
    driver->next_poll_time = 0;
    select_hash_seed(driver, selection);
    outside_waits_begin_run(driver->outside_waits, trace);
    playback_begin_run(&driver->playback, selection, trace);
    base->all_blocked_timeout_us = playback_plays_all_actors(&driver->playback) ? 0 : STUCK_TIMEOUT_US;
    if (driver->dispatch)
        dispatch_begin_run(driver->dispatch, trace);
    for (int actor = 0; actor < driver->actor_count; actor++) {
        ProgramActor *program = &driver->actors[actor];

        *program = (ProgramActor){.is_excluded = selection->excluded_actors & ACTOR_BIT(actor),
                                  .grouped_step_move_count = G_MININT};
        connection_state_init(&program->start_connection, -1, nullptr);
        if (!program->is_excluded && !driver->dispatch &&
            !(driver->playback.played_actors & ACTOR_BIT(actor)) && !start_process(driver, actor, error))
            return false;
    }
    return check_late_work(driver, background_revision, error);
}

static bool start_run(ActorDriver *base, const ActorSelection *selection, Trace *trace, GError **error)
{
    const ProgramDriver *driver = (const ProgramDriver *)base;
    ActorSelection program_selection = *selection;

    program_selection.excluded_actors |= driver->script_actors;
    return start_programs(base, &program_selection, trace, error) &&
           driver->script_driver->start(driver->script_driver, selection, trace, error);
}

static ActorClients summarize_clients(const ProgramDriver *driver, int actor)
{
    return actor_clients_summarize(driver->proxy, actor, driver->actors[actor].last_client);
}

/* Returns true if the actor may still send a request on another connection. In the first run it is not yet
 * known which actors have several. */
static bool needs_idle_detection(const ProgramDriver *driver, int actor, const ActorClients *summary)
{
    const ProgramActor *program = &driver->actors[actor];

    return program->process &&
           (driver->multi_connection_actors & ACTOR_BIT(actor) || driver->run_count == 1) &&
           summary->session_count > 0 && (summary->next_client || summary->has_active_step) &&
           !idle_detector_is_idle(&program->idle_detector, proxy_get_listener(driver->proxy, actor));
}

static bool is_continuation(const ProgramDriver *driver, int actor)
{
    return driver->actors[actor].grouped_step_move_count == (int)driver->trace->moves->len;
}

/* Returns true if the actor runs by itself, and has no request outstanding. Dispatch tracks the actors that
 * only call the service. */
static bool is_actor_idle(const ProgramDriver *driver, int actor, const ActorClients *summary)
{
    const Process *process = driver->actors[actor].process;

    return process && !process->has_exited && !summary->next_client && !summary->has_step &&
           (!driver->dispatch || summary->session_count > 0);
}

static ProgramStates get_program_states(const ProgramDriver *driver)
{
    ProgramStates states = {.is_move_complete = true};

    for (int actor = 0; actor < driver->actor_count; actor++) {
        const ProgramActor *program = &driver->actors[actor];
        ActorClients summary = summarize_clients(driver, actor);
        Request request = {};

        if (summary.next_client)
            client_get_request(summary.next_client, &request);
        states.idle_processes[actor] = is_actor_idle(driver, actor, &summary) ? program->process : nullptr;
        states.unfinished_actors |= program->process && !program->process->has_exited ? ACTOR_BIT(actor) : 0;
        states.is_move_complete &= !request.bypasses_scheduler && !summary.has_internal_work &&
                                   !(summary.next_client && is_continuation(driver, actor));
        states.last_activity_time =
            MAX(states.last_activity_time, proxy_get_listener(driver->proxy, actor)->last_activity_time);
    }
    return states;
}

static bool extend_outside_waits(ActorDriver *base)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    ProgramStates states = get_program_states(driver);

    driver->next_poll_time = 0;
    return outside_waits_extend(driver->outside_waits, &states);
}

static unsigned get_pool_use(ActorDriver *base, int actor)
{
    const ProgramDriver *driver = (const ProgramDriver *)base;

    return driver->tracks_pool_use ? dispatch_get_pool_use(driver->dispatch, actor) : 0;
}

static ActorState get_actor_state(ActorDriver *base, int actor, Request *request)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    ProgramActor *program = &driver->actors[actor];

    if (driver->script_actors & ACTOR_BIT(actor))
        return driver->script_driver->get_actor_state(driver->script_driver, actor, request);
    if (program->is_excluded)
        return ACTOR_DONE;
    if (!program->process && driver->dispatch) {
        *request = (Request){.kind = STEP_START, .connection = &program->start_connection, .sql = ""};
        return ACTOR_READY;
    }

    ActorClients summary = summarize_clients(driver, actor);

    if (summary.has_internal_work || needs_idle_detection(driver, actor, &summary) ||
        playback_has_due_event(&driver->playback, actor) ||
        (driver->dispatch && dispatch_is_request_active(driver->dispatch, actor)))
        return ACTOR_COMPUTING;
    if (summary.next_client) {
        client_get_request(summary.next_client, request);
        request->is_continuation = is_continuation(driver, actor);
        return ACTOR_READY;
    }
    if (summary.has_active_step || outside_waits_is_waiting(driver->outside_waits, actor) ||
        (driver->dispatch && dispatch_is_request_blocked(driver->dispatch, actor)))
        return ACTOR_BUSY;
    return summary.session_count == 0 &&
                   (program->process ? program->process->has_exited
                                     : playback_get_result(&driver->playback, actor) != nullptr)
               ? ACTOR_DONE
               : ACTOR_COMPUTING;
}

static bool start_service_request(ProgramDriver *driver, int actor, Step *step, GError **error)
{
    step->is_completed = true;
    if (!start_process(driver, actor, error))
        return false;
    dispatch_begin_request(driver->dispatch, actor, driver->actors[actor].process);
    return true;
}

static bool send_step(ActorDriver *base, int actor, Step *step, GError **error)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    ProgramActor *program = &driver->actors[actor];
    const GPtrArray *clients = proxy_get_clients(driver->proxy);
    ClientConnection *client = nullptr;

    if (driver->script_actors & ACTOR_BIT(actor))
        return driver->script_driver->send_step(driver->script_driver, actor, step, error);
    if (step->kind == STEP_START)
        return start_service_request(driver, actor, step, error);
    /* The step has changed the connection's state, and with it the ranks, so find the connection by its pid.
     */
    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *other = clients->pdata[i];

        if (client_has_backend(other) && client_get_connection_state(other)->pid == step->pid)
            client = other;
        else if (client_get_actor(other) == actor && !step->is_auxiliary &&
                 client_get_state(other) == CLIENT_REQUEST_PENDING)
            driver->trace->coverage_gaps |= GAP_PARALLEL_CONNECTIONS;
    }
    g_assert(client);
    if (client == program->last_client)
        long_transaction_check(client, step, driver->sandbox, driver->trace);
    if (!step->bypasses_scheduler)
        program->grouped_step_move_count = step->is_auxiliary ? (int)driver->trace->moves->len : G_MININT;
    program->last_client = client;
    if (client_get_listener_index(client) == SHARED_LISTENER && step->control.kind == CONTROL_BEGIN)
        driver->trace->coverage_gaps |= GAP_SERVICE;
    driver->trace->process_results[actor].has_connected |=
        !step->is_auxiliary || client_get_listener_index(client) == actor;
    client_send_step(client, step);
    return true;
}

static void poll_idle_detectors(ProgramDriver *driver, bool has_progressed)
{
    for (int actor = 0; actor < driver->actor_count; actor++) {
        ProgramActor *program = &driver->actors[actor];
        const ProxyListener *listener = proxy_get_listener(driver->proxy, actor);
        ActorClients summary = summarize_clients(driver, actor);

        driver->multi_connection_actors |= summary.session_count > 1 ? ACTOR_BIT(actor) : 0;
        if (summary.has_internal_work || !needs_idle_detection(driver, actor, &summary))
            continue;
        if (!has_progressed)
            idle_detector_poll(&program->idle_detector, listener, program->process);
        driver->next_poll_time =
            MIN(driver->next_poll_time,
                has_progressed ? 0 : idle_detector_get_next_poll_time(&program->idle_detector, listener));
    }
}

static bool request_reschedule(GError **error)
{
    g_set_error_literal(error, RUN_ERROR, RUN_ERROR_RESCHEDULE,
                        "the run has changed how the programs are started or scheduled");
    return false;
}

static bool watch_processes(ProgramDriver *driver, GError **error)
{
    ProgramStates states = get_program_states(driver);

    outside_waits_update(driver->outside_waits, &states, &driver->next_poll_time);
    for (int actor = 0; actor < driver->actor_count; actor++) {
        if (driver->trace->moves->len == 0 && summarize_clients(driver, actor).session_count > 0)
            warm_starts_accept_snapshot(driver->warm_starts, actor, driver->actors[actor].process);
        if (!outside_waits_is_waiting(driver->outside_waits, actor))
            continue;
        if (driver->dispatch)
            dispatch_deactivate(driver->dispatch, actor);
        /* The programs share state outside the database, or a copy of a snapshot hangs. */
        warm_starts_disable(driver->warm_starts);
        if (warm_starts_is_copy(driver->warm_starts, actor))
            return request_reschedule(error);
    }
    return true;
}

static bool poll_events(ActorDriver *base, gint64 deadline, GError **error)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    bool has_progressed = false;
    bool has_connected = false;

    if (script_driver_is_executing(driver->script_driver)) {
        if (!driver->script_driver->poll_events(
                driver->script_driver, MIN(deadline, g_get_monotonic_time() + SCRIPT_POLL_INTERVAL_US),
                error))
            return false;
        deadline = 0;
    }
    if (!proxy_poll(driver->proxy, MIN(deadline, driver->next_poll_time), &has_progressed, error) ||
        !playback_advance(&driver->playback, &has_connected, error))
        return false;
    driver->next_poll_time = has_connected ? 0 : G_MAXINT64;
    if (driver->dispatch &&
        dispatch_advance(driver->dispatch, driver->service.process, has_progressed, &driver->next_poll_time))
        driver->next_poll_time = 0;
    poll_idle_detectors(driver, has_progressed);
    return playback_plays_all_actors(&driver->playback) ||
           (watch_processes(driver, error) && (!driver->dispatch || service_check(&driver->service, error)));
}

static void reclassify_step(ActorDriver *base, const Step *step)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    const GPtrArray *clients = proxy_get_clients(driver->proxy);

    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *client = clients->pdata[i];

        if (client_has_backend(client) && client_get_connection_state(client)->pid == step->pid)
            g_hash_table_add(proxy_get_pool(driver->proxy)->application_queries,
                             HASH_KEY(client_get_portal(client)->prepared->identity));
    }
}

static bool has_failed_step(const Trace *trace, int actor)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        if (((const Step *)trace->steps->pdata[i])->actor == actor && step_has_failed(trace->steps->pdata[i]))
            return true;
    }
    return false;
}

static void record_process_result(ProgramDriver *driver, int actor)
{
    const Process *process = driver->actors[actor].process;
    ProcessResult *result = &driver->trace->process_results[actor];
    bool has_failed =
        process->exit_status != 0 || !result->has_connected || has_failed_step(driver->trace, actor);
    g_autofree char *service_output =
        driver->dispatch && has_failed ? process_get_output_tail(driver->service.process) : g_strdup("");

    result->status = process->exit_status;
    result->is_call = process->is_attached;
    result->output = text_sanitize(process->output->str);

    g_autofree char *errors = text_sanitize(process->error_output->str);

    result->error_output =
        g_strconcat(errors, *service_output ? "The service says" : "", service_output, nullptr);
}

/* Fails with RUN_ERROR_RESCHEDULE if the run has shown that its own steps or events were wrong, and with
 * RUN_ERROR_REPEAT_SEARCH if those of earlier playbacks were. */
static bool validate_run(ProgramDriver *driver, GError **error)
{
    Trace *trace = driver->trace;
    bool needs_restart = outside_waits_need_restart(driver->outside_waits);
    bool has_new_wait =
        !needs_restart && trace->coverage_gaps & GAP_OUTSIDE_WAIT && !driver->playback.is_disabled;
    bool has_new_pool_use =
        driver->dispatch && !driver->tracks_pool_use && dispatch_has_nested_connections(driver->dispatch);
    bool has_new_steps =
        driver_queries_detect_catalog_race(proxy_get_pool(driver->proxy), trace) || has_new_pool_use;

    driver->tracks_pool_use |= has_new_pool_use;
    if (has_new_wait)
        playback_disable(&driver->playback);
    driver->revision += has_new_steps && driver->has_finished_run;
    trace->required_tracking.driver_revision = driver->revision;
    if (driver->is_warm_up_run)
        return true;
    if (has_new_wait && driver->playback.has_played) {
        driver->playback.has_played = false;
        g_set_error_literal(error, RUN_ERROR, RUN_ERROR_REPEAT_SEARCH,
                            "the recordings lack a wait outside the server");
        return false;
    }
    if (needs_restart || has_new_steps)
        return request_reschedule(error);
    if (driver->service.process && !background_end_run(driver->service.background, error))
        return false;
    driver->has_finished_run = true;
    return true;
}

static bool finish_run(ActorDriver *base, GError **error)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    const GPtrArray *clients = proxy_get_clients(driver->proxy);
    ActorSet started_actors = 0;
    ActorSet exited_actors = 0;
    bool is_valid = true;

    if (!driver->script_driver->finish(driver->script_driver, error))
        return false;
    for (guint i = 0; i < clients->len; i++) {
        ClientConnection *client = clients->pdata[i];

        if (client_get_state(client) == CLIENT_STEP_ACTIVE &&
            !sandbox_terminate_backend(driver->sandbox, client_get_connection_state(client)->pid, error))
            return false;
    }
    if (driver->dispatch)
        dispatch_end_run(driver->dispatch);
    if (driver->trace)
        trace_assign_frames_and_connection_numbers(driver->trace);
    for (int actor = 0; actor < driver->actor_count; actor++) {
        const Process *process = driver->actors[actor].process;
        const ProcessResult *recorded_result = playback_get_result(&driver->playback, actor);

        if (process)
            record_process_result(driver, actor);
        else if (recorded_result)
            driver->trace->process_results[actor] = process_result_copy(recorded_result);
        is_valid &= !process || warm_starts_end_process(driver->warm_starts, actor, process, driver->trace);
        if (process && !driver->dispatch && warm_starts_has_new_set_order(driver->warm_starts, actor))
            driver->trace->new_hash_seed_actors |= ACTOR_BIT(actor);
        if (process && warm_starts_is_copy(driver->warm_starts, actor))
            driver->trace->has_snapshot_copy = true;
        started_actors |= process ? ACTOR_BIT(actor) : 0;
        exited_actors |= process && process->has_exited ? ACTOR_BIT(actor) : 0;
        stop_actor(driver, actor);
    }

    bool has_ended =
        driver->dispatch
            ? service_end_run(&driver->service, driver->proxy, exited_actors == started_actors, error)
            : playback_end_run(&driver->playback, driver->trace, is_valid ? exited_actors : 0, error);

    return server_pool_wait_for_resets(proxy_get_pool(driver->proxy), has_ended ? error : nullptr) &&
           has_ended && (!error || (is_valid ? validate_run(driver, error) : request_reschedule(error)));
}

/* Keeps the proxy. */
static void clear_driver(ProgramDriver *driver)
{
    driver->script_driver->free(driver->script_driver);
    g_clear_pointer(&driver->dispatch, dispatch_free);
    g_clear_pointer(&driver->warm_starts, warm_starts_free);
    outside_waits_free(driver->outside_waits);
    background_free(driver->service.background);
}

static void free_driver(ActorDriver *base)
{
    ProgramDriver *driver = (ProgramDriver *)base;

    disconnect_all(base);
    clear_driver(driver);
    g_clear_pointer(&driver->proxy, proxy_free);
    g_free(driver);
}

static void init_driver(ProgramDriver *driver, Sandbox *sandbox, const ProgramFlags *flags);

static void reset_driver(ActorDriver *base)
{
    ProgramDriver *driver = (ProgramDriver *)base;
    ProgramDriver old = *driver;

    g_assert(!old.service.flags->service);
    clear_driver(driver);
    *driver = (ProgramDriver){.proxy = old.proxy, .sandbox_generation = old.sandbox_generation};
    init_driver(driver, old.sandbox, old.service.flags);
    if (old.proxy)
        server_pool_clear_query_state(proxy_get_pool(old.proxy));
}

static void init_driver(ProgramDriver *driver, Sandbox *sandbox, const ProgramFlags *flags)
{
    driver->service =
        (Service){flags, .background = background_new((gint64)(flags->late_work_seconds * G_USEC_PER_SEC))};
    driver->outside_waits = outside_waits_new();
    driver->base = (ActorDriver){.start = start_run,
                                 .get_actor_state = get_actor_state,
                                 .send_step = send_step,
                                 .poll_events = poll_events,
                                 .reclassify_step = reclassify_step,
                                 .extend_outside_waits = extend_outside_waits,
                                 .get_pool_use = get_pool_use,
                                 .wait_for_late_work = wait_for_late_work,
                                 .finish = finish_run,
                                 .disconnect = disconnect_all,
                                 .reset = reset_driver,
                                 .free = free_driver,
                                 .needs_warm_up_run = needs_warm_up_run};
    driver->sandbox = sandbox;
    driver->actor_count = (int)sandbox->options.scenario->actors->len;
    driver->script_driver = script_driver_new(sandbox);
    for (int actor = 0; actor < driver->actor_count; actor++) {
        if (((const ScenarioActor *)sandbox->options.scenario->actors->pdata[actor])->script)
            driver->script_actors |= ACTOR_BIT(actor);
    }
}

ActorDriver *program_driver_new(Sandbox *sandbox, void *flags)
{
    ProgramDriver *driver = g_new0(ProgramDriver, 1);

    init_driver(driver, sandbox, flags);
    return &driver->base;
}
