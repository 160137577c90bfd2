#include "command/logs/input/ring_buffer.h"

#include <sys/mman.h>

/* Small enough that the data is still in the CPU cache when it is searched. */
constexpr int READ_SIZE = 128 * 1024;
constexpr int HUGE_PAGE_SIZE = 2 << 20;

/* When the buffer is full, the partial line moves to its start, and new data overwrites the oldest
 * lines. */
struct RingBuffer {
    char *bytes;
    size_t complete_end;          /* end of the complete lines */
    size_t partial_end;           /* end of the partial line that follows them */
    size_t overwritten_end;       /* end of what was overwritten since the last wrap */
    size_t previous_complete_end; /* `complete_end` at the last wrap */
    guint64 base_offset;          /* stream offset of bytes[0] */
    guint64 file_start_offset;    /* stream offset at which the current file began */
};

RingBuffer *ring_buffer_new(void)
{
    RingBuffer *ring = g_new0(RingBuffer, 1);

    ring->bytes = g_aligned_alloc(1, RING_BUFFER_SIZE, HUGE_PAGE_SIZE);
    /* Page faults on small pages would cost more than searching the data. The first range stays in small
     * pages, for short logs. */
    madvise(ring->bytes + HUGE_PAGE_SIZE, RING_BUFFER_SIZE - HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    return ring;
}

void ring_buffer_free(RingBuffer *ring)
{
    g_aligned_free(ring->bytes);
    g_free(ring);
}

char *ring_buffer_reserve(RingBuffer *ring, size_t *capacity)
{
    if (ring->partial_end + READ_SIZE > RING_BUFFER_SIZE) {
        ring->partial_end -= ring->complete_end;
        memmove(ring->bytes, ring->bytes + ring->complete_end, ring->partial_end);
        ring->base_offset += ring->complete_end;
        ring->previous_complete_end = ring->complete_end;
        ring->overwritten_end = ring->partial_end;
        ring->complete_end = 0;
    }
    *capacity = READ_SIZE;
    return ring->bytes + ring->partial_end;
}

Slice ring_buffer_commit(RingBuffer *ring, size_t count, guint64 *offset)
{
    g_assert(count <= READ_SIZE && ring->partial_end + count <= RING_BUFFER_SIZE);

    const char *newline = memrchr(ring->bytes + ring->partial_end, '\n', count);
    Slice lines = {ring->bytes + ring->complete_end,
                   newline ? newline + 1 : ring->bytes + ring->complete_end};

    *offset = ring->base_offset + ring->complete_end;
    ring->overwritten_end = MAX(ring->overwritten_end, ring->partial_end + count);
    ring->complete_end += slice_length(lines);
    ring->partial_end = MIN(ring->partial_end + count, ring->complete_end + MAX_LINE_LENGTH);
    return lines;
}

Slice ring_buffer_get_partial_line(const RingBuffer *ring)
{
    return (Slice){ring->bytes + ring->complete_end, ring->bytes + ring->partial_end};
}

void ring_buffer_start_file(RingBuffer *ring)
{
    ring->partial_end = ring->complete_end;
    ring->file_start_offset = ring->base_offset + ring->complete_end;
}

Slice ring_buffer_get_lines_before(const RingBuffer *ring, guint64 offset, size_t length)
{
    bool is_before_wrap = offset <= ring->base_offset;
    guint64 base = is_before_wrap ? ring->base_offset - ring->previous_complete_end : ring->base_offset;
    guint64 intact_offset = base + (is_before_wrap ? ring->overwritten_end : 0),
            oldest_offset = MAX(intact_offset, ring->file_start_offset);

    if (offset <= oldest_offset)
        return slice_from_string("");

    Slice lines = {ring->bytes + (oldest_offset - base), ring->bytes + (offset - base)};
    const char *newline =
        slice_length(lines) > length ? memrchr(lines.start, '\n', slice_length(lines) - length) : nullptr;
    if (newline)
        lines.start = newline + 1;
    else if (is_before_wrap && oldest_offset != ring->file_start_offset)
        slice_consume_line(&lines);
    return lines;
}
