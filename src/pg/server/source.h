/* What `check -d` reads from the user's server, the source, in order to configure a temporary server the same
 * way. source_copy.h applies it to that server. */
#pragma once

#include "pg/server/installation.h"

typedef struct {
    const char *conninfo;          /* -d */
    const char *template_database; /* --template, or nullptr */
    const char *bindir;            /* --pg-bindir, or nullptr for the source's major version */
    const char *actor_role;        /* --role, or nullptr */
    bool omits_extensions;         /* the database must start empty; ignored with a template */
    gint64 deadline;               /* g_get_monotonic_time */
} SourceOptions;

typedef struct {
    char *name;
    char *schema;
} SourceExtension;

/* Immutable, so that several threads can use it. */
typedef struct {
    Installation *installation; /* for the temporary server */
    GStrv server_settings;      /* name, value pairs that must be set when that server starts */
    char *superuser;            /* the role that initdb created */
    char *login_role;           /* the role of -d */
    char *locale_clauses;       /* of CREATE DATABASE */
    char *configuration_json;   /* the source's configuration as JSON, from data/sql/source_profile.sql */

    GArray *extensions;       /* SourceExtension: those to create; with a template, its dump does that */
    char *missing_extensions; /* the names of those that `installation` lacks, for messages; or nullptr */

    int dump_fd;       /* the template as a psql script, or -1 */
    char *dump_bindir; /* has the pg_dump that wrote it, and psql */
} Source;

/* Reads the server in read-only transactions, and disconnects. The caller owns the result. */
[[nodiscard]] Source *source_read(const SourceOptions *options, GError **error);

void source_free(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)
