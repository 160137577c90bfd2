#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "command/commands.h"
#include "command/spec/spec_run.h"
#include "pg/connection/deadline.h"
#include "pg/server/server.h"

constexpr int DEFAULT_STEP_TIMEOUT_SECONDS = 360;
constexpr int MAX_STEP_TIMEOUT_SECONDS = 24 * 60 * 60;

/* Specs and their expected files may contain this name. */
#define DATABASE_NAME "isolation_regression"

static void print_stall(const GError *stall)
{
    command_fail(stall);
}

/* isolationtester's step timeout is twice the test suite's default timeout. */
static int get_default_step_timeout(void)
{
    const char *suite_timeout = g_getenv("PG_TEST_TIMEOUT_DEFAULT");
    gint64 seconds;

    return suite_timeout && g_ascii_string_to_signed(suite_timeout, 10, 1, MAX_STEP_TIMEOUT_SECONDS / 2,
                                                     &seconds, nullptr)
               ? 2 * (int)seconds
               : DEFAULT_STEP_TIMEOUT_SECONDS;
}

/* Reproduces the database name and session settings of pg_isolation_regress, on which expected files depend.
 * Returns the conninfo, which the caller owns, or nullptr. */
static char *prepare_temporary_server(Server *server, const char *path, GError **error)
{
    g_autofree char *scratch_database = server_create_database(server, nullptr, error);
    g_autoptr(PGconn) connection =
        scratch_database ? server_connect(server, "postgres", nullptr, error) : nullptr;

    if (!connection ||
        !query_run(connection, error, "ALTER DATABASE %s RENAME TO " DATABASE_NAME, scratch_database))
        return nullptr;

    g_autofree char *file_name = g_path_get_basename(path);
    int stem_length = (int)(strlen(file_name) - (g_str_has_suffix(file_name, ".spec") ? strlen(".spec") : 0));
    g_autofree char *application_name = g_strdup_printf("isolation/%.*s", stem_length, file_name);
    g_autoptr(GString) options = g_string_new(nullptr);
    conninfo_options_append(options, "timezone", "America/Los_Angeles");
    conninfo_options_append(options, "datestyle", "Postgres, MDY");
    conninfo_options_append(options, "intervalstyle", "postgres_verbose");
    /* VACUUM marks no page all-visible before its commits are flushed. */
    conninfo_options_append(options, "synchronous_commit", "on");

    GString *conninfo = g_string_new(server_get_conninfo(server));
    conninfo_append(conninfo, "dbname", DATABASE_NAME);
    conninfo_append(conninfo, "application_name", application_name);
    conninfo_append(conninfo, "options", options->str);
    return g_string_free(conninfo, false);
}

static bool run_on_temporary_server(const SpecFile *spec, SpecOptions options, char *bindir,
                                    SpecRunCounts *counts, GError **error)
{
    pg_environment_isolate();

    g_autoptr(Server) server = server_open(&(ServerOptions){.bindir = bindir}, error);
    g_autofree char *conninfo = server ? prepare_temporary_server(server, options.path, error) : nullptr;

    if (!conninfo)
        return false;
    options.conninfo = conninfo;
    options.variables = VARIABLES_NONE;
    if (spec_run(spec, &options, counts, error) && server_check_remote_access(server, error))
        return true;
    server_explain_failure(server, error);
    return false;
}

static bool check_usage(char **arguments, const ServerOptions *server, int step_timeout_seconds,
                        GError **error)
{
    if (g_strv_length(arguments) != 2)
        return error_set(error, TANGLE_ERROR_INPUT, "see \"pgtangle spec --help\"",
                         "spec takes one .spec file, or - for standard input");
    if (step_timeout_seconds < 1 || step_timeout_seconds > MAX_STEP_TIMEOUT_SECONDS)
        return error_set(error, TANGLE_ERROR_INPUT, "give whole seconds, as in --timeout 60",
                         "--timeout must be from 1 to %d, not %d", MAX_STEP_TIMEOUT_SECONDS,
                         step_timeout_seconds);
    return server_check_options(server, error);
}

ExitStatus spec_main(GStrv *arguments)
{
    g_autofree char *conninfo = nullptr;
    g_autofree char *bindir = nullptr;
    g_autoptr(GError) error = nullptr;
    int step_timeout_seconds = get_default_step_timeout();
    const GOptionEntry entries[] = {
        {"dbname", 'd', 0, G_OPTION_ARG_FILENAME, &conninfo,
         "Run in this database, not on a temporary server", "CONNINFO"},
        {"pg-bindir", 0, 0, G_OPTION_ARG_FILENAME, &bindir, "Start the temporary server from these programs",
         "DIR"},
        {"timeout", 0, 0, G_OPTION_ARG_INT, &step_timeout_seconds,
         "Cancel a step after this long (default 360)", "SECONDS"},
        G_OPTION_ENTRY_NULL,
    };

    if (!command_parse("spec", "FILE", entries, arguments, &error) ||
        !check_usage(*arguments, &(ServerOptions){.conninfo = conninfo, .bindir = bindir},
                     step_timeout_seconds, &error))
        return command_fail(error);
    deadline_set_timeout_flag(step_timeout_seconds);

    const char *path = strcmp((*arguments)[1], "-") == 0 ? "/dev/stdin" : (*arguments)[1];
    g_autoptr(SpecFile) spec = spec_file_read(path, &error);
    SpecOptions options = {path, conninfo, VARIABLES_ALL, step_timeout_seconds, stdout, print_stall};
    SpecRunCounts counts = {0};
    if (!spec || !(conninfo ? spec_run(spec, &options, &counts, &error)
                            : run_on_temporary_server(spec, options, bindir, &counts, &error)))
        return command_fail(error);
    if (counts.stall_count)
        return EXIT_FOUND;
    return counts.timeout_count ? EXIT_INCOMPLETE : EXIT_NOTHING_FOUND;
}
