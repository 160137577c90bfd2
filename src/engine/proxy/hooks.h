/* Installs the files of hooks/, which make Python, Node.js and Ruby report each statement's call stack. */
#pragma once

#include <glib.h>

/* The type byte of the messages that the hooks send. See hooks/README.md. */
constexpr char HOOK_MESSAGE_TYPE = '#';

/* Changes *environment so that programs load the hooks, which then report on connections to `proxy_port`.
 * Existing values of PYTHONPATH, NODE_OPTIONS and RUBYOPT keep their effect. The first call writes the hooks
 * to the cache directory. May be called from several threads. */
[[nodiscard]] bool hooks_install(GStrv *environment, int proxy_port, GError **error);

/* Changes *environment so that programs load the library of hooks/snapshot. Requires hooks_install(). */
void hooks_install_snapshot_library(GStrv *environment);
