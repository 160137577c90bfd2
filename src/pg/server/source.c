#include "pg/server/source.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/resource.h"
#include "pg/connection/canceller.h"
#include "pg/connection/connect.h"
#include "pg/connection/deadline.h"
#include "pg/server/client_program.h"
#include "pg/server/user_server.h"

#define APPLICATION_NAME "pgtangle"

/* The columns of data/sql/source_profile.sql. */
typedef enum : guint8 {
    COLUMN_SUPERUSER,
    COLUMN_LOGIN_ROLE,
    COLUMN_LOCALE_CLAUSES,
    COLUMN_CONFIGURATION_JSON,
} ConfigurationColumn;

/* A standby refuses SERIALIZABLE. The role's timeouts are meant for the application's statements. */
static const char begin_sql[] =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = 0; "
    "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; "
    "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off; "
    "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'";

/* These decide when the lock table is full, and when a predicate lock covers a page or a whole table. */
static const char server_settings_sql[] =
    "SELECT name, setting FROM pg_settings WHERE name ~ '^max_(pred_)?locks_per_'";

static const char file_settings_sql[] = "SELECT jsonb_object_agg(name, setting ORDER BY seqno) "
                                        "FROM pg_file_settings WHERE name LIKE '%.%'";

typedef struct {
    const SourceOptions *options;
    Source *source;
    PGconn *connection;
    GPtrArray *missing_extensions; /* names */
    GPtrArray *excluded_tables;    /* the configuration tables of those extensions, as SQL names */
} Reader;

static PGconn *connect_to_source(const SourceOptions *options, GError **error)
{
    g_autoptr(PGconn) connection = user_server_connect(options->conninfo, APPLICATION_NAME, error);

    if (!connection || !options->template_database ||
        strcmp(PQdb(connection), options->template_database) == 0)
        return g_steal_pointer(&connection);

    /* An entry of the password file may match only the database of -d. */
    g_autoptr(GString) conninfo = g_string_new(nullptr);
    g_autofree char *first_conninfo = conninfo_from_connection(connection);

    g_clear_pointer(&connection, PQfinish);
    g_string_assign(conninfo, first_conninfo);
    conninfo_append(conninfo, "dbname", options->template_database);
    connection = connection_open(conninfo->str, nullptr, VARIABLES_NONE);
    if (PQstatus(connection) == CONNECTION_OK)
        return g_steal_pointer(&connection);

    g_autofree char *cause = connection_get_error_message(connection);
    error_set(error, TANGLE_ERROR_SERVER, "name a database that the role may connect to; psql -l lists them",
              "--template: could not connect: %s", cause);
    return nullptr;
}

static int get_major_version(const PGconn *connection)
{
    return PQserverVersion(connection) / 10000;
}

static bool fail_not_installed(int major_version, const char *purpose, const char *alternative,
                               GError **error)
{
    g_autofree char *hint = g_strdup_printf(
        "apt-get install postgresql-%d postgresql-server-dev-%d, or dnf install "
        "postgresql%d-server postgresql%d-contrib postgresql%d-devel; %s",
        major_version, major_version, major_version, major_version, major_version, alternative);

    return error_set(error, TANGLE_ERROR_SERVER, hint,
                     "-d: the server is PostgreSQL %d, which is not installed on this machine; %s",
                     major_version, purpose);
}

static bool select_installations(const Reader *reader, GError **error)
{
    Source *source = reader->source;
    int major_version = get_major_version(reader->connection);

    source->installation = reader->options->bindir ? installation_find(reader->options->bindir, error)
                                                   : installation_find_version(major_version);
    if (!source->installation)
        return !reader->options->bindir &&
               fail_not_installed(major_version, "the search runs on a temporary server of that version",
                                  "or name any version's bin directory with --pg-bindir", error);
    if (!reader->options->template_database)
        return true;

    /* pg_dump can read an older server, but not a newer one. */
    g_autoptr(Installation) matching = source->installation->major_version < major_version
                                           ? installation_find_version(major_version)
                                           : nullptr;

    source->dump_bindir = g_strdup((matching ? matching : source->installation)->bindir);
    return matching || source->installation->major_version >= major_version ||
           fail_not_installed(major_version, "--template needs a pg_dump of that version or a later one",
                              "or put that version's bin directory on PATH", error);
}

static bool read_server_settings(const Reader *reader, GError **error)
{
    g_autoptr(PGresult) rows = query_fetch_rows(reader->connection, server_settings_sql, error);
    g_autoptr(GStrvBuilder) settings = g_strv_builder_new();

    for (int row = 0; row < PQntuples(rows); row++)
        g_strv_builder_add_many(settings, PQgetvalue(rows, row, 0), PQgetvalue(rows, row, 1), nullptr);
    reader->source->server_settings = g_strv_builder_end(settings);
    return rows != nullptr;
}

