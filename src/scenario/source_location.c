#include "scenario/source_location.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

char *source_location_format(SourceLocation location)
{
    return location.line ? g_strdup_printf("%s:%d", location.file, location.line) : g_strdup(location.file);
}

bool error_set_at_location(GError **error, SourceLocation location, const char *hint, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *location_text = source_location_format(location);
    g_autofree char *message = g_strdup_printf("%s: %s", location_text, cause);
    g_autofree char *printable = text_sanitize(message);
    g_autofree char *printable_hint = hint ? text_sanitize(hint) : nullptr;

    return error_set(error, TANGLE_ERROR_INPUT, printable_hint, "%s", printable);
}

SourceLocation source_location_advance(SourceLocation location, const char *from, const char *to)
{
    for (; location.line && from < to && (from = memchr(from, '\n', to - from)); from++)
        location.line++;
    return location;
}
