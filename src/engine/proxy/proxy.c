#include "engine/proxy/proxy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "engine/proxy/environment.h"
#include "engine/proxy/hooks.h"
#include "engine/proxy/login.h"
#include "engine/proxy/programs.h"

#define RUN_TAG_VARIABLE "PGTANGLE_RUN"

struct Proxy {
    ServerPool pool;
    Watchdog *watchdog;
    Confinement *confinement;
    char *password;
    char *run_tag; /* the value of PGTANGLE_RUN, by which the watchdog finds the programs' descendants */
    ProxyListener listeners[LISTENER_COUNT];
    GPtrArray *clients;   /* ClientConnection, owned */
    GPtrArray *processes; /* Process, owned */
    GHashTable *unscheduled_statements;
    int hash_seed;
};

bool proxy_open_listener(ProxyListener *listener, GError **error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;

    /* Accepted sockets inherit TCP_NODELAY. */
    listener->socket = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->socket < 0 ||
        setsockopt(listener->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        bind(listener->socket, (struct sockaddr *)&address, size) != 0 ||
        listen(listener->socket, SOMAXCONN) != 0 ||
        getsockname(listener->socket, (struct sockaddr *)&address, &size) != 0)
        return error_set(error, TANGLE_ERROR_SERVER,
                         "programs connect over the loopback interface, which must be up",
                         "could not listen on 127.0.0.1: %s", g_strerror(errno));
    listener->port = ntohs(address.sin_port);
    return true;
}

char *proxy_generate_password(void)
{
    guint64 random_bits[2];

    arc4random_buf(random_bits, sizeof random_bits);
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", random_bits[0],
                           random_bits[1]);
}

Proxy *proxy_new(ServerPool pool, GError **error)
{
    g_autoptr(Proxy) proxy = g_new(Proxy, 1);
    bool is_open = true;

    *proxy = (Proxy){.pool = pool,
                     .password = proxy_generate_password(),
                     .hash_seed = RANDOM_HASH_SEED,
                     .run_tag = g_uuid_string_random(),
                     .clients = g_ptr_array_new_with_free_func((GDestroyNotify)client_free),
                     .processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free)};
    proxy->unscheduled_statements = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    proxy->pool.idle = g_ptr_array_new();
    proxy->pool.application_queries = g_hash_table_new(nullptr, nullptr);
    for (int i = 0; i < LISTENER_COUNT; i++) {
        proxy->listeners[i].socket = -1;
        is_open = is_open && proxy_open_listener(&proxy->listeners[i], error);
    }
    if (!is_open)
        return nullptr;

    const ProgramFlags *flags = pool.options->context;

    proxy->watchdog = watchdog_start(error);
    if (!proxy->watchdog)
        return nullptr;
    proxy->confinement = confinement_new((const char *const *)flags->allowed_destinations, error);
    if (!proxy->confinement)
        return nullptr;
    for (int i = 0; i < LISTENER_COUNT; i++)
        confinement_allow_loopback_port(proxy->confinement, proxy->listeners[i].port);

    g_autofree char *assignment = g_strconcat(RUN_TAG_VARIABLE "=", proxy->run_tag, nullptr);

    watchdog_register_tag(proxy->watchdog, assignment);
    return g_steal_pointer(&proxy);
}

void proxy_free(Proxy *proxy)
{
    for (int i = 0; i < LISTENER_COUNT; i++) {
        if (proxy->listeners[i].socket >= 0)
            close(proxy->listeners[i].socket);
        g_clear_pointer(&proxy->listeners[i].recorder, recorder_free);
    }
    g_ptr_array_unref(proxy->clients);
    g_ptr_array_unref(proxy->processes);
    g_hash_table_unref(proxy->unscheduled_statements);
    server_pool_close_idle(&proxy->pool);
    g_ptr_array_unref(proxy->pool.idle);
    g_hash_table_unref(proxy->pool.application_queries);
    watchdog_finish(proxy->watchdog);
    confinement_free(proxy->confinement);
    g_free(proxy->password);
    g_free(proxy->run_tag);
    g_free(proxy);
}

ServerPool *proxy_get_pool(Proxy *proxy)
{
    return &proxy->pool;
}

ProxyListener *proxy_get_listener(Proxy *proxy, int listener_index)
{
    g_assert(listener_index >= 0 && listener_index < LISTENER_COUNT);
    return &proxy->listeners[listener_index];
}

const GPtrArray *proxy_get_clients(const Proxy *proxy)
{
    return proxy->clients;
}

