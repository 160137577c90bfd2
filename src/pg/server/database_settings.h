/* Copies the settings of ALTER DATABASE ... SET, which CREATE DATABASE does not copy from a template. */
#pragma once

#include "pg/connection/query.h"

/* Gives the database `copy` the settings with which this connection's role starts in `source`, such as its
 * search_path or isolation level. Those that the role may not set are skipped. */
[[nodiscard]] bool database_settings_copy(PGconn *connection, const char *source, const char *copy,
                                          GError **error);
