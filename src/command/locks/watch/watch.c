#include "command/locks/watch/watch.h"

#include <curses.h>
#include <signal.h>
#include <unistd.h>

#include "command/locks/analysis/backend_signal.h"
#include "command/locks/watch/query_worker.h"
#include "command/locks/watch/screen.h"
#include "command/locks/watch/watch_view.h"

constexpr int ESCAPE = '\033';
constexpr int BUSY_POLL_MS = 10;
constexpr int IDLE_POLL_MS = 100;
constexpr GTimeSpan EXIT_TIMEOUT_US = 500 * G_TIME_SPAN_MILLISECOND;
constexpr int ALL_PAGES = 100000; /* a scroll distance that reaches either end of any report */

typedef struct {
    WatchView *view;
    QueryWorker *worker;
    GTimeSpan interval_us;
    gint64 next_refresh_time;
    /* Runs if the user confirms. It is built at the prompt, so a refresh cannot change it. */
    char *signal_statement;
    int signalled_pid;
    RemediationMethod method;
} Watch;

static volatile sig_atomic_t is_exit_requested;

static void request_exit(int signal_number G_GNUC_UNUSED)
{
    is_exit_requested = true;
}

G_GNUC_PRINTF(2, 3) static void set_message(Watch *watch, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    watch_view_set_message(watch->view, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static void prompt_for_signal(Watch *watch, RemediationMethod method)
{
    const TreeAnchor *selection = watch_view_get_selection(watch->view);

    if (!selection)
        return;

    const Backend *backend = selection->node->backend;

    if (selection->count > 1) {
        set_message(watch, "These are %u backends: press a, then choose one.", selection->count);
    } else if (backend->gid) {
        set_message(watch, "A prepared transaction has no backend: use the statement shown.");
    } else if (method == REMEDIATION_CANCEL &&
               remediation_select(selection->node)->cancel_helps == TRISTATE_NO) {
        set_message(watch, "Pid %d runs no statement, so cancelling would do nothing.", backend->pid);
    } else {
        watch_view_open_details(
            watch->view, g_strdup_printf(method == REMEDIATION_CANCEL
                                             ? "Cancel the statement of pid %d? (y/N)"
                                             : "Terminate pid %d, and roll back its transaction? (y/N)",
                                         backend->pid));
        watch->signal_statement = backend_signal_build_statement(backend, method);
        watch->signalled_pid = backend->pid;
        watch->method = method;
    }
}

static void handle_prompt_key(Watch *watch, int key)
{
    if (key == 'y' || key == 'Y')
        query_worker_submit(watch->worker, watch->signal_statement);
    else
        set_message(watch, "Nothing was done.");
    g_clear_pointer(&watch->signal_statement, g_free);
    watch_view_close_details(watch->view);
}

/* Returns true if `key` is a navigation key. */
static bool handle_navigation_key(WatchView *view, int key)
{
    if (key == KEY_UP || key == KEY_DOWN || key == 'k' || key == 'j')
        watch_view_move_selection(view, key == KEY_UP || key == 'k' ? -1 : 1);
    else if (key == KEY_PPAGE || key == KEY_NPAGE)
        watch_view_scroll(view, key == KEY_PPAGE ? -1 : 1);
    else if (key == KEY_HOME || key == KEY_END)
        watch_view_scroll(view, key == KEY_HOME ? -ALL_PAGES : ALL_PAGES);
    else
        return false;
    return true;
}

static void handle_command_key(Watch *watch, int key)
{
    WatchView *view = watch->view;
    bool is_enter = key == '\n' || key == KEY_ENTER;

    if (watch_view_get_mode(view) == WATCH_PROMPT) {
        handle_prompt_key(watch, key);
    } else if (watch_view_get_mode(view) == WATCH_DETAILS) {
        if (is_enter || key == 'q' || key == ESCAPE)
            watch_view_close_details(view);
    } else if (is_enter && watch_view_get_selection(view)) {
        watch_view_open_details(view, nullptr);
    } else if (key == 'c' || key == 't') {
        prompt_for_signal(watch, key == 'c' ? REMEDIATION_CANCEL : REMEDIATION_TERMINATE);
    } else if (key == 'a') {
        watch_view_toggle_expanded(view);
    } else if (key == 'p' || key == ' ') {
        watch_view_toggle_paused(view);
    } else if (key == 'q') {
        is_exit_requested = true;
    }
}

static void handle_key(Watch *watch, int key)
{
    if (key == KEY_RESIZE) {
        watch_view_resize(watch->view);
        return;
    }
    watch_view_set_message(watch->view, nullptr);
    if (!handle_navigation_key(watch->view, key))
        handle_command_key(watch, key);
}

static void handle_job_result(Watch *watch, QueryJob *job)
{
    WatchView *view = watch->view;
    const char *outcome = watch->method == REMEDIATION_CANCEL ? "cancelled" : "terminated";

    if (job->signal_statement) {
        if (job->error)
            set_message(watch, "Pid %d was not %s: %s", watch->signalled_pid, outcome, job->error->message);
        else
            set_message(watch, "Pid %d was %s.", watch->signalled_pid, outcome);
        watch->next_refresh_time = 0;
    } else if (!watch_view_is_paused(view)) {
        watch_view_set_result(view, g_steal_pointer(&job->analysis), g_steal_pointer(&job->error));
    }
}

static void run_event_loop_iteration(Watch *watch)
{
    gint64 now = g_get_monotonic_time();

    if (now >= watch->next_refresh_time && !watch_view_is_paused(watch->view) &&
        !query_worker_is_busy(watch->worker)) {
        query_worker_submit(watch->worker, nullptr);
        watch->next_refresh_time = now + watch->interval_us;
    }
    timeout(query_worker_is_busy(watch->worker) ? BUSY_POLL_MS : IDLE_POLL_MS);

    int key = getch();

    /* The key is handled before a new result, because it refers to what the screen shows now. */
    if (key != ERR)
        handle_key(watch, key);

    g_autoptr(QueryJob) job = query_worker_wait_for_result(watch->worker, 0);

    if (job)
        handle_job_result(watch, job);
    if (key != ERR || job)
        watch_view_draw(watch->view);
}

ExitStatus watch_run(MonitorConnection *connection, double interval_seconds, bool is_expanded,
                     bool show_values)
{
    Watch watch = {.interval_us = interval_seconds * G_TIME_SPAN_SECOND};
    g_autoptr(GError) error = nullptr;
    QueryJob *pending_job;

    signal(SIGINT, request_exit);
    signal(SIGTERM, request_exit);
    if (!screen_open(&error))
        return command_fail(error);
    watch.worker = query_worker_new(connection, show_values);
    watch.view = watch_view_new(is_expanded);
    watch_view_draw(watch.view);
    while (!is_exit_requested && isatty(STDIN_FILENO))
        run_event_loop_iteration(&watch);
    screen_close();

    const GError *last_error = watch_view_get_error(watch.view);
    ExitStatus status = last_error                           ? command_fail(last_error)
                        : watch_view_has_waiters(watch.view) ? EXIT_FOUND
                                                             : EXIT_NOTHING_FOUND;

    while (query_worker_is_busy(watch.worker) &&
           (pending_job = query_worker_wait_for_result(watch.worker, EXIT_TIMEOUT_US)))
        query_job_free(pending_job);
    /* A thread that waits for an unresponsive server cannot be stopped, and still uses the connection. */
    if (query_worker_is_busy(watch.worker))
        _exit(status);
    query_worker_free(watch.worker);
    watch_view_free(watch.view);
    g_free(watch.signal_statement);
    return status;
}
