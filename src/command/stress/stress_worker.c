#include "command/stress/stress_worker.h"

#include <math.h>

#include "base/error.h"
#include "base/hash.h"
#include "sql/lexer.h"

static gint64 get_deadline(const StressWorker *worker)
{
    return worker->script_actor->sandbox->options.deadline;
}

static int allocate_event_number(RoundState *state)
{
    return g_atomic_int_add(&state->event_counter, 1) + 1;
}

/* With log_lock_waits the server reports a deadlock even if an exception handler catches the error. */
static void receive_notice(void *data, const PGresult *notice)
{
    StressWorker *worker = data;
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);

    worker->has_deadlock_notice |=
        g_strcmp0(PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION), "ProcSleep") == 0 && message &&
        strstr(message, " detected deadlock ");
}

static void ignore_notice(void *, const PGresult *)
{
}

/* Restores the run's settings after the script has reset them. */
static bool restore_settings(StressWorker *worker, GError **error)
{
    const ScriptActor *script_actor = worker->script_actor;
    /* The role of --role may lack the privilege, and can be suspended only for a transaction that the script
     * did not open. */
    bool is_idle = script_actor->connection.block == BLOCK_NONE;

    return (!is_idle && script_actor->sandbox->options.role) ||
           query_run(script_actor->session->connection, error, "%s%s",
                     is_idle ? "SET LOCAL SESSION AUTHORIZATION DEFAULT;" : "", worker->state->settings_sql);
}

/* Returns the SQLSTATE with which `step` must fail, "" if it must roll back, or nullptr. */
static const char *find_injected_failure(const GArray *failures, const Step *step)
{
    bool is_commit = step->control.kind == CONTROL_COMMIT;
    const char *sqlstate = nullptr;

    for (guint i = 0; failures && i < failures->len; i++) {
        const StressInjectedFailure *failure = &g_array_index(failures, StressInjectedFailure, i);

        if (*failure->sqlstate && failure->statement_id == step->statement_id)
            return failure->sqlstate;
        if (!*failure->sqlstate && is_commit &&
            failure->statement_id == step->first_in_transaction->statement_id)
            sqlstate = "";
    }
    return sqlstate;
}

static Step *add_step(StressWorker *worker, const Request *request)
{
    RoundState *state = worker->state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->trace_mutex);
    Step *step = driver_add_step(state->trace, worker->occurrences, worker->script_actor->index, request);

    step->first_move = allocate_event_number(state);
    step->rows_text = state->timing->sends_commit_separately ? g_string_new(nullptr) : nullptr;
    connection_state_start_step(&worker->script_actor->connection, step);
    step->injected_sqlstate = find_injected_failure(state->injected_failures, step);
    return step;
}

static bool fail_timeout(const StressWorker *worker, const Step *step, GError **error)
{
    g_autofree char *location = source_location_format(step->location);

    return error_set(error, TANGLE_ERROR_TIMEOUT, "raise --timeout",
                     "timed out after %g s (--timeout) while %s was at %s", deadline_get_timeout_flag(),
                     scenario_get_actor_name(worker->script_actor->sandbox->options.scenario, step->actor),
                     location);
}

static bool wait_for_response(StressWorker *worker, const Step *step, GError **error)
{
    PGconn *connection = worker->script_actor->session->connection;
    const int sockets[] = {PQsocket(connection), worker->state->stop_descriptor};

    while (!step->is_completed) {
        /* libpq may have read the response while sending, in which case the socket never becomes readable. */
        if (PQisBusy(connection) &&
            (g_get_monotonic_time() > get_deadline(worker) ||
             !sockets_wait_for_input(sockets, G_N_ELEMENTS(sockets), get_deadline(worker))))
            return fail_timeout(worker, step, error);
        if (g_cancellable_is_cancelled(worker->state->stop_request) ||
            !script_actor_receive(worker->script_actor, error))
            return false;
    }
    return true;
}

static void start_transaction(StressWorker *worker)
{
    gint64 remaining_ms = (get_deadline(worker) - g_get_monotonic_time()) / 1000;
    PgtangleOptions options = {.max_attempts = worker->script_actor->sandbox->options.scenario->max_attempts,
                               .timeout_ms = (int)CLAMP(remaining_ms + 1, 1, G_MAXINT)};

    worker->retry = pgtangle_retry_start(worker->script_actor->session->connection, &options);
    if (!worker->retry)
        g_error("out of memory");
    worker->is_counted = false;
}

/* The script actor has already decided whether to retry, by libpgtangle's rule. The library is called for its
 * backoff and its attempt count. */
static bool end_attempt(StressWorker *worker, const Step *last_step, GError **error)
{
    const Step *failure = last_step->is_failure_handled ? last_step : worker->first_failure;
    bool has_failed = failure && (last_step->is_failure_handled || !failure->is_failure_handled);
    PgtangleOutcome outcome = last_step->is_committed ? PGTANGLE_COMMITTED
                              : has_failed            ? PGTANGLE_FAILED
                                                      : PGTANGLE_ROLLED_BACK;
    bool should_retry =
        pgtangle_retry_again(worker->retry, outcome, has_failed ? failure->failure.sqlstate : nullptr);

    worker->first_failure = nullptr;
    if (last_step->is_failure_handled)
        return should_retry || fail_timeout(worker, last_step, error);

    PgtangleResult transaction = pgtangle_retry_finish(g_steal_pointer(&worker->retry));

    if (worker->is_counted || has_failed || transaction.attempts > 1)
        transaction_stats_record(&worker->stats, &transaction);
    return true;
}

