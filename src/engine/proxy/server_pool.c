#include "engine/proxy/server_pool.h"

#include "engine/trace/event.h"
#include "pg/connection/canceller.h"

static void close_pooled_connection(PooledConnection *pooled)
{
    PQfinish(pooled->connection);
    channel_clear(&pooled->channel);
    g_free(pooled->settings_key);
    g_free(pooled);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PooledConnection, close_pooled_connection)

/* Appends the names and values of "-c name=value", "-cname=value" and "--name=value" to `settings`.
 * A backslash escapes the next character. */
static void parse_options(GPtrArray *settings, const char *options)
{
    while (*options) {
        g_autoptr(GString) argument = g_string_new(nullptr);

        for (; *options && !g_ascii_isspace(*options); options++) {
            if (*options == '\\' && options[1])
                options++;
            g_string_append_c(argument, *options);
        }
        options += *options != '\0';

        const char *name = argument->str + (*argument->str == '-' ? MIN(argument->len, 2) : 0);
        const char *equals = strchr(name, '=');

        if (equals) {
            g_ptr_array_add(settings, g_strdelimit(g_strndup(name, equals - name), "-", '_'));
            g_ptr_array_add(settings, g_strdup(equals + 1));
        }
    }
}

/* Returns the settings for a startup message's `parameters`, as name, value pairs that end in nullptr. */
static GStrv build_settings(const ServerPool *pool, Reader parameters)
{
    static const char *const reserved_parameters[] = {"user", "database", "replication", nullptr};
    GPtrArray *settings = g_ptr_array_new();

    for (const char *name; *(name = reader_read_string(&parameters));) {
        const char *value = reader_read_string(&parameters);

        if (strcmp(name, "options") == 0) {
            parse_options(settings, value);
        } else if (!g_strv_contains(reserved_parameters, name) && !g_str_has_prefix(name, "_pq_.")) {
            g_ptr_array_add(settings, g_strdup(name));
            g_ptr_array_add(settings, g_strdup(value));
        }
    }
    /* As a startup parameter, the role survives DISCARD ALL from the program's own pool. */
    if (pool->sandbox && pool->options->role) {
        g_ptr_array_add(settings, g_strdup("role"));
        g_ptr_array_add(settings, g_strdup(pool->options->role));
    }
    g_ptr_array_add(settings, nullptr);
    return (GStrv)g_ptr_array_free(settings, FALSE);
}

static PooledConnection *open_pooled_connection(const ServerPool *pool, char **settings, GError **error)
{
    const char *const *pairs = (const char *const *)settings;
    g_autoptr(PooledConnection) pooled = g_new0(PooledConnection, 1);

    pooled->connection =
        pool->sandbox ? sandbox_connect(pool->sandbox, pairs, true, error)
                      : server_connect_without_gss(pool->options->server, pool->database, pairs, error);
    if (!pooled->connection)
        return nullptr;
    if (pool->sandbox)
        pooled->slot = observer_find_slot(pool->sandbox->observer, PQbackendPID(pooled->connection));
    pooled->settings_key = g_strjoinv("\n", settings);
    channel_init(&pooled->channel, PQsocket(pooled->connection));
    return g_steal_pointer(&pooled);
}

bool pooled_connection_wait(PooledConnection *pooled, gint64 deadline, GError **error)
{
    channel_write(&pooled->channel);
    if (!sockets_wait_for_input(&pooled->channel.socket, 1, deadline))
        return deadline_fail_timeout(error);
    channel_read(&pooled->channel);
    return true;
}

/* Reads the responses to the statements that server_pool_release() sent. Returns true if they succeeded. */
static bool wait_for_reset(PooledConnection *pooled, gint64 deadline)
{
    while (pooled->pending_reset_count > 0) {
        Message message;

        if (channel_peek(&pooled->channel, true, WIRE_MAX_MESSAGE, &message) != FRAME_COMPLETE) {
            if (pooled->channel.has_ended || !pooled_connection_wait(pooled, deadline, nullptr))
                return false;
            continue;
        }
        channel_consume(&pooled->channel, &message);
        if (message.type == 'E')
            return false;
        pooled->pending_reset_count -= message.type == 'Z';
    }
    return true;
}

PooledConnection *server_pool_acquire(ServerPool *pool, Reader parameters, GError **error)
{
    g_auto(GStrv) settings = build_settings(pool, parameters);
    g_autofree char *settings_key = g_strjoinv("\n", settings);

    for (guint i = 0; i < pool->idle->len; i++) {
        if (strcmp(((const PooledConnection *)pool->idle->pdata[i])->settings_key, settings_key) != 0)
            continue;

        g_autoptr(PooledConnection) pooled = g_ptr_array_steal_index(pool->idle, i--);

        if (wait_for_reset(pooled, pool->options->deadline))
            return g_steal_pointer(&pooled);
    }
    /* Settings that differ for each connection, such as a name with a process id, must not exhaust
     * max_connections. */
    if (pool->idle->len >= 2 * MAX_ACTORS)
        close_pooled_connection(g_ptr_array_steal_index(pool->idle, 0));
    return open_pooled_connection(pool, settings, error);
}

static void discard_connection(const ServerPool *pool, PooledConnection *pooled)
{
    if (pool->sandbox)
        observer_expect_exit(pool->sandbox->observer, PQbackendPID(pooled->connection));
    close_pooled_connection(pooled);
}

static void queue_reset_statement(PooledConnection *pooled, const char *sql)
{
    message_build(pooled->channel.out, 'Q', "s", sql);
    pooled->pending_reset_count++;
}

void server_pool_release(ServerPool *pool, PooledConnection *pooled, BackendActivity activity)
{
    if (activity == BACKEND_BUSY || pooled->channel.has_ended ||
        (pooled->slot && pooled->slot->has_custom_setting)) {
        discard_connection(pool, pooled);
        return;
    }
    if (pooled->slot)
        observer_detach(pooled->slot);
    if (activity == BACKEND_IDLE_IN_TRANSACTION)
        queue_reset_statement(pooled, "ROLLBACK");
    queue_reset_statement(pooled, "DISCARD ALL");
    channel_write(&pooled->channel);
    g_ptr_array_add(pool->idle, pooled);
}

bool server_pool_wait_for_resets(ServerPool *pool, GError **error)
{
    for (guint i = pool->idle->len; i-- > 0;) {
        if (!wait_for_reset(pool->idle->pdata[i], pool->options->deadline))
            discard_connection(pool, g_ptr_array_steal_index(pool->idle, i));
    }
    return !pool->sandbox ||
           observer_wait_for_expected_exits(pool->sandbox->observer, pool->options->deadline, error);
}

void server_pool_close_idle(ServerPool *pool)
{
    while (pool->idle->len > 0)
        close_pooled_connection(g_ptr_array_steal_index(pool->idle, 0));
}

void server_pool_clear_query_state(ServerPool *pool)
{
    g_hash_table_remove_all(pool->application_queries);
    pool->schedules_catalog_reads = false;
    pool->catalog_writers = 0;
}

void pooled_connection_cancel(const PooledConnection *pooled)
{
    connection_cancel(pooled->connection, CANCEL_TIMEOUT_US);
}
