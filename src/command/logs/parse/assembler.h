/* Assembles lines of text into log entries. Only entries whose first line matches the prefilter are
 * kept. */
#pragma once

#include "command/logs/parse/envelope.h"
#include "command/logs/parse/line_parts.h"
#include "command/logs/parse/prefilter.h"

/* What has been detected about the input so far. */
typedef struct {
    bool is_recognized; /* it has a line from PostgreSQL */
    bool is_server_log; /* it is a server's log, so indented lines are continuations */
    bool is_csv, is_json;
    bool has_oversized_json; /* a JSON document exceeded MAX_LINE_LENGTH */
    Indentation indentation;
    guint64 unknown_message_line; /* first line that resembles a lock message in unknown wording, or 0 */
    guint64 invalid_utf8_line;    /* first error or lock message that is not UTF-8, or 0 */
} LogFormat;

/* A prefilter needle that matches every labelled line of a server. */
#define ASSEMBLER_NEEDLE ":  "

/* A prefilter needle for a log in which pasting collapsed the two spaces after each label. */
#define ASSEMBLER_SINGLE_SPACE_NEEDLE "LOG: "

typedef struct Assembler Assembler;

/* `format`, which the assembler updates, and `prefilter` must outlive the result. It emits errors and lock
 * waits, and with `keeps_statements` also logged statements. */
[[nodiscard]] Assembler *assembler_new(LogFormat *format, const Prefilter *prefilter, bool keeps_statements,
                                       EntryHandler *handler, void *data);
void assembler_free(Assembler *assembler);

/* `time` is the envelope's timestamp, which is used if the line has none. It may be nullptr. */
void assembler_add(Assembler *assembler, const LogLine *line, const LogTime *time);

/* Records lines that the caller skips, because a client's error may follow its statement. */
void assembler_skip(Assembler *assembler, Slice lines);

/* Returns true if no entry is pending, so that the caller may skip lines that do not match the
 * prefilter. */
bool assembler_is_idle(const Assembler *assembler);

/* Emits the pending entries as they are. */
void assembler_flush(Assembler *assembler);
