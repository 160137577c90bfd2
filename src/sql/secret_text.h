/* Finds passwords in text that is not SQL: connection strings, URIs, shell commands and JSON. */
#pragma once

#include <glib.h>

/* What one byte of a text is. An array of these runs parallel to the text. */
typedef enum : guint8 {
    SECRET_NONE,
    SECRET_PLACEHOLDER, /* "$1" or "%L" in the position of a secret, whose value is supplied elsewhere */
    SECRET_VALUE,
} SecretMark;

/* Returns true if the `length` bytes at `name` name a secret, as "password", "sslpassword" and "api_key" do.
 */
bool secret_is_name(const char *name, size_t length);

/* Sets the elements of `marks` to SECRET_VALUE for each password in `text`. If `is_truncated`, the end of a
 * URI's password may be missing. */
void secret_mark_in_text(const char *text, bool is_truncated, SecretMark *marks);
