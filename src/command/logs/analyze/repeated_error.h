/* Merges the repetitions of one error in a client's output. Each exception of a chain, and each layer that
 * logs it, repeats the message, and any of them may be the only one with the DETAIL or the statement. */
#pragma once

#include "command/logs/parse/message.h"

typedef struct RepeatedError RepeatedError;

[[nodiscard]] RepeatedError *repeated_error_new(void);
void repeated_error_free(RepeatedError *error);

/* Replaces the contents of `error` with a copy of `entry`, whose classification is `kind`. */
void repeated_error_start(RepeatedError *error, const LogEntry *entry, MessageKind kind);

/* Discards the error, so that no later entry is merged into it. */
void repeated_error_reset(RepeatedError *error);

/* If `entry` repeats the error, copies the fields that the error lacks, and returns true. */
bool repeated_error_merge(RepeatedError *error, const LogEntry *entry, MessageKind kind);

/* Returns true if `entry` and the error both list a cycle, and it is the same one. */
bool repeated_error_has_same_cycle(const RepeatedError *error, const LogEntry *entry);

/* Returns the merged entry, which `error` owns, and sets `*kind`. */
const LogEntry *repeated_error_get_entry(const RepeatedError *error, MessageKind *kind);