void proxy_set_hash_seed(Proxy *proxy, int seed)
{
    proxy->hash_seed = seed;
}

static Process *start_command(Proxy *proxy, int listener_index, const char *command, int snapshot_socket,
                              GError **error)
{
    g_auto(GStrv) environment = g_environ_setenv(
        environment_build(&proxy->pool, proxy->listeners[listener_index].port, proxy->password),
        RUN_TAG_VARIABLE, proxy->run_tag, TRUE);
    g_autofree char *seed_text = g_strdup_printf("%d", 1 + proxy->hash_seed * MAX_ACTORS + listener_index);

    if (proxy->hash_seed != RANDOM_HASH_SEED && listener_index != SHARED_LISTENER)
        environment = g_environ_setenv(environment, "PYTHONHASHSEED", seed_text, FALSE);
    if (!hooks_install(&environment, proxy->listeners[listener_index].port, error))
        return nullptr;
    if (snapshot_socket >= 0)
        hooks_install_snapshot_library(&environment);
    return process_start(proxy->watchdog, proxy->confinement, command, environment, snapshot_socket, error);
}

/* Returns `process`, which may be nullptr. */
static Process *add_process(Proxy *proxy, int listener_index, Process *process)
{
    if (process)
        g_ptr_array_add(proxy->processes, process);
    proxy->listeners[listener_index].last_activity_time = g_get_monotonic_time();
    return process;
}

Process *proxy_start_process(Proxy *proxy, int listener_index, const char *command, GError **error)
{
    const ProgramFlags *flags = proxy->pool.options->context;
    Process *process = flags->start_actor && listener_index != SHARED_LISTENER &&
                               listener_index != scenario_get_migration_actor(proxy->pool.options->scenario)
                           ? flags->start_actor(flags->start_context, listener_index,
                                                proxy->listeners[listener_index].port, proxy->password, error)
                           : start_command(proxy, listener_index, command, -1, error);

    return add_process(proxy, listener_index, process);
}

Process *proxy_start_with_snapshot(Proxy *proxy, int actor, const char *command, int snapshot_socket,
                                   GError **error)
{
    return add_process(proxy, actor, start_command(proxy, actor, command, snapshot_socket, error));
}

Process *proxy_adopt_process(Proxy *proxy, int actor, pid_t pid, const int pipes[2])
{
    return add_process(proxy, actor, process_adopt(proxy->watchdog, proxy->confinement, pid, pipes, nullptr));
}

void proxy_stop_process(Proxy *proxy, Process **process)
{
    g_ptr_array_remove(proxy->processes, g_steal_pointer(process));
}

void proxy_remove_clients(Proxy *proxy, int listener_index, bool include_open)
{
    for (guint i = proxy->clients->len; i-- > 0;) {
        const ClientConnection *client = proxy->clients->pdata[i];

        if (client_get_listener_index(client) == listener_index &&
            (include_open || client_get_state(client) == CLIENT_CLOSED))
            g_ptr_array_remove_index(proxy->clients, i);
    }
}

static bool advance_clients(Proxy *proxy, bool *has_progressed, GError **error)
{
    for (guint i = 0; i < proxy->clients->len; i++) {
        ClientConnection *client = proxy->clients->pdata[i];
        int listener_index = client_get_listener_index(client);
        ProxyListener *listener = &proxy->listeners[listener_index];
        bool has_activity = false;

        while (client_get_state(client) == CLIENT_LOGIN &&
               login_advance(client, proxy->password, proxy->clients))
            has_activity = true;
        has_activity |= client_advance(client);
        if (client_has_deliverable_responses(client) && listener_index != SHARED_LISTENER)
            client_deliver_responses(client);
        if (has_activity)
            listener->last_activity_time = g_get_monotonic_time();
        /* A playback that has diverged causes no I/O that would end the wait. */
        *has_progressed |= has_activity || (listener->recorder && recorder_has_diverged(listener->recorder));
        if (!client_check_fatal_error(client, error))
            return false;
    }
    return confinement_check(proxy->confinement, error);
}

static void handle_channel_events(Channel *channel, short events)
{
    if (events & ~POLLOUT)
        channel_read(channel);
    if (events)
        channel_write(channel);
}

