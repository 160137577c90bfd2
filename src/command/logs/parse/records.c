#include "command/logs/parse/records.h"

#include "command/logs/parse/embedded_sql.h"
#include "command/logs/parse/line_parts.h"
#include "command/logs/parse/prefix.h"

constexpr int CSV_PID = 3;
constexpr int CSV_SEVERITY = 11;
constexpr int CSV_MESSAGE = 13;
constexpr int CSV_LAST_COLUMN = 22;
constexpr int MAX_RECORD_DEPTH = 3;
constexpr int MAX_TIME_LENGTH = 40;

static const struct {
    Field field;
    int csv_column;
    const char *json_keys[3]; /* of jsonlog, then of CloudNativePG and others that use csvlog's names */
} columns[] = {
    {FIELD_USER, 1, {"user", "user_name"}},
    {FIELD_DATABASE, 2, {"dbname", "database_name"}},
    {FIELD_TRANSACTION, 9, {"vxid", "virtual_transaction_id"}},
    {FIELD_SQLSTATE, 12, {"state_code", "sql_state_code"}},
    {FIELD_MESSAGE, CSV_MESSAGE, {"message", "event_message"}},
    {FIELD_DETAIL, 14, {"detail"}},
    {FIELD_CONTEXT, 18, {"context"}},
    {FIELD_STATEMENT, 19, {"statement", "query"}},
    {FIELD_APPLICATION, CSV_LAST_COLUMN, {"application_name"}},
};

static void set_severity(LogEntry *entry, Slice severity)
{
    const Translation *label = catalog_match_label_suffix(severity);
    const char *sqlstate = entry_get_text(entry, FIELD_SQLSTATE);

    entry->is_structured = true;
    entry->is_error = label ? label->kind == MESSAGE_ERROR_LABEL : sqlstate && *sqlstate != '0';
}

/* Returns the separator after the first field, which is a time, or nullptr. It is a comma unless a
 * spreadsheet saved the file. */
static const char *find_separator(Slice record)
{
    record = slice_head(record, MAX_TIME_LENGTH);
    for (; record.start < record.end; record.start++) {
        if (*record.start == ',' || *record.start == ';' || *record.start == '\t')
            return record.start;
    }
    return nullptr;
}

/* Consumes a field and its separator, and returns the field with its quotes. */
static Slice consume_csv_field(Slice *record, char separator)
{
    slice_skip(record, " ");

    Slice field = {record->start, record->start};

    while (field.end < record->end && *field.end != separator) {
        const char *closing =
            *field.end == '"' ? slice_find_byte((Slice){field.end + 1, record->end}, '"') : field.end;

        field.end = closing ? closing + 1 : record->end;
    }
    record->start = MIN(field.end + 1, record->end);
    return field;
}

static Slice strip_quotes(Slice field)
{
    if (slice_skip(&field, "\"") && field.start < field.end && field.end[-1] == '"')
        field.end--;
    return field;
}

static void append_csv_field(LogEntry *entry, Field field, Slice text)
{
    for (const char *quote; (quote = slice_find_byte(text, '"')); text.start = MIN(quote + 2, text.end))
        entry_append(entry, field, (Slice){text.start, quote + 1});
    entry_append(entry, field, text);
}

CsvLineKind records_classify_csv_line(Slice line)
{
    const char *separator = find_separator(line);
    Slice fields[CSV_MESSAGE];
    LogTime time;

    if (!separator)
        return CSV_NO_RECORD;

    Slice first = strip_quotes((Slice){line.start, separator});
    if (!log_time_consume(&first, &time))
        return CSV_NO_RECORD;
    for (int column = 0; column < CSV_MESSAGE; column++)
        fields[column] = strip_quotes(consume_csv_field(&line, *separator));
    if (!slice_parse_pid(fields[CSV_PID]) || !slice_length(fields[CSV_SEVERITY]) ||
        slice_length(fields[CSV_SEVERITY + 1]) != 5)
        return CSV_NO_RECORD;
    slice_skip(&line, " ");
    return slice_skip(&line, "\"") && slice_peek(line) != '"' ? CSV_RECORD : CSV_RECORD_UNQUOTED;
}

