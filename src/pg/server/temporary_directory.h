/* The directory that holds a temporary server's files. */
#pragma once

#include <glib.h>

/* Returns a new path: in memory if there is space, accessible to the server's account, and short enough for a
 * socket. Also removes the directories of processes that were killed together with their watchdog. The
 * caller owns the string. */
[[nodiscard]] char *temporary_directory_choose_path(GError **error);

/* Creates `path`, and in it an empty directory "data" that the server's account owns. Returns a descriptor
 * that marks the directory as in use until the caller closes it, or -1. */
[[nodiscard]] int temporary_directory_create(const char *path, GError **error);

/* Removes a file, or a directory recursively. Symbolic links are not followed. */
void temporary_directory_remove(const char *path);
