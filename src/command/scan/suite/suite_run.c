#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "command/scan/suite/suite_state.h"
#include "engine/proxy/environment.h"
#include "engine/proxy/hooks.h"
#include "engine/proxy/proxy.h"
#include "pg/connection/conninfo.h"

constexpr gint64 REGISTRATION_TIMEOUT_US = 10 * G_TIME_SPAN_SECOND;

static void accept_connection(SuiteRun *run)
{
    struct sockaddr_in address = {};
    socklen_t size = sizeof address;
    int client_socket = accept4(run->listener, (struct sockaddr *)&address, &size, SOCK_CLOEXEC);

    if (client_socket >= 0)
        relay_start(run, client_socket, ntohs(address.sin_port));
}

static gpointer serve_suite(gpointer data)
{
    enum {
        LISTENER_INDEX = PROCESS_DESCRIPTOR_COUNT,
        DENIAL_INDEX,
        STOP_INDEX,
        ENTRY_COUNT
    };
    SuiteRun *run = data;
    struct pollfd entries[ENTRY_COUNT] = {
        [LISTENER_INDEX] = {run->listener, POLLIN, 0},
        [DENIAL_INDEX] = {confinement_get_denial_fd(run->confinement), POLLIN, 0},
        [STOP_INDEX] = {run->stop_event, POLLIN, 0}};

    while (confinement_check(run->confinement, &run->error) && !run->process->has_exited) {
        gint64 timeout_ms = (run->deadline - g_get_monotonic_time()) / 1000;

        if (timeout_ms <= 0 || entries[STOP_INDEX].revents) {
            deadline_fail_timeout(&run->error);
            break;
        }
        for (int i = 0; i < PROCESS_DESCRIPTOR_COUNT; i++)
            entries[i] = (struct pollfd){run->process->descriptors[i], POLLIN, 0};
        if (poll(entries, ENTRY_COUNT, (int)MIN(timeout_ms, G_MAXINT)) <= 0)
            continue;
        for (int i = 0; i < PROCESS_DESCRIPTOR_COUNT; i++) {
            if (entries[i].revents)
                process_handle_event(run->process, i);
        }
        if (entries[LISTENER_INDEX].revents)
            accept_connection(run);
    }
    if (run->observer.end_suite)
        run->observer.end_suite(run->observer.context);
    return nullptr;
}

static bool open_server(SuiteRun *run, GError **error)
{
    run->server = server_open(run->options->server, error);
    if (!run->server)
        return false;

    g_autofree char *directory = conninfo_get_value(server_get_conninfo(run->server), "host");
    g_autofree char *port = conninfo_get_value(server_get_conninfo(run->server), "port");

    run->socket_path = g_strconcat(directory, "/.s.PGSQL.", port, nullptr);
    return true;
}

static bool start_process(SuiteRun *run, const char *callable_keys, GError **error)
{
    /* The relay creates the database at the first login. */
    g_auto(GStrv) environment = environment_build(
        &(ServerPool){&(SandboxOptions){.server = run->server}, .database = "pgtangle_test"}, run->port,
        run->password);
    g_autofree char *directory = g_file_read_link("/proc/self/cwd", nullptr); /* without symbolic links */
    g_autofree char *run_tag = g_uuid_string_random();
    g_autofree char *tag_assignment = g_strconcat("PGTANGLE_RUN=", run_tag, nullptr);
    g_autofree char *keys_path = g_build_filename(g_get_tmp_dir(), tag_assignment, nullptr);
    const char *const variables[][2] = {
        {"PGTANGLE_RUN", run_tag},
        {"PGTANGLE_HOOK_EXTENSION", "scan"},
        {"PGTANGLE_SCAN_DIRECTORY", directory ? directory : ""},
        {"PGTANGLE_SCAN_PASSWORD", run->password},
        {"PGTANGLE_SCAN_TEST_FILES", g_regex_get_pattern(run->options->test_files)},
        {"PGTANGLE_SCAN_CALLS", callable_keys ? keys_path : ""}};

    for (guint i = 0; i < G_N_ELEMENTS(variables); i++)
        environment = g_environ_setenv(environment, variables[i][0], variables[i][1], TRUE);
    /* The order of a Python set decides which statements a call sends, and so which pairs are searched. */
    environment = g_environ_setenv(environment, "PYTHONHASHSEED", "0", FALSE);
    watchdog_register_tag(run->watchdog, tag_assignment);
    watchdog_register_path(run->watchdog, keys_path);
    if (!hooks_install(&environment, run->port, error) ||
        (callable_keys && !g_file_set_contents_full(keys_path, callable_keys, -1, 0, 0600, error)))
        return false;
    run->process =
        process_start(run->watchdog, run->confinement, run->options->command, environment, -1, error);
    return run->process != nullptr;
}

