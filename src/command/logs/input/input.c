#include "command/logs/input/input.h"

#include "base/error.h"
#include "command/logs/input/cloud_json_reader.h"
#include "command/logs/input/input_stream.h"
#include "command/logs/input/line_order.h"
#include "command/logs/parse/line_parts.h"
#include "command/logs/parse/message.h"
#include "command/logs/parse/records.h"

constexpr int MAX_TIME_SEARCH_LINES = 50;
constexpr int MAX_PREFIX_LENGTH = 1024;

struct Input {
    InputContext *context;
    InputStream *stream;
    LineSpool *spool; /* has the whole input, if that had to be converted or reversed; or nullptr */
    LineGrouping grouping;
    GError *deferred_error; /* returned after the bytes before it have been processed */
    Reader *reader;
    LogFormat format;
    Position position;
    GString *partial_line; /* saved here while another input uses the ring buffer */
    TimeSpan span;
    bool has_started, is_blank, has_partial_last_line;
    bool has_ended; /* the first chunk reached the end; reading a terminal again would block */
    bool has_cr_line_endings;
};

/* Pasted text without a server's severity label is recognized only by the incident in it. */
static void forward_entry(const LogEntry *entry, void *data)
{
    Input *input = data;

    if (!input->format.is_recognized)
        input->format.is_recognized = message_classify(entry, &(LoggedWait){0}) != MESSAGE_NONE;
    if (!input->format.invalid_utf8_line && message_has_invalid_utf8(entry))
        input->format.invalid_utf8_line = entry->position.line;
    input->context->handler(entry, input->context->data);
}

Input *input_new(InputContext *context, int descriptor, const char *name, guint64 line_number)
{
    Input *input = g_new(Input, 1);

    *input = (Input){context, input_stream_new(descriptor, context->encoding),
                     .partial_line = g_string_new(nullptr),
                     .position = {.file = g_intern_string(name), .line = line_number}, .is_blank = true};
    input->reader = reader_new(&input->format, forward_entry, input);
    return input;
}

void input_free(Input *input)
{
    if (input->context->current == input)
        input->context->current = nullptr;
    input_stream_free(input->stream);
    g_clear_pointer(&input->spool, line_spool_free);
    g_clear_error(&input->deferred_error);
    reader_free(input->reader);
    g_string_free(input->partial_line, TRUE);
    g_free(input);
}

/* Searches only where the server or a log collector writes a time, because a statement may contain any
 * date. */
static LogTime find_line_time(const Input *input, Slice line)
{
    Slice head = slice_head(line, input->format.is_csv ? 48 : MAX_PREFIX_LENGTH);
    const char *label = slice_find(head, ASSEMBLER_NEEDLE);
    LogTime time = {0};

    if (input->format.is_json && slice_peek(line) == '{' && slice_find(line, RECORDS_SUPABASE_NEEDLE))
        return records_find_json_time(line);
    if (input->format.is_csv ? records_classify_csv_line(line) != CSV_RECORD
                             : !label && slice_peek(line) != '{')
        return time;
    if (label && slice_peek(line) != '{')
        head.end = label;
    return line_parts_find_continuation(line, &input->format.indentation) ? time : log_time_find(head);
}

static void extend_time_span(Input *input, Slice lines)
{
    Slice rest = lines;
    LogTime time = {0};

    for (int i = 0; i < MAX_TIME_SEARCH_LINES && !input->span.first.local_ms && rest.start < rest.end; i++) {
        time = find_line_time(input, slice_consume_line(&rest));
        time_span_add(&input->span, &time);
    }
    time.local_ms = 0;
    for (int i = 0; i < MAX_TIME_SEARCH_LINES && !time.local_ms && lines.start < lines.end; i++) {
        const char *newline = memrchr(lines.start, '\n', slice_length(lines) - 1);
        Slice last = {newline ? newline + 1 : lines.start, lines.end};

        lines.end = last.start;
        time = find_line_time(input, last);
        time_span_add(&input->span, &time);
    }
}

static void process_bytes(Input *input, size_t count)
{
    Slice lines = ring_buffer_commit(input->context->ring, count, &input->position.offset);

    input->is_blank = input->is_blank && !slice_length(slice_trim(lines));
    reader_feed(input->reader, lines, &input->position);
    extend_time_span(input, lines);
}

static void append_bytes(Input *input, Slice bytes)
{
    while (bytes.start < bytes.end) {
        size_t capacity;
        char *buffer = ring_buffer_reserve(input->context->ring, &capacity);
        Slice part = slice_head(bytes, capacity);

        memcpy(buffer, part.start, slice_length(part));
        bytes.start = part.end;
        process_bytes(input, slice_length(part));
    }
}

static void acquire_ring(Input *input)
{
    InputContext *context = input->context;

    if (context->current == input)
        return;
    if (context->current) {
        Slice rest = ring_buffer_get_partial_line(context->ring);

        g_string_append_len(context->current->partial_line, rest.start, (gssize)slice_length(rest));
    }
    context->current = input;
    ring_buffer_start_file(context->ring);
    append_bytes(input,
                 (Slice){input->partial_line->str, input->partial_line->str + input->partial_line->len});
    g_string_truncate(input->partial_line, 0);
}

