#include "pg/wire/message.h"

#include <string.h>

constexpr int LENGTH_SIZE = 4;

Framing message_read_frame(const guint8 *bytes, gsize count, bool has_type, gsize max_length,
                           Message *message)
{
    Reader reader = {bytes, count, false};
    char type = has_type ? (char)reader_read_unsigned(&reader, 1) : '\0';
    gsize length = reader_read_unsigned(&reader, LENGTH_SIZE);

    if (reader.has_failed)
        return FRAME_PARTIAL;
    if (length < LENGTH_SIZE || length > max_length || (has_type && !type))
        return FRAME_MALFORMED;
    *message = (Message){type, reader.cursor, length - LENGTH_SIZE};
    return message->length <= reader.remaining ? FRAME_COMPLETE : FRAME_PARTIAL;
}

gsize message_get_size(const Message *message)
{
    return (message->type != '\0') + LENGTH_SIZE + message->length;
}

void message_append(GByteArray *out, const Message *message)
{
    message_build(out, message->type, "b", message->body, message->length);
}

static void write_integer(guint8 *destination, guint32 number, guint size)
{
    for (guint i = 0; i < size; i++)
        destination[i] = (guint8)(number >> (8 * (size - 1 - i)));
}

static void append_integer(GByteArray *out, guint32 number, guint size)
{
    g_byte_array_set_size(out, out->len + size);
    write_integer(out->data + out->len - size, number, size);
}

void message_build(GByteArray *out, char type, const char *layout, ...)
{
    guint length_offset = out->len + 1;
    va_list fields;

    append_integer(out, (guchar)type, 1);
    append_integer(out, 0, LENGTH_SIZE);
    va_start(fields, layout);
    for (; *layout; layout++) {
        if (*layout == 's' || *layout == 'b') {
            const void *bytes = va_arg(fields, const void *);

            g_byte_array_append(out, bytes, *layout == 's' ? strlen(bytes) + 1 : va_arg(fields, gsize));
        } else {
            append_integer(out, va_arg(fields, guint32), *layout == 'c' ? 1 : *layout == 'h' ? 2 : 4);
        }
    }
    va_end(fields);
    write_integer(out->data + length_offset, out->len - length_offset, LENGTH_SIZE);
}

Reader reader_from_message(const Message *message)
{
    return (Reader){message->body, message->length, false};
}

const guint8 *reader_read_bytes(Reader *reader, gsize count)
{
    const guint8 *bytes = reader->cursor;

    reader->has_failed |= count > reader->remaining || !bytes;
    if (reader->has_failed)
        return nullptr;
    reader->cursor += count;
    reader->remaining -= count;
    return bytes;
}

guint64 reader_read_unsigned(Reader *reader, gsize size)
{
    g_assert(size >= 1 && size <= sizeof(guint64));

    const guint8 *bytes = reader_read_bytes(reader, size);
    guint64 number = 0;

    for (gsize i = 0; bytes && i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

gint64 reader_read_signed(Reader *reader, gsize size)
{
    guint64 sign = (guint64)1 << (8 * size - 1);

    return (gint64)((reader_read_unsigned(reader, size) ^ sign) - sign);
}

const char *reader_read_string(Reader *reader)
{
    gsize length = reader->remaining > 0 ? strnlen((const char *)reader->cursor, reader->remaining) : 0;
    const guint8 *bytes = reader_read_bytes(reader, length + 1);

    return bytes ? (const char *)bytes : "";
}

Datum reader_read_datum(Reader *reader)
{
    gint64 length = reader_read_signed(reader, LENGTH_SIZE);
    const guint8 *bytes = length == -1 ? nullptr : reader_read_bytes(reader, (gsize)length);

    return (Datum){bytes, bytes ? (gsize)length : 0};
}

bool reader_is_done(const Reader *reader)
{
    return !reader->has_failed && reader->remaining == 0;
}
