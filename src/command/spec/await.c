#include "command/spec/await.h"

#include "command/spec/stall_detection.h"
#include "command/spec/transcript.h"
#include "pg/connection/canceller.h"
#include "scenario/source_location.h"

/* How often isolationtester checks for a blocked step. It never reports a shorter wait, and expected files
 * depend on that. */
constexpr gint64 CHECK_INTERVAL_US = 10 * G_TIME_SPAN_MILLISECOND;
constexpr gint64 FIRST_CHECK_DELAY_US = 500;

/* The longest interval between stall checks, and the delay of the first one except for AWAIT_RESULT. A long
 * wait is usually a slow statement, so this avoids opening the observer connection. */
constexpr gint64 STALL_CHECK_INTERVAL_US = 200 * G_TIME_SPAN_MILLISECOND;

typedef struct {
    SpecRunner *runner;
    SpecConnection *connection;
    AwaitGoal goal;
    gint64 start_time;
    gint64 next_check_us; /* both are offsets from `start_time` */
    gint64 next_stall_check_us;
    bool is_cancelled;
} AwaitState;

bool spec_connection_has_result(const SpecConnection *connection)
{
    return connection->session->results->len > 0 || !spec_connection_is_busy(connection);
}

static bool goal_accepts_blocked(AwaitGoal goal)
{
    return goal == AWAIT_RESULT_OR_BLOCKED || goal == AWAIT_RESULT_OR_STILL_BLOCKED;
}

/* Reads the available input. Returns true if the goal's result has arrived. */
static bool receive_input(const AwaitState *state)
{
    spec_runner_receive(state->runner);
    transcript_print_notices(state->runner, state->connection, 0);
    return state->goal == AWAIT_COMPLETION ? !spec_connection_is_busy(state->connection)
                                           : spec_connection_has_result(state->connection);
}

/* A step is reported as blocked before isolationtester's interval has passed only if the wait is certain to
 * outlast the interval: no session is running, and no timeout or signal can end the wait. */
static bool check_blocked(const AwaitState *state, gint64 elapsed_us, bool *is_blocked, GError **error)
{
    bool are_all_blocked;

    if (!spec_runner_check_blocked(state->runner, state->connection, is_blocked, &are_all_blocked, error))
        return false;
    *is_blocked &= elapsed_us >= CHECK_INTERVAL_US || (are_all_blocked && !state->runner->timeout_hints);
    return true;
}

static void cancel_step(AwaitState *state, gint64 elapsed_us)
{
    connection_cancel(state->connection->session->connection, CANCEL_TIMEOUT_US);
    state->is_cancelled = true;
    fprintf(state->runner->options->out, "isolationtester: canceling step %s after %d seconds\n",
            state->connection->step_name, (int)(elapsed_us / G_TIME_SPAN_SECOND));
}

/* Unblocks a teardown, so that it can restore the database. Returns true if a transaction was rolled back. */
static bool roll_back_idle_sessions(const SpecRunner *runner)
{
    bool has_rolled_back = false;

    for (int i = 0; i < runner->session_count; i++) {
        PGconn *pg_connection = runner->connections[i].session->connection;
        PGTransactionStatusType status = PQtransactionStatus(pg_connection);

        if (status == PQTRANS_INTRANS || status == PQTRANS_INERROR)
            has_rolled_back |= query_run(pg_connection, nullptr, "ROLLBACK");
    }
    return has_rolled_back;
}

/* If the run has stalled, reports that and ends the wait. Returns false if it cannot be ended. */
static bool handle_stall(AwaitState *state, gint64 elapsed_us, GError **error)
{
    SpecRunner *runner = state->runner;
    const SpecConnection *connection = state->connection;
    g_autofree char *blocker = spec_find_stall_blocker(runner, connection);

    if (!blocker)
        return true;

    g_autofree char *request = spec_runner_describe_request(runner, connection);
    g_autoptr(GError) stall = nullptr;
    error_set_at_location(&stall, (SourceLocation){runner->options->path, connection->line},
                          connection->step_name
                              ? "a blocked session cannot run its next step or finish the permutation; list "
                                "permutations in which the step that unblocks it comes first"
                              : "end the transaction, or release the lock, in a step or a session's teardown",
                          "%s is blocked indefinitely: it waits for %s", request, blocker);
    if (connection->step_name) {
        cancel_step(state, elapsed_us);
    } else if (!connection->is_teardown || !roll_back_idle_sessions(runner)) {
        g_propagate_error(error, g_steal_pointer(&stall));
        return false;
    }
    runner->counts.stall_count++;
    fflush(runner->options->out);
    runner->options->report_stall(stall);
    return true;
}

