/* Detects statements with effects outside the scenario's database, including those in function bodies, DO
 * blocks and the strings inside them. This catches mistakes and is not a sandbox: it does not detect SQL that
 * a function builds by concatenation. */
#pragma once

#define GUARD_SHELL_HINT "run the command yourself, and put its output into the file"

/* Returns true if `sql` has COPY ... PROGRAM, a file_fdw program, or a setting such as archive_command. */
bool guard_starts_shell(const char *sql);

/* Returns a static description of the change in `sql` that would outlive the database, or nullptr if there is
 * none. */
const char *guard_find_cluster_change(const char *sql);
