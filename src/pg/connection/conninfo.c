#include "pg/connection/conninfo.h"

#include <string.h>

static void append_escaped(GString *out, const char *text, const char *special_characters)
{
    for (; *text; text++) {
        if (strchr(special_characters, *text))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text);
    }
}

void conninfo_append(GString *conninfo, const char *keyword, const char *value)
{
    g_string_append_printf(conninfo, " %s='", keyword);
    append_escaped(conninfo, value, "\\'");
    g_string_append_c(conninfo, '\'');
}

char *conninfo_options_take_value(PQconninfoOption *options, const char *keyword)
{
    char *value = nullptr;

    for (const PQconninfoOption *option = options; option && option->keyword && !value; option++) {
        if (strcmp(option->keyword, keyword) == 0)
            value = g_strdup(option->val);
    }
    PQconninfoFree(options);
    return value;
}

char *conninfo_get_value(const char *conninfo, const char *keyword)
{
    PQconninfoOption *options = PQconninfoParse(conninfo, nullptr);

    if (!options && strcmp(keyword, "dbname") == 0)
        return g_strdup(conninfo);
    return conninfo_options_take_value(options, keyword);
}

bool conninfo_requires_gss_encryption(const char *conninfo)
{
    g_autofree char *gss_mode = conninfo_get_value(conninfo, "gssencmode");

    return g_strcmp0(gss_mode, "require") == 0;
}

char *conninfo_from_connection(PGconn *connection)
{
    PQconninfoOption *options = PQconninfo(connection);
    GString *conninfo = g_string_new(nullptr);

    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val && strcmp(option->keyword, "service") != 0)
            conninfo_append(conninfo, option->keyword, option->val);
    }
    PQconninfoFree(options);

    /* The last value of a keyword takes precedence. Of several hosts or addresses, only this one has the
     * scratch databases, and an entry of the password file may match only the first database. */
    conninfo_append(conninfo, "host", PQhost(connection));
    conninfo_append(conninfo, "hostaddr", PQhostaddr(connection));
    conninfo_append(conninfo, "port", PQport(connection));
    conninfo_append(conninfo, "password", PQpass(connection));
    conninfo_append(conninfo, "target_session_attrs", "any");
    /* Negotiating encryption that the server has declined would cost each connection a round trip. */
    if (!PQgssEncInUse(connection))
        conninfo_append(conninfo, "gssencmode", "disable");
    if (!PQsslInUse(connection))
        conninfo_append(conninfo, "sslmode", "disable");
    return g_string_free(conninfo, false);
}

void conninfo_options_append(GString *options, const char *name, const char *value)
{
    g_string_append_printf(options, " -c %s=", name);
    append_escaped(options, value, "\\ \t\n\r\f\v");
}
