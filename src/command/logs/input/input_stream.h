/* Reads a file or pipe, with gzip or zstd decompression and conversion to UTF-8. */
#pragma once

#include "command/logs/input/slice.h"

typedef struct InputStream InputStream;

/* `descriptor` must stay open while the stream is in use. `encoding` is that of the input, or nullptr for
 * UTF-8. */
[[nodiscard]] InputStream *input_stream_new(int descriptor, const char *encoding);
void input_stream_free(InputStream *stream);

/* Reads up to `capacity` bytes, which must be enough for one character, and returns their number. Returns
 * 0 at end of file, after which a growing file may be read again. Returns -1 and sets `error` if the rest is
 * unreadable. */
[[nodiscard]] gssize input_stream_read(InputStream *stream, char *buffer, size_t capacity, GError **error);

/* Returns true if a file that begins with `start` is gzip or zstd data. */
bool input_stream_is_compressed(Slice start);
