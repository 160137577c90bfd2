#include "command/spec/permutation.h"

#include "command/spec/await.h"
#include "command/spec/stall_detection.h"
#include "command/spec/transcript.h"
#include "scenario/source_location.h"

constexpr gint64 MARKER_POLL_INTERVAL_US = 10 * G_TIME_SPAN_MILLISECOND;

/* A session's step, from when it is sent until it is reported complete. */
typedef struct {
    const SpecStep *step; /* nullptr if the session has no active step */
    const GArray *markers;
    gint64 *required_notice_counts; /* for each marker */
    bool is_reported_waiting;
} ActiveStep;

typedef struct {
    SpecRunner *runner;
    ActiveStep *active_steps; /* for each session */
    GPtrArray *waiting_steps; /* ActiveStep: those reported as waiting, oldest first */
} PermutationState;

static SpecConnection *get_connection(const PermutationState *state, const SpecStep *step)
{
    return &state->runner->connections[step->session];
}

static bool run_block(SpecRunner *runner, SpecConnection *connection, SpecBlock block, bool is_teardown,
                      GError **error)
{
    if (!block.sql)
        return true;
    connection->is_teardown = is_teardown;
    if (!spec_runner_send(runner, connection, block, nullptr, error) ||
        !spec_await(runner, connection, AWAIT_COMPLETION, error))
        return false;

    g_autofree char *error_message = transcript_print_block(runner, connection);
    if (!error_message)
        return true;

    g_autofree char *session_suffix =
        connection == runner->control ? g_strdup("") : g_strconcat(" of session ", connection->name, nullptr);
    if (!is_teardown)
        return error_set_at_location(error, (SourceLocation){runner->options->path, block.line},
                                     "the setup runs before every permutation, so the teardown must undo it",
                                     "setup%s failed: %s", session_suffix, g_strchomp(error_message));
    fprintf(runner->options->out, "teardown%s failed: %s", session_suffix, error_message);
    return true;
}

static bool run_session_blocks(SpecRunner *runner, bool is_teardown, GError **error)
{
    for (int i = 0; i < runner->session_count; i++) {
        const SpecSession *session = runner->spec->sessions->pdata[i];

        if (!run_block(runner, &runner->connections[i], is_teardown ? session->teardown : session->setup,
                       is_teardown, error))
            return false;
    }
    return true;
}

static bool run_setup(SpecRunner *runner, GError **error)
{
    for (guint i = 0; i < runner->spec->setups->len; i++) {
        if (!run_block(runner, runner->control, g_array_index(runner->spec->setups, SpecBlock, i), false,
                       error))
            return false;
    }
    return run_session_blocks(runner, false, error);
}

static bool run_teardown(SpecRunner *runner, GError **error)
{
    return run_session_blocks(runner, true, error) &&
           run_block(runner, runner->control, runner->spec->teardown, true, error);
}

/* Returns the first marker that keeps the step from being reported complete, or nullptr. */
static const SpecMarker *find_unsatisfied_marker(const PermutationState *state, const ActiveStep *active_step)
{
    for (guint i = 0; i < active_step->markers->len; i++) {
        const SpecMarker *marker = &g_array_index(active_step->markers, SpecMarker, i);

        if (marker->kind == SPEC_MARKER_STEP &&
            state->active_steps[marker->step->session].step == marker->step)
            return marker;
        if (marker->kind == SPEC_MARKER_NOTICES && get_connection(state, marker->step)->printed_notice_count <
                                                       active_step->required_notice_counts[i])
            return marker;
    }
    return nullptr;
}

static void report_waiting(const PermutationState *state, ActiveStep *active_step)
{
    if (!active_step->is_reported_waiting)
        fprintf(state->runner->options->out, "step %s: %s <waiting ...>\n", active_step->step->name,
                active_step->step->block.sql);
    active_step->is_reported_waiting = true;
}

/* Waits for `goal`, then reports the step as complete or as waiting. */
static bool try_complete_step(PermutationState *state, ActiveStep *active_step, AwaitGoal goal,
                              GError **error)
{
    const SpecStep *step = active_step->step;
    SpecConnection *connection = get_connection(state, step);

    if (!spec_await(state->runner, connection, goal, error))
        return false;
    if (!spec_connection_has_result(connection) || find_unsatisfied_marker(state, active_step)) {
        report_waiting(state, active_step);
        return true;
    }
    fprintf(state->runner->options->out, "step %s: %s\n", step->name,
            active_step->is_reported_waiting ? "<... completed>" : step->block.sql);
    if (!spec_await(state->runner, connection, AWAIT_COMPLETION, error))
        return false;
    transcript_print_step(state->runner, connection);
    active_step->step = nullptr;
    g_ptr_array_remove(state->waiting_steps, active_step);
    return true;
}

/* Returns a value that changes with each event that can satisfy a marker: a completed step or a notice. */
static gint64 get_progress_counter(const PermutationState *state)
{
    gint64 count = -(gint64)state->waiting_steps->len;

    for (int i = 0; i < state->runner->session_count; i++)
        count += state->runner->connections[i].printed_notice_count;
    return count;
}

