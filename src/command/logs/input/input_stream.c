#include "command/logs/input/input_stream.h"

#include <errno.h>
#include <gio/gio.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/error.h"

constexpr int BUFFER_SIZE = 64 * 1024;
constexpr int MAGIC_LENGTH = 4;
#define GZIP_MAGIC "\x1f\x8b"

typedef enum : guint8 {
    COMPRESSION_UNKNOWN,
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_ZSTD,
} Compression;

typedef struct {
    char bytes[BUFFER_SIZE];
    size_t start, end;
} Buffer;

struct InputStream {
    int descriptor;
    Compression compression;
    Buffer compressed;
    bool is_inside_frame;
    z_stream gzip;
    ZSTD_DStream *zstd;
    GError *corruption_error; /* reported after the valid bytes before it have been returned */
    GCharsetConverter *converter;
    Buffer encoded;
};

InputStream *input_stream_new(int descriptor, const char *encoding)
{
    InputStream *stream = g_new0(InputStream, 1);

    stream->descriptor = descriptor;
    stream->converter = encoding ? g_charset_converter_new("UTF-8", encoding, nullptr) : nullptr;
    if (stream->converter)
        g_charset_converter_set_use_fallback(stream->converter, TRUE);
    return stream;
}

void input_stream_free(InputStream *stream)
{
    if (stream->compression == COMPRESSION_GZIP)
        inflateEnd(&stream->gzip);
    ZSTD_freeDStream(stream->zstd);
    g_clear_error(&stream->corruption_error);
    g_clear_object(&stream->converter);
    g_free(stream);
}

static gssize set_read_error(GError **error, const char *hint, const char *cause)
{
    error_set(error, TANGLE_ERROR_INPUT, hint, "%s", cause);
    return -1;
}

static gssize read_raw(InputStream *stream, char *buffer, size_t capacity, GError **error)
{
    gssize count = TEMP_FAILURE_RETRY(read(stream->descriptor, buffer, capacity));

    return count < 0 ? set_read_error(error, nullptr, g_strerror(errno)) : count;
}

static gssize refill_buffer(InputStream *stream, Buffer *buffer,
                            gssize (*reader)(InputStream *, char *, size_t, GError **), GError **error)
{
    buffer->end -= buffer->start;
    memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end);
    buffer->start = 0;

    gssize count = reader(stream, buffer->bytes + buffer->end, BUFFER_SIZE - buffer->end, error);
    buffer->end += MAX(count, 0);
    return count;
}

bool input_stream_is_compressed(Slice start)
{
    bool is_skippable_frame = slice_length(start) >= 4 && memcmp(start.start + 1, "\x2a\x4d\x18", 3) == 0;

    return slice_starts_with(start, GZIP_MAGIC) || slice_starts_with(start, "\x28\xb5\x2f\xfd") ||
           is_skippable_frame;
}

/* Returns 1 on success, 0 if the file is still empty, and -1 if it is unreadable. */
static gssize detect_compression(InputStream *stream, GError **error)
{
    gssize count = 1;

    while (stream->compressed.end < MAGIC_LENGTH && count > 0)
        count = refill_buffer(stream, &stream->compressed, read_raw, error);
    if (count < 0 || !stream->compressed.end)
        return count;

    Slice magic = {stream->compressed.bytes, stream->compressed.bytes + stream->compressed.end};

    if (slice_starts_with(magic, GZIP_MAGIC)) {
        stream->compression = COMPRESSION_GZIP;
        inflateInit2(&stream->gzip, 16 + MAX_WBITS);
    } else if (input_stream_is_compressed(magic)) {
        stream->compression = COMPRESSION_ZSTD;
        stream->zstd = ZSTD_createDStream();
    } else if (slice_starts_with(magic, "\3757zXZ") || slice_starts_with(magic, "BZh9") ||
               slice_starts_with(magic, "PK\3\4") || slice_starts_with(magic, "\4\x22\x4d\x18")) {
        return set_read_error(error, "pipe it to pgtangle logs through xzcat, bzcat, lz4cat or unzip -p",
                              "its compression format is neither gzip nor zstd");
    } else if (!stream->converter &&
               (slice_starts_with(magic, "\xff\xfe") || slice_starts_with(magic, "\xfe\xff"))) {
        return set_read_error(error, "add --encoding UTF-16", "it is UTF-16 text");
    } else {
        stream->compression = COMPRESSION_NONE;
    }
    return 1;
}