/* Returns true if a query or a utility statement may write, judging by its tag and its text. */
static bool may_write(const StressWorker *worker, const Step *step)
{
    if (!step->tag)
        return false;
    if (!g_str_has_prefix(step->tag, "SELECT"))
        return true;

    g_autoptr(GArray) tokens = sql_tokenize(step->sql);

    for (int i = 0; i < (int)tokens->len; i++) {
        const SqlToken *token = sql_token_get(tokens, i);

        if (sql_token_in(token, "create into insert update delete merge") &&
            !sql_token_in(sql_token_get(tokens, i - 1), "for key"))
            return true;
        if (!sql_token_is(sql_token_get(tokens, i + 1), "("))
            continue;

        g_autofree char *name = sql_token_get_value(token);

        if (g_hash_table_contains(worker->state->volatile_routines, name))
            return true;
    }
    return false;
}

static void record_response(StressWorker *worker, Step *step)
{
    step->last_move = allocate_event_number(worker->state);
    step->is_deadlock_victim = worker->has_deadlock_notice || strcmp(step->failure.sqlstate, "40P01") == 0;
    step->deadlock_move = step->is_deadlock_victim ? step->last_move : 0;
    worker->has_deadlock_notice = false;
    if (step->kind == STEP_STATEMENT && step->control.kind == CONTROL_NONE)
        step->effects = EFFECT_READS | (may_write(worker, step) ? EFFECT_ATTEMPTS_WRITE : 0);
    connection_state_end_step(&worker->script_actor->connection, step);
    worker->is_counted |= step->block_after == BLOCK_OPEN || step->effects & EFFECT_ATTEMPTS_WRITE;
    if (step_has_failed(step) && (!worker->first_failure || worker->first_failure->is_failure_handled))
        worker->first_failure = step;
    worker->stats.deadlock_count += step->is_deadlock_victim;
    worker->stats.serialization_failure_count += strcmp(step->failure.sqlstate, "40001") == 0;
}

/* Returns false without an error if the round was stopped. */
static bool run_step(StressWorker *worker, const Request *request, GError **error)
{
    /* A serial run has no concurrent transaction to back off for. */
    bool uses_retry_policy = !worker->state->selection.is_serial;

    if (uses_retry_policy && !worker->retry)
        start_transaction(worker);

    Step *step = add_step(worker, request);

    g_atomic_int_set(&worker->pending_event, step->first_move);
    if (!script_actor_send_step(worker->script_actor, step, error) || !wait_for_response(worker, step, error))
        return false;
    g_atomic_int_set(&worker->pending_event, 0);
    record_response(worker, step);
    if (step->control.resets_settings && !step_has_failed(step) && step->block_after != BLOCK_IMPLICIT &&
        !restore_settings(worker, error))
        return false;
    return !uses_retry_policy || step->block_after != BLOCK_NONE || end_attempt(worker, step, error);
}

void stress_worker_init(StressWorker *worker, RoundState *state, ScriptActor *script_actor)
{
    *worker = (StressWorker){.state = state,
                             .script_actor = script_actor,
                             .stats = transaction_stats_new(),
                             .occurrences = g_hash_table_new(nullptr, nullptr)};
    script_actor_start(script_actor, &state->selection);
    script_actor->connection.slot = nullptr; /* the module does not maintain it for an unobserved backend */
    script_actor->connection.commits_with_statement = !state->timing->sends_commit_separately;
    PQsetNoticeReceiver(script_actor->session->connection, receive_notice, worker);
}

void stress_worker_clear(StressWorker *worker)
{
    if (worker->retry)
        pgtangle_retry_finish(g_steal_pointer(&worker->retry));
    PQsetNoticeReceiver(worker->script_actor->session->connection, ignore_notice, nullptr);
    transaction_stats_clear(&worker->stats);
    g_clear_pointer(&worker->occurrences, g_hash_table_unref);
    g_clear_error(&worker->error);
}

bool stress_worker_run_session_setup(StressWorker *worker, GError **error)
{
    Request request;

    while (script_actor_get_state(worker->script_actor, &request) == ACTOR_READY &&
           request.bypasses_scheduler) {
        if (!run_step(worker, &request, error))
            return false;
    }
    return true;
}

/* The pause is exponentially distributed, so that occasionally one actor is delayed much longer than the
 * others. */
static void pause_at_random(const StressWorker *worker)
{
    double mean_us = worker->state->timing->mean_pause_ms * 1000;

    if (mean_us > 0 && !worker->state->selection.is_serial)
        sockets_wait_for_input(&worker->state->stop_descriptor, 1,
                               MIN(g_get_monotonic_time() + (gint64)(-mean_us * log(1 - g_random_double())),
                                   get_deadline(worker)));
}

static bool is_stop_statement(const StressWorker *worker, const Request *request)
{
    GHashTable *statements = worker->state->stop_statements;

    return statements &&
           g_hash_table_contains(statements,
                                 HASH_KEY(driver_get_statement_id(worker->script_actor->index, request)));
}

void stress_worker_run(StressWorker *worker)
{
    Request request;
    bool is_successful = true;
    bool has_sent_step = false;

    worker->start_time = g_get_monotonic_time();
    while (is_successful && script_actor_get_state(worker->script_actor, &request) == ACTOR_READY) {
        if (has_sent_step && !worker->script_actor->attempt && is_stop_statement(worker, &request))
            break;
        pause_at_random(worker);
        is_successful = run_step(worker, &request, &worker->error);
        has_sent_step = true;
    }
    worker->end_time = g_get_monotonic_time();
    if (is_successful && has_sent_step)
        g_array_append_vals(worker->stats.durations_us, &(gint64){worker->end_time - worker->start_time}, 1);
    g_atomic_int_set(&worker->is_running, false);
}
