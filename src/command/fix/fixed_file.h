/* The text that `pgtangle fix` prints for a scenario file. */
#pragma once

#include <glib.h>

/* Appends `text` with the byte order mark and line endings of the file at `path`, or that file itself if
 * `text` is nullptr. With `is_diff` it appends only a unified diff from the file. */
[[nodiscard]] bool fixed_file_append(GString *out, const char *path, const char *text, bool is_diff,
                                     GError **error);
