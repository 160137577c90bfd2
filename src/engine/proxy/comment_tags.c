#include "engine/proxy/comment_tags.h"

#include <string.h>

#include "base/text.h"
#include "sql/lexer.h"

constexpr int MAX_LOCATION_COLUMNS = 200;

static void add_tags(GHashTable *tags, const SqlToken *comment)
{
    g_autofree char *comment_text = g_strndup(comment->start + 2, comment->length - 4);
    g_auto(GStrv) pairs = g_strsplit(comment_text, ",", -1);

    for (int i = 0; pairs[i]; i++) {
        g_auto(GStrv) pair = g_strsplit_set(pairs[i], "=:", 2);

        if (g_strv_length(pair) < 2)
            continue;

        char *value = g_strstrip(g_strdelimit(pair[1], "'", ' '));
        char *decoded = g_uri_unescape_string(value, nullptr);

        g_hash_table_insert(tags, g_strdup(g_strstrip(pair[0])), decoded ? decoded : g_strdup(value));
    }
}

static SourceLocation make_location(const char *file, gint64 line)
{
    g_autofree char *printable_file = text_to_single_line(file, MAX_LOCATION_COLUMNS);

    return (SourceLocation){g_intern_string(printable_file), (int)CLAMP(line, 0, G_MAXINT)};
}

/* Parses text such as "app/models/order.rb:12:in `pay'". Modifies `text`. */
static SourceLocation parse_location(char *text)
{
    char *colon = strchr(text, ':');

    while (colon && !g_ascii_isdigit(colon[1]))
        colon = strchr(colon + 1, ':');
    if (colon)
        *colon = '\0';
    return make_location(text, colon ? g_ascii_strtoll(colon + 1, nullptr, 10) : 0);
}

SourceLocation comment_tags_get_location(const char *sql)
{
    static const char *const location_keys[] = {"file", "source_location", "source", "caller", "line"};

    if (!strstr(sql, "/*"))
        return (SourceLocation){0};

    g_autoptr(GHashTable) tags = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const char *end = sql + strlen(sql);

    for (SqlToken token; (token = sql_scan_token(sql, end)).kind != SQL_END;
         sql = token.start + token.length) {
        if (token.kind == SQL_COMMENT && *token.start == '/' && !token.is_unclosed)
            add_tags(tags, &token);
    }

    const char *line = g_hash_table_lookup(tags, "line");
    const char *controller = g_hash_table_lookup(tags, "controller");
    const char *route = g_hash_table_lookup(tags, "route");

    for (guint i = 0; i < G_N_ELEMENTS(location_keys); i++) {
        char *tag_value = g_hash_table_lookup(tags, location_keys[i]);
        SourceLocation location = tag_value && *tag_value ? parse_location(tag_value) : (SourceLocation){0};

        if (location.file)
            return location.line || !line ? location
                                          : make_location(location.file, g_ascii_strtoll(line, nullptr, 10));
    }

    g_autofree char *handler = controller
                                   ? g_strjoin("#", controller, g_hash_table_lookup(tags, "action"), nullptr)
                                   : g_strdup(route);

    return handler ? make_location(handler, 0) : (SourceLocation){0};
}
