#include "command/logs/parse/entry.h"

LogEntry *entry_new(void)
{
    LogEntry *entry = g_new0(LogEntry, 1);

    for (Field field = 0; field < FIELD_COUNT; field++)
        entry->fields[field] = g_string_new(nullptr);
    return entry;
}

void entry_free(LogEntry *entry)
{
    for (Field field = 0; field < FIELD_COUNT; field++)
        g_string_free(entry->fields[field], TRUE);
    g_free(entry);
}

void entry_reset(LogEntry *entry, Position position)
{
    LogEntry empty = {.position = position};

    for (Field field = 0; field < FIELD_COUNT; field++) {
        empty.fields[field] = entry->fields[field];
        if (empty.fields[field]->len)
            g_string_truncate(empty.fields[field], 0);
    }
    *entry = empty;
}

void entry_append(LogEntry *entry, Field field, Slice text)
{
    text = slice_head(text, ENTRY_MAX_FIELD_LENGTH - entry->fields[field]->len);
    g_string_append_len(entry->fields[field], text.start, (gssize)slice_length(text));
}

void entry_copy(LogEntry *target, const LogEntry *source)
{
    LogEntry copy = *source;

    entry_reset(target, source->position);
    memcpy((void *)copy.fields, (void *)target->fields, sizeof copy.fields);
    *target = copy;
    for (Field field = 0; field < FIELD_COUNT; field++)
        entry_append(target, field, entry_get_field(source, field));
}

Slice entry_join_fields(const LogEntry *entry, GString *buffer)
{
    static const Field fields[] = {FIELD_MESSAGE, FIELD_DETAIL, FIELD_HINT, FIELD_CONTEXT};

    g_string_truncate(buffer, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        const GString *field = entry->fields[fields[i]];

        g_string_append_len(buffer, field->str, (gssize)field->len);
        g_string_append(buffer, "\n HINT: ");
    }
    return slice_from_gstring(buffer);
}

Slice entry_get_statement(const LogEntry *entry)
{
    return entry_get_field(entry,
                           entry->fields[FIELD_STATEMENT]->len ? FIELD_STATEMENT : FIELD_NEARBY_STATEMENT);
}

char *position_format(const Position *position)
{
    return position->is_unnumbered ? g_strdup(position->file)
                                   : g_strdup_printf("%s:%" G_GUINT64_FORMAT, position->file, position->line);
}
