/* Splits one line: "PREFIX LABEL:  MESSAGE" from a server, or an error in a program's output. */
#pragma once

#include "command/logs/parse/message_catalog.h"

typedef struct {
    MessageKind label;       /* a severity such as ERROR, a field name such as DETAIL, or MESSAGE_NONE */
    bool has_server_spacing; /* two spaces follow the label, as the server writes it */
    Slice prefix;
    Slice sqlstate; /* the SQLSTATE that a verbose log puts before the message */
    Slice message;  /* the whole line if it has no label */
} LineParts;

LineParts line_parts_split(Slice text);

static inline bool line_parts_is_entry_start(const LineParts *parts)
{
    return parts->label <= MESSAGE_NOTICE_LABEL;
}

/* Returns the start of a lock error in a line from a driver or application. Returns nullptr if the line has
 * none, or only mentions one. */
const char *line_parts_find_error(Slice text);

/* Prefilter needles for the errors that line_parts_find_error() finds in lines without a label. */
#define LINE_PARTS_NEEDLES "deadlock detected", "t serialize access", "due to lock timeout"

/* The leading white space of a file's labelled lines. */
typedef struct {
    size_t indent; /* common to all of them, as in pasted text */
    char indent_character;
    bool is_padded; /* some have more, so log_line_prefix has padding */
} Indentation;

/* If the line continues the previous one, returns the start of its text: after the server's tab, or after
 * the spaces to which a terminal expanded it. Otherwise returns nullptr. */
const char *line_parts_find_continuation(Slice text, const Indentation *indentation);
