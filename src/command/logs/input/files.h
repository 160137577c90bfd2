/* Expands the operands of `pgtangle logs` to a list of files. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

typedef struct {
    char *path; /* "-" is standard input */
    struct stat status;
    struct timespec sort_time; /* the modification time, or that of the file that it duplicates */
    bool is_in_directory;      /* found in a directory, not named by the user, so it may not be a log */
    bool is_duplicate;         /* of the previous file: two log destinations write X.csv and X.log */
} LogFile;

/* Returns an array of LogFile, oldest first, since the messages of a lock wait can span two files. Each file
 * occurs once. Directories are searched recursively, except for hidden files and symlinks to directories. If
 * `error` is nullptr, missing paths are skipped; otherwise they make the result NULL. The caller owns the
 * array. */
[[nodiscard]] GArray *files_list(char **operands, GError **error);