void records_read_csv(Slice record, LogEntry *entry)
{
    Slice fields[CSV_LAST_COLUMN + 1];
    char separator = *find_separator(record);

    for (int column = 0; column <= CSV_LAST_COLUMN; column++)
        fields[column] = strip_quotes(consume_csv_field(&record, separator));
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        append_csv_field(entry, columns[i].field, fields[columns[i].csv_column]);
    log_time_consume(&fields[0], &entry->time);
    entry->pid = slice_parse_pid(fields[CSV_PID]);
    set_severity(entry, fields[CSV_SEVERITY]);
}

static Slice find_json_member(json_object *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const char *text = json_get_text(object, *keys);

        if (text)
            return slice_from_string(text);
    }
    return slice_from_string("");
}

static json_object *find_record(json_object *object, int depth)
{
    if (!json_object_is_type(object, json_type_object) || depth > MAX_RECORD_DEPTH)
        return nullptr;
    if (json_get_text(object, "error_severity") && json_get_text(object, "message"))
        return object;
    for (struct lh_entry *member = lh_table_head(json_object_get_object(object)); member;
         member = lh_entry_next(member)) {
        json_object *record = find_record(lh_entry_v(member), depth + 1);

        if (record)
            return record;
    }
    return nullptr;
}

bool records_json_is_unrelated_error(Slice line)
{
    static const char key[] = "state_code\":\"";
    static const char *const unrelated_sqlstates[] = {"22", "23", "25P02", "28", "42", "P0"};
    const char *sqlstate = slice_find(line, key);

    for (size_t i = 0; sqlstate && i < G_N_ELEMENTS(unrelated_sqlstates); i++) {
        if (slice_starts_with((Slice){sqlstate + strlen(key), line.end}, unrelated_sqlstates[i]))
            return true;
    }
    return false;
}

LogTime records_find_json_time(Slice record)
{
    static const char *const keys[] = {"timestamp\":", "\"time\":", "\"log_time\":", "_TIMESTAMP\":"};
    LogTime time = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *key = slice_find(record, keys[i]);

        if (!key)
            continue;

        Slice value = slice_trim((Slice){key + strlen(keys[i]), record.end});
        slice_skip(&value, "\"");
        return log_time_consume(&value, &time) ? time : log_time_parse_unix(value);
    }
    return time;
}

/* Copies the scalar members of `value`, at any depth, to `record`, without the prefix "parsed." of their
 * keys. An inner member replaces an outer one. */
static void flatten_members(json_object *record, json_object *value)
{
    for (size_t i = 0; json_object_is_type(value, json_type_array) && i < json_object_array_length(value);
         i++)
        flatten_members(record, json_object_array_get_idx(value, i));
    if (!json_object_is_type(value, json_type_object))
        return;

    struct lh_entry *first = lh_table_head(json_object_get_object(value));
    for (struct lh_entry *member = first; member; member = lh_entry_next(member)) {
        Slice key = slice_from_string(lh_entry_k(member));

        slice_skip(&key, "parsed.");
        if (json_object_is_type(lh_entry_v(member), json_type_string) ||
            json_object_is_type(lh_entry_v(member), json_type_int))
            json_object_object_add(record, key.start, json_object_get(lh_entry_v(member)));
    }
    for (struct lh_entry *member = first; member; member = lh_entry_next(member))
        flatten_members(record, lh_entry_v(member));
}

/* Supabase has the message in "event_message", and csvlog's other fields, if they were exported, somewhere
 * below. Returns them as one record, which the caller owns, or nullptr if `object` is not such an event. */
