/* A non-blocking socket with an input buffer and an output buffer. */
#pragma once

#include <poll.h>

#include "pg/wire/message.h"

typedef struct {
    int socket;
    struct ssl_st *tls; /* the OpenSSL session on `socket`, or nullptr; not owned */
    GByteArray *in;
    guint read_offset;  /* of the first byte in `in` that is not consumed */
    GByteArray *out;    /* callers append to it */
    guint write_offset; /* of the first byte in `out` that is not sent */
    bool has_ended;     /* the peer has closed the socket, or reading has failed */
} Channel;

/* The caller keeps ownership of `socket`: channel_clear() frees only the buffers. */
void channel_init(Channel *channel, int socket);
void channel_clear(Channel *channel);

/* Sends all further I/O through `tls`, an established session on the socket, which must be non-blocking. With
 * nullptr, the I/O is not encrypted. */
void channel_set_tls(Channel *channel, struct ssl_st *tls);

/* Returns the events to poll for. The descriptor is -1 if there are none. */
struct pollfd channel_get_poll_entry(const Channel *channel);

/* Appends the bytes that have arrived to the input buffer. */
void channel_read(Channel *channel);

/* Sends as much output as the socket accepts. If the socket is closed, the output is discarded. */
void channel_write(Channel *channel);

bool channel_has_input(const Channel *channel);

/* Applies message_read_frame() to the input. *message is valid until the next channel_read(). */
[[nodiscard]] Framing channel_peek(const Channel *channel, bool has_type, gsize max_length, Message *message);

/* Consumes the complete message that channel_peek() returned. */
void channel_consume(Channel *channel, const Message *message);
