/* Writes JSON incrementally. For a thousand waiters, building a json-c tree takes longer than the server
 * query. `key` is nullptr for the outermost value and for an array element; otherwise it must not need
 * escaping. */
#pragma once

#include "base/json.h"

typedef struct {
    GString *out;
    GHashTable *quoted_strings; /* cache of string -> JSON literal, since most strings repeat */
    bool needs_comma;           /* true if a comma must precede the next value */
} JsonStream;

[[nodiscard]] JsonStream json_stream_new(GString *out);
void json_stream_clear(JsonStream *stream);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JsonStream, json_stream_clear)

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void json_stream_open(JsonStream *stream, const char *key, char bracket);
void json_stream_close(JsonStream *stream, char bracket);

/* Writes `json`, which is already serialized, such as "true". */
void json_stream_write_raw(JsonStream *stream, const char *key, const char *json);
void json_stream_write_int(JsonStream *stream, const char *key, gint64 number);

/* Writes null if `text` is nullptr, and replaces invalid UTF-8. */
void json_stream_write_text(JsonStream *stream, const char *key, const char *text);
void json_stream_write_value(JsonStream *stream, const char *key, json_object *value);
