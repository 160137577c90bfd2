#include "render/json_stream.h"

#include <stdio.h>

JsonStream json_stream_new(GString *out)
{
    return (JsonStream){out, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free), false};
}

void json_stream_clear(JsonStream *stream)
{
    g_hash_table_unref(stream->quoted_strings);
}

void json_stream_write_raw(JsonStream *stream, const char *key, const char *json)
{
    if (stream->needs_comma)
        g_string_append_c(stream->out, ',');
    if (key)
        g_string_append(g_string_append(g_string_append_c(stream->out, '"'), key), "\":");
    g_string_append(stream->out, json);
    stream->needs_comma = true;
}

void json_stream_open(JsonStream *stream, const char *key, char bracket)
{
    json_stream_write_raw(stream, key, (char[]){bracket, 0});
    stream->needs_comma = false;
}

void json_stream_close(JsonStream *stream, char bracket)
{
    g_string_append_c(stream->out, bracket);
    stream->needs_comma = true;
}

void json_stream_write_int(JsonStream *stream, const char *key, gint64 number)
{
    char digits[24];

    snprintf(digits, sizeof digits, "%" G_GINT64_FORMAT, number);
    json_stream_write_raw(stream, key, digits);
}

static const char *serialize_value(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

void json_stream_write_text(JsonStream *stream, const char *key, const char *text)
{
    const char *quoted = text ? g_hash_table_lookup(stream->quoted_strings, text) : "null";

    if (!quoted) {
        g_autoptr(json_object) value = json_new_text(text);

        quoted = g_strdup(serialize_value(value));
        g_hash_table_insert(stream->quoted_strings, g_strdup(text), (char *)quoted);
    }
    json_stream_write_raw(stream, key, quoted);
}

void json_stream_write_value(JsonStream *stream, const char *key, json_object *value)
{
    json_stream_write_raw(stream, key, serialize_value(value));
}
