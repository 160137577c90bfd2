#include "command/logs/parse/reader.h"

#include "command/logs/input/ring_buffer.h"
#include "command/logs/parse/line_parts.h"
#include "command/logs/parse/records.h"

/* Docker's json-file driver splits lines at this length. */
constexpr int DOCKER_FRAGMENT_LENGTH = 16 * 1024;
constexpr int MAX_ENVELOPE_DEPTH = 4;

struct Reader {
    LogFormat *format;
    EntryHandler *handler;
    void *data;
    GStrv needles;
    Prefilter *entry_filter; /* matches the first line of each relevant entry */
    Prefilter *line_filter;  /* also matches lines that identify the format, while that is unknown */
    int line_filter_key;     /* encodes the format flags for which `line_filter` was built */
    Assembler *assembler;
    LogEntry *record;
    json_tokener *tokener;

    GString *csv; /* the record being collected */
    Position csv_position;
    int csv_depth; /* the number of envelopes around its lines */
    bool is_inside_quotes;

    GString *fragments; /* of a line that a container runtime split */
    LogLine first_fragment;
};

static void add_text(Reader *reader, Slice text, const LogLine *envelope, const LogTime *time, int depth);

/* Every message about a lock has its mode in English, such as ShareLock or ExclusiveLock. Errors are found
 * by their label. */
static GStrv list_incident_needles(void)
{
    g_autoptr(GStrvBuilder) needles = g_strv_builder_new();

    g_strv_builder_add_many(needles, "eLock", LINE_PARTS_NEEDLES, nullptr);
    for (const Translation *label = catalog_get_translations(MESSAGE_ERROR_LABEL); label->format; label++) {
        if (!g_str_has_prefix(label->format, "FATAL") || !label->format[strlen("FATAL")])
            g_strv_builder_add(needles, label->format);
    }
    for (MessageKind kind = MESSAGE_STILL_WAITING; kind <= MESSAGE_DETECTED; kind++) {
        for (const Translation *translation = catalog_get_translations(kind); translation->format;
             translation++) {
            const char *newline = strchr(translation->format, '\n');

            /* In some translations the mode is on the second line. */
            if (newline && newline < strstr(translation->format, "%s")) {
                g_autofree char *ending = slice_dup((Slice){MAX(newline - 24, translation->format), newline});

                g_strv_builder_add(needles, ending);
            }
        }
    }
    return g_strv_builder_end(needles);
}

static void update_line_filter(Reader *reader)
{
    const LogFormat *format = reader->format;
    int key = 1 + 2 * format->is_server_log + 4 * format->is_csv + 8 * format->is_json;

    if (key == reader->line_filter_key)
        return;

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)reader->needles);
    g_strv_builder_add_many(builder, ENVELOPE_NEEDLES, nullptr);
    if (!format->is_server_log && !format->is_csv && !format->is_json)
        g_strv_builder_add_many(builder, ASSEMBLER_NEEDLE, ASSEMBLER_SINGLE_SPACE_NEEDLE, RECORDS_JSON_NEEDLE,
                                RECORDS_SUPABASE_NEEDLE, nullptr);
    if (!format->is_csv && !format->is_json)
        g_strv_builder_add(builder, RECORDS_CSV_NEEDLE);

    g_auto(GStrv) needles = g_strv_builder_end(builder);
    g_clear_pointer(&reader->line_filter, prefilter_free);
    reader->line_filter = prefilter_new((const char *const *)needles);
    reader->line_filter_key = key;
}

static Reader *make_reader(GStrv needles, bool keeps_statements, LogFormat *format, EntryHandler *handler,
                           void *data)
{
    Reader *reader = g_new(Reader, 1);

    *reader =
        (Reader){format, handler, data, needles, .entry_filter = prefilter_new((const char *const *)needles)};
    reader->assembler = assembler_new(format, reader->entry_filter, keeps_statements, handler, data);
    reader->record = entry_new();
    reader->tokener = json_tokener_new();
    reader->csv = g_string_new(nullptr);
    reader->fragments = g_string_new(nullptr);
    return reader;
}

Reader *reader_new(LogFormat *format, EntryHandler *handler, void *data)
{
    return make_reader(list_incident_needles(), false, format, handler, data);
}

Reader *reader_new_for_statements(const char *const *needles, LogFormat *format, EntryHandler *handler,
                                  void *data)
{
    return make_reader(g_strdupv((char **)needles), true, format, handler, data);
}

void reader_free(Reader *reader)
{
    assembler_free(reader->assembler);
    g_strfreev(reader->needles);
    prefilter_free(reader->entry_filter);
    g_clear_pointer(&reader->line_filter, prefilter_free);
    entry_free(reader->record);
    json_tokener_free(reader->tokener);
    g_string_free(reader->csv, TRUE);
    g_string_free(reader->fragments, TRUE);
    g_free(reader);
}