static bool read_configuration(const Reader *reader, GError **error)
{
    PGconn *connection = reader->connection;
    bool is_superuser = g_strcmp0(PQparameterStatus(connection, "is_superuser"), "on") == 0;
    g_autoptr(PGresult) file_settings =
        query_fetch_rows(connection, is_superuser ? file_settings_sql : "SELECT NULL", error);

    if (!file_settings)
        return false;

    const char *const parameters[] = {reader->options->actor_role, PQoptions(connection),
                                      reader->options->template_database ? "true" : "false",
                                      query_get_text(file_settings, 0, 0)};
    bool is_sent = PQsendQueryParams(connection, resource_get_text("sql/source_profile.sql"),
                                     G_N_ELEMENTS(parameters), nullptr, parameters, nullptr, nullptr, 0);
    g_autoptr(PGresult) row = query_wait_for_result(connection, is_sent, query_get_default_timeout(), error);

    if (PQresultStatus(row) != PGRES_TUPLES_OK)
        return row && query_fail(connection, row, error);
    reader->source->superuser = g_strdup(PQgetvalue(row, 0, COLUMN_SUPERUSER));
    reader->source->login_role = g_strdup(PQgetvalue(row, 0, COLUMN_LOGIN_ROLE));
    reader->source->locale_clauses = g_strdup(PQgetvalue(row, 0, COLUMN_LOCALE_CLAUSES));
    reader->source->configuration_json = g_strdup(PQgetvalue(row, 0, COLUMN_CONFIGURATION_JSON));
    return true;
}

/* If `share_directory` is unknown the result is true, and CREATE EXTENSION reports a missing extension. */
static bool is_extension_installed(const char *share_directory, const char *name)
{
    g_autofree char *path =
        share_directory ? g_strdup_printf("%s/extension/%s.control", share_directory, name) : nullptr;

    return !path || g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool read_extensions(const Reader *reader, GError **error)
{
    Source *source = reader->source;
    g_autoptr(PGresult) rows =
        query_fetch_rows(reader->connection, resource_get_text("sql/source_extensions.sql"), error);
    g_autofree char *share_directory =
        PQntuples(rows) > 0 ? installation_query_pg_config(source->installation, "--sharedir") : nullptr;
    bool creates_extensions = !reader->options->template_database && !reader->options->omits_extensions;
    g_autoptr(GString) missing_names = g_string_new(nullptr);

    for (int row = 0; row < PQntuples(rows); row++) {
        const char *name = PQgetvalue(rows, row, 0);
        bool is_installed = is_extension_installed(share_directory, name);

        if (!is_installed && query_get_text(rows, row, 2))
            g_ptr_array_add(reader->excluded_tables, g_strdup(query_get_text(rows, row, 2)));
        if (row > 0 && strcmp(name, PQgetvalue(rows, row - 1, 0)) == 0)
            continue;
        if (!is_installed) {
            g_ptr_array_add(reader->missing_extensions, g_strdup(name));
            g_string_append_printf(missing_names, "%s\"%s\"", missing_names->len ? ", " : "", name);
        } else if (creates_extensions) {
            SourceExtension extension = {g_strdup(name), g_strdup(PQgetvalue(rows, row, 1))};

            g_array_append_val(source->extensions, extension);
        }
    }
    source->missing_extensions = missing_names->len ? g_strdup(missing_names->str) : nullptr;
    return rows != nullptr;
}

static bool read_catalogs(const Reader *reader, GError **error)
{
    [[maybe_unused]] g_autoptr(Canceller) canceller =
        canceller_start(reader->connection, reader->options->deadline);

    if (query_run(reader->connection, error, "%s", begin_sql) && read_server_settings(reader, error) &&
        read_configuration(reader, error) && read_extensions(reader, error) &&
        query_run(reader->connection, error, "COMMIT"))
        return true;
    if (g_get_monotonic_time() >= reader->options->deadline) {
        g_clear_error(error);
        deadline_fail_timeout(error);
    }
    g_prefix_error(error, "-d: could not read the server: ");
    return false;
}

/* Returns the user's own parameters, for the host and database of the reader's connection. pg_dump may have
 * an older libpq, which would reject some of the defaults that conninfo_from_connection() lists. */
static char *build_dump_conninfo(const Reader *reader)
{
    PQconninfoOption *parameters = PQconninfoParse(reader->options->conninfo, nullptr);
    GString *conninfo = g_string_new("application_name=" APPLICATION_NAME);

    for (const PQconninfoOption *parameter = parameters; parameter && parameter->keyword; parameter++) {
        if (parameter->val && strcmp(parameter->keyword, "password") != 0)
            conninfo_append(conninfo, parameter->keyword, parameter->val);
    }
    PQconninfoFree(parameters);
    conninfo_append(conninfo, "host", PQhost(reader->connection));
    conninfo_append(conninfo, "hostaddr", PQhostaddr(reader->connection));
    conninfo_append(conninfo, "port", PQport(reader->connection));
    conninfo_append(conninfo, "user", PQuser(reader->connection));
    conninfo_append(conninfo, "dbname", PQdb(reader->connection));
    return g_string_free(conninfo, false);
}

/* Turns the first line of `dump` that starts with `prefix` into a comment. */
static void comment_out_line(char *dump, size_t size, const char *prefix)
{
    g_autofree char *pattern = g_strconcat("\n", prefix, nullptr);
    char *match = memmem(dump, size, pattern, strlen(pattern));

    if (match)
        match[1] = match[2] = '-';
}

/* Removes the statements that the local installation cannot run. They precede all routines and rows, so the
 * first match is the statement itself. */
static void remove_unsupported_statements(const Reader *reader)
{
    size_t size = (size_t)lseek(reader->source->dump_fd, 0, SEEK_END);
    char *dump = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, reader->source->dump_fd, 0);

    /* psql then reports the statements. */
    if (dump == MAP_FAILED)
        return;
    if (get_major_version(reader->connection) >= 17)
        comment_out_line(dump, size, "SET transaction_timeout = 0;");
    for (guint i = 0; i < reader->missing_extensions->len; i++) {
        g_autofree char *prefix = g_strdup_printf("CREATE EXTENSION IF NOT EXISTS \"%s\" ",
                                                  (const char *)reader->missing_extensions->pdata[i]);

        comment_out_line(dump, size, prefix);
    }
    munmap(dump, size);
}

