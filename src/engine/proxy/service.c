#include "engine/proxy/service.h"

#include "base/error.h"
#include "base/resource.h"
#include "base/text.h"
#include "engine/proxy/idle_detector.h"
#include "engine/scheduler/runner.h"
#include "pg/connection/deadline.h"

constexpr int READY_INTERVAL_US = 10000;
constexpr int STARTUP_TIMEOUT_US = 10 * G_USEC_PER_SEC;

void service_stop(Service *service, Proxy *proxy)
{
    proxy_remove_clients(proxy, SHARED_LISTENER, true);
    proxy_stop_process(proxy, &service->process);
    g_clear_pointer(&service->trace, trace_unref);
}

bool service_check(const Service *service, GError **error)
{
    g_assert(service->process);
    if (!service->process->has_exited)
        return true;

    g_autofree char *command = text_to_single_line(service->flags->service, 100);
    g_autofree char *output_tail = process_get_output_tail(service->process);

    if (service->trace && service->trace->faulted_actors) {
        g_set_error(
            error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
            "--service '%s' exited with status %d\nHINT: it must survive the failure of one connection; "
            "with node-postgres, give the pool and each client an 'error' listener. Its output%s",
            command, service->process->exit_status, *output_tail ? output_tail : " is empty");
        return false;
    }
    return error_set(
        error, TANGLE_ERROR_INPUT,
        "it must stay in the foreground, and its port must be free; check that it runs outside pgtangle",
        "--service '%s' exited with status %d%s", command, service->process->exit_status, output_tail);
}

/* Returns the first connection of the service that is neither closed nor idle outside a transaction. */
static ClientConnection *find_busy_client(const Proxy *proxy)
{
    for (guint i = 0; i < proxy_get_clients(proxy)->len; i++) {
        ClientConnection *client = proxy_get_clients(proxy)->pdata[i];

        if (client_get_listener_index(client) == SHARED_LISTENER && client_has_backend(client) &&
            (client_get_state(client) != CLIENT_IDLE || client_is_in_transaction(client) ||
             client_has_deliverable_responses(client)))
            return client;
    }
    return nullptr;
}

static bool fail_not_ready(const Service *service, const Process *probe, GError **error)
{
    g_autofree char *ready = text_to_single_line(service->flags->ready, 100);
    g_autofree char *probe_output_tail = probe ? process_get_output_tail(probe) : g_strdup("");
    g_autofree char *output_tail = process_get_output_tail(service->process);

    return error_set(error, TANGLE_ERROR_INPUT,
                     "it must exit with 0 once the service answers; if that is only slow, raise --timeout",
                     "timed out after %g s (--timeout), and --ready '%s' had not succeeded%s%s%s",
                     deadline_get_timeout_flag(), ready, probe_output_tail,
                     *output_tail ? "\nOutput of the service" : "", output_tail);
}

/* If --ready succeeds at its first attempt, another server on a port of --allow-connect may have answered,
 * and that one must get no request. The service then fails to bind before it becomes idle, so this waits for
 * it. */
static bool wait_until_asleep(Service *service, Proxy *proxy, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + STARTUP_TIMEOUT_US;
    gint64 last_active_time = g_get_monotonic_time();

    for (gint64 now = last_active_time; now < MIN(last_active_time + 5 * READY_INTERVAL_US, deadline);
         now = g_get_monotonic_time()) {
        if (!proxy_poll_unscheduled(proxy, now + READY_INTERVAL_US, error) || !service_check(service, error))
            return false;
        last_active_time = process_is_asleep(service->process) ? last_active_time : g_get_monotonic_time();
    }
    return true;
}

static bool wait_until_ready(Service *service, Proxy *proxy, GError **error)
{
    gint64 deadline = proxy_get_pool(proxy)->options->deadline;
    gint64 retry_time = 0;
    Process *probe = nullptr;
    int attempt_count = 0;

    while (!probe || !probe->has_exited || probe->exit_status != 0) {
        gint64 now = g_get_monotonic_time();

        if (now >= deadline)
            return fail_not_ready(service, probe, error);
        if (probe && !probe->has_exited) {
            retry_time = now + READY_INTERVAL_US;
        } else if (now >= retry_time) {
            attempt_count++;
            proxy_stop_process(proxy, &probe);
            probe = proxy_start_process(proxy, SHARED_LISTENER, service->flags->ready, error);
            if (!probe)
                return false;
        }
        if (!proxy_poll_unscheduled(proxy, probe->has_exited ? retry_time : deadline, error) ||
            !service_check(service, error))
            return false;
    }
    proxy_stop_process(proxy, &probe);
    return attempt_count > 1 || wait_until_asleep(service, proxy, error);
}

/* The service may continue to fill its connection pool after --ready has succeeded. */
static bool wait_until_idle(Service *service, Proxy *proxy, GError **error)
{
    const ProxyListener *listener = proxy_get_listener(proxy, SHARED_LISTENER);

    for (IdleDetector detector = {0};
         !idle_detector_is_idle(&detector, listener) || find_busy_client(proxy);) {
        if (g_get_monotonic_time() >= proxy_get_pool(proxy)->options->deadline)
            return error_set(
                error, TANGLE_ERROR_TIMEOUT, "turn off its background work for the check",
                "timed out after %g s (--timeout) while the service kept a transaction open with no request",
                deadline_get_timeout_flag());
        if (!proxy_poll_unscheduled(proxy, idle_detector_get_next_poll_time(&detector, listener), error))
            return false;
        idle_detector_poll(&detector, listener, service->process);
    }
    return true;
}

