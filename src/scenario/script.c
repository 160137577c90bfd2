#include "scenario/script.h"

#include <string.h>

#include "scenario/script_items.h"
#include "sql/split.h"

Script *script_new(void)
{
    Script *script = g_rc_box_new0(Script);

    script->items = g_array_new(FALSE, FALSE, sizeof(Item));
    script->sources = g_array_new(FALSE, FALSE, sizeof(ScriptSource));
    script->strings = g_string_chunk_new(4096);
    return script;
}

Script *script_ref(Script *script)
{
    return g_rc_box_acquire(script);
}

static void script_clear(void *data)
{
    Script *script = data;

    g_array_unref(script->items);
    g_array_unref(script->sources);
    g_string_chunk_free(script->strings);
}

void script_unref(Script *script)
{
    if (script)
        g_rc_box_release_full(script, script_clear);
}

const char *script_copy_string(Script *script, const char *start, const char *end)
{
    return start < end ? g_string_chunk_insert_len(script->strings, start, end - start) : "";
}

int script_add_item(Script *script, Item item)
{
    return (int)g_array_append_val(script->items, item)->len - 1;
}

Item *script_add_statement(Script *script, Item item, ScriptSource source)
{
    item.kind = ITEM_STATEMENT;
    item.target = script_get_statement_count(script);
    g_array_append_val(script->sources, source);
    return script_get_item(script, script_add_item(script, item));
}

bool script_set_unclosed_error(const char *start, SourceLocation location, GError **error)
{
    if (*start == '/')
        return error_set_at_location(error, location,
                                     "close it with */; comments nest, so each /* needs its own",
                                     "this comment is never closed");
    if (*start == '$')
        return error_set_at_location(error, location, "close it with the same tag, in the same letter case",
                                     "this dollar quote, %.*s, is never closed",
                                     (int)strcspn(start + 1, "$") + 2, start);
    if (*start == '"')
        return error_set_at_location(error, location, "close it with \"", "this quoted name is never closed");
    return error_set_at_location(error, location, "close it with ', and write a quote inside it as ''",
                                 "this quoted string is never closed");
}

bool script_reject_unicode_space(const SqlToken *token, SourceLocation location, const char *text_start,
                                 GError **error)
{
    const char *end = token->start + token->length;

    for (const char *position = token->start; token->kind == SQL_WORD && position < end; position++) {
        gunichar character = *position & 0x80 ? g_utf8_get_char_validated(position, end - position) : 'a';

        if (character != 'a' && (g_unichar_isspace(character) || character == 0x200B || character == 0xFEFF))
            return error_set_at_location(
                error, source_location_advance(location, text_start, position),
                "replace it with a plain space; such characters often come from text copied from a web page",
                "there is a no-break or invisible space, U+%04X, in the SQL", character);
    }
    return true;
}

bool script_add_block(Script *script, const char *sql, SourceLocation location, const char *step,
                      GError **error)
{
    const char *end = sql + strlen(sql);
    const char *location_position = sql;

    for (SqlToken token = sql_scan_token(sql, end); token.kind != SQL_END;
         token = sql_scan_token(token.start + token.length, end)) {
        if (token.is_unclosed)
            return script_set_unclosed_error(token.start, source_location_advance(location, sql, token.start),
                                             error);
        if (!script_reject_unicode_space(&token, location, sql, error))
            return false;
    }
    for (SqlSpan span = sql_split_next(sql, end), next; span.start; span = next) {
        const char *text = script_copy_string(script, span.start, span.end);

        next = sql_split_next(span.end, end);
        location = source_location_advance(location, location_position, span.start);
        location_position = span.start;
        script_add_statement(
            script,
            (Item){.text = text, .location = location, .step = step, .shares_message_with_next = next.start},
            (ScriptSource){text, location});
    }
    return true;
}

int script_get_statement_count(const Script *script)
{
    return (int)script->sources->len;
}

const char *script_get_source(const Script *script, int index)
{
    return g_array_index(script->sources, ScriptSource, index).text;
}

SourceLocation script_get_location(const Script *script, int index)
{
    return g_array_index(script->sources, ScriptSource, index).location;
}
