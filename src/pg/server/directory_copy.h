/* Copies the data directory of a stopped server. */
#pragma once

#include <glib.h>

/* Copies the contents of `source` into the empty directory `destination`, with the server's account as the
 * owner. Fails at anything but a regular file or a directory. */
[[nodiscard]] bool directory_copy(const char *source, const char *destination, GError **error);
