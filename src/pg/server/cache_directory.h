/* The directories in which pgtangle keeps files between commands. Only this user can write to them, because
 * their contents determine what a temporary server executes. */
#pragma once

#include <glib.h>

/* Creates and returns the directory for cluster images, or nullptr if none is usable. The caller owns it. */
[[nodiscard]] char *cache_directory_find(void);

/* As cache_directory_find, for a directory from which the server's account can load a shared library. */
[[nodiscard]] char *cache_directory_find_for_libraries(void);

/* Takes an advisory lock, so that only one process builds a missing file, and returns a descriptor that holds
 * it until the caller closes it. After `timeout_us` it returns without the lock, since the holder may be
 * suspended. So the caller must still create its file atomically. */
[[nodiscard]] int cache_directory_lock(const char *directory, gint64 timeout_us);
