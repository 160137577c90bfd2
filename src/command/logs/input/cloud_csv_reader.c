#include "command/logs/input/cloud_csv_reader.h"

#include "base/json.h"
#include "command/logs/input/ring_buffer.h"

constexpr int MAX_HEADER_LENGTH = 4096;

struct CloudCsvReader {
    int text_column;
    guint column;
    bool is_past_header, is_inside_quotes, is_after_quote;
    GStrv keys;        /* the JSON member of each column; empty if the column is not needed */
    GPtrArray *fields; /* a GString for each column */
};

/* Returns the index of the column that has the earliest of `names`, or -1. */
static int find_column(GStrv columns, const char *const *names)
{
    for (; *names; names++) {
        for (int i = 0; columns[i]; i++) {
            if (strcmp(g_strstrip(columns[i]), *names) == 0)
                return i;
        }
    }
    return -1;
}

static void field_free(gpointer field)
{
    g_string_free(field, TRUE);
}

CloudCsvReader *cloud_csv_reader_new(Slice start)
{
    slice_skip(&start, "\xef\xbb\xbf");

    Slice line = slice_head(slice_consume_line(&start), MAX_HEADER_LENGTH);
    g_autofree char *header = g_ascii_strdown(line.start, (gssize)slice_length(line));
    g_auto(GStrv) columns = g_strsplit(g_strdelimit(header, "\"@", ' '), ",", 0);
    int text = find_column(
        columns, (const char *const[]){"textpayload", "message", "content", "event_message", nullptr});
    int time = find_column(columns, (const char *const[]){"timestamp", "date", "time", nullptr});
    bool is_supabase = text >= 0 && strcmp(columns[text], "event_message") == 0;

    /* Another file with a severity column is a csvlog to which a header was added. */
    if (!is_supabase && (text < 0 || time < 0 || strstr(header, "error_severity")))
        return nullptr;

    CloudCsvReader *reader = g_new(CloudCsvReader, 1);
    *reader = (CloudCsvReader){text, .keys = g_new0(char *, g_strv_length(columns) + 1),
                               .fields = g_ptr_array_new_with_free_func(field_free)};
    for (int i = 0; columns[i]; i++) {
        reader->keys[i] = g_strdup(is_supabase ? g_strstrip(columns[i])
                                   : i == text ? "textPayload"
                                   : i == time ? "timestamp"
                                               : "");
        g_ptr_array_add(reader->fields, g_string_new(nullptr));
    }
    return reader;
}

void cloud_csv_reader_free(CloudCsvReader *reader)
{
    g_strfreev(reader->keys);
    g_ptr_array_unref(reader->fields);
    g_free(reader);
}

static bool end_row(CloudCsvReader *reader, GString *output)
{
    const GString *text = reader->fields->pdata[reader->text_column];
    g_autoptr(json_object) row = reader->is_past_header && text->len ? json_object_new_object() : nullptr;

    for (guint i = 0; i < reader->fields->len; i++) {
        GString *field = reader->fields->pdata[i];
        bool is_json =
            strcmp(reader->keys[i], "metadata") == 0 || strcmp(reader->keys[i], "log_attributes") == 0;

        if (row && field->len)
            json_object_object_add(row, reader->keys[i],
                                   is_json ? json_tokener_parse(field->str) : json_new_text(field->str));
        g_string_truncate(field, 0);
    }
    if (row)
        g_string_append(output, json_object_to_json_string_ext(row, JSON_C_TO_STRING_PLAIN));
    reader->column = 0;
    reader->is_past_header = true;
    return row;
}

bool cloud_csv_reader_consume_row(CloudCsvReader *reader, Slice *bytes, GString *output)
{
    while (bytes->start < bytes->end) {
        char byte = *bytes->start++;
        bool is_needed = reader->column < reader->fields->len && *reader->keys[reader->column];
        GString *field = is_needed ? reader->fields->pdata[reader->column] : nullptr;
        bool is_doubled_quote = byte == '"' && reader->is_after_quote;

        reader->is_after_quote = byte == '"' && reader->is_inside_quotes;
        reader->is_inside_quotes ^= byte == '"';
        if (!reader->is_inside_quotes && byte == '\n')
            return end_row(reader, output);
        if (!reader->is_inside_quotes && byte == ',')
            reader->column += reader->column < reader->fields->len;
        else if (field && (byte != '"' || is_doubled_quote) && byte != '\r' &&
                 field->len < MAX_LINE_LENGTH / 8)
            g_string_append_c(field, byte);
    }
    return false;
}

bool cloud_csv_reader_is_truncated(const CloudCsvReader *reader)
{
    return reader->is_inside_quotes;
}
