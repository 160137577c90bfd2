/* A borrowed range of bytes, [start, end), which need not be NUL-terminated. */
#pragma once

#include <glib.h>
#include <string.h>

#include "base/hash.h"

typedef struct {
    const char *start, *end;
} Slice;

static inline size_t slice_length(Slice slice)
{
    return slice.end - slice.start;
}

static inline Slice slice_from_string(const char *text)
{
    return (Slice){text, text + strlen(text)};
}

static inline Slice slice_from_gstring(const GString *string)
{
    return (Slice){string->str, string->str + string->len};
}

static inline Slice slice_head(Slice slice, size_t max_length)
{
    return (Slice){slice.start, slice.start + MIN(max_length, slice_length(slice))};
}

static inline Slice slice_tail(Slice slice, size_t max_length)
{
    return (Slice){slice.end - MIN(max_length, slice_length(slice)), slice.end};
}

static inline bool slice_starts_with(Slice slice, const char *text)
{
    size_t length = strlen(text);

    return slice_length(slice) >= length && memcmp(slice.start, text, length) == 0;
}

/* If the slice starts with `text`, advances past it and returns true. */
static inline bool slice_skip(Slice *slice, const char *text)
{
    if (!slice_starts_with(*slice, text))
        return false;
    slice->start += strlen(text);
    return true;
}

static inline const char *slice_find(Slice slice, const char *text)
{
    return memmem(slice.start, slice_length(slice), text, strlen(text));
}

static inline const char *slice_find_byte(Slice slice, char byte)
{
    return memchr(slice.start, byte, slice_length(slice));
}

/* Returns the first byte, or NUL if the slice is empty. */
static inline char slice_peek(Slice slice)
{
    return slice.start < slice.end ? *slice.start : '\0';
}

static inline Slice slice_trim(Slice slice)
{
    while (slice.start < slice.end && g_ascii_isspace(*slice.start))
        slice.start++;
    while (slice.start < slice.end && g_ascii_isspace(slice.end[-1]))
        slice.end--;
    return slice;
}

/* Advances past the first line, and returns it without its line ending. */
static inline Slice slice_consume_line(Slice *slice)
{
    const char *newline = slice_find_byte(*slice, '\n');
    Slice line = {slice->start, newline ? newline : slice->end};

    slice->start = newline ? newline + 1 : slice->end;
    while (line.end > line.start && line.end[-1] == '\r')
        line.end--;
    return line;
}

/* Advances past the leading digits, and returns their value modulo 2^32; -1 if there are none. */
static inline gint64 slice_consume_number(Slice *slice)
{
    guint32 number = 0;

    if (!g_ascii_isdigit(slice_peek(*slice)))
        return -1;
    while (g_ascii_isdigit(slice_peek(*slice)))
        number = number * 10 + (guint32)(*slice->start++ - '0');
    return number;
}

static inline gint64 slice_parse_number(Slice slice)
{
    return slice_consume_number(&slice);
}

/* Returns the value of the leading digits if it is a valid process id, and otherwise 0. */
static inline int slice_parse_pid(Slice slice)
{
    gint64 number = slice_parse_number(slice);

    return number > 0 && number <= G_MAXINT ? (int)number : 0;
}

static inline char *slice_dup(Slice slice)
{
    return g_strndup(slice.start, slice_length(slice));
}

constexpr guint64 HASH_START = 0xcbf29ce484222325;

/* One step of FNV-1a. */
static inline guint64 hash_add(guint64 hash, guint64 value)
{
    return (hash ^ value) * G_GUINT64_CONSTANT(0x100000001b3);
}

static inline guint64 slice_hash(guint64 hash, Slice slice)
{
    for (const char *cursor = slice.start; cursor < slice.end; cursor++)
        hash = hash_add(hash, (guchar)*cursor);
    return hash;
}

/* Returns equal hashes for texts that differ only in their digits. */
static inline guint64 slice_hash_without_digits(guint64 hash, Slice slice)
{
    for (const char *cursor = slice.start; cursor < slice.end; cursor++)
        hash = g_ascii_isdigit(*cursor) ? hash : hash_add(hash, (guchar)*cursor);
    return hash;
}
