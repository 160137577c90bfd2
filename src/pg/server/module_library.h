/* Provides the server module (module/) as a shared library for one installation of PostgreSQL. */
#pragma once

#include "pg/server/installation.h"
#include "pg/server/watchdog.h"

/* Returns the absolute path of a library that the server's account can load; the caller owns it. That is the
 * library built with pgtangle if there is one for `installation`. Otherwise it is compiled from the embedded
 * source, once, and cached. `watchdog` cleans up after an interrupted compilation. */
[[nodiscard]] char *module_library_find(const Installation *installation, Watchdog *watchdog, GError **error);
