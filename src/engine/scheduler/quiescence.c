/* Completes a move: waits for the executing step, and then lets woken waiters and steps that bypass the
 * scheduler run, one at a time. */
#include "base/error.h"
#include "base/text.h"
#include "engine/scheduler/run_state.h"
#include "engine/scheduler/waits.h"

/* The module does not see a wait for a safe snapshot, so the server is polled while a step has no response.
 */
constexpr gint64 FIRST_POLL_INTERVAL_US = 5'000;
constexpr gint64 MAX_POLL_INTERVAL_US = 200'000;

/* The module suspends a polling loop after 1,000 iterations. One that no other actor can end is stuck after
 * this many such suspensions. */
constexpr int MAX_STALLED_POLLS = 50;

constexpr int MAX_SQL_COLUMNS = 80;

static PendingStep *find_step(const RunState *run, PendingState state)
{
    for (guint i = 0; i < run->pending_steps->len; i++) {
        if (((PendingStep *)run->pending_steps->pdata[i])->state == state)
            return run->pending_steps->pdata[i];
    }
    return nullptr;
}

static int find_computing_actor(const RunState *run)
{
    Request ignored;

    for (int actor = 0; actor < run->actor_count; actor++) {
        if (run->driver->get_actor_state(run->driver, actor, &ignored) == ACTOR_COMPUTING)
            return actor;
    }
    return -1;
}

/* Sets the timeout error. It names the slow actor only if the current wait has lasted 0.5 s, and twice as
 * long as any earlier wait. */
static bool fail_timeout(const RunState *run, gint64 start_time, GError **error)
{
    const Scenario *scenario = run->sandbox->options.scenario;
    const PendingStep *pending = find_step(run, PENDING_EXECUTING);
    int actor = pending ? pending->step->actor : find_computing_actor(run);

    if (actor < 0 ||
        g_get_monotonic_time() - start_time < MAX(G_USEC_PER_SEC / 2, 2 * run->driver->longest_wait_us))
        return error_set(error, TANGLE_ERROR_TIMEOUT, "raise --timeout", "timed out after %g s (--timeout)",
                         deadline_get_timeout_flag());
    if (!pending)
        return error_set(
            error, TANGLE_ERROR_TIMEOUT, "an actor must exit by itself; if it is only slow, raise --timeout",
            "timed out after %g s (--timeout) while %s had neither sent its next statement nor exited",
            deadline_get_timeout_flag(), scenario_get_actor_name(scenario, actor));

    const Step *step = pending->step;
    g_autofree char *location = step->location.file ? source_location_format(step->location) : nullptr;
    g_autofree char *sql = text_to_single_line(step->sql, MAX_SQL_COLUMNS);

    return error_set(error, TANGLE_ERROR_TIMEOUT, "if the statement is only slow, raise --timeout",
                     "timed out after %g s (--timeout) while %s was running %s%s%s",
                     deadline_get_timeout_flag(), scenario_get_actor_name(scenario, actor),
                     location ? location : "", location ? ": " : "", sql);
}

/* Sets wait->blocker_count to 0 unless the step waits for a safe snapshot. */
static bool read_snapshot_wait(const RunState *run, const PendingStep *pending, Wait *wait, GError **error)
{
    *wait = (Wait){.pid = pending->connection->pid};
    if (!waits_read(run->sandbox->control->connection, wait, 1, error))
        return false;
    wait->blocker_count = *wait->lock ? 0 : wait->blocker_count;
    return true;
}

static bool poll_executing_step(RunState *run, GError **error)
{
    PendingStep *pending = find_step(run, PENDING_EXECUTING);
    Wait wait;

    if (!pending || !pending->connection->slot)
        return true;
    if (!read_snapshot_wait(run, pending, &wait, error))
        return false;
    if (wait.blocker_count > 0) {
        observation_read_log(run->observation, pending->connection);
        pending_step_wait(run, pending, LOCK_TAG_SAFE_SNAPSHOT, wait.blockers, wait.blocker_count);
    }
    return true;
}

static bool wait_for_actors(RunState *run, GError **error)
{
    gint64 deadline = run->sandbox->options.deadline;
    gint64 start_time = g_get_monotonic_time();
    gint64 interval_us = FIRST_POLL_INTERVAL_US;
    gint64 next_poll_time = start_time + interval_us;

    while (pending_steps_process(run, error)) {
        gint64 now = g_get_monotonic_time();

        if (!find_step(run, PENDING_EXECUTING) && find_computing_actor(run) < 0) {
            run->driver->longest_wait_us = MAX(run->driver->longest_wait_us, now - start_time);
            return true;
        }
        if (now > deadline)
            return fail_timeout(run, start_time, error);
        if (now < next_poll_time) {
            if (!run->driver->poll_events(run->driver, MIN(next_poll_time, deadline), error))
                return false;
            continue;
        }
        if (!poll_executing_step(run, error))
            return false;
        interval_us = MIN(2 * interval_us, MAX_POLL_INTERVAL_US);
        next_poll_time = g_get_monotonic_time() + interval_us;
    }
    return false;
}