SuiteRun *suite_run_start(const SuiteOptions *options, SuiteObserver observer, const char *callable_keys,
                          gint64 deadline, GError **error)
{
    g_autoptr(SuiteRun) run = g_new(SuiteRun, 1);
    ProxyListener listener = {};

    *run = (SuiteRun){
        .options = options,
        .observer = observer,
        .deadline = deadline,
        .password = proxy_generate_password(),
        .stop_event = eventfd(0, EFD_CLOEXEC),
        .invocations = invocation_table_new(),
        .relays = g_ptr_array_new(),
        .callables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)callable_unref)};
    g_mutex_init(&run->mutex);
    g_cond_init(&run->changed);

    bool is_listening = proxy_open_listener(&listener, error);

    run->listener = listener.socket;
    run->port = listener.port;
    if (!is_listening || !open_server(run, error))
        return nullptr;
    run->watchdog = watchdog_start(error);
    run->confinement = run->watchdog ? confinement_new(options->allowed_destinations, error) : nullptr;
    if (!run->confinement)
        return nullptr;
    confinement_allow_loopback_port(run->confinement, run->port);
    if (!start_process(run, callable_keys, error))
        return nullptr;
    run->thread = g_thread_new("suite", serve_suite, run);
    return g_steal_pointer(&run);
}

const Process *suite_run_wait(SuiteRun *run, GError **error)
{
    g_clear_pointer(&run->thread, g_thread_join);
    if (run->error)
        g_propagate_error(error, g_error_copy(run->error));
    return !run->error && server_check_remote_access(run->server, error) ? run->process : nullptr;
}

void suite_run_stop(SuiteRun *run)
{
    eventfd_write(run->stop_event, 1);
    g_clear_pointer(&run->thread, g_thread_join);
    g_clear_pointer(&run->process, process_free);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->mutex);

    while (run->relays->len > 0)
        g_cond_wait(&run->changed, &run->mutex);
}

void suite_run_free(SuiteRun *run)
{
    suite_run_stop(run);
    invocation_table_free(run->invocations);
    g_hash_table_unref(run->callables);
    g_ptr_array_unref(run->relays);
    watchdog_finish(run->watchdog);
    g_clear_pointer(&run->confinement, confinement_free);
    g_clear_pointer(&run->server, server_close);
    if (run->listener >= 0)
        close(run->listener);
    close(run->stop_event);
    g_clear_error(&run->error);
    g_mutex_clear(&run->mutex);
    g_cond_clear(&run->changed);
    g_free(run->socket_path);
    g_free(run->password);
    g_free(run);
}

Server *suite_run_get_server(const SuiteRun *run)
{
    return run->server;
}

int suite_run_count_logins(const SuiteRun *run)
{
    return run->login_count;
}

int suite_run_count_rejected_logins(const SuiteRun *run)
{
    return run->rejected_login_count;
}

Upstream *suite_run_connect(SuiteRun *run, const SuiteConnection *connection, GError **error)
{
    g_autoptr(GByteArray) responses = g_byte_array_new();
    Upstream *upstream = relay_open_session(run, connection->parameters, responses);

    if (!upstream)
        error_set(error, TANGLE_ERROR_SERVER, nullptr, "could not connect to the database of the test");
    return upstream;
}

bool suite_run_has_other_transaction(SuiteRun *run, const SuiteConnection *connection)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->mutex);
    const char *database = startup_parameters_get(connection->parameters, "database");

    for (guint i = 0; i < run->relays->len; i++) {
        const Relay *relay = run->relays->pdata[i];

        if (&relay->connection != connection && relay->is_in_transaction &&
            g_strcmp0(startup_parameters_get(relay->connection.parameters, "database"), database) == 0)
            return true;
    }
    return false;
}

static void free_session_state(gpointer data)
{
    g_hash_table_unref(((SessionState *)data)->statements);
    g_free(data);
}

Callable *suite_run_take_callable(SuiteRun *run, const SuiteConnection *connection)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->mutex);
    gint64 deadline = g_get_monotonic_time() + REGISTRATION_TIMEOUT_US;
    g_autofree gpointer key = nullptr;
    gpointer value = nullptr;

    while (!g_hash_table_steal_extended(run->callables, connection->call_key, &key, &value)) {
        if (!g_cond_wait_until(&run->changed, &run->mutex, deadline))
            return nullptr;
    }

    Callable *callable = value;

    callable->autocommit = connection->autocommit;
    callable->sessions = g_hash_table_new_full(nullptr, nullptr, nullptr, free_session_state);
    for (guint i = 0; i < run->relays->len; i++) {
        const Relay *relay = run->relays->pdata[i];
        SessionState session = {relay->is_in_transaction, nullptr};

        if (!relay->is_logged_in)
            continue;
        session.statements = parsed_statements_new(relay->statements);
        g_hash_table_insert(callable->sessions, GINT_TO_POINTER(relay->client_port),
                            g_memdup2(&session, sizeof session));
    }
    return callable;
}

Process *suite_run_invoke(SuiteRun *run, Callable *callable, int proxy_port, const char *proxy_password,
                          GError **error)
{
    return invocation_table_start(run->invocations, callable, proxy_port, proxy_password, run->confinement,
                                  error);
}
