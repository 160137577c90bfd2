/* Runs the setup of a scenario. */
#pragma once

#include "pg/server/server.h"
#include "scenario/scenario.h"

/* Copies the server of -d with server_copy_source(), and leaves out the extensions and schemas that the setup
 * creates without IF NOT EXISTS. */
[[nodiscard]] bool setup_copy_source(const Scenario *scenario, Server *server, const char *database,
                                     gint64 deadline, GError **error);

/* Runs the setup, including COPY data, and stops at the first error, which names the file and line. At
 * `deadline` (g_get_monotonic_time) the statement is cancelled, and the error is TANGLE_ERROR_TIMEOUT.
 * An OWNER TO or a GRANT is skipped if its role does not exist. Afterwards the connection's role and settings
 * are reset. Returns the psql variables, which the actors and invariants inherit; the caller owns the table.
 */
[[nodiscard]] GHashTable *setup_run(const Scenario *scenario, PGconn *connection, gint64 deadline,
                                    GError **error);

/* As setup_run, for a temporary server: a missing role is created, so that a dump's grants and policies apply
 * to --role. */
[[nodiscard]] GHashTable *setup_run_creating_roles(const Scenario *scenario, PGconn *connection,
                                                   gint64 deadline, GError **error);

/* As setup_run. *executed receives each Statement that ran; the caller owns it, even after an error. */
[[nodiscard]] GHashTable *setup_run_recording(const Scenario *scenario, PGconn *connection, gint64 deadline,
                                              GArray **executed, GError **error);
