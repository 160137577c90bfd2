/* Calls the commands of the server module. `control` is an idle session of a superuser, in the scratch
 * database of a server that was opened with the module. */
#pragma once

#include "engine/trace/database_diff.h"
#include "pg/connection/session.h"

/* Creates the module's SQL function unless the database has it, and prepares `control` for the other
 * functions. Call it once for each session, and first before the user's setup, which may add event triggers.
 */
[[nodiscard]] bool module_client_install(Session *control, gint64 deadline, GError **error);

/* Runs one command. The caller owns the result, which may be empty. */
[[nodiscard]] GBytes *module_client_call(Session *control, const char *command, const void *argument,
                                         size_t size, gint64 deadline, GError **error);

/* Saves the state that module_client_restore_image() returns to. The image belongs to `control`. Close the
 * sessions that ran the setup first; any other session must be outside a transaction. */
[[nodiscard]] bool module_client_save_image(Session *control, gint64 deadline, GError **error);

/* Rolls back prepared transactions and restores the image. Returns how the data differed from the image; the
 * caller owns that. Other sessions must be outside a transaction or disconnected, and none may be connecting.
 * `is_catalog_changed` may be nullptr. After a failure the database is in an undefined state. */
[[nodiscard]] DatabaseDiff *module_client_restore_image(Session *control, bool *is_catalog_changed,
                                                        gint64 deadline, GError **error);
