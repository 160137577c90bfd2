#include "pg/wire/backend.h"

#include <postgres_ext.h>
#include <string.h>

#include "pg/wire/value.h"

const char *backend_get_field(const void *message, char code)
{
    Reader reader = reader_from_message(message);

    for (char field_code; (field_code = (char)reader_read_unsigned(&reader, 1));) {
        const char *text = reader_read_string(&reader);

        if (field_code == code)
            return text;
    }
    return nullptr;
}

void backend_build_fatal(GByteArray *out, const char *sqlstate, const char *text)
{
    message_build(out, 'E', "cscscscsc", 'S', "FATAL", 'V', "FATAL", 'C', sqlstate, 'M', text, 0);
}

void backend_append_with_position_offset(GByteArray *out, const Message *message, guint offset)
{
    const char *position = backend_get_field(message, PG_DIAG_STATEMENT_POSITION);

    if (!position || !*position || offset == 0) {
        message_append(out, message);
        return;
    }

    g_autofree char *new_position =
        g_strdup_printf("%" G_GUINT64_FORMAT, g_ascii_strtoull(position, nullptr, 10) + offset);
    gsize prefix_length = (const guint8 *)position - message->body;
    gsize suffix_offset = prefix_length + strlen(position) + 1;

    message_build(out, message->type, "bsb", message->body, prefix_length, new_position,
                  message->body + suffix_offset, message->length - suffix_offset);
}

Columns *backend_read_columns(const Message *message)
{
    Reader reader = reader_from_message(message);
    Columns *columns = g_new(Columns, 1);

    *columns = (Columns){g_ptr_array_new_with_free_func(g_free), g_array_new(FALSE, FALSE, sizeof(guint32))};
    for (guint64 remaining = reader_read_unsigned(&reader, 2); remaining > 0 && !reader.has_failed;
         remaining--) {
        g_ptr_array_add(columns->names, g_strdup(reader_read_string(&reader)));
        reader_read_bytes(&reader, 4 + 2); /* table OID and column number */
        g_array_append_vals(columns->types, &(guint32){reader_read_unsigned(&reader, 4)}, 1);
        reader_read_bytes(&reader, 2 + 4 + 2); /* type size, type modifier and format code */
    }
    return columns;
}

void columns_free(Columns *columns)
{
    g_ptr_array_unref(columns->names);
    g_array_unref(columns->types);
    g_free(columns);
}

GPtrArray *backend_read_row(const Message *message, const Columns *columns, IntegerList formats)
{
    Reader reader = reader_from_message(message);
    guint count = reader_read_unsigned(&reader, 2);
    GPtrArray *values = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < count && !reader.has_failed; i++) {
        guint32 type = columns && i < columns->types->len ? g_array_index(columns->types, guint32, i) : 0;

        g_ptr_array_add(values,
                        value_format_text(reader_read_datum(&reader), type, format_is_binary(formats, i)));
    }
    return values;
}
