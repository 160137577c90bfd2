/* Finds PostgreSQL's server programs on this machine. */
#pragma once

#include <glib.h>

constexpr int OLDEST_MAJOR_VERSION = 14;

typedef struct {
    char *bindir; /* absolute; contains initdb and postgres */
    int major_version;
    bool is_packaged; /* `bindir` is that of Debian's or RHEL's package */
} Installation;

/* Returns the installation in `bindir`, or if that is nullptr the newest one that the server's account can
 * run. The caller owns the result. */
[[nodiscard]] Installation *installation_find(const char *bindir, GError **error);

/* Returns an installation of `major_version` that the server's account can run, or nullptr if there is none.
 * The caller owns the result. */
[[nodiscard]] Installation *installation_find_version(int major_version);

/* Returns the output of the installation's pg_config for `flag`, or nullptr if it fails. The caller owns it.
 */
[[nodiscard]] char *installation_query_pg_config(const Installation *installation, const char *flag);

void installation_free(Installation *installation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Installation, installation_free)
