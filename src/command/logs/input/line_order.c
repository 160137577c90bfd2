#include "command/logs/input/line_order.h"

#include "command/logs/parse/envelope.h"
#include "command/logs/parse/line_parts.h"
#include "command/logs/parse/prefix.h"
#include "command/logs/parse/records.h"

constexpr int MAX_TIME_CHANGES = 64;
constexpr size_t MAX_GROUPING_SAMPLE = (size_t)16 << 20;

/* Returns the parts of `line`. Their `label` is MESSAGE_NONE if it continues another line. */
static LineParts split_line(Slice line)
{
    Slice text = envelope_unwrap(line, (Position){0}).text;

    if (line_parts_find_continuation(text, &(Indentation){0}))
        return (LineParts){.label = MESSAGE_NONE};

    LineParts parts = line_parts_split(text);
    parts.prefix.start = parts.label == MESSAGE_NONE ? parts.prefix.start : line.start;
    return parts;
}

/* Returns no time for a line that starts no server message, because a statement may contain any date. */
static LogTime find_time(Slice line)
{
    LogTime time = {0};

    if (slice_peek(line) == '{')
        return records_find_json_time(line);
    if (records_classify_csv_line(line) != CSV_NO_RECORD) {
        slice_skip(&line, "\"");
        log_time_consume(&line, &time);
        return time;
    }

    LineParts parts = split_line(line);
    return parts.label == MESSAGE_NONE ? time : log_time_find(parts.prefix);
}

bool line_order_is_newest_first(Slice lines)
{
    int increase_count = 0, decrease_count = 0;
    LogTime previous = {0};

    while (slice_find_byte(lines, '\n') && increase_count + decrease_count < MAX_TIME_CHANGES) {
        LogTime time = find_time(slice_consume_line(&lines));
        gint64 difference = time.local_ms && previous.local_ms ? log_time_subtract(&time, &previous) : 0;

        increase_count += difference > 0;
        decrease_count += difference < 0;
        previous = time.local_ms ? time : previous;
    }

    /* Concurrent processes may write a few lines out of order. */
    return decrease_count > 3 * increase_count;
}

static bool may_have_more_lines(const LineParts *parts)
{
    MessageMatch match;

    return parts->label == MESSAGE_DETAIL_LABEL || parts->label == MESSAGE_CONTEXT_LABEL ||
           parts->label == MESSAGE_STATEMENT_LABEL ||
           (parts->label == MESSAGE_LOG_LABEL &&
            catalog_match_prefix(MESSAGE_STATEMENT, MESSAGE_TIMED_BIND, parts->message, &match) !=
                MESSAGE_NONE);
}

LineGrouping line_order_detect_grouping(Slice lines)
{
    LineParts previous = {.label = MESSAGE_NONE};            /* the latest line with a label */
    int continuation_order_score = 0, field_order_score = 0; /* positive if they follow their first line */
    bool is_after_continuation = false;

    for (lines = slice_head(lines, MAX_GROUPING_SAMPLE); slice_length(lines);) {
        Slice line = slice_consume_line(&lines);

        if (slice_peek(line) == '{')
            return (LineGrouping){0};
        if (records_classify_csv_line(line) != CSV_NO_RECORD)
            return (LineGrouping){.is_csv = true};

        LineParts parts = split_line(line);
        if (parts.label == MESSAGE_NONE) {
            is_after_continuation |= slice_length(line) > 0;
            continue;
        }
        if (is_after_continuation)
            continuation_order_score += may_have_more_lines(&previous) - may_have_more_lines(&parts);
        if (previous.label != MESSAGE_NONE &&
            prefix_find_pid(previous.prefix) == prefix_find_pid(parts.prefix))
            field_order_score += line_parts_is_entry_start(&previous) - line_parts_is_entry_start(&parts);
        /* A message has its DETAIL before its other fields, and its STATEMENT after them. */
        if (previous.label != MESSAGE_NONE && !line_parts_is_entry_start(&previous) &&
            !line_parts_is_entry_start(&parts))
            field_order_score +=
                (previous.label == MESSAGE_DETAIL_LABEL) - (parts.label == MESSAGE_DETAIL_LABEL) +
                (parts.label == MESSAGE_STATEMENT_LABEL) - (previous.label == MESSAGE_STATEMENT_LABEL);
        previous = parts;
        is_after_continuation = false;
    }
    return (LineGrouping){.keeps_continuations = continuation_order_score >= 0 || field_order_score > 0,
                          .keeps_fields = field_order_score >= 0};
}

bool line_order_is_continuation(Slice line, const void *data)
{
    const LineGrouping *grouping = data;

    if (grouping->is_csv)
        return records_classify_csv_line(line) == CSV_NO_RECORD;
    if (!grouping->keeps_continuations)
        return false;

    LineParts parts = split_line(line);
    return parts.label == MESSAGE_NONE || (grouping->keeps_fields && !line_parts_is_entry_start(&parts));
}
