/* What all commands share: exit statuses, flag parsing and terminal output. Only src/command prints. */
#pragma once

#include <glib.h>

typedef enum {
    EXIT_NOTHING_FOUND = 0,
    EXIT_FOUND = 1,
    EXIT_BAD_INPUT = 2,
    EXIT_INCOMPLETE = 3,
} ExitStatus;

/* Bit flags, so that a command can state the set of formats that it supports. */
typedef enum {
    FORMAT_NONE = 0,
    FORMAT_TEXT = 1,
    FORMAT_JSON = 2,
    FORMAT_JUNIT = 4,
    FORMAT_HTML = 8,
    FORMAT_SARIF = 16,
} Format;

/* Parses the flags of the command `name`, and leaves its name and operands in `arguments`. For --help it
 * prints data/help/NAME.txt, with the flag list inserted at the first blank line, and exits. Declare string
 * flags as G_OPTION_ARG_FILENAME, which preserves their bytes in any locale. */
[[nodiscard]] bool command_parse(const char *name, const char *operands, const GOptionEntry *entries,
                                 GStrv *arguments, GError **error);

/* Parses the `value` of --format (nullptr means text), which must be one of the `supported_formats` bits. */
[[nodiscard]] bool command_parse_format(const char *value, unsigned supported_formats, Format *format,
                                        GError **error);

/* Parses a duration such as "2", "500ms" or "5min", between `min_seconds` and 7 days. If `value` is nullptr,
 * `seconds` keeps its default. */
[[nodiscard]] bool command_parse_seconds(const char *flag, const char *value, double min_seconds,
                                         double *seconds, GError **error);

/* Parses the `value` "I/N" of --shard (nullptr means 1/1). *index counts from 0. */
[[nodiscard]] bool command_parse_shard(const char *value, guint *index, guint *count, GError **error);

/* Rejects a --save `path` that is not writable, or that is a non-empty file other than a saved scenario.
 * `path` may be nullptr. */
[[nodiscard]] bool command_check_save_path(const char *path, GError **error);

/* Prints the error to stderr and returns EXIT_BAD_INPUT. */
ExitStatus command_fail(const GError *error);

/* Writes `text` to stdout and flushes it. */
void command_print(const GString *text);

/* Returns true if stdout is a terminal, TERM is not "dumb" and NO_COLOR is unset or empty. */
bool command_should_use_color(void);

/* Returns the width of the terminal on stdout, or a fixed width if there is none. */
int command_get_terminal_width(void);