static void append_within_limit(GString *string, Slice text)
{
    text = slice_head(text, MAX_LINE_LENGTH - MIN(string->len, MAX_LINE_LENGTH));
    g_string_append_len(string, text.start, (gssize)slice_length(text));
}

static void emit_record(Reader *reader)
{
    assembler_flush(reader->assembler);
    reader->format->is_recognized = true;
    reader->handler(reader->record, reader->data);
}

static void finish_csv(Reader *reader)
{
    if (!reader->csv->len)
        return;
    entry_reset(reader->record, reader->csv_position);
    records_read_csv(slice_from_gstring(reader->csv), reader->record);
    g_string_truncate(reader->csv, 0);
    emit_record(reader);
}

/* Returns false if the line is not part of a csvlog record. */
static bool add_csv_line(Reader *reader, const LogLine *line, int depth)
{
    CsvLineKind start = records_classify_csv_line(line->text);

    if (start == CSV_RECORD || (start == CSV_RECORD_UNQUOTED && !reader->is_inside_quotes)) {
        finish_csv(reader);
        reader->format->is_csv = true;
        reader->is_inside_quotes = false;
        reader->csv_position = line->position;
        reader->csv_depth = depth;
        append_within_limit(reader->csv, line->text);
    } else if (!reader->is_inside_quotes || (depth < reader->csv_depth && slice_peek(line->text) == '{')) {
        return false;
    } else if (reader->csv->len) {
        append_within_limit(reader->csv, slice_from_string("\n"));
        append_within_limit(reader->csv, line->text);
    }
    reader->is_inside_quotes ^= prefilter_count_byte(line->text, '"') & 1;
    if (!reader->is_inside_quotes)
        finish_csv(reader);
    return true;
}

static void add_fragment(Reader *reader, const LogLine *line, const LogTime *time, int depth)
{
    if (!reader->fragments->len)
        reader->first_fragment = *line;
    append_within_limit(reader->fragments, line->text);
    if (line->is_partial)
        return;

    g_autoptr(GString) joined = g_steal_pointer(&reader->fragments);
    reader->fragments = g_string_new(nullptr);
    add_text(reader, slice_from_gstring(joined), &reader->first_fragment, time, depth + 1);
}

/* Cloud SQL's records have far more metadata than text, so only the text is parsed. Returns false if the line
 * is not such a record. */
static bool add_text_payload(Reader *reader, const LogLine *line, int depth)
{
    static const char key[] = "\"textPayload\":";
    const char *value = reader->format->is_server_log ? slice_find(line->text, key) : nullptr;

    if (!value)
        return false;
    value += strlen(key);
    json_tokener_reset(reader->tokener);

    g_autoptr(json_object) text =
        json_tokener_parse_ex(reader->tokener, value, (int)(line->text.end - value));
    if (!json_object_is_type(text, json_type_string) || slice_length(line->raw) >= MAX_LINE_LENGTH ||
        slice_find((Slice){value, line->text.end}, key))
        return false;

    LogTime time = records_find_json_time(line->text);
    add_text(reader, slice_from_string(json_object_get_string(text)), line, &time, depth + 1);
    return true;
}

/* Returns false if the line is not JSON, or is an application's own JSON. */
static bool add_json_line(Reader *reader, const LogLine *line, int depth)
{
    if ((reader->format->is_json && records_json_is_unrelated_error(line->text)) ||
        add_text_payload(reader, line, depth))
        return true;
    json_tokener_reset(reader->tokener);

    g_autoptr(json_object) object =
        json_tokener_parse_ex(reader->tokener, line->text.start, (int)slice_length(line->text));
    /* A truncated jsonlog record loses only the end of its statement, but another document may lose any
     * number of entries. */
    if (slice_length(line->raw) >= MAX_LINE_LENGTH && !slice_find(line->text, RECORDS_JSON_NEEDLE))
        reader->format->has_oversized_json = true;
    if (!object)
        return false;
    entry_reset(reader->record, line->position);
    if (records_read_json(object, reader->record)) {
        reader->format->is_json = true;
        emit_record(reader);
        return true;
    }

    g_autofree char *payload = records_extract_json_payload(object);
    const char *timestamp = json_get_text(object, json_get_text(object, "time") ? "time" : "timestamp");
    if (!payload)
        return false;

    LogLine fragment = {
        .text = slice_from_string(payload), .stream = line->stream, .position = line->position};
    /* An application may have its error in another member, so the whole line is searched as text. */
    if (!reader->format->is_server_log && !reader->format->is_csv && assembler_is_idle(reader->assembler) &&
        !prefilter_find(reader->line_filter, fragment.text))
        return false;

    LogTime time = log_time_find(slice_from_string(timestamp ? timestamp : ""));
    fragment.is_partial =
        slice_length(fragment.text) == DOCKER_FRAGMENT_LENGTH && fragment.text.end[-1] != '\n';
    add_fragment(reader, &fragment, &time, depth);
    return true;
}

