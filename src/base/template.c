#include "base/template.h"

#include <string.h>

#include "base/resource.h"

static const char *find_value(const char *const *values, const char *name)
{
    for (; *values; values += 2) {
        if (strcmp(*values, name) == 0)
            return values[1];
    }
    return nullptr;
}

void template_append(GString *out, const char *text, TemplateEscape *escape, const char *const *values)
{
    for (const char *tag_start; (tag_start = strstr(text, "{{"));) {
        const char *tag_end = strstr(tag_start, "}}");
        char sigil = strchr("#^/&", tag_start[2]) ? tag_start[2] : '\0';
        const char *name_start = tag_start + 2 + (sigil != '\0');

        g_assert(tag_end);
        g_autofree char *name = g_strndup(name_start, tag_end - name_start);
        const char *value = find_value(values, name);
        bool has_value = value && *value;

        g_string_append_len(out, text, tag_start - text);
        text = tag_end + 2;
        if ((sigil == '#' && !has_value) || (sigil == '^' && has_value)) {
            g_autofree char *section_end = g_strconcat("{{/", name, "}}", nullptr);

            text = strstr(text, section_end);
            g_assert(text);
        } else if (has_value && !sigil && escape) {
            escape(out, value);
        } else if (has_value && (!sigil || sigil == '&')) {
            g_string_append(out, value);
        }
    }
    g_string_append(out, text);
}

char *template_fill(const char *text, const char *const *values)
{
    GString *out = g_string_new(nullptr);

    template_append(out, text, nullptr, values);
    return g_string_free(out, FALSE);
}

char *template_get_part(const char *resource, const char *part)
{
    g_autofree char *heading = g_strconcat("== ", part, "\n", nullptr);
    const char *start = strstr(resource_get_text(resource), heading);

    if (!start)
        return nullptr;
    start += strlen(heading) - 1;

    const char *end = strstr(start, "\n== ");
    return g_strstrip(end ? g_strndup(start, end - start) : g_strdup(start));
}