static bool starts_with_cr_line(Slice start)
{
    return slice_find_byte(slice_consume_line(&start), '\r');
}

static void convert_line_endings(const Input *input, char *buffer, gssize count)
{
    for (gssize i = 0; input->has_cr_line_endings && i < count; i++)
        buffer[i] = buffer[i] == '\r' ? '\n' : buffer[i];
}

static gssize read_next_chunk(Input *input, char *buffer, size_t capacity, GError **error)
{
    gssize count = input->has_ended ? 0 : input_stream_read(input->stream, buffer, capacity, error);

    convert_line_endings(input, buffer, count);
    return count;
}

/* Reads the rest of the input into the spool, if its first `count` bytes, in `buffer`, show that it is an
 * export or newest first. */
static bool spool_if_needed(Input *input, char *buffer, size_t capacity, gssize count, GError **error)
{
    Slice start = {buffer, buffer + count};
    g_autoptr(CloudExport) cloud_export = cloud_export_new(start);
    GError **deferred_error = &input->deferred_error;

    if (!cloud_export && (input->context->is_following || !line_order_is_newest_first(start)))
        return true;
    input->spool = line_spool_new(error);
    if (!input->spool)
        return false;
    for (; count > 0; count = read_next_chunk(input, buffer, capacity, deferred_error)) {
        if (cloud_export)
            cloud_export_convert(cloud_export, (Slice){buffer, buffer + count}, input->spool);
        else
            line_spool_append(input->spool, (Slice){buffer, buffer + count});
    }
    if (cloud_export)
        cloud_export_finish(cloud_export, input->spool, *deferred_error ? nullptr : deferred_error);
    if (!line_spool_finish(input->spool, error))
        return false;
    if (!cloud_export)
        input->grouping = line_order_detect_grouping(line_spool_get_lines(input->spool));
    if (!cloud_export || cloud_export_is_newest_first(cloud_export))
        line_spool_reverse(input->spool, line_order_is_continuation, &input->grouping);
    input->position.is_unnumbered = true;
    return true;
}

/* A pipe may return a few bytes at a time, which would not show the format. A read error after some bytes is
 * left in `deferred_error`. */
static gssize read_first_chunk(Input *input, char *buffer, size_t capacity, GError **error)
{
    gssize total = input_stream_read(input->stream, buffer, capacity, error);

    for (gssize count = total; count > 0 && (size_t)total < capacity / 2 && !input->context->is_following;) {
        count = input_stream_read(input->stream, buffer + total, capacity - total, &input->deferred_error);
        total += MAX(count, 0);
        input->has_ended = count <= 0;
    }
    input->has_cr_line_endings = total > 1 && starts_with_cr_line((Slice){buffer, buffer + total});
    convert_line_endings(input, buffer, total);
    return total;
}

gssize input_read(Input *input, GError **error)
{
    size_t capacity;

    acquire_ring(input);

    char *buffer = ring_buffer_reserve(input->context->ring, &capacity);
    gssize count = input->spool         ? 0
                   : input->has_started ? read_next_chunk(input, buffer, capacity, error)
                                        : read_first_chunk(input, buffer, capacity, error);
    if (count > 0 && !input->has_started && !spool_if_needed(input, buffer, capacity, count, error))
        return -1;
    input->has_started |= count > 0;
    if (input->spool)
        count = (gssize)line_spool_read(input->spool, buffer, capacity);
    if (count > 0)
        process_bytes(input, count);
    if (count == 0 && input->deferred_error) {
        g_propagate_error(error, g_steal_pointer(&input->deferred_error));
        return -1;
    }
    return count;
}

void input_flush_complete_entries(Input *input)
{
    bool has_partial_line = input->context->current == input
                                ? slice_length(ring_buffer_get_partial_line(input->context->ring))
                                : input->partial_line->len;

    if (!has_partial_line && !reader_is_inside_record(input->reader))
        reader_flush(input->reader);
}

bool input_finish(Input *input, GError **error)
{
    acquire_ring(input);

    Slice last = slice_trim(ring_buffer_get_partial_line(input->context->ring));
    bool is_truncated = slice_peek(last) == '{' && last.end[-1] != '}';

    input->has_partial_last_line = slice_length(last) && last.end[-1] != '}';
    append_bytes(input, slice_from_string("\n"));
    is_truncated |= reader_is_inside_record(input->reader);
    reader_flush(input->reader);
    if (input->format.has_oversized_json)
        return error_set(
            error, TANGLE_ERROR_INPUT, nullptr,
            "it has a JSON record of over %d MB; put each entry on a line of its own, as jq -c does",
            MAX_LINE_LENGTH >> 20);
    return !is_truncated || error_set(error, TANGLE_ERROR_INPUT, nullptr, "its last record is truncated");
}

const LogFormat *input_get_format(const Input *input)
{
    return &input->format;
}

const TimeSpan *input_get_time_span(const Input *input)
{
    return &input->span;
}

guint64 input_get_line_number(const Input *input)
{
    return input->position.line;
}

bool input_is_blank(const Input *input)
{
    return input->is_blank;
}

bool input_has_partial_last_line(const Input *input)
{
    return input->has_partial_last_line;
}
