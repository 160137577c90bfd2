#include "command/scan/suite/upstream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/connection/deadline.h"
#include "pg/wire/backend.h"

constexpr int RESPONSE_TIMEOUT_S = 120;
constexpr guint32 PROTOCOL_VERSION_3_0 = 3 << 16;
constexpr guint AUTHENTICATION_CLEARTEXT_PASSWORD = 3;

static Upstream *connect_to_address(const struct sockaddr *address, socklen_t size, GError **error)
{
    int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (descriptor < 0 || connect(descriptor, address, size) != 0) {
        error_set(error, TANGLE_ERROR_SERVER, nullptr, "could not connect to the temporary server: %s",
                  g_strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        return nullptr;
    }
    if (address->sa_family == AF_INET)
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    Upstream *upstream = g_new(Upstream, 1);

    *upstream = (Upstream){.statement_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
                           .status = 'I'};
    channel_init(&upstream->channel, descriptor);
    return upstream;
}

Upstream *upstream_connect_unix(const char *path, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    return connect_to_address((struct sockaddr *)&address, sizeof address, error);
}

Upstream *upstream_connect_loopback(int port, GError **error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    return connect_to_address((struct sockaddr *)&address, sizeof address, error);
}

void upstream_free(Upstream *upstream)
{
    message_build(upstream->channel.out, 'X', "");
    channel_write(&upstream->channel);
    close(upstream->channel.socket);
    channel_clear(&upstream->channel);
    g_hash_table_unref(upstream->statement_names);
    g_free(upstream);
}

static bool read_message(Upstream *upstream, Message *message, GError **error)
{
    Channel *channel = &upstream->channel;
    gint64 deadline = g_get_monotonic_time() + RESPONSE_TIMEOUT_S * G_TIME_SPAN_SECOND;

    while (channel_peek(channel, true, WIRE_MAX_MESSAGE, message) != FRAME_COMPLETE) {
        channel_write(channel);
        if (channel->has_ended)
            return error_set(error, TANGLE_ERROR_SERVER, nullptr, "the server closed the connection");
        if (!socket_wait_for_events(channel->socket, channel->out->len > 0 ? POLLIN | POLLOUT : POLLIN,
                                    deadline))
            return deadline_fail_after(RESPONSE_TIMEOUT_S, error);
        channel_read(channel);
    }
    channel_consume(channel, message);
    return true;
}

bool upstream_log_in(Upstream *upstream, GBytes *parameters, const char *password, GByteArray *responses,
                     char sqlstate[6])
{
    gsize size = 0;
    const guint8 *bytes = g_bytes_get_data(parameters, &size);
    guint32 header[] = {GUINT32_TO_BE(size + sizeof(guint32[2])), GUINT32_TO_BE(PROTOCOL_VERSION_3_0)};
    Message message;

    *sqlstate = '\0';
    g_byte_array_append(upstream->channel.out, (const guint8 *)header, sizeof header);
    g_byte_array_append(upstream->channel.out, bytes, size);
    while (read_message(upstream, &message, nullptr)) {
        Reader reader = reader_from_message(&message);

        if (message.type == 'R' && reader_read_unsigned(&reader, 4) == AUTHENTICATION_CLEARTEXT_PASSWORD) {
            message_build(upstream->channel.out, 'p', "s", password);
            continue;
        }
        message_append(responses, &message);
        if (message.type == 'E') {
            const char *code = backend_get_field(&message, PG_DIAG_SQLSTATE);

            g_strlcpy(sqlstate, code ? code : "", sizeof(char[6]));
        }
        if (message.type == 'E' || message.type == 'Z')
            return message.type == 'Z';
    }
    return false;
}

bool upstream_is_idle(const Upstream *upstream)
{
    return upstream->pending_count == 0 && !upstream->needs_sync;
}

GPtrArray *upstream_complete_request(Upstream *upstream, GError **error)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autofree char *failure = nullptr;
    Message message;

    g_assert(upstream_is_idle(upstream));
    do {
        if (!read_message(upstream, &message, error))
            return nullptr;
        if (message.type == 'D')
            g_ptr_array_add(rows, backend_read_row(&message, nullptr, (IntegerList){}));
        else if (message.type == 'E' && !failure)
            failure = g_strdup(backend_get_field(&message, PG_DIAG_MESSAGE_PRIMARY));
    } while (message.type != 'Z' || message.length != 1);
    upstream->status = (char)message.body[0];
    if (failure)
        error_set(error, TANGLE_ERROR_INPUT, nullptr, "%s", failure);
    return failure ? nullptr : g_steal_pointer(&rows);
}

GPtrArray *upstream_query(Upstream *upstream, const char *sql, GError **error)
{
    message_build(upstream->channel.out, 'Q', "s", sql);
    return upstream_complete_request(upstream, error);
}

bool upstream_run(Upstream *upstream, const char *sql, GError **error)
{
    g_autoptr(GPtrArray) rows = upstream_query(upstream, sql, error);

    return rows != nullptr;
}

void startup_parameters_append(GByteArray *parameters, const char *name, const char *value)
{
    g_byte_array_append(parameters, (const guint8 *)name, strlen(name) + 1);
    g_byte_array_append(parameters, (const guint8 *)value, strlen(value) + 1);
}

const char *startup_parameters_get(GBytes *parameters, const char *name)
{
    Reader reader = {.cursor = g_bytes_get_data(parameters, nullptr),
                     .remaining = g_bytes_get_size(parameters)};

    for (const char *key; *(key = reader_read_string(&reader));) {
        const char *value = reader_read_string(&reader);

        if (strcmp(key, name) == 0)
            return value;
    }
    return nullptr;
}
