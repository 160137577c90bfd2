/* Matches text against the server's messages in every language, from data/log_messages.tsv. */
#pragma once

#include "command/logs/input/slice.h"

/* In the order of `kind_names` in message_catalog.c. */
typedef enum : guint8 {
    MESSAGE_ERROR_LABEL,
    MESSAGE_LOG_LABEL,
    MESSAGE_NOTICE_LABEL,
    MESSAGE_DETAIL_LABEL,
    MESSAGE_CONTEXT_LABEL,
    MESSAGE_STATEMENT_LABEL,
    MESSAGE_HINT_LABEL,

    MESSAGE_DEADLOCK,
    MESSAGE_CONCURRENT_UPDATE,
    MESSAGE_DEPENDENCIES, /* 40001 "due to read/write dependencies" */
    MESSAGE_LOCK_TIMEOUT,
    MESSAGE_RECOVERY_CONFLICT,

    MESSAGE_STILL_WAITING, /* arguments of these four: pid, mode, lock, milliseconds, microseconds */
    MESSAGE_ACQUIRED,
    MESSAGE_DETECTED, /* "detected deadlock while waiting for" */
    MESSAGE_OTHER_WAIT,

    MESSAGE_STATEMENT, /* the last argument of these five is the statement */
    MESSAGE_TIMED_STATEMENT,
    MESSAGE_EXECUTE,
    MESSAGE_TIMED_EXECUTE,
    MESSAGE_TIMED_BIND,
    MESSAGE_FETCH,

    MESSAGE_WAITS_FOR,         /* pid, mode, lock, pid */
    MESSAGE_PROCESS_STATEMENT, /* pid, statement */

    MESSAGE_TRANSACTION,
    MESSAGE_VIRTUAL_TRANSACTION,
    MESSAGE_TUPLE,
    MESSAGE_RELATION,
    MESSAGE_ADVISORY,

    MESSAGE_INNER_STATEMENT,
    MESSAGE_TUPLE_CONTEXT, /* block, offset, relation */
    MESSAGE_NONE,
} MessageKind;

typedef struct {
    MessageKind kind;
    const char *format;  /* as for printf */
    const char *english; /* of a MESSAGE_TUPLE_CONTEXT */
} Translation;

constexpr int MESSAGE_MAX_ARGUMENTS = 5;

typedef struct {
    const Translation *translation;
    Slice text;
    Slice arguments[MESSAGE_MAX_ARGUMENTS]; /* in the English order */
    int argument_count;
} MessageMatch;

/* Returns the translations of `kind`, English first. A Translation with a nullptr format ends the array. */
const Translation *catalog_get_translations(MessageKind kind);

/* Returns the kind, from `first` to `last`, of the translation with which `text` starts, and fills `match`;
 * or returns MESSAGE_NONE. Differences in white space are ignored. A "%s" at the end of a translation matches
 * the rest of the text. */
MessageKind catalog_match_prefix(MessageKind first, MessageKind last, Slice text, MessageMatch *match);

/* Like catalog_match_prefix(), for the first match anywhere in `text`. */
MessageKind catalog_search(MessageKind first, MessageKind last, Slice text, MessageMatch *match);

/* Returns the longest severity or field label with which `text` ends, or nullptr. */
const Translation *catalog_match_label_suffix(Slice text);
