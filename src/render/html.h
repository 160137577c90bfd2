/* Builds a report as one self-contained HTML file. The markup is in data/html, as templates of
 * base/template.h. */
#pragma once

#include "base/template.h"

/* Appends untrusted `text`, escaped for an element or a quoted attribute. */
void html_escape(GString *out, const char *text);

/* Appends the expansion of `part` of data/html/FILE.html. {{name}} is escaped; use {{&name}} only for markup
 * that these functions produced. */
void html_append(GString *out, const char *file, const char *part, const char *const *values);

/* Appends a complete page around `body`, with the light and dark styles of data/html/page.css. `style` and
 * `script` name further files of data/html to embed, or are nullptr. The page's policy blocks any other
 * script. */
void html_append_page(GString *out, const char *title, const GString *body, const char *style,
                      const char *script);

/* Formats `number` as a template value that is valid until the end of the enclosing block. */
#define HTML_NUMBER(number) html_format_number((char[24]){}, (gint64)(number))
const char *html_format_number(char buffer[24], gint64 number);
