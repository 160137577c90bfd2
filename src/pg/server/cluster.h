/* Creates the data directory of an empty cluster: from the user's cache, or else with initdb. */
#pragma once

#include "pg/server/installation.h"
#include "pg/server/watchdog.h"

#define CLUSTER_SUPERUSER "postgres"

/* An empty database in every new cluster, which saves the first CREATE DATABASE. */
#define CLUSTER_SPARE_DATABASE "pgtangle_0"

#define CLUSTER_FAILURE_HINT "choose another PostgreSQL with --pg-bindir"

/* Fills the empty `data_directory`, and caches the result. Programs run under `watchdog` and write to
 * `log_path`. Text has Unicode character classes and sorts by code point.
 * If this sets *image, the caller owns it, and must unpack each database before it is used. */
[[nodiscard]] bool cluster_create(const Installation *installation, Watchdog *watchdog,
                                  const char *data_directory, const char *log_path, GBytes **image,
                                  GError **error);

/* Returns the last lines of the log of initdb or of the server. The caller owns the string. */
[[nodiscard]] char *cluster_read_log_tail(const char *log_path);
