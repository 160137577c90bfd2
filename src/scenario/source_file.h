/* Reads a text file and normalizes its line endings. */
#pragma once

#include <glib.h>

constexpr int SOURCE_FILE_MAX_BYTES = (1024 * 1024 * 1024);

/* Returns the contents of `path` without a byte order mark and with "\n" line endings. The caller owns them.
 * Returns nullptr and sets `error` if the file is unreadable, binary or too large. */
[[nodiscard]] char *source_file_read(const char *path, GError **error);
