#include "base/error.h"

G_DEFINE_QUARK(pgtangle, tangle_error)

bool error_set(GError **error, TangleErrorCode code, const char *hint, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *cause = g_strchomp(g_strdup_vprintf(format, arguments));
    va_end(arguments);
    g_set_error(error, TANGLE_ERROR, code, "%s%s%s", cause, hint ? "\nHINT: " : "", hint ? hint : "");
    return false;
}
