/* The files of data/, which are compiled into the executable. */
#pragma once

#include <gio/gio.h>

/* Returns the static contents of a file such as "help/main.txt". `name` must be listed in data/resources.xml.
 */
const char *resource_get_text(const char *name);

/* Returns the sorted names of all files of `resource` below `prefix`, which ends in a slash, relative to it.
 * The caller owns the array. */
[[nodiscard]] GPtrArray *resource_list_files(GResource *resource, const char *prefix);
