#include "engine/proxy/channel.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

/* Larger than a TLS record, so OpenSSL never keeps input that poll() cannot see. */
constexpr int READ_BUFFER_BYTES = 65536;

/* With this many unprocessed bytes and a complete message, reading stops, which blocks the sender. */
constexpr int MAX_BACKLOG_BYTES = 4 << 20;

void channel_init(Channel *channel, int socket)
{
    *channel = (Channel){.socket = socket, .in = g_byte_array_new(), .out = g_byte_array_new()};
}

void channel_clear(Channel *channel)
{
    g_clear_pointer(&channel->in, g_byte_array_unref);
    g_clear_pointer(&channel->out, g_byte_array_unref);
}

void channel_set_tls(Channel *channel, SSL *tls)
{
    channel->tls = tls;
    /* The output buffer may be reallocated before an incomplete write is retried. */
    if (tls)
        SSL_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
}

struct pollfd channel_get_poll_entry(const Channel *channel)
{
    Message next_message;
    bool is_full = channel->in->len - channel->read_offset > MAX_BACKLOG_BYTES &&
                   channel_peek(channel, true, WIRE_MAX_MESSAGE, &next_message) != FRAME_PARTIAL;
    short events = (channel->has_ended || is_full ? 0 : POLLIN) | (channel->out->len > 0 ? POLLOUT : 0);

    return (struct pollfd){events ? channel->socket : -1, events, 0};
}

/* Returns true if a read or write that returned `result` shows that the connection is closed or broken. */
static bool is_connection_lost(const Channel *channel, ssize_t result)
{
    if (result > 0)
        return false;
    if (!channel->tls)
        return result == 0 || (errno != EAGAIN && errno != EINTR);

    int tls_error = SSL_get_error(channel->tls, (int)result);

    /* SSL_get_error() requires an empty error queue before the thread's next read or write. */
    ERR_clear_error();
    return tls_error != SSL_ERROR_WANT_READ && tls_error != SSL_ERROR_WANT_WRITE;
}

void channel_read(Channel *channel)
{
    guint8 bytes[READ_BUFFER_BYTES];
    ssize_t byte_count = channel->tls ? SSL_read(channel->tls, bytes, sizeof bytes)
                                      : recv(channel->socket, bytes, sizeof bytes, MSG_DONTWAIT);

    channel->has_ended |= is_connection_lost(channel, byte_count);
    if (channel->read_offset > channel->in->len / 2) {
        g_byte_array_remove_range(channel->in, 0, channel->read_offset);
        channel->read_offset = 0;
    }
    g_byte_array_append(channel->in, bytes, MAX(byte_count, 0));
}

void channel_write(Channel *channel)
{
    if (channel->out->len == 0)
        return;

    const guint8 *bytes = channel->out->data + channel->write_offset;
    int size = (int)MIN(channel->out->len - channel->write_offset, G_MAXINT);
    ssize_t byte_count = channel->tls ? SSL_write(channel->tls, bytes, size)
                                      : send(channel->socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    channel->write_offset += MAX(byte_count, 0);
    if (is_connection_lost(channel, byte_count) || channel->write_offset == channel->out->len) {
        g_byte_array_set_size(channel->out, 0);
        channel->write_offset = 0;
    }
}

bool channel_has_input(const Channel *channel)
{
    return channel->read_offset < channel->in->len;
}

Framing channel_peek(const Channel *channel, bool has_type, gsize max_length, Message *message)
{
    if (!channel_has_input(channel))
        return FRAME_PARTIAL;
    return message_read_frame(channel->in->data + channel->read_offset,
                              channel->in->len - channel->read_offset, has_type, max_length, message);
}

void channel_consume(Channel *channel, const Message *message)
{
    channel->read_offset += message_get_size(message);
}
