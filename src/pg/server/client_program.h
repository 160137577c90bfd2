/* Runs pg_dump and psql. Their input and output are anonymous files in memory, so that the user's rows leave
 * no file behind. */
#pragma once

#include <glib.h>

typedef struct {
    const char *const *argv;
    const char *password; /* for PGPASSWORD; may be nullptr */
    bool is_isolated;     /* remove every PG* variable from the environment */
    int input_fd;         /* a file that is read from its start, or -1; its offset does not change */
    gint64 deadline;      /* g_get_monotonic_time */
} ClientProgram;

/* Returns a file that has the program's standard output, which the caller must close. Returns -1 on failure,
 * with the program's standard error in the message and `hint`, or with TANGLE_ERROR_TIMEOUT. The program is
 * terminated at the deadline, or if this process dies. Thread-safe. */
[[nodiscard]] int client_program_run(const ClientProgram *program, const char *hint, GError **error);