static json_object *convert_supabase_event(json_object *object)
{
    const char *message = json_get_text(object, "event_message");
    MessageMatch match;

    if (!message)
        return nullptr;

    g_autoptr(json_object) record = json_object_new_object();
    flatten_members(record, object);
    if (json_get_text(record, "error_severity"))
        return line_parts_split(slice_from_string(message)).has_server_spacing ? nullptr
                                                                               : g_steal_pointer(&record);

    MessageKind kind =
        catalog_match_prefix(MESSAGE_DEADLOCK, MESSAGE_TIMED_BIND, slice_from_string(message), &match);
    if (kind == MESSAGE_NONE)
        return nullptr;
    json_set_text(record, "error_severity", kind < MESSAGE_STILL_WAITING ? "ERROR" : "LOG");
    return g_steal_pointer(&record);
}

bool records_read_json(json_object *object, LogEntry *entry)
{
    g_autoptr(json_object) event = convert_supabase_event(object);
    json_object *record = event ? event : find_record(object, 0);

    if (!record)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        entry_append(entry, columns[i].field, find_json_member(record, columns[i].json_keys));

    Slice time = find_json_member(record, (const char *const[]){"timestamp", "log_time", nullptr});
    if (!log_time_consume(&time, &entry->time))
        entry->time = log_time_parse_unix(time);
    entry->pid =
        slice_parse_pid(find_json_member(record, (const char *const[]){"pid", "process_id", nullptr}));
    set_severity(entry, slice_from_string(json_get_text(record, "error_severity")));
    return true;
}

/* Appends each string in `value`, at any depth, that `is_relevant` accepts, on a line of its own. */
static void append_strings(GString *out, json_object *value, bool (*is_relevant)(const char *))
{
    if (json_object_is_type(value, json_type_object)) {
        for (struct lh_entry *member = lh_table_head(json_object_get_object(value)); member;
             member = lh_entry_next(member))
            append_strings(out, lh_entry_v(member), is_relevant);
    } else if (json_object_is_type(value, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(value); i++)
            append_strings(out, json_object_array_get_idx(value, i), is_relevant);
    } else if (json_object_is_type(value, json_type_string) && is_relevant(json_object_get_string(value))) {
        g_string_append_printf(out, "%s%s", out->len ? "\n" : "", json_object_get_string(value));
    }
}

static bool is_statement(const char *text)
{
    Slice trimmed = slice_trim(slice_from_string(text));

    return embedded_sql_find_start(trimmed) == trimmed.start && !line_parts_find_error(trimmed);
}

/* A driver's error and an Azure record have DETAIL, CONTEXT and the statement in separate members. */
static char *format_with_fields(json_object *object, const char *message)
{
    Slice detail = find_json_member(object, (const char *const[]){"detail", "Detail", "details", nullptr});
    Slice context = find_json_member(object, (const char *const[]){"where", "Where", nullptr});
    GString *text = g_string_new(message);

    if (slice_length(detail))
        g_string_append_printf(text, "\nDETAIL:  %s", detail.start);
    if (slice_length(context))
        g_string_append_printf(text, "\nCONTEXT:  %s", context.start);
    if (!slice_find(slice_from_string(message), ":  ") && line_parts_find_error(slice_from_string(message)))
        append_strings(text, object, is_statement);
    return g_string_free(text, FALSE);
}

static bool is_server_text(const char *text)
{
    LineParts parts = line_parts_split(slice_from_string(text));

    return *text == '\t' || (parts.has_server_spacing &&
                             (prefix_find_pid(parts.prefix) || log_time_find(parts.prefix).local_ms));
}

char *records_extract_json_payload(json_object *object)
{
    static const char *const keys[] = {"textPayload", "log",  "MESSAGE",     "message",
                                       "@message",    "line", "LogFileData", "event_message"};
    static const char *const container_keys[] = {"properties", "jsonPayload"};

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (json_object_is_type(json_object_object_get(object, keys[i]), json_type_string))
            return format_with_fields(object, json_get_text(object, keys[i]));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(container_keys); i++) {
        json_object *inner = json_object_object_get(object, container_keys[i]);

        if (json_object_is_type(inner, json_type_object))
            return records_extract_json_payload(inner);
    }

    GString *text = g_string_new(nullptr);
    append_strings(text, object, is_server_text);
    return g_string_free(text, !text->len);
}
