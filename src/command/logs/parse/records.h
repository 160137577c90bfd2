/* Parses structured log records: csvlog, jsonlog, and JSON formats that use csvlog's field names. */
#pragma once

#include "base/json.h"
#include "command/logs/parse/entry.h"

/* Prefilter needles that occur early in nearly every csvlog and jsonlog. */
#define RECORDS_CSV_NEEDLE ",00000,"
#define RECORDS_JSON_NEEDLE "\"error_severity\""
#define RECORDS_SUPABASE_NEEDLE "\"event_message\""

typedef enum : guint8 {
    CSV_NO_RECORD,
    CSV_RECORD, /* as the server writes it; text inside a field cannot match, as its quotes are doubled */
    CSV_RECORD_UNQUOTED /* its message is unquoted, so it could also be text inside a field */
} CsvLineKind;

/* Determines whether `line` begins a csvlog record. */
CsvLineKind records_classify_csv_line(Slice line);

/* Fills `entry`, which must have been reset, from a complete or truncated record. */
void records_read_csv(Slice record, LogEntry *entry);

/* Returns true if the record's SQLSTATE shows, without parsing the JSON, that it is neither an incident
 * nor the end of a wait. */
bool records_json_is_unrelated_error(Slice line);

/* Returns the time of a JSON record without parsing it, or a zeroed LogTime. */
LogTime records_find_json_time(Slice record);

/* If `object` is or contains a record, fills `entry`, which must have been reset, and returns true. */
bool records_read_json(json_object *object, LogEntry *entry);

/* Returns the log text in a log collector's `object`, or nullptr. The caller owns it. */
[[nodiscard]] char *records_extract_json_payload(json_object *object);
