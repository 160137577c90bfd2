/* Splits a byte stream into complete lines, and retains the latest RING_BUFFER_SIZE bytes for backward
 * scans. */
#pragma once

#include "command/logs/input/slice.h"

constexpr int RING_BUFFER_SIZE = 24 << 20;

/* Longer lines are truncated. */
constexpr int MAX_LINE_LENGTH = 4 << 20;

typedef struct RingBuffer RingBuffer;

[[nodiscard]] RingBuffer *ring_buffer_new(void);
void ring_buffer_free(RingBuffer *ring);

/* Returns the address at which to write the next bytes. *capacity receives their maximum number. */
char *ring_buffer_reserve(RingBuffer *ring, size_t *capacity);

/* Commits `count` bytes written at the reserved address, and returns the lines that they complete,
 * possibly none. *offset receives the stream offset of those lines. */
Slice ring_buffer_commit(RingBuffer *ring, size_t count, guint64 *offset);

/* Returns the last line, which has no line ending yet. */
Slice ring_buffer_get_partial_line(const RingBuffer *ring);

/* Switches to another file: discards the partial line, and hides the earlier lines from backward scans. */
void ring_buffer_start_file(RingBuffer *ring);

/* Returns about `length` bytes of complete lines that end at `offset`, which must be the start of a line.
 * It returns fewer where the buffer wraps, and an empty slice if they have been overwritten. */
Slice ring_buffer_get_lines_before(const RingBuffer *ring, guint64 offset, size_t length);
