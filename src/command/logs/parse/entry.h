/* One server message with all its fields, independent of the log format. */
#pragma once

#include "command/logs/parse/log_time.h"

typedef enum : guint8 {
    FIELD_MESSAGE,
    FIELD_DETAIL,
    FIELD_CONTEXT,
    FIELD_STATEMENT,
    FIELD_HINT,
    FIELD_SQLSTATE,
    FIELD_APPLICATION,
    FIELD_DATABASE,
    FIELD_USER,
    FIELD_TRANSACTION,      /* the virtual transaction id */
    FIELD_PREFIX,           /* the text before the message on its line; empty in csvlog and jsonlog */
    FIELD_PRECEDING_LINES,  /* the lines before an error in a client's output */
    FIELD_NEARBY_STATEMENT, /* see client_statement.h */
    FIELD_COUNT,
} Field;

/* Longer fields are truncated. */
constexpr size_t ENTRY_MAX_FIELD_LENGTH = (size_t)64 * 1024;

typedef struct {
    const char *file; /* interned */
    guint64 line;
    guint64 offset;     /* in the ring buffer's byte stream */
    bool is_unnumbered; /* the input was converted, so `line` is not a line number in the file */
} Position;

/* Returns "file:line", or only the file if the position is unnumbered. The caller owns it. */
[[nodiscard]] char *position_format(const Position *position);

typedef struct {
    GString *fields[FIELD_COUNT];
    bool is_error;
    bool is_structured;   /* from csvlog or jsonlog */
    bool is_client_error; /* found in a program's output, without a server's severity label */
    int pid;              /* or 0 */
    LogTime time;
    Position position;
} LogEntry;

/* `entry` is valid only during the call. */
typedef void EntryHandler(const LogEntry *entry, void *data);

[[nodiscard]] LogEntry *entry_new(void);
void entry_free(LogEntry *entry);
void entry_reset(LogEntry *entry, Position position);
void entry_append(LogEntry *entry, Field field, Slice text);

/* Replaces the contents of `target` with those of `source`. */
void entry_copy(LogEntry *target, const LogEntry *source);

/* Returns the message, DETAIL, HINT and CONTEXT as one text, which replaces the contents of `buffer`. A
 * driver may print them under its own labels, in which case their text was appended to whichever field
 * preceded them. */
Slice entry_join_fields(const LogEntry *entry, GString *buffer);

/* Returns the STATEMENT field, or the statement that was found near a client's error; possibly empty. */
Slice entry_get_statement(const LogEntry *entry);

static inline Slice entry_get_field(const LogEntry *entry, Field field)
{
    return slice_from_gstring(entry->fields[field]);
}

/* Returns nullptr for an empty field. */
static inline const char *entry_get_text(const LogEntry *entry, Field field)
{
    return *entry->fields[field]->str ? entry->fields[field]->str : nullptr;
}
