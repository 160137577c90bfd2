/* The framing of PostgreSQL's wire protocol, and bounds-checked reading. This directory does no I/O. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The server's limits on the length of a message and of a startup packet, in bytes. */
constexpr int WIRE_MAX_MESSAGE = 0x3fffffff;
constexpr int WIRE_MAX_STARTUP = 10000;

/* `body` points into the buffer that the message was read from. */
typedef struct {
    char type; /* 0 for a startup packet, which has no type byte */
    const guint8 *body;
    gsize length;
} Message;

typedef enum : uint8_t {
    FRAME_COMPLETE,
    FRAME_PARTIAL,
    FRAME_MALFORMED,
} Framing;

/* Finds the first message in `bytes`; *message is valid if the result is FRAME_COMPLETE. `has_type` is false
 * for a startup packet. A length above `max_length` is FRAME_MALFORMED. */
[[nodiscard]] Framing message_read_frame(const guint8 *bytes, gsize count, bool has_type, gsize max_length,
                                         Message *message);

/* Returns the size in bytes, including the type and the length field. */
gsize message_get_size(const Message *message);

void message_append(GByteArray *out, const Message *message);

/* Appends a message with a field for each letter of `layout`: s a string with its NUL, c a byte,
 * h 16 bits, i 32 bits, and b raw bytes, given as a pointer and a gsize. */
void message_build(GByteArray *out, char type, const char *layout, ...);

/* Reading past the end sets `has_failed`, after which every read returns zero, "" or nullptr. Returned
 * pointers point into the buffer being read. */
typedef struct {
    const guint8 *cursor;
    gsize remaining;
    bool has_failed;
} Reader;

Reader reader_from_message(const Message *message);

/* Each reads a big-endian integer of `size` bytes, from 1 to 8. */
guint64 reader_read_unsigned(Reader *reader, gsize size);
gint64 reader_read_signed(Reader *reader, gsize size);

const char *reader_read_string(Reader *reader);

/* Returns nullptr if fewer than `count` bytes remain. */
const guint8 *reader_read_bytes(Reader *reader, gsize count);

/* A parameter or column value, which the protocol prefixes with its length. */
typedef struct {
    const guint8 *bytes; /* nullptr for SQL NULL */
    gsize length;
} Datum;

Datum reader_read_datum(Reader *reader);

/* Returns true if every byte was read and no read has failed. */
bool reader_is_done(const Reader *reader);
