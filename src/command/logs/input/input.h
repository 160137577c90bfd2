/* Reads one file or pipe through the ring buffer into a Reader. Several inputs may alternate on one ring
 * buffer. */
#pragma once

#include "command/logs/input/ring_buffer.h"
#include "command/logs/parse/reader.h"

typedef struct Input Input;

typedef struct {
    RingBuffer *ring;
    const char *encoding; /* or nullptr for UTF-8 */
    EntryHandler *handler;
    void *data;
    bool is_following;    /* the inputs may grow, so a read must not wait for end of file */
    const Input *current; /* the input that last used `ring` */
} InputContext;

/* `context` and `descriptor` must outlive the result. `line_number` is that of the first line. */
[[nodiscard]] Input *input_new(InputContext *context, int descriptor, const char *name, guint64 line_number);
void input_free(Input *input);

/* Reads and processes one chunk, and returns its size. Returns 0 at end of file, after which a growing
 * file may be read again. Returns -1 and sets `error` if the rest is unreadable. */
[[nodiscard]] gssize input_read(Input *input, GError **error);

/* Emits the complete entries of a file that may still grow. */
void input_flush_complete_entries(Input *input);

/* Emits all remaining entries. Returns false and sets `error` if the format shows that the file is
 * truncated. */
bool input_finish(Input *input, GError **error);

const LogFormat *input_get_format(const Input *input);

/* Returns the times of the first and the latest line. */
const TimeSpan *input_get_time_span(const Input *input);

/* Returns the number of the next line. */
guint64 input_get_line_number(const Input *input);

/* Returns true if only white space has been read. */
bool input_is_blank(const Input *input);

/* Returns true if the last line had no line ending. Valid after input_finish(). */
bool input_has_partial_last_line(const Input *input);
