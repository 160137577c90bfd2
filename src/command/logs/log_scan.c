#include "command/logs/log_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"

/* Allows one second of tolerance, because one log destination may have milliseconds and another not. */
static bool is_within(const TimeSpan *span, const LogTime *time)
{
    return span->first.local_ms && (!time->local_ms || (log_time_subtract(time, &span->first) > -1000 &&
                                                        log_time_subtract(time, &span->last) < 1000));
}

static void handle_entry(const LogEntry *entry, void *data)
{
    LogScan *scan = data;

    if (is_within(&scan->duplicate_span, &entry->time)) {
        summary_add_note(scan->analyzer.summary,
                         "%s covers the same time as the file of that name in another format; duplicate "
                         "entries were skipped.",
                         entry->position.file);
        return;
    }
    if (scan->input_context.current)
        scan->analyzer.format = *input_get_format(scan->input_context.current);
    correlator_add_entry(scan->correlator, entry);
}

LogScan *log_scan_new(Summary *summary, RelationNames *names, const char *encoding)
{
    LogScan *scan = g_new0(LogScan, 1);

    scan->input_context = (InputContext){ring_buffer_new(), encoding, handle_entry, .data = scan};
    scan->analyzer = (IncidentAnalyzer){summary, backward_scan_new(scan->input_context.ring), .names = names};
    scan->correlator = correlator_new(&scan->analyzer);
    scan->errors = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    return scan;
}

void log_scan_free(LogScan *scan)
{
    correlator_free(scan->correlator);
    backward_scan_free(scan->analyzer.backward_scan);
    ring_buffer_free(scan->input_context.ring);
    g_ptr_array_unref(scan->errors);
    g_free(scan);
}

static const char *get_display_name(const LogFile *file)
{
    return strcmp(file->path, "-") == 0 ? "stdin" : file->path;
}

static void record_error(LogScan *scan, const LogFile *file, const char *hint, const char *cause)
{
    GError *error = nullptr;

    error_set(&error, TANGLE_ERROR_INPUT, hint, "%s: %s", get_display_name(file), cause);
    g_ptr_array_add(scan->errors, error);
}

/* The entries before the error still count. */
static void record_read_error(LogScan *scan, const LogFile *file, const Input *input,
                              const GError *read_error)
{
    bool has_entries = input_get_format(input)->is_recognized;

    record_error(scan, file, has_entries ? "the report covers the entries before the error" : nullptr,
                 read_error->message);
    summary_add_note(scan->analyzer.summary, "%s was %s: %.*s.", get_display_name(file),
                     has_entries ? "read only in part" : "not read", (int)strcspn(read_error->message, "\n"),
                     read_error->message);
    scan->is_incomplete = true;
    scan->has_rejected_input |= !has_entries && !file->is_in_directory;
}

int log_scan_open_file(LogScan *scan, const LogFile *file)
{
    int descriptor =
        strcmp(file->path, "-") == 0 ? dup(STDIN_FILENO) : open(file->path, O_RDONLY | O_CLOEXEC);

    if (descriptor < 0) {
        const char *cause = g_strerror(errno);

        record_error(scan, file,
                     errno == EACCES ? "logs often belong to the user postgres or the group adm" : nullptr,
                     cause);
        summary_add_note(scan->analyzer.summary, "%s was not read: %s.", get_display_name(file), cause);
        scan->has_rejected_input |= !file->is_in_directory;
        scan->is_incomplete = true;
    }
    return descriptor;
}

Input *log_scan_start_input(LogScan *scan, const LogFile *file, int descriptor, guint64 line_number)
{
    if (!file->is_duplicate)
        scan->covered_span = (TimeSpan){0};
    scan->duplicate_span = scan->covered_span;
    return input_new(&scan->input_context, descriptor, get_display_name(file), line_number);
}

gssize log_scan_read_chunk(LogScan *scan, Input *input, const LogFile *file)
{
    g_autoptr(GError) read_error = nullptr;
    gssize count = input_read(input, &read_error);

    if (count < 0) {
        input_finish(input, nullptr);
        record_read_error(scan, file, input, read_error);
    }
    return count;
}

static void report_format_problems(LogScan *scan, const Input *input, const LogFile *file)
{
    const LogFormat *format = input_get_format(input);
    Summary *summary = scan->analyzer.summary;

    if (format->invalid_utf8_line) {
        summary_add_note(summary,
                         "%s:%" G_GUINT64_FORMAT
                         " is not UTF-8, so incidents may be missing: name the encoding, "
                         "as in --encoding CP1252.",
                         get_display_name(file), format->invalid_utf8_line);
        scan->is_incomplete = true;
    } else if (format->unknown_message_line) {
        summary_add_note(summary,
                         "%s:%" G_GUINT64_FORMAT " looks like a message about a lock, in an unknown "
                         "translation; if the file is not UTF-8, name its encoding with --encoding.",
                         get_display_name(file), format->unknown_message_line);
        scan->is_incomplete = true;
    }
    if (format->is_server_log && input_has_partial_last_line(input))
        summary_add_note(summary, "%s ends in the middle of a line, so it may be truncated.",
                         get_display_name(file));
    if (format->is_recognized || input_is_blank(input))
        return;
    summary_add_note(summary, "%s was skipped: nothing in it is a PostgreSQL log or error.",
                     get_display_name(file));
    if (!file->is_in_directory) {
        record_error(scan, file, NO_LOG_HINT, "nothing in it is a PostgreSQL log or error");
        scan->has_rejected_input = true;
    }
}

void log_scan_record_time_span(LogScan *scan, const Input *input)
{
    if (!input_get_format(input)->is_recognized)
        return;
    summary_extend_span(scan->analyzer.summary, &input_get_time_span(input)->first);
    summary_extend_span(scan->analyzer.summary, &input_get_time_span(input)->last);
    time_span_add(&scan->covered_span, &input_get_time_span(input)->first);
    time_span_add(&scan->covered_span, &input_get_time_span(input)->last);
}

bool log_scan_end_input(LogScan *scan, Input *input, const LogFile *file, bool has_failed)
{
    g_autoptr(GError) read_error = nullptr;

    if (!has_failed && !input_finish(input, &read_error) && input_get_format(input)->is_recognized)
        record_read_error(scan, file, input, read_error);
    else if (!has_failed)
        report_format_problems(scan, input, file);
    correlator_flush_detections(scan->correlator);
    log_scan_record_time_span(scan, input);

    bool is_recognized = input_get_format(input)->is_recognized;
    input_free(input);
    return is_recognized;
}

void log_scan_read_file(LogScan *scan, const LogFile *file)
{
    int descriptor = log_scan_open_file(scan, file);
    gssize count;

    if (descriptor < 0)
        return;

    Input *input = log_scan_start_input(scan, file, descriptor, 1);
    while ((count = log_scan_read_chunk(scan, input, file)) > 0)
        continue;
    if (log_scan_end_input(scan, input, file, count < 0))
        summary_count_file(scan->analyzer.summary);
    close(descriptor);
}

void log_scan_finish(LogScan *scan)
{
    Summary *summary = scan->analyzer.summary;

    correlator_finish(scan->correlator);
    if (relation_names_get_error(scan->analyzer.names))
        summary_add_note(summary, "%s.", relation_names_get_error(scan->analyzer.names));
    summary_add_time_range_notes(summary);
}
