#include "command/stress/round.h"

#include <pthread.h>

#include "base/resource.h"
#include "command/stress/stall_detector.h"
#include "engine/scheduler/invariants.h"
#include "pg/connection/canceller.h"

constexpr gint64 STALL_CHECK_INTERVAL_US = 10 * G_TIME_SPAN_MILLISECOND;

#define CUSTOM_SETTING_PATTERN "(\\bset_config\\s*\\(\\s*'|^\\s*set\\s+(local\\s+|session\\s+)?\"?)\\w+\\."

typedef struct {
    StressContext *context;
    RoundState state;
    StressWorker workers[MAX_ACTORS];
    int worker_count;
    int next_worker_index; /* atomic: the worker of the next thread that starts */
    pthread_barrier_t start_barrier;
    GAsyncQueue *finished_workers;
} Round;

bool stress_context_init(StressContext *context, StressDatabase *database, TimingOptions timing,
                         GError **error)
{
    Sandbox *sandbox = stress_database_get_sandbox(database);
    g_autofree char *sql =
        g_strconcat("SELECT proname FROM pg_catalog.pg_proc WHERE oid >= 16384 AND provolatile = 'v';",
                    resource_get_text("sql/timeout_sources.sql"), nullptr);

    *context =
        (StressContext){.database = database,
                        .sandbox = sandbox,
                        .timing = timing,
                        .actor_count = (int)sandbox->options.scenario->actors->len,
                        .custom_setting_regex =
                            g_regex_new(CUSTOM_SETTING_PATTERN, G_REGEX_CASELESS | G_REGEX_RAW, 0, nullptr),
                        .invariants = invariants_get_sql(sandbox),
                        .volatile_routines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
    for (int i = 0; i < context->actor_count; i++)
        context->actors[i] = (ScriptActor){.sandbox = sandbox, .index = i};
    if (!session_run(sandbox->control, sql, sandbox->options.deadline, error))
        return false;

    const PGresult *names = sandbox->control->results->pdata[0];
    const PGresult *timeout_sources = sandbox->control->results->pdata[1];

    for (int row = 0; row < PQntuples(names); row++)
        g_hash_table_add(context->volatile_routines, g_strdup(PQgetvalue(names, row, 0)));
    for (int row = 0; row < PQntuples(timeout_sources); row++) {
        int timeout_ms = stall_detector_find_timeout_ms(PQgetvalue(timeout_sources, row, 0));

        context->configured_timeout_ms = MAX(context->configured_timeout_ms, timeout_ms);
    }
    return true;
}

static void disconnect_actor(ScriptActor *actor)
{
    if (actor->session && actor->sandbox->observer)
        observer_expect_exit(actor->sandbox->observer, PQbackendPID(actor->session->connection));
    script_actor_disconnect(actor);
}

static void disconnect_actors(StressContext *context)
{
    for (int i = 0; i < context->actor_count; i++) {
        disconnect_actor(&context->actors[i]);
        script_actor_stop(&context->actors[i]);
    }
}

void stress_context_clear(StressContext *context)
{
    disconnect_actors(context);
    g_clear_pointer(&context->custom_setting_regex, g_regex_unref);
    g_clear_pointer(&context->invariants, g_ptr_array_unref);
    g_clear_pointer(&context->volatile_routines, g_hash_table_unref);
}

static gpointer run_worker_thread(gpointer data)
{
    Round *round = data;
    StressWorker *worker = &round->workers[g_atomic_int_add(&round->next_worker_index, 1)];

    pthread_barrier_wait(&round->start_barrier);
    stress_worker_run(worker);
    g_async_queue_push(round->finished_workers, worker);
    return nullptr;
}

static bool check_for_stall(Round *round, StallDetector *detector, bool *is_stalled, GError **error)
{
    StressContext *context = round->context;
    Sandbox *sandbox = context->sandbox;
    PGconn *connection = sandbox->control->connection;
    g_autoptr(GError) poll_error = nullptr;
    /* An actor may have locked a catalog that the queries need. */
    G_GNUC_UNUSED g_autoptr(Canceller) canceller = canceller_start(connection, sandbox->options.deadline);
    bool is_prepared =
        context->wait_query_generation == sandbox->generation || waits_prepare(connection, &poll_error);

    context->wait_query_generation = sandbox->generation;
    if (is_prepared && stall_detector_poll(detector, connection, round->workers, round->worker_count,
                                           is_stalled, &poll_error))
        return true;
    /* The canceller has interrupted the query. The workers report the timeout, with their locations. */
    if (g_get_monotonic_time() > sandbox->options.deadline)
        return true;
    g_propagate_error(error, g_steal_pointer(&poll_error));
    return false;
}

/* Returns when all running workers have finished, one has failed, or the remaining ones are stuck, which sets
 * *is_stalled. */
static bool wait_for_workers(Round *round, int running_count, StallDetector *detector, bool *is_stalled,
                             GError **error)
{
    while (running_count > 0 && !*is_stalled) {
        StressWorker *worker = g_async_queue_timeout_pop(round->finished_workers, STALL_CHECK_INTERVAL_US);

        if (worker && worker->error) {
            g_propagate_error(error, g_steal_pointer(&worker->error));
            return false;
        }
        if (worker)
            running_count--;
        else if (!check_for_stall(round, detector, is_stalled, error))
            return false;
    }
    return true;
}

/* Runs `count` consecutive workers together, from `first_index` on. */
static bool run_workers(Round *round, int first_index, int count, GError **error)
{
    GThread *threads[MAX_ACTORS];
    StallDetector detector = {.configured_timeout_ms = round->context->configured_timeout_ms};
    bool is_stalled = false;

    round->next_worker_index = first_index;
    pthread_barrier_init(&round->start_barrier, nullptr, count);
    for (int i = 0; i < count; i++)
        round->workers[first_index + i].is_running = true;
    for (int i = 0; i < count; i++)
        threads[i] = g_thread_new("stress worker", run_worker_thread, round);

    bool is_successful = wait_for_workers(round, count, &detector, &is_stalled, error);

    if (!is_successful || is_stalled)
        g_cancellable_cancel(round->state.stop_request);
    for (int i = 0; i < count; i++)
        g_thread_join(threads[i]);
    pthread_barrier_destroy(&round->start_barrier);
    if (is_stalled)
        stall_detector_record(&detector, round->workers, round->worker_count, round->state.trace);
    return is_successful;
}

static bool run_concurrently(Round *round, GError **error)
{
    for (int i = 0; i < round->worker_count; i++) {
        if (!stress_worker_run_session_setup(&round->workers[i], error))
            return false;
    }
    return run_workers(round, 0, round->worker_count, error);
}

static bool run_in_order(Round *round, const StressSerialPlan *plan, GError **error)
{
    const StressSerialOrder *order = &plan->order;

    for (int i = 0; i < order->length && !round->state.trace->stuck_actors; i++) {
        int actor = order->actors[i];
        bool is_last_iteration = plan->complete_actors & ACTOR_BIT(actor) &&
                                 !memchr(order->actors + i + 1, actor, order->length - i - 1);

        round->state.stop_statements = is_last_iteration ? nullptr : plan->stop_statements;
        if (!run_workers(round, actor, 1, error))
            return false;
    }
    return true;
}

static void add_round_stats(const Round *round, StressResult *result)
{
    gint64 first_start_time = G_MAXINT64;
    gint64 last_end_time = 0;
    const GPtrArray *steps = round->state.trace->steps;
    bool has_overlap = false;
    ActorSet switched_out_actors = 0;

    for (int i = 0; i < round->worker_count; i++) {
        first_start_time = MIN(first_start_time, round->workers[i].start_time);
        last_end_time = MAX(last_end_time, round->workers[i].end_time);
        transaction_stats_merge(&result->actors[i], &round->workers[i].stats);
        transaction_stats_merge(&result->total, &round->workers[i].stats);
    }
    for (guint i = 1; i < steps->len; i++) {
        const Step *previous = steps->pdata[i - 1];
        const Step *step = steps->pdata[i];

        switched_out_actors |= previous->actor != step->actor ? ACTOR_BIT(previous->actor) : 0;
        has_overlap |= switched_out_actors & ACTOR_BIT(step->actor) || previous->last_move > step->first_move;
    }
    result->run_time_us += last_end_time - first_start_time;
    result->overlapping_round_count += has_overlap;
}

/* The caller owns the result. */
static char *build_settings_sql(const StressContext *context, bool is_serial)
{
    const Server *server = context->sandbox->options.server;
    GString *sql = g_string_new("SET client_min_messages = log;");

    /* A temporary server never waits for the disk, and its restore needs synchronous commits. */
    if (!server_is_temporary(server))
        g_string_append(sql, "SET synchronous_commit = off;");
    if (context->timing.deadlock_timeout_ms)
        g_string_append_printf(sql, "SET deadlock_timeout = %d;", context->timing.deadlock_timeout_ms);
    if (server_may_set(server, "log_lock_waits"))
        g_string_append_printf(sql, "SET log_lock_waits = %s;", is_serial ? "off" : "on");
    return g_string_free(sql, false);
}

/* Waits for the request that each connected actor has been sent. Returns false also if a statement failed. */
static bool wait_for_actors(StressContext *context, GError **error)
{
    for (int i = 0; i < context->actor_count; i++) {
        Session *session = context->actors[i].session;

        if (session && !session_wait_for_response(session, context->sandbox->options.deadline, error))
            return false;
        if (session && PQresultStatus(session_get_result(session)) == PGRES_FATAL_ERROR)
            return query_fail(session->connection, session_get_result(session), error);
    }
    return true;
}

static bool prepare_sessions(StressContext *context, const char *settings_sql, GError **error)
{
    g_autofree char *role_sql = sandbox_build_role_statement(context->sandbox);
    /* The role of --role may lack the privilege to change the settings. */
    g_autofree char *sql = g_strconcat(role_sql ? "RESET SESSION AUTHORIZATION; RESET ROLE;" : "",
                                       settings_sql, role_sql, nullptr);

    for (int i = 0; i < context->actor_count; i++) {
        ScriptActor *actor = &context->actors[i];

        if ((!actor->session && !script_actor_connect(actor, error)) ||
            !session_send(actor->session, sql, error))
            return false;
    }
    return wait_for_actors(context, error);
}

static bool terminate_blocked_actors(StressContext *context, GError **error)
{
    for (int i = 0; i < context->actor_count; i++) {
        ScriptActor *actor = &context->actors[i];

        if (!actor->is_waiting_for_response)
            continue;
        if (!sandbox_terminate_backend(context->sandbox, actor->connection.pid, error))
            return false;
        script_actor_disconnect(actor);
    }
    return true;
}

/* Ends every statement and transaction, releases every lock, and completes the trace's actor sets. */
static bool reset_sessions(StressContext *context, Trace *trace, GError **error)
{
    static const char *const statements[] = {
        "ROLLBACK", "SELECT pg_catalog.current_setting('" WRITE_MARKER_SETTING "', true)", "DISCARD ALL",
        nullptr};

    if (!terminate_blocked_actors(context, error))
        return false;
    for (int i = 0; i < context->actor_count; i++) {
        ScriptActor *actor = &context->actors[i];
        bool is_in_transaction = actor->connection.block != BLOCK_NONE;

        if (actor->session && !session_send_each(actor->session, statements + !is_in_transaction, error))
            return false;
        trace->actors_in_transaction |= actor->session && is_in_transaction ? ACTOR_BIT(i) : 0;
        script_actor_stop(actor);
    }
    if (!wait_for_actors(context, error))
        return false;
    for (int i = 0; i < context->actor_count; i++) {
        const Session *session = context->actors[i].session;

        if (session &&
            strcmp(PQgetvalue(session->results->pdata[session->results->len - 2], 0, 0), "on") == 0)
            trace->writing_actors |= ACTOR_BIT(i);
    }
    return true;
}

/* After DISCARD ALL a custom setting is empty, whereas it is undefined in a new session. */
static void disconnect_unresettable_actors(StressContext *context, const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (g_regex_match(context->custom_setting_regex, step->sql, 0, nullptr))
            disconnect_actor(&context->actors[step->actor]);
    }
}