/* Sends one step that needs no move, if there is one, and then sets *is_sent. */
static bool send_unscheduled_step(RunState *run, bool *is_sent, GError **error)
{
    int first_actor = MAX(event_builder_get_actor(run->builder), 0);
    Request request;

    for (int i = 0; i < run->actor_count; i++) {
        int actor = (first_actor + i) % run->actor_count;

        *is_sent = run->driver->get_actor_state(run->driver, actor, &request) == ACTOR_READY &&
                   (request.bypasses_scheduler || request.is_continuation);
        if (*is_sent)
            return pending_step_send(run, actor, &request, error);
    }
    return true;
}

static bool wake_waiters(RunState *run, GError **error)
{
    for (guint i = 0; i < run->pending_steps->len; i++) {
        PendingStep *pending = run->pending_steps->pdata[i];
        Wait wait = {};

        if (pending->state != PENDING_WAITING)
            continue;
        if (pending->wait_type == LOCK_TAG_SAFE_SNAPSHOT && !read_snapshot_wait(run, pending, &wait, error))
            return false;
        if (pending->wait_type == LOCK_TAG_SAFE_SNAPSHOT ? wait.blocker_count == 0
            : pending->wait_type == LOCK_TAG_POLLING
                ? observation_count_other_releases(run->observation, pending->connection) >
                      pending->other_release_count
                : pending->connection->slot->is_granted)
            pending_step_wake(run, pending, COMMAND_RESUME);
        else if (pending->wait_type == LOCK_TAG_TRANSACTION && pending->connection->slot->is_expired)
            pending_step_wake(run, pending, COMMAND_TIME_OUT);
    }
    return true;
}

static gint compare_ranks(gconstpointer a, gconstpointer b)
{
    return (*(PendingStep *const *)a)->rank - (*(PendingStep *const *)b)->rank;
}

/* Reassigns the ranks of `woken` as the permutation that the move's variant numbers. */
static void apply_variant(RunState *run, GPtrArray *woken)
{
    guint variant = run->variant;

    g_array_index(run->trace->moves, Move, run->move_index).variant = variant;
    for (guint i = 0; i < woken->len; i++) {
        guint index = i + variant % (woken->len - i);
        PendingStep *replaced = woken->pdata[i];
        PendingStep *chosen = woken->pdata[index];
        int rank = replaced->rank;

        replaced->rank = chosen->rank;
        chosen->rank = rank;
        woken->pdata[i] = chosen;
        woken->pdata[index] = replaced;
        variant /= woken->len - i;
    }
    run->variant = 0;
}

/* Returns the suspended step that continues next within the current move, or nullptr. */
static PendingStep *choose_continuation(RunState *run)
{
    g_autoptr(GPtrArray) woken = g_ptr_array_new();
    PendingStep *yielded = nullptr;

    for (guint i = 0; i < run->pending_steps->len; i++) {
        PendingStep *pending = run->pending_steps->pdata[i];

        if (pending->state == PENDING_WOKEN && pending->stop.kind != POINT_WAIT)
            g_ptr_array_add(woken, pending);
        if (pending->state == PENDING_YIELDED && (!yielded || pending->rank > yielded->rank))
            yielded = pending;
    }
    g_ptr_array_sort(woken, compare_ranks);
    if (woken->len > 1 && run->variant > 0)
        apply_variant(run, woken);
    return woken->len > 0 ? woken->pdata[0] : yielded;
}

bool run_wait_until_quiescent(RunState *run, GError **error)
{
    for (;;) {
        bool is_sent = false;

        if (!wait_for_actors(run, error) || !send_unscheduled_step(run, &is_sent, error))
            return false;
        if (is_sent)
            continue;

        int actor = event_builder_get_actor(run->builder);

        if (actor >= 0 && run->driver->get_pool_use)
            event_builder_add_pool_use(run->builder, run->driver->get_pool_use(run->driver, actor));
        if (actor >= 0)
            event_builder_close(run->builder, (PausePoint){});
        if (!wake_waiters(run, error))
            return false;

        PendingStep *next = run->pending_steps->len > 0 ? choose_continuation(run) : nullptr;

        if (!next)
            return true;
        pending_step_resume(run, next);
    }
}

bool run_end_stalled_wait(RunState *run)
{
    event_builder_keep_waits(run->builder);
    for (guint i = 0; i < run->pending_steps->len; i++) {
        PendingStep *pending = run->pending_steps->pdata[i];
        bool is_polling = pending->wait_type == LOCK_TAG_POLLING;

        if (pending->state == PENDING_WAITING &&
            (is_polling ? pending->stalled_poll_count++ < MAX_STALLED_POLLS : pending->has_timeout)) {
            pending_step_wake(run, pending, is_polling ? COMMAND_RESUME : COMMAND_TIME_OUT);
            return true;
        }
    }
    return false;
}