static bool dump_template(const Reader *reader, GError **error)
{
    g_autofree char *pg_dump = g_build_filename(reader->source->dump_bindir, "pg_dump", nullptr);
    g_autofree char *conninfo = build_dump_conninfo(reader);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add_many(builder, pg_dump, "--no-password", "--no-tablespaces", "--no-subscriptions",
                            "--no-security-labels", "--no-comments", "--quote-all-identifiers", "--dbname",
                            conninfo, nullptr);
    for (guint i = 0; i < reader->excluded_tables->len; i++)
        g_strv_builder_add_many(builder, "--exclude-table", reader->excluded_tables->pdata[i], nullptr);

    g_auto(GStrv) argv = g_strv_builder_end(builder);
    ClientProgram program = {.argv = (const char *const *)argv,
                             .password = PQpass(reader->connection),
                             .input_fd = -1,
                             .deadline = reader->options->deadline};

    reader->source->dump_fd = client_program_run(
        &program,
        "the role of -d must be able to read every row: it needs SELECT or pg_read_all_data, and BYPASSRLS "
        "if a policy applies to it; name the actors' role with --role",
        error);
    if (reader->source->dump_fd < 0) {
        g_prefix_error(error, "--template: could not read the database \"%s\": ", PQdb(reader->connection));
        return false;
    }
    remove_unsupported_statements(reader);
    return true;
}

static void clear_extension(void *element)
{
    SourceExtension *extension = element;

    g_free(extension->name);
    g_free(extension->schema);
}

Source *source_read(const SourceOptions *options, GError **error)
{
    g_autoptr(Source) source = g_new0(Source, 1);
    g_autoptr(PGconn) connection = connect_to_source(options, error);
    g_autoptr(GPtrArray) missing_extensions = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) excluded_tables = g_ptr_array_new_with_free_func(g_free);
    Reader reader = {options, source, connection, missing_extensions, excluded_tables};

    source->dump_fd = -1;
    source->extensions = g_array_new(false, false, sizeof(SourceExtension));
    g_array_set_clear_func(source->extensions, clear_extension);
    return connection && select_installations(&reader, error) && read_catalogs(&reader, error) &&
                   (!options->template_database || dump_template(&reader, error))
               ? g_steal_pointer(&source)
               : nullptr;
}

void source_free(Source *source)
{
    installation_free(source->installation);
    g_strfreev(source->server_settings);
    g_free(source->superuser);
    g_free(source->login_role);
    g_free(source->locale_clauses);
    g_free(source->configuration_json);
    g_array_unref(source->extensions);
    g_free(source->missing_extensions);
    if (source->dump_fd >= 0)
        close(source->dump_fd);
    g_free(source->dump_bindir);
    g_free(source);
}
