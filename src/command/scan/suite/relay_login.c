/* The start of a connection to the relay: a login, a cancel request, or a hook message that replaces the
 * login. */
#include <fcntl.h>

#include "command/scan/suite/suite_state.h"
#include "engine/proxy/hooks.h"
#include "engine/proxy/login.h"
#include "sql/quote.h"

constexpr int AUTHENTICATION_OK = 0;
constexpr int AUTHENTICATION_CLEARTEXT_PASSWORD = 3;
constexpr int PROTOCOL_VERSION_3_0 = 3 << 16;

/* The application_name of a connection that only an invocation uses, and that needs no session of its own. */
#define INVOCATION_APPLICATION_NAME "pgtangle_invocation"

GPtrArray *hook_message_read_fields(const Message *message)
{
    GPtrArray *fields = g_ptr_array_new();

    for (Reader reader = reader_from_message(message); reader.remaining > 0 && !reader.has_failed;)
        g_ptr_array_add(fields, (char *)reader_read_string(&reader));
    return fields;
}

static bool create_object(SuiteRun *run, const char *kind, const char *name, const char *options)
{
    g_autoptr(PGconn) connection = server_connect_as_admin(run->server, "postgres", nullptr, nullptr);
    g_autofree char *quoted_name = sql_quote_name(name);

    return connection && query_run(connection, nullptr, "CREATE %s %s %s", kind, quoted_name, options);
}

Upstream *relay_open_session(SuiteRun *run, GBytes *parameters, GByteArray *responses)
{
    static GMutex creation_mutex;
    const char *user = startup_parameters_get(parameters, "user");
    const char *database = startup_parameters_get(parameters, "database");
    guint length = responses->len;

    /* The first attempt may lack the role, and the second the database. */
    for (int attempt = 0; attempt < 3; attempt++) {
        g_autoptr(Upstream) upstream = upstream_connect_unix(run->socket_path, nullptr);
        char sqlstate[6] = "";

        g_byte_array_set_size(responses, length);
        if (upstream && upstream_log_in(upstream, parameters, "", responses, sqlstate))
            return g_steal_pointer(&upstream);

        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&creation_mutex);

        if (user && strcmp(sqlstate, "28000") == 0)
            create_object(run, "ROLE", user, "LOGIN SUPERUSER");
        else if (user && strcmp(sqlstate, "3D000") == 0)
            create_object(run, "DATABASE", database ? database : user, "");
        else
            break;
    }
    return nullptr;
}

static bool read_message(Relay *relay, bool has_type, Message *message)
{
    for (;;) {
        Framing framing = channel_peek(&relay->channel, has_type, WIRE_MAX_STARTUP, message);

        if (framing == FRAME_COMPLETE)
            channel_consume(&relay->channel, message);
        if (framing != FRAME_PARTIAL)
            return framing == FRAME_COMPLETE;
        if (relay->channel.has_ended || !relay_wait(relay))
            return false;
    }
}

static void register_callable(Relay *relay, const char *key, const char *pid)
{
    SuiteRun *run = relay->run;
    int descriptor = fcntl(relay->channel.socket, F_DUPFD_CLOEXEC, 0);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->mutex);

    if (descriptor >= 0)
        g_hash_table_replace(run->callables, g_strdup(key),
                             callable_new(descriptor, (pid_t)g_ascii_strtoll(pid, nullptr, 10)));
    g_cond_broadcast(&run->changed);
}

static bool process_first_hook_message(Relay *relay, const Message *message)
{
    g_autoptr(GPtrArray) array = hook_message_read_fields(message);
    char **fields = (char **)array->pdata;

    if (array->len < 2 ||
        !login_is_correct_password(&(Message){'p', (const guint8 *)fields[1], strlen(fields[1]) + 1},
                                   relay->run->password))
        return false;
    if (strcmp(fields[0], "register") == 0 && array->len == 4)
        register_callable(relay, fields[2], fields[3]);
    else if (strcmp(fields[0], "result") == 0 && array->len == 5)
        invocation_table_end(relay->run->invocations, fields[2], fields[3], fields[4]);
    return strcmp(fields[0], "resume") == 0;
}

static void forward_cancel_request(const Relay *relay, const Message *message)
{
    g_autoptr(Upstream) upstream = upstream_connect_unix(relay->run->socket_path, nullptr);
    guint32 length = GUINT32_TO_BE(message_get_size(message));

    if (!upstream)
        return;
    g_byte_array_append(upstream->channel.out, (const guint8 *)&length, sizeof length);
    g_byte_array_append(upstream->channel.out, message->body, message->length);
}

static bool authenticate(Relay *relay, const Startup *startup)
{
    SuiteConnection *connection = &relay->connection;
    GByteArray *out = relay->channel.out;
    Message message;

    connection->parameters = g_bytes_new(startup->parameters.cursor, startup->parameters.remaining);
    if (startup->minor_version > 0)
        message_build(out, 'v', "ii", PROTOCOL_VERSION_3_0, 0);
    message_build(out, 'R', "i", AUTHENTICATION_CLEARTEXT_PASSWORD);
    if (!read_message(relay, true, &message))
        return false;
    if (!login_is_correct_password(&message, relay->run->password)) {
        relay->run->rejected_login_count++;
        backend_build_fatal(out, "28P01",
                            "pgtangle: password authentication failed; use the one in PGPASSWORD");
        return false;
    }
    if (g_strcmp0(startup_parameters_get(connection->parameters, "application_name"),
                  INVOCATION_APPLICATION_NAME) == 0) {
        message_build(out, 'R', "i", AUTHENTICATION_OK);
        message_build(out, 'Z', "c", 'I');
        return true;
    }
    relay->run->login_count++;
    connection->upstream = relay_open_session(relay->run, connection->parameters, out);
    relay->is_logged_in = connection->upstream != nullptr;
    return relay->is_logged_in;
}

bool relay_log_in(Relay *relay)
{
    Channel *channel = &relay->channel;
    Message message;
    Startup startup;

    while (!channel_has_input(channel)) {
        if (channel->has_ended || !relay_wait(relay))
            return false;
    }
    if (channel->in->data[channel->read_offset] == HOOK_MESSAGE_TYPE)
        return read_message(relay, true, &message) && process_first_hook_message(relay, &message);
    while (read_message(relay, false, &message) && frontend_read_startup(&message, &startup)) {
        if (startup.kind == STARTUP_SESSION)
            return authenticate(relay, &startup);
        if (startup.kind == STARTUP_CANCEL) {
            forward_cancel_request(relay, &message);
            break;
        }
        g_byte_array_append(channel->out, (const guint8 *)"N", 1);
    }
    return false;
}
