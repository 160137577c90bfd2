#include "pg/server/source_copy.h"

#include <unistd.h>

#include "base/error.h"
#include "base/resource.h"
#include "pg/connection/canceller.h"
#include "pg/connection/conninfo.h"
#include "pg/connection/deadline.h"
#include "pg/server/client_program.h"
#include "sql/quote.h"

/* Runs the embedded SQL script `resource`, which reads the source's configuration, as JSON, from the setting
 * source.profile. */
static bool run_configuration_script(const Source *source, PGconn *connection, const char *resource,
                                     GError **error)
{
    g_autofree char *json_literal = sql_quote_literal(source->configuration_json);

    return query_run(connection, error, "SET LOCAL source.profile = %s; %s", json_literal,
                     resource_get_text(resource));
}

bool source_copy_roles(const Source *source, PGconn *connection, GError **error)
{
    g_autofree char *superuser = sql_quote_literal(source->superuser);

    /* On hosted services, "postgres" is an ordinary role. ALTER ROLE cannot rename the session's own user. */
    if (query_run(connection, error, "UPDATE pg_authid SET rolname = %s WHERE oid = 10", superuser) &&
        run_configuration_script(source, connection, "sql/source_roles.sql", error))
        return true;
    g_prefix_error(error, "-d: could not copy the roles to the temporary server: ");
    return false;
}

bool source_set_missing_extensions_error(const Source *source, const char *cause, GError **error)
{
    g_autofree char *hint =
        g_strdup_printf("install the extension's package for PostgreSQL %d on this machine, or name an "
                        "installation that has it with --pg-bindir",
                        source->installation->major_version);

    g_assert(source->missing_extensions);
    return error_set(error, TANGLE_ERROR_SERVER, hint,
                     "%s\nThe database of -d has extensions that are not installed for %s: %s", cause,
                     source->installation->bindir, source->missing_extensions);
}

static bool load_dump(const Source *source, PGconn *connection, gint64 deadline, GError **error)
{
    g_autofree char *psql = g_build_filename(source->dump_bindir, "psql", nullptr);
    g_autoptr(GString) conninfo = g_string_new("password=unused options=-cclient_min_messages=error");

    conninfo_append(conninfo, "host", PQhost(connection));
    conninfo_append(conninfo, "port", PQport(connection));
    conninfo_append(conninfo, "user", PQuser(connection));
    conninfo_append(conninfo, "dbname", PQdb(connection));

    /* A terse error has no CONTEXT line, which would show one of the user's rows. */
    const char *const argv[] = {
        psql,       "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse",
        "--dbname", conninfo->str, nullptr};
    int output_fd = client_program_run(
        &(ClientProgram){
            .argv = argv, .is_isolated = true, .input_fd = source->dump_fd, .deadline = deadline},
        "the local PostgreSQL must have the extensions and locales that the database uses", error);

    if (output_fd >= 0)
        close(output_fd);
    else
        g_prefix_error(error, "--template: could not load the database into the temporary server: ");
    return output_fd >= 0;
}

static bool create_extensions(const Source *source, PGconn *connection, GHashTable *reserved_names,
                              GError **error)
{
    g_autofree char *owner = sql_quote_name(source->login_role);

    for (guint i = 0; i < source->extensions->len; i++) {
        const SourceExtension *extension = &g_array_index(source->extensions, SourceExtension, i);
        g_autofree char *name = sql_quote_name(extension->name);
        g_autofree char *schema = sql_quote_name(extension->schema);

        if (g_hash_table_contains(reserved_names, extension->name) ||
            g_hash_table_contains(reserved_names, extension->schema))
            continue;
        if (!g_str_has_prefix(extension->schema, "pg_") &&
            !query_run(connection, error, "CREATE SCHEMA IF NOT EXISTS %s AUTHORIZATION %s", schema, owner))
            return false;

        g_autoptr(GError) cause = nullptr;

        /* This fails if the extension must be preloaded, or requires one that is missing or reserved. The
         * scenario may not need it, and fails with an undefined object if it does. */
        if (!query_run(connection, &cause, "CREATE EXTENSION IF NOT EXISTS %s SCHEMA %s", name, schema))
            g_printerr("pgtangle: warning: the temporary server lacks the extension %s of -d: %.*s\n", name,
                       (int)strcspn(cause->message, "\n"), cause->message);
    }
    return true;
}

bool source_copy_database(const Source *source, PGconn *connection, GHashTable *reserved_names,
                          gint64 deadline, GError **error)
{
    if (source->dump_fd >= 0 && !load_dump(source, connection, deadline, error))
        return false;

    [[maybe_unused]] g_autoptr(Canceller) canceller = canceller_start(connection, deadline);

    if (create_extensions(source, connection, reserved_names, error) &&
        run_configuration_script(source, connection, "sql/source_database.sql", error))
        return true;
    if (g_get_monotonic_time() >= deadline) {
        g_clear_error(error);
        deadline_fail_timeout(error);
    }
    g_prefix_error(error, "-d: could not copy the settings and statistics to the temporary server: ");
    return false;
}