static ClientConnection *add_client(Proxy *proxy, int listener_index, int client_socket)
{
    ProxyListener *listener = proxy_get_listener(proxy, listener_index);
    ClientConnection *client = client_new(&proxy->pool, client_socket, listener_index, listener->recorder);

    if (listener_index != SHARED_LISTENER)
        client_set_actor(client, listener_index);
    listener->last_activity_time = g_get_monotonic_time();
    g_ptr_array_add(proxy->clients, client);
    return client;
}

void proxy_add_playback_client(Proxy *proxy, int listener_index, GBytes *startup_parameters)
{
    login_begin_playback(add_client(proxy, listener_index, -1), startup_parameters, proxy->password);
}

/* Waits until a descriptor is ready, and handles its events. Returns false if none is by `deadline`. */
static bool poll_descriptors(Proxy *proxy, gint64 deadline)
{
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
    g_autoptr(GPtrArray) channels = g_ptr_array_new();
    gint64 timeout_us = MAX(0, deadline - g_get_monotonic_time());
    struct timespec timeout = {timeout_us / G_USEC_PER_SEC, timeout_us % G_USEC_PER_SEC * 1000};

    for (guint i = 0; i < proxy->clients->len; i++)
        client_list_channels(proxy->clients->pdata[i], channels);
    for (guint i = 0; i < channels->len; i++)
        g_array_append_vals(entries, (struct pollfd[]){channel_get_poll_entry(channels->pdata[i])}, 1);
    for (guint i = 0; i < proxy->processes->len * PROCESS_DESCRIPTOR_COUNT; i++) {
        const Process *process = proxy->processes->pdata[i / PROCESS_DESCRIPTOR_COUNT];

        g_array_append_vals(
            entries, &(struct pollfd){process->descriptors[i % PROCESS_DESCRIPTOR_COUNT], POLLIN, 0}, 1);
    }
    for (int i = 0; i < LISTENER_COUNT; i++)
        g_array_append_vals(entries, &(struct pollfd){proxy->listeners[i].socket, POLLIN, 0}, 1);
    g_array_append_vals(entries, &(struct pollfd){confinement_get_denial_fd(proxy->confinement), POLLIN, 0},
                        1);

    struct pollfd *entry = (struct pollfd *)(void *)entries->data;

    if (ppoll(entry, entries->len, &timeout, nullptr) <= 0)
        return false;
    for (guint i = 0; i < channels->len; i++)
        handle_channel_events(channels->pdata[i], entry++->revents);
    for (guint i = 0; i < proxy->processes->len * PROCESS_DESCRIPTOR_COUNT; i++) {
        if (entry++->revents)
            process_handle_event(proxy->processes->pdata[i / PROCESS_DESCRIPTOR_COUNT],
                                 (int)(i % PROCESS_DESCRIPTOR_COUNT));
    }
    for (int i = 0; i < LISTENER_COUNT; i++) {
        int client_socket =
            entry++->revents ? accept4(proxy->listeners[i].socket, nullptr, nullptr, SOCK_CLOEXEC) : -1;

        if (client_socket >= 0)
            add_client(proxy, i, client_socket);
    }
    return true;
}

bool proxy_poll(Proxy *proxy, gint64 deadline, bool *has_progressed, GError **error)
{
    *has_progressed = false;
    if (!advance_clients(proxy, has_progressed, error))
        return false;
    if (!poll_descriptors(proxy, *has_progressed ? 0 : deadline))
        return true;
    *has_progressed = true;
    return advance_clients(proxy, has_progressed, error);
}

GHashTable *proxy_take_unscheduled_statements(Proxy *proxy)
{
    GHashTable *statements = proxy->unscheduled_statements;

    proxy->unscheduled_statements = g_hash_table_new_similar(statements);
    return statements;
}

bool proxy_poll_unscheduled(Proxy *proxy, gint64 deadline, GError **error)
{
    bool has_progressed = false;

    if (!proxy_poll(proxy, deadline, &has_progressed, error))
        return false;
    for (guint i = 0; i < proxy->clients->len; i++) {
        ClientConnection *client = proxy->clients->pdata[i];
        guint64 identity = proxy->pool.sandbox ? client_get_statement_identity(client) : 0;

        if (identity)
            g_hash_table_insert(proxy->unscheduled_statements, HASH_KEY(identity),
                                g_strdup(client_get_portal(client)->sql));
        if (client_get_state(client) == CLIENT_REQUEST_PENDING)
            client_send_unscheduled(client);
        if (client_has_deliverable_responses(client))
            client_deliver_responses(client);
    }
    proxy_remove_clients(proxy, SHARED_LISTENER, false);
    return true;
}
