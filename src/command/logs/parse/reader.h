/* Converts lines in any format to log entries. Lines that cannot start a relevant entry are skipped
 * without parsing. */
#pragma once

#include "command/logs/parse/assembler.h"

typedef struct Reader Reader;

/* Returns a reader of errors and lock waits. It updates `format`, which must outlive it, as it detects the
 * format. */
[[nodiscard]] Reader *reader_new(LogFormat *format, EntryHandler *handler, void *data);

/* Returns a reader of the entries, including logged statements, whose first line contains one of
 * `needles`. */
[[nodiscard]] Reader *reader_new_for_statements(const char *const *needles, LogFormat *format,
                                                EntryHandler *handler, void *data);
void reader_free(Reader *reader);

/* Processes complete lines, the first of which is at *position, and advances *position past them. */
void reader_feed(Reader *reader, Slice lines, Position *position);

/* Returns true if the input so far ends inside a CSV record or a split line. */
bool reader_is_inside_record(const Reader *reader);

/* Returns true if no entry is pending that later lines could extend. */
bool reader_is_idle(const Reader *reader);

/* Emits the pending entries as they are. */
void reader_flush(Reader *reader);