/* The decompress_* functions return the number of bytes written, and set `corruption_error` on invalid
 * data. */

static size_t decompress_gzip(InputStream *stream, char *buffer, size_t capacity)
{
    z_stream *gzip = &stream->gzip;

    gzip->next_in = (Bytef *)stream->compressed.bytes + stream->compressed.start;
    gzip->avail_in = stream->compressed.end - stream->compressed.start;
    gzip->next_out = (Bytef *)buffer;
    gzip->avail_out = capacity;

    int status = inflate(gzip, Z_NO_FLUSH);
    stream->compressed.start = stream->compressed.end - gzip->avail_in;
    stream->is_inside_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(gzip);
    else if (status != Z_OK && status != Z_BUF_ERROR)
        error_set(&stream->corruption_error, TANGLE_ERROR_INPUT, nullptr, "the gzip data is corrupt (%s)",
                  gzip->msg);
    return capacity - gzip->avail_out;
}

static size_t decompress_zstd(InputStream *stream, char *buffer, size_t capacity)
{
    ZSTD_inBuffer in = {stream->compressed.bytes, stream->compressed.end, stream->compressed.start};
    ZSTD_outBuffer out = {buffer, capacity, 0};
    size_t status = ZSTD_decompressStream(stream->zstd, &out, &in);

    stream->compressed.start = in.pos;
    stream->is_inside_frame = status != 0;
    if (ZSTD_isError(status))
        error_set(&stream->corruption_error, TANGLE_ERROR_INPUT, nullptr, "the zstd data is corrupt (%s)",
                  ZSTD_getErrorName(status));
    return out.pos;
}

static gssize read_compressed(InputStream *stream, char *buffer, size_t capacity, GError **error)
{
    while (!stream->corruption_error) {
        if (stream->is_inside_frame || stream->compressed.start < stream->compressed.end) {
            size_t written = (stream->compression == COMPRESSION_GZIP ? decompress_gzip : decompress_zstd)(
                stream, buffer, capacity);

            if (written)
                return (gssize)written;
            if (stream->corruption_error || stream->compressed.start < stream->compressed.end)
                continue;
        }

        gssize count = refill_buffer(stream, &stream->compressed, read_raw, error);
        if (count == 0 && stream->is_inside_frame)
            return set_read_error(error, nullptr, "the compressed data is truncated");
        if (count <= 0)
            return count;
    }
    return set_read_error(error, nullptr, stream->corruption_error->message);
}

static gssize read_decompressed(InputStream *stream, char *buffer, size_t capacity, GError **error)
{
    gssize status = stream->compression == COMPRESSION_UNKNOWN ? detect_compression(stream, error) : 1;

    if (status <= 0)
        return status;
    if (stream->compression != COMPRESSION_NONE)
        return read_compressed(stream, buffer, capacity, error);

    size_t buffered_count = MIN(capacity, stream->compressed.end - stream->compressed.start);
    if (!buffered_count)
        return read_raw(stream, buffer, capacity, error);
    memcpy(buffer, stream->compressed.bytes + stream->compressed.start, buffered_count);
    stream->compressed.start += buffered_count;
    return (gssize)buffered_count;
}

gssize input_stream_read(InputStream *stream, char *buffer, size_t capacity, GError **error)
{
    Buffer *encoded = &stream->encoded;

    if (!stream->converter)
        return read_decompressed(stream, buffer, capacity, error);
    for (;;) {
        gsize consumed = 0, written = 0;

        /* With the fallback enabled, this fails only on an incomplete character. */
        if (encoded->start < encoded->end)
            g_converter_convert(G_CONVERTER(stream->converter), encoded->bytes + encoded->start,
                                encoded->end - encoded->start, buffer, capacity, 0, &consumed, &written,
                                nullptr);
        encoded->start += consumed;
        if (written)
            return (gssize)written;

        gssize count = consumed ? 1 : refill_buffer(stream, encoded, read_decompressed, error);
        if (count <= 0)
            return count;
    }
}
