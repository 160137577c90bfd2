#include "render/html.h"

#include "base/resource.h"
#include "base/text.h"

void html_escape(GString *out, const char *text)
{
    g_autofree char *printable = text_sanitize(text);
    g_autofree char *escaped = g_markup_escape_text(printable, -1);

    g_string_append(out, escaped);
}

void html_append(GString *out, const char *file, const char *part, const char *const *values)
{
    g_autofree char *resource = g_strdup_printf("html/%s.html", file);
    g_autofree char *markup = template_get_part(resource, part);

    g_assert(markup);
    template_append(out, markup, html_escape, values);
    g_string_append_c(out, '\n');
}

static const char *get_embedded_file(const char *file)
{
    g_autofree char *resource = g_strconcat("html/", file, nullptr);

    return file ? resource_get_text(resource) : nullptr;
}

/* Returns the hash by which the Content-Security-Policy allows `script`. The caller owns it. */
static char *compute_script_digest(const char *script)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize length = sizeof digest;

    g_checksum_update(checksum, (const guchar *)script, -1);
    g_checksum_get_digest(checksum, digest, &length);
    return g_base64_encode(digest, length);
}

void html_append_page(GString *out, const char *title, const GString *body, const char *style,
                      const char *script)
{
    g_autofree char *digest = script ? compute_script_digest(get_embedded_file(script)) : nullptr;

    html_append(out, "page", "page",
                TEMPLATE_VALUES("title", title, "page_style", get_embedded_file("page.css"), "style",
                                get_embedded_file(style), "script", get_embedded_file(script), "digest",
                                digest, "body", body->str, "version", PGTANGLE_VERSION));
}

const char *html_format_number(char buffer[24], gint64 number)
{
    g_snprintf(buffer, 24, "%" G_GINT64_FORMAT, number);
    return buffer;
}
