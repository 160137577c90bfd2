/* Splits the text of a cell into the parts that a generator may have produced independently. */
#pragma once

#include <glib.h>

typedef enum : guint8 {
    VALUE_TOKEN_SEPARATOR,
    VALUE_TOKEN_WORD, /* letters and digits, a decimal number, a uuid, a time of day, or base64 */
    VALUE_TOKEN_TIME, /* a timestamp, or a number that is close to the Unix time in some unit */
} ValueTokenKind;

typedef struct {
    const char *start;
    gsize length;
    ValueTokenKind kind;
    gint64 time_us;       /* for a time: since 1970, whatever its time zone */
    gint64 resolution_us; /* for a time: 1 s if it has no fraction, else at most 1 ms */
} ValueToken;

/* Advances to the next token of `text`. Start with a zeroed `token`. Returns false after the last. */
bool value_token_next(const char *text, ValueToken *token);

/* Returns 0 if the token is not a decimal integer of at most 64 bits. */
guint64 value_token_parse_integer(const ValueToken *token);