static char *read_schema_digest(Sandbox *sandbox, GError **error)
{
    return session_run(sandbox->control, resource_get_text("sql/schema_digest.sql"),
                       sandbox->options.deadline, error)
               ? g_strdup(PQgetvalue(session_get_result(sandbox->control), 0, 0))
               : nullptr;
}

/* The restore would drop what the service has created. */
static bool check_schema_unchanged(Sandbox *sandbox, const char *before, GError **error)
{
    g_autofree char *after = read_schema_digest(sandbox, error);

    return after && (strcmp(before, after) == 0 ||
                     error_set(error, TANGLE_ERROR_INPUT,
                               "create the whole schema beforehand, with --setup-command or --setup",
                               "the service changed the schema as it started"));
}

static bool start_service(Service *service, Proxy *proxy, Trace *trace, GError **error)
{
    Sandbox *sandbox = proxy_get_pool(proxy)->sandbox;
    g_autofree char *schema_digest = read_schema_digest(sandbox, error);
    gint64 start_time = g_get_monotonic_time();

    service_stop(service, proxy);
    if (!schema_digest)
        return false;
    service->process = proxy_start_process(proxy, SHARED_LISTENER, service->flags->service, error);
    if (!service->process || !wait_until_ready(service, proxy, error) ||
        !wait_until_idle(service, proxy, error) ||
        !background_observe_startup(service->background, proxy, start_time, error) ||
        !wait_until_idle(service, proxy, error))
        return false;
    if (!server_pool_wait_for_resets(proxy_get_pool(proxy), error) ||
        !check_schema_unchanged(sandbox, schema_digest, error))
        return false;

    g_autoptr(DatabaseDiff) diff = sandbox_restore(sandbox, nullptr, error);

    if (diff && diff->tables->len > 0)
        trace_add_note(trace, "service_start", 0,
                       "what the service writes as it starts is undone before each run; rows that its "
                       "requests need belong in the setup");
    return diff != nullptr;
}

/* Lets the service's own statements run, which were delayed during the last run, and undoes their effects. */
static bool serve_background_work(Service *service, Proxy *proxy, bool is_search_complete, GError **error)
{
    const ProxyListener *listener = proxy_get_listener(proxy, SHARED_LISTENER);
    bool has_progressed = false;

    if (!proxy_poll(proxy, 0, &has_progressed, error))
        return false;

    gint64 last_activity_time = listener->last_activity_time;
    bool is_busy = find_busy_client(proxy);

    if ((is_busy && !wait_until_idle(service, proxy, error)) ||
        !(is_search_complete ? background_observe_end : background_observe)(service->background, proxy,
                                                                            error))
        return false;
    if (!is_busy && listener->last_activity_time == last_activity_time)
        return true;

    g_autoptr(DatabaseDiff) diff =
        wait_until_idle(service, proxy, error) && server_pool_wait_for_resets(proxy_get_pool(proxy), error)
            ? sandbox_restore(proxy_get_pool(proxy)->sandbox, nullptr, error)
            : nullptr;

    return diff != nullptr;
}

bool service_begin_run(Service *service, Proxy *proxy, Trace *trace, GError **error)
{
    if (!(service->process ? serve_background_work(service, proxy, false, error)
                           : start_service(service, proxy, trace, error)))
        return false;
    g_clear_pointer(&service->trace, trace_unref);
    service->trace = trace_ref(trace);
    background_begin_run(service->background, trace);
    g_string_truncate(service->process->output, 0);
    g_string_truncate(service->process->error_output, 0);
    return service_check(service, error);
}

bool service_end_search(Service *service, Proxy *proxy, GError **error)
{
    return !service->process || serve_background_work(service, proxy, true, error);
}

bool service_end_run(Service *service, Proxy *proxy, bool have_requests_ended, GError **error)
{
    for (guint i = 0; i < proxy_get_clients(proxy)->len; i++) {
        ClientConnection *client = proxy_get_clients(proxy)->pdata[i];

        have_requests_ended &=
            client_get_listener_index(client) != SHARED_LISTENER ||
            (!client_has_step(client) && client_get_connection_state(client)->block == BLOCK_NONE);
    }
    if (!have_requests_ended)
        service_stop(service, proxy);
    proxy_remove_clients(proxy, SHARED_LISTENER, false);
    for (guint i = 0; i < proxy_get_clients(proxy)->len; i++) {
        ClientConnection *client = proxy_get_clients(proxy)->pdata[i];

        if (client_get_listener_index(client) != SHARED_LISTENER || !client_has_backend(client))
            continue;
        if (client_get_connection_state(client)->session_lock_count > 0 &&
            !client_release_advisory_locks(client, error))
            return false;
        connection_state_reset(client_get_connection_state(client));
        client_set_actor(client, NO_ACTOR);
    }
    return true;
}