/* Tries to complete each waiting step. Repeats while a step may have satisfied an earlier step's marker. */
static bool try_complete_waiting_steps(PermutationState *state, AwaitGoal goal, GError **error)
{
    for (bool should_repeat = true; should_repeat;) {
        gint64 previous_progress = get_progress_counter(state);
        bool has_markers = false;

        for (guint i = 0; i < state->waiting_steps->len;) {
            ActiveStep *active_step = state->waiting_steps->pdata[i];

            if (!try_complete_step(state, active_step, goal, error))
                return false;
            if (active_step->step) {
                has_markers |= active_step->markers->len > 0;
                i++;
            }
        }
        should_repeat = has_markers && get_progress_counter(state) != previous_progress;
    }
    return true;
}

static bool fail_unsatisfied_marker(const PermutationState *state, const ActiveStep *active_step,
                                    GError **error)
{
    const SpecMarker *marker = find_unsatisfied_marker(state, active_step);

    return error_set_at_location(
        error, (SourceLocation){state->runner->options->path, active_step->step->line},
        "remove the marker, or move the steps that satisfy it earlier in the permutation",
        "step %s can never satisfy its marker: it waits for %s %s", active_step->step->name,
        marker->kind == SPEC_MARKER_STEP ? "step" : "more notices from step", marker->step->name);
}

/* Returns true if another call of try_complete_waiting_steps() could print something. */
static bool has_unprinted_output(const PermutationState *state)
{
    for (guint i = 0; i < state->waiting_steps->len; i++) {
        const ActiveStep *active_step = state->waiting_steps->pdata[i];
        SpecConnection *connection = get_connection(state, active_step->step);
        const Notice *notice = g_queue_peek_head(&connection->notices);

        if ((notice && notice->preceding_result_count == 0) ||
            (spec_connection_has_result(connection) && !find_unsatisfied_marker(state, active_step)))
            return true;
    }
    return false;
}

/* A session runs one step at a time, so its previous step must complete before the next is sent. */
static bool complete_previous_step(PermutationState *state, ActiveStep *active_step, GError **error)
{
    gint64 deadline =
        g_get_monotonic_time() + 2 * G_TIME_SPAN_SECOND * state->runner->options->step_timeout_seconds;

    while (active_step->step) {
        if (!try_complete_step(state, active_step, AWAIT_RESULT, error) ||
            !try_complete_waiting_steps(state, AWAIT_RESULT_OR_STILL_BLOCKED, error))
            return false;
        if (!active_step->step || has_unprinted_output(state))
            continue;
        if (spec_is_idle_or_stalled(state->runner) || g_get_monotonic_time() > deadline)
            return fail_unsatisfied_marker(state, active_step, error);
        spec_runner_poll(state->runner, g_get_monotonic_time() + MARKER_POLL_INTERVAL_US);
    }
    return true;
}

static bool run_step(PermutationState *state, const SpecPermutationStep *next, GError **error)
{
    const SpecStep *step = next->step;
    ActiveStep *active_step = &state->active_steps[step->session];

    if (!complete_previous_step(state, active_step, error) ||
        !spec_runner_send(state->runner, get_connection(state, step), step->block, step->name, error))
        return false;
    *active_step = (ActiveStep){
        step, next->markers, g_renew(gint64, active_step->required_notice_counts, next->markers->len), false};
    for (guint i = 0; i < next->markers->len; i++) {
        const SpecMarker *marker = &g_array_index(next->markers, SpecMarker, i);

        if (marker->kind == SPEC_MARKER_ONCE)
            report_waiting(state, active_step);
        else
            active_step->required_notice_counts[i] =
                get_connection(state, marker->step)->printed_notice_count + marker->notices;
    }
    if ((!active_step->is_reported_waiting &&
         !try_complete_step(state, active_step, AWAIT_RESULT_OR_BLOCKED, error)) ||
        !try_complete_waiting_steps(state, AWAIT_RESULT_OR_STILL_BLOCKED, error))
        return false;
    if (active_step->step)
        g_ptr_array_add(state->waiting_steps, active_step);
    return true;
}

static bool run_steps(PermutationState *state, const GArray *steps, GError **error)
{
    for (guint i = 0; i < steps->len; i++) {
        if (!run_step(state, &g_array_index(steps, SpecPermutationStep, i), error))
            return false;
    }
    return try_complete_waiting_steps(state, AWAIT_RESULT, error) &&
           (state->waiting_steps->len == 0 ||
            fail_unsatisfied_marker(state, state->waiting_steps->pdata[0], error));
}

bool permutation_run(SpecRunner *runner, const GArray *steps, GError **error)
{
    g_autofree ActiveStep *active_steps = g_new0(ActiveStep, runner->session_count);
    g_autoptr(GPtrArray) waiting_steps = g_ptr_array_new();
    PermutationState state = {runner, active_steps, waiting_steps};
    FILE *out = runner->options->out;

    fputs("\nstarting permutation:", out);
    for (guint i = 0; i < steps->len; i++)
        fprintf(out, " %s", g_array_index(steps, SpecPermutationStep, i).step->name);
    fputc('\n', out);

    bool is_finished =
        run_setup(runner, error) && run_steps(&state, steps, error) && run_teardown(runner, error);
    for (int i = 0; i < runner->session_count; i++)
        g_free(active_steps[i].required_notice_counts);
    fflush(out);
    return is_finished;
}
