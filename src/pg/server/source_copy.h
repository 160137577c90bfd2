/* Copies the roles, extensions, settings and template of a Source to a temporary server. Each `connection`
 * is a superuser's connection to that temporary server. */
#pragma once

#include "pg/connection/query.h"
#include "pg/server/source.h"

/* Creates the roles, and renames the server's superuser to source->superuser. */
[[nodiscard]] bool source_copy_roles(const Source *source, PGconn *connection, GError **error);

/* Fills the empty database of `connection`: see server_copy_source(). */
[[nodiscard]] bool source_copy_database(const Source *source, PGconn *connection, GHashTable *reserved_names,
                                        gint64 deadline, GError **error);

/* Sets an error for `cause`, a failure that one of source->missing_extensions may explain. Returns false. */
bool source_set_missing_extensions_error(const Source *source, const char *cause, GError **error);
