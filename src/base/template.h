/* A small template language for the advice texts and HTML pages in data/.
 *
 *   {{name}}                  the value, escaped if the caller passes an escape function
 *   {{&name}}                 the value, never escaped
 *   {{#name}}...{{/name}}     only if the value is neither nullptr nor empty
 *   {{^name}}...{{/name}}     only if the value is nullptr or empty
 *
 * A value is never expanded as a template. A name that is missing from `values` counts as nullptr. */
#pragma once

#include <glib.h>

/* Builds the `values` argument from pairs: TEMPLATE_VALUES("table", table, "key", key). Values may be
 * nullptr. */
#define TEMPLATE_VALUES(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* Returns a value for a {{#name}} section that is shown only if `is_set`. */
static inline const char *template_format_flag(bool is_set)
{
    return is_set ? "yes" : nullptr;
}

typedef void TemplateEscape(GString *out, const char *value);

/* Appends the expansion of the template `text`. `escape` may be nullptr. */
void template_append(GString *out, const char *text, TemplateEscape *escape, const char *const *values);

/* Returns the expansion of the template `text`, without escaping. The caller owns it. */
[[nodiscard]] char *template_fill(const char *text, const char *const *values);

/* Returns the lines of `resource` between the heading "== PART" and the next heading, without surrounding
 * whitespace, or nullptr if there is no such heading. The caller owns the result. */
[[nodiscard]] char *template_get_part(const char *resource, const char *part);