/* As in isolationtester, a setup or teardown has no timeout. */
static bool enforce_step_timeout(AwaitState *state, gint64 elapsed_us, GError **error)
{
    const SpecOptions *options = state->runner->options;
    const SpecConnection *connection = state->connection;
    gint64 timeout_us = options->step_timeout_seconds * G_TIME_SPAN_SECOND;

    if (!connection->step_name || elapsed_us <= timeout_us)
        return true;
    if (!state->is_cancelled) {
        cancel_step(state, elapsed_us);
        state->runner->counts.timeout_count++;
    }
    return elapsed_us <= 2 * timeout_us ||
           error_set_at_location(
               error, (SourceLocation){options->path, connection->line},
               "check whether it catches query_canceled",
               "step %s is still running after %d s, although it was cancelled after %d s (--timeout)",
               connection->step_name, (int)(elapsed_us / G_TIME_SPAN_SECOND), options->step_timeout_seconds);
}

static gint64 get_first_check_delay(const SpecRunner *runner, AwaitGoal goal)
{
    if (!goal_accepts_blocked(goal) || runner->timeout_hints)
        return CHECK_INTERVAL_US;
    return goal == AWAIT_RESULT_OR_BLOCKED ? FIRST_CHECK_DELAY_US : 0;
}

/* Returns the next check's offset from the start of the wait. It doubles until it reaches the interval. */
static gint64 get_next_check_delay(gint64 elapsed_us)
{
    return elapsed_us < CHECK_INTERVAL_US
               ? MIN(elapsed_us + MAX(elapsed_us, FIRST_CHECK_DELAY_US), CHECK_INTERVAL_US)
               : elapsed_us + CHECK_INTERVAL_US;
}

/* Runs the checks that are due. Sets *is_blocked if the step is blocked and the goal accepts that. */
static bool run_periodic_checks(AwaitState *state, bool *is_blocked, GError **error)
{
    gint64 elapsed_us = g_get_monotonic_time() - state->start_time;

    if (elapsed_us < state->next_check_us)
        return true;
    state->next_check_us = get_next_check_delay(elapsed_us);
    if (elapsed_us >= CHECK_INTERVAL_US)
        fflush(state->runner->options->out);
    if (goal_accepts_blocked(state->goal) && !check_blocked(state, elapsed_us, is_blocked, error))
        return false;
    if (!*is_blocked && !state->is_cancelled && elapsed_us >= state->next_stall_check_us) {
        state->next_stall_check_us = MIN(2 * elapsed_us, elapsed_us + STALL_CHECK_INTERVAL_US);
        if (!handle_stall(state, elapsed_us, error))
            return false;
    }
    return *is_blocked || enforce_step_timeout(state, elapsed_us, error);
}

bool spec_await(SpecRunner *runner, SpecConnection *connection, AwaitGoal goal, GError **error)
{
    AwaitState state = {
        .runner = runner,
        .connection = connection,
        .goal = goal,
        .start_time = g_get_monotonic_time(),
        .next_check_us = get_first_check_delay(runner, goal),
        .next_stall_check_us = goal == AWAIT_RESULT ? CHECK_INTERVAL_US : STALL_CHECK_INTERVAL_US,
    };
    bool is_blocked = false;

    /* Input is also read after the step is found blocked, so that notices sent just before the lock wait
     * are printed before "<waiting ...>". */
    while (!receive_input(&state) && !is_blocked) {
        if (!run_periodic_checks(&state, &is_blocked, error))
            return false;
        if (!is_blocked)
            spec_runner_poll(runner, state.start_time + state.next_check_us);
    }
    return !connection->disconnect_message || connection->session->results->len > 0 ||
           spec_runner_fail_connection_lost(runner, connection, error);
}
