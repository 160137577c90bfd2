#include "sql/quote.h"

#include <glib.h>
#include <string.h>

static char *quote_text(const char *prefix, const char *text, char quote_character,
                        const char *doubled_characters)
{
    GString *out = g_string_append_c(g_string_new(prefix), quote_character);

    for (; *text; text++) {
        if (strchr(doubled_characters, *text))
            g_string_append_c(out, *text);
        g_string_append_c(out, *text);
    }
    return g_string_free(g_string_append_c(out, quote_character), FALSE);
}

char *sql_quote_literal(const char *text)
{
    return text ? quote_text(strchr(text, '\\') ? " E" : "", text, '\'', "'\\") : g_strdup("NULL");
}

char *sql_quote_name(const char *name)
{
    return quote_text("", name, '"', "\"");
}
