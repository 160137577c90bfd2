/* Writes to a path that the user named, whatever type of file is there. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Writes `length` bytes of `data` to `path`, and never changes the type of an existing file.
 *
 * - A new file gets `mode`, less the umask.
 * - An existing regular file keeps its owner, and loses the permissions that `mode` lacks. It is replaced
 *   atomically, unless that would lose something (a hard link, a symlink, an ACL, the owner) or its directory
 *   is not writable; then it is overwritten in place.
 * - A FIFO or a device is written to. A FIFO without a reader fails after a few seconds.
 * - The file that stdout or stderr is open on is written through that stream, after its buffered output.
 *
 * On failure, returns false and sets `error` with the path, the cause and a hint. */
[[nodiscard]] bool output_file_write(const char *path, const char *data, size_t length, mode_t mode,
                                     GError **error);

/* Returns false and sets `error` if output_file_write is certain to fail for `path`. It opens nothing, so a
 * command can call it before a long computation. */
[[nodiscard]] bool output_file_check_writable(const char *path, GError **error);

/* Returns false and sets `error` if `path` and `input_path` are the same regular file, under any names.
 * `input_path` may be nullptr. */
[[nodiscard]] bool output_file_check_not_input(const char *path, const char *input_path, GError **error);

/* Returns true if `path` is the file that stdout is open on. It may be nullptr. */
bool output_file_is_stdout(const char *path);
