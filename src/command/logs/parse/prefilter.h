/* Searches for a few dozen strings (needles) in one pass, so that most of a log is never parsed. */
#pragma once

#include "command/logs/input/slice.h"

typedef struct Prefilter Prefilter;

/* Copies `needles`, a nullptr-terminated array of non-empty strings. */
[[nodiscard]] Prefilter *prefilter_new(const char *const *needles);
void prefilter_free(Prefilter *prefilter);

/* Returns the start of the first needle in `text`, or nullptr. */
const char *prefilter_find(const Prefilter *prefilter, Slice text);

/* Returns the number of occurrences of `byte` in `text`. */
guint64 prefilter_count_byte(Slice text, char byte);