/* Splits a line at escaped newlines ("#012" or "\n"), unless they are literal text in a server's line.
 * Returns false if it has none. */
static bool add_escaped_lines(Reader *reader, const LogLine *line, const LogTime *time)
{
    bool has_syslog_escapes = line->stream && slice_find(line->text, "#012");
    bool has_backslash_escapes = !has_syslog_escapes && !reader->format->is_server_log &&
                                 slice_find_byte(line->text, '\\') &&
                                 (slice_find(line->text, "\\n") || slice_find(line->text, "\\\"")) &&
                                 !slice_find(line->text, "LOG:  ");

    if (!has_syslog_escapes && !has_backslash_escapes)
        return false;

    g_autoptr(GString) lines = g_string_sized_new(slice_length(line->text));
    for (Slice rest = line->text; rest.start < rest.end;) {
        char byte = slice_skip(&rest, has_syslog_escapes ? "#012" : "\\n") ? '\n'
                    : has_backslash_escapes && slice_skip(&rest, "\\t")    ? '\t'
                    : has_backslash_escapes && slice_skip(&rest, "\\\"")   ? '"'
                                                                           : *rest.start++;

        g_string_append_c(lines, byte);
    }
    add_text(reader, slice_from_gstring(lines), line, time, MAX_ENVELOPE_DEPTH);
    return true;
}

static void add_line(Reader *reader, const LogLine *line, const LogTime *time, int depth)
{
    if (depth < MAX_ENVELOPE_DEPTH) {
        if (line->is_partial || (reader->fragments->len && line->stream == reader->first_fragment.stream &&
                                 slice_peek(line->raw) != '{')) {
            LogTime timestamp = log_time_find((Slice){line->raw.start, line->text.start});

            add_fragment(reader, line, &timestamp, depth);
            return;
        }
        if (add_csv_line(reader, line, depth) ||
            (slice_peek(line->text) == '{' && add_json_line(reader, line, depth)) ||
            add_escaped_lines(reader, line, time))
            return;
    }
    assembler_add(reader->assembler, line, time);
}

/* `outer` is the line whose envelope contained `text`. At the top level it has only a position. */
static void add_wrapped_line(Reader *reader, Slice text, const LogLine *outer, const LogTime *time, int depth)
{
    g_autoptr(GString) plain = envelope_strip_colors(text);
    LogLine line = envelope_unwrap(plain ? slice_from_gstring(plain) : text, outer->position);

    line.stream ^= outer->stream;
    add_line(reader, &line, time, depth);
}

/* Processes the payload of an envelope: lines that may have envelopes of their own. */
static void add_text(Reader *reader, Slice text, const LogLine *envelope, const LogTime *time, int depth)
{
    LogLine outer = *envelope;

    while (text.start < text.end)
        add_wrapped_line(reader, slice_consume_line(&text), &outer, time, depth);
}

/* Advances to the next line that matches `line_filter`, or to the end. */
static void skip_lines(Reader *reader, Slice *lines, Position *position)
{
    const char *needle = prefilter_find(reader->line_filter, *lines);
    const char *newline = needle ? memrchr(lines->start, '\n', needle - lines->start) : nullptr;
    Slice skipped = {lines->start, !needle ? lines->end : newline ? newline + 1 : lines->start};

    position->line += prefilter_count_byte(skipped, '\n');
    position->offset += slice_length(skipped);
    if (reader->format->is_csv)
        reader->is_inside_quotes ^= prefilter_count_byte(skipped, '"') & 1;
    assembler_skip(reader->assembler, skipped);
    lines->start = skipped.end;
}

void reader_feed(Reader *reader, Slice lines, Position *position)
{
    while (lines.start < lines.end) {
        update_line_filter(reader);
        if (reader_is_idle(reader))
            skip_lines(reader, &lines, position);
        if (lines.start == lines.end)
            break;

        const char *start = lines.start;
        Slice line = slice_head(slice_consume_line(&lines), MAX_LINE_LENGTH);

        add_wrapped_line(reader, line, &(LogLine){.position = *position}, nullptr, 0);
        position->line++;
        position->offset += lines.start - start;
    }
}

bool reader_is_inside_record(const Reader *reader)
{
    return reader->is_inside_quotes || reader->fragments->len;
}

bool reader_is_idle(const Reader *reader)
{
    return assembler_is_idle(reader->assembler) && !reader->csv->len && !reader->fragments->len;
}

void reader_flush(Reader *reader)
{
    if (reader->fragments->len)
        add_fragment(reader, &(LogLine){.text = slice_from_string("")}, nullptr, 0);
    finish_csv(reader);
    assembler_flush(reader->assembler);
    reader->is_inside_quotes = false;
}