/* Returns the actors that committed a statement whose command tag counts at least one changed row. */
static ActorSet get_actors_with_write_tags(const Trace *trace)
{
    ActorSet actors = 0;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->is_committed && step->tag &&
            g_regex_match_simple("^(INSERT 0|UPDATE|DELETE|MERGE) [1-9]", step->tag, G_REGEX_RAW, 0))
            actors |= ACTOR_BIT(step->actor);
    }
    return actors;
}

/* Exactly one of `plan` and `result` is nullptr. */
static bool run_actors(StressContext *context, const StressSerialPlan *plan, StressResult *result,
                       Trace *trace, GError **error)
{
    g_autofree char *settings_sql = build_settings_sql(context, plan != nullptr);

    if (!prepare_sessions(context, settings_sql, error))
        return false;

    g_autoptr(GCancellable) stop_request = g_cancellable_new();
    g_autoptr(GAsyncQueue) finished_workers = g_async_queue_new();
    Round round = {.context = context,
                   .state = {.timing = &context->timing,
                             .volatile_routines = context->volatile_routines,
                             .settings_sql = settings_sql,
                             .selection.is_serial = plan != nullptr,
                             .injected_failures = plan ? plan->injected_failures : nullptr,
                             .trace = trace,
                             .stop_request = stop_request,
                             .stop_descriptor = g_cancellable_get_fd(stop_request)},
                   .worker_count = context->actor_count,
                   .finished_workers = finished_workers};

    g_mutex_init(&round.state.trace_mutex);
    for (int i = 0; i < round.worker_count; i++)
        stress_worker_init(&round.workers[i], &round.state, &context->actors[i]);

    bool is_successful = plan ? run_in_order(&round, plan, error) : run_concurrently(&round, error);

    if (is_successful && result)
        add_round_stats(&round, result);
    for (int i = 0; i < round.worker_count; i++)
        stress_worker_clear(&round.workers[i]);
    g_cancellable_release_fd(stop_request);
    g_mutex_clear(&round.state.trace_mutex);
    return is_successful;
}

static Trace *execute_run(StressContext *context, const StressSerialPlan *plan, StressResult *result,
                          GError **error)
{
    g_autoptr(Trace) trace = trace_new();

    if (!stress_database_start_run(context->database, plan ? plan->sequence_offset : 0, error) ||
        !run_actors(context, plan, result, trace, error) || !reset_sessions(context, trace, error) ||
        !invariants_check(context->sandbox, context->invariants, trace, error))
        return nullptr;
    if (!stress_database_marks_all_writes(context->database))
        trace->writing_actors |= get_actors_with_write_tags(trace);
    if (stress_database_is_copied(context->database))
        disconnect_actors(context);
    else
        disconnect_unresettable_actors(context, trace);
    trace->diff = stress_database_finish_run(context->database, error);
    return trace->diff ? g_steal_pointer(&trace) : nullptr;
}

Trace *round_run(StressContext *context, StressResult *result, GError **error)
{
    return execute_run(context, nullptr, result, error);
}

Trace *round_run_serially(StressContext *context, const StressSerialPlan *plan, GError **error)
{
    return execute_run(context, plan, nullptr, error);
}
