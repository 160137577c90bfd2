#include "engine/proxy/login.h"

#include "engine/proxy/client_responses.h"

constexpr int AUTHENTICATION_OK = 0;
constexpr int AUTHENTICATION_CLEARTEXT_PASSWORD = 3;
constexpr int PROTOCOL_VERSION_3_0 = 3 << 16;

static void forward_cancel_request(const Startup *startup, const GPtrArray *clients)
{
    for (guint i = 0; i < clients->len; i++) {
        const ClientConnection *client = clients->pdata[i];

        if (client->backend && client->pending_responses.length > 0 &&
            (guint32)client->connection.pid == startup->pid && client->cancel_key == startup->cancel_key)
            pooled_connection_cancel(client->backend);
    }
}

/* Sends NegotiateProtocolVersion if the client asks for more than version 3.0 without extensions. */
static void negotiate_protocol_version(ClientConnection *client, Startup startup)
{
    g_autoptr(GByteArray) extension_names = g_byte_array_new();
    guint extension_count = 0;

    for (const char *name; *(name = reader_read_string(&startup.parameters));
         reader_read_string(&startup.parameters)) {
        if (g_str_has_prefix(name, "_pq_.")) {
            g_byte_array_append(extension_names, (const guint8 *)name, strlen(name) + 1);
            extension_count++;
        }
    }
    if (extension_count > 0 || startup.minor_version > 0)
        message_build(client->responses, 'v', "iib", PROTOCOL_VERSION_3_0, extension_count,
                      extension_names->data, (gsize)extension_names->len);
}

static void process_startup_packet(ClientConnection *client, const Message *message, const GPtrArray *clients)
{
    Startup startup;

    if (!frontend_read_startup(message, &startup)) {
        client_close_with_error(client, "08P01", "pgtangle: invalid startup packet");
    } else if (startup.kind == STARTUP_ENCRYPTION) {
        g_byte_array_append(client->responses, (const guint8 *)"N", 1);
    } else if (startup.kind == STARTUP_CANCEL) {
        forward_cancel_request(&startup, clients);
        if (client->recorder)
            recorder_invalidate(client->recorder);
        client->protocol_state = PROTOCOL_CLOSING;
    } else {
        client->startup_parameters = g_bytes_new(startup.parameters.cursor, startup.parameters.remaining);
        client->protocol_state = PROTOCOL_PASSWORD;
        negotiate_protocol_version(client, startup);
        message_build(client->responses, 'R', "i", AUTHENTICATION_CLEARTEXT_PASSWORD);
    }
}

static void load_server_parameters(ClientConnection *client)
{
    /* Every parameter that servers 14 to 18 report; libpq has no function that lists them. */
    static const char *const names[] = {"application_name",
                                        "client_encoding",
                                        "DateStyle",
                                        "default_transaction_read_only",
                                        "in_hot_standby",
                                        "integer_datetimes",
                                        "IntervalStyle",
                                        "is_superuser",
                                        "scram_iterations",
                                        "search_path",
                                        "server_encoding",
                                        "server_version",
                                        "session_authorization",
                                        "standard_conforming_strings",
                                        "TimeZone"};

    for (guint i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *value = PQparameterStatus(client->backend->connection, names[i]);

        if (value)
            server_parameters_set(client->parameters, names[i], value);
    }
}

static void complete_login(ClientConnection *client)
{
    const PooledConnection *backend = client->backend;

    connection_state_init(&client->connection, PQbackendPID(backend->connection), backend->slot);
    client->connection.startup_settings = g_intern_string(backend->settings_key);
    if (client->recorder)
        recorder_add_login(client->recorder, client, client->startup_parameters);
    client->cancel_key = g_random_int();
    client->protocol_state = PROTOCOL_COMMANDS;
    load_server_parameters(client);
    message_build(client->responses, 'R', "i", AUTHENTICATION_OK);
    server_parameters_report_changes(client->parameters, client->responses);
    message_build(client->responses, 'K', "ii", client->connection.pid, client->cancel_key);
    client_buffer_ready_for_query(client);
}

bool login_is_correct_password(const Message *message, const char *password)
{
    gsize size = strlen(password) + 1;
    guint difference = message->type != 'p' || message->length != size;

    for (gsize i = 0; i < MIN(size, message->length); i++)
        difference |= message->body[i] ^ (guint8)password[i];
    return difference == 0;
}

static void process_password(ClientConnection *client, const Message *message, const char *password)
{
    GBytes *bytes = client->startup_parameters;
    Reader parameters = {.cursor = g_bytes_get_data(bytes, nullptr), .remaining = g_bytes_get_size(bytes)};

    if (!login_is_correct_password(message, password)) {
        client_close_with_error(client, "28P01",
                                "pgtangle: password authentication failed; use the one in PGPASSWORD");
        return;
    }
    client->backend = server_pool_acquire(client->pool, parameters, &client->fatal_error);
    if (!client->backend) {
        client_close_with_error(client, "08004", "pgtangle: the server refused the connection");
        return;
    }
    channel_set_tls(&client->backend->channel, PQsslStruct(client->backend->connection, "OpenSSL"));
    complete_login(client);
}

bool login_advance(ClientConnection *client, const char *password, const GPtrArray *clients)
{
    g_assert(client_get_state(client) == CLIENT_LOGIN);

    Message message;
    bool expects_password = client->protocol_state == PROTOCOL_PASSWORD;
    Framing framing = channel_peek(&client->channel, expects_password, WIRE_MAX_STARTUP, &message);

    if (client->protocol_state == PROTOCOL_CLOSING ||
        (framing == FRAME_PARTIAL && !client->channel.has_ended))
        return false;
    if (framing == FRAME_PARTIAL) {
        client->protocol_state = PROTOCOL_CLOSING;
    } else if (framing == FRAME_MALFORMED) {
        client_close_with_error(client, "08P01", "pgtangle: invalid startup packet");
    } else {
        channel_consume(&client->channel, &message);
        if (expects_password)
            process_password(client, &message, password);
        else
            process_startup_packet(client, &message, clients);
    }
    client_deliver_responses(client);
    return true;
}

void login_begin_playback(ClientConnection *client, GBytes *startup_parameters, const char *password)
{
    g_assert(client->protocol_state == PROTOCOL_STARTUP);
    client->startup_parameters = g_bytes_ref(startup_parameters);
    client->protocol_state = PROTOCOL_PASSWORD;
    message_build(client->channel.in, 'p', "s", password);
}
