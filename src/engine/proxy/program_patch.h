/* Changes that the proxy makes to the statements of programs, in order to try a fix without editing them. */
#pragma once

#include "engine/proxy/client_connection.h"

/* Returns the new text of a statement, which the caller owns, or nullptr to keep it. `target` and `argument`
 * are the parameters of the change, such as a table name and a locking clause. */
typedef char *StatementRewriter(const char *sql, const char *target, const char *argument);

/* An element of Sandbox.program_patch. It borrows its pointers, and has one of the three changes. */
typedef struct {
    const Step *step; /* an earlier execution of the statement */

    const char *preceding_sql; /* runs first, in the same step; the program receives only its error */
    bool commits;              /* the transaction that a `preceding_sql` began ends with this statement */
    StatementRewriter *rewrite;
    const char *target;   /* for `rewrite`: what it changes, such as a table name */
    const char *argument; /* for `rewrite`: such as a locking clause */
} PatchEntry;

/* Returns the text to send for the client's statement `sql`, which may have parameters. The caller owns it.
 */
[[nodiscard]] char *program_patch_rewrite(const ClientConnection *client, const char *sql);

/* Sends the statements that precede `step`, which the client is about to send. */
void program_patch_begin_step(ClientConnection *client, const Step *step);
