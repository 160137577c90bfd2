#include "command/logs/input/cloud_json_reader.h"

#include "base/error.h"
#include "command/logs/input/cloud_csv_reader.h"
#include "command/logs/input/ring_buffer.h"

constexpr size_t MAX_TIMESTAMP_LENGTH = 40;

struct CloudExport {
    CloudCsvReader *csv; /* nullptr for a JSON export */
    int depth, record_depth;
    bool is_in_string, is_escaped;
    GString *output;     /* complete records, then the current one */
    size_t record_start; /* offset of the current record in `output` */
    char last_time[MAX_TIMESTAMP_LENGTH + 1];
    gint64 ascending_balance; /* records newer than their predecessor, minus those that are older */
};

/* Returns how many brackets enclose the records: 0 for indented objects, 1 for an array, 2 for an array in
 * an object; -1 for other text. */
static int detect_record_depth(Slice start)
{
    slice_skip(&start, "\xef\xbb\xbf");
    start = slice_trim(start);
    if (slice_starts_with(start, "```") || slice_starts_with(start, "//")) {
        slice_consume_line(&start);
        start = slice_trim(start);
    }

    bool is_array = slice_skip(&start, "[");
    start = slice_trim(start);
    if (!slice_skip(&start, "{"))
        return -1;

    Slice first_line = slice_consume_line(&(Slice){start.start, start.end});
    start = slice_trim(start);
    if (slice_peek(start) != '"')
        return -1;
    if (is_array)
        return 1;
    if (slice_starts_with(start, "\"events\"") || slice_starts_with(start, "\"entries\"") ||
        slice_starts_with(start, "\"records\"") || slice_starts_with(start, "\"messageType\"") ||
        slice_starts_with(start, "\"result\""))
        return 2;
    return !slice_length(slice_trim(first_line)) ? 0 : -1;
}

CloudExport *cloud_export_new(Slice start)
{
    CloudCsvReader *csv = cloud_csv_reader_new(start);
    int record_depth = detect_record_depth(start);

    if (!csv && record_depth < 0)
        return nullptr;

    CloudExport *cloud_export = g_new(CloudExport, 1);
    *cloud_export = (CloudExport){.csv = csv, .record_depth = record_depth, .output = g_string_new(nullptr)};
    return cloud_export;
}

void cloud_export_free(CloudExport *cloud_export)
{
    g_clear_pointer(&cloud_export->csv, cloud_csv_reader_free);
    g_string_free(cloud_export->output, TRUE);
    g_free(cloud_export);
}

/* All timestamps in one export have the same format, so they can be compared as text. */
static void compare_timestamp(CloudExport *cloud_export, Slice record)
{
    static const char key[] = "\"timestamp\":";
    const char *found = slice_find(record, key);
    char time[MAX_TIMESTAMP_LENGTH + 1] = {0};

    if (!found)
        return;

    Slice value = slice_head((Slice){found + strlen(key), record.end}, MAX_TIMESTAMP_LENGTH);
    const char *comma = slice_find_byte(value, ',');
    memcpy(time, value.start, (comma ? comma : value.end) - value.start);

    int order = *cloud_export->last_time ? strcmp(time, cloud_export->last_time) : 0;
    cloud_export->ascending_balance += (order > 0) - (order < 0);
    memcpy(cloud_export->last_time, time, sizeof time);
}

/* `record_end` points into `output`, after the line ending of the current record. */
static void end_record(CloudExport *cloud_export, const char *record_end)
{
    compare_timestamp(cloud_export,
                      (Slice){cloud_export->output->str + cloud_export->record_start, record_end});
    cloud_export->record_start = record_end - cloud_export->output->str;
}

/* Copies the rest of a string, up to its closing quote or the end of `input`, and returns the new end of the
 * output. */
static char *copy_string(CloudExport *cloud_export, Slice *input, char *output)
{
    const char *cursor = input->start, *end = input->end;
    bool is_escaped = cloud_export->is_escaped, is_closed = false;

    while (cursor < end && !is_closed) {
        char byte = *cursor++;

        *output++ = byte == '\n' ? ' ' : byte;
        is_closed = byte == '"' && !is_escaped;
        is_escaped = byte == '\\' && !is_escaped;
    }
    input->start = cursor;
    cloud_export->is_escaped = is_escaped;
    cloud_export->is_in_string = !is_closed;
    return output;
}

/* Copies the records without white space between their tokens, and drops the text around them. */
static void convert_json(CloudExport *cloud_export, Slice input)
{
    size_t previous_length = cloud_export->output->len;

    /* At most every byte ends a record, which adds a line ending. */
    g_string_set_size(cloud_export->output, previous_length + 2 * slice_length(input));

    char *output = cloud_export->output->str + previous_length;
    while (input.start < input.end) {
        if (cloud_export->is_in_string) {
            output = copy_string(cloud_export, &input, output);
            continue;
        }

        char byte = *input.start++;
        if ((guchar)byte <= ' ')
            continue;
        *output++ = byte;
        cloud_export->is_in_string = byte == '"';
        if (byte == '{' || byte == '[') {
            if (cloud_export->depth++ == cloud_export->record_depth) {
                output = cloud_export->output->str + cloud_export->record_start;
                *output++ = byte;
            }
        } else if ((byte == '}' || byte == ']') && cloud_export->depth > 0) {
            if (--cloud_export->depth == cloud_export->record_depth) {
                *output++ = '\n';
                end_record(cloud_export, output);
            }
        }
    }
    g_string_truncate(cloud_export->output, output - cloud_export->output->str);
}

void cloud_export_convert(CloudExport *cloud_export, Slice bytes, LineSpool *spool)
{
    GString *output = cloud_export->output;

    if (!cloud_export->csv)
        convert_json(cloud_export, bytes);
    while (cloud_export->csv && slice_length(bytes)) {
        if (cloud_csv_reader_consume_row(cloud_export->csv, &bytes, output))
            end_record(cloud_export, slice_from_gstring(g_string_append_c(output, '\n')).end);
    }
    line_spool_append(spool, slice_head(slice_from_gstring(output), cloud_export->record_start));
    g_string_erase(output, 0, (gssize)cloud_export->record_start);
    g_string_truncate(output, MAX_LINE_LENGTH);
    cloud_export->record_start = 0;
}

bool cloud_export_finish(CloudExport *cloud_export, LineSpool *spool, GError **error)
{
    if (cloud_export->csv)
        cloud_export_convert(cloud_export, slice_from_string("\n"), spool);

    bool is_truncated =
        cloud_export->csv ? cloud_csv_reader_is_truncated(cloud_export->csv) : cloud_export->depth > 0;
    return !is_truncated || error_set(error, TANGLE_ERROR_INPUT, nullptr, "the export is truncated");
}

bool cloud_export_is_newest_first(const CloudExport *cloud_export)
{
    return cloud_export->ascending_balance < 0;
}
