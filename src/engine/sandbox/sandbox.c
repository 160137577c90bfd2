#include "engine/sandbox/sandbox.h"

#include "base/error.h"
#include "engine/sandbox/module_client.h"
#include "engine/sandbox/setup.h"
#include "module/protocol.h"
#include "sql/quote.h"

/* A synchronized or parallel sequential scan returns rows in a nondeterministic order. */
#define COMMON_SETTINGS                                                                                      \
    "synchronize_seqscans", "off", "max_parallel_workers_per_gather", "0",                                   \
        "max_parallel_maintenance_workers", "0", "jit", "off", "lc_messages", "C"

constexpr gint64 POSTGRES_EPOCH_US = G_GINT64_CONSTANT(946'684'800) * G_USEC_PER_SEC;

/* The invariants must find the tables that the setup created in the schema "$user". */
static bool resolve_user_schema(PGconn *connection, const char *login_role, GError **error)
{
    g_autofree char *literal = sql_quote_literal(login_role);

    return !login_role ||
           query_run(connection, error,
                     "SELECT pg_catalog.set_config('search_path', pg_catalog.replace(pg_catalog."
                     "current_setting('search_path'), '\"$user\"', pg_catalog.quote_ident(%s)), false)",
                     literal);
}

bool sandbox_connect_control(Sandbox *sandbox, GError **error)
{
    static const char *const settings[] = {COMMON_SETTINGS,
                                           "row_security",
                                           "off",
                                           "extra_float_digits",
                                           "3",
                                           "statement_timeout",
                                           "0",
                                           "idle_session_timeout",
                                           "0",
                                           "default_transaction_read_only",
                                           "off",
                                           "default_transaction_isolation",
                                           "read committed",
                                           nullptr};
    PGconn *connection = server_connect_as_admin(sandbox->options.server, sandbox->database, settings, error);

    g_assert(!sandbox->control);
    sandbox->control = connection ? session_new(connection) : nullptr;
    sandbox->generation++;
    return connection &&
           resolve_user_schema(connection, server_get_login_role(sandbox->options.server), error);
}

/* Rounds up to a whole second, so that the times of a run are rounded the same way in every check; but only
 * to a millisecond if one of `expiry_times` could otherwise pass by chance. */
static void set_start_time(Sandbox *sandbox)
{
    gint64 unit_us = sandbox->expiry_times.count > 0 ? G_TIME_SPAN_MILLISECOND : G_TIME_SPAN_SECOND;

    sandbox->start_time = (g_get_real_time() / unit_us + 1) * unit_us - POSTGRES_EPOCH_US;
}

static bool run_setup(Sandbox *sandbox, GError **error)
{
    static const char *const settings[] = {COMMON_SETTINGS, nullptr};
    const SandboxOptions *options = &sandbox->options;

    if (!setup_copy_source(options->scenario, options->server, sandbox->database, options->deadline, error))
        return false;
    if (options->prepare && !options->prepare(options, sandbox->database, error))
        return false;

    g_autoptr(PGconn) connection = server_connect(options->server, sandbox->database, settings, error);

    if (!connection)
        return false;
    if (sandbox->observer)
        observer_get_memory(sandbox->observer)->setup_expiry_times = (SetupExpiryTimes){};
    sandbox->variables = (server_is_temporary(options->server) ? setup_run_creating_roles : setup_run)(
        options->scenario, connection, options->deadline, error);
    if (sandbox->observer)
        sandbox->expiry_times = observer_get_memory(sandbox->observer)->setup_expiry_times;
    set_start_time(sandbox);
    return sandbox->variables != nullptr;
}

static bool load_routine_names(Sandbox *sandbox, GError **error)
{
    if (!session_run(sandbox->control,
                     "SELECT proname FROM pg_catalog.pg_proc WHERE oid OPERATOR(pg_catalog.>=) 16384",
                     sandbox->options.deadline, error))
        return false;

    const PGresult *names = session_get_result(sandbox->control);

    sandbox->routine_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (int row = 0; row < PQntuples(names); row++)
        g_hash_table_add(sandbox->routine_names, g_strdup(PQgetvalue(names, row, 0)));
    return true;
}

bool sandbox_has_routine(const Sandbox *sandbox, const char *name)
{
    return g_hash_table_contains(sandbox->routine_names, name);
}

static bool attach_module(Sandbox *sandbox, GError **error)
{
    sandbox->observer = observer_open(server_get_data_directory(sandbox->options.server), error);
    return sandbox->observer && sandbox_connect_control(sandbox, error) &&
           module_client_install(sandbox->control, sandbox->options.deadline, error);
}

static bool save_image(Sandbox *sandbox, GError **error)
{
    return observer_wait_for_other_exits(sandbox->observer, PQbackendPID(sandbox->control->connection),
                                         sandbox->options.deadline, error) &&
           module_client_save_image(sandbox->control, sandbox->options.deadline, error);
}

static bool test_interception(Sandbox *sandbox, GError **error)
{
    g_autoptr(GBytes) result = module_client_call(sandbox->control, MODULE_COMMAND_TEST_INTERCEPTION, nullptr,
                                                  0, sandbox->options.deadline, error);

    return result != nullptr;
}

/* The invariants must run under the settings that the setup has given the database or a role. */
static bool apply_stored_settings(Sandbox *sandbox, GError **error)
{
    if (!session_run(sandbox->control, "TABLE pg_catalog.pg_db_role_setting", sandbox->options.deadline,
                     error))
        return false;
    if (PQntuples(session_get_result(sandbox->control)) == 0)
        return true;
    g_clear_pointer(&sandbox->control, session_free);
    return sandbox_connect_control(sandbox, error) &&
           module_client_install(sandbox->control, sandbox->options.deadline, error);
}

static bool open_temporary_server(Sandbox *sandbox, GError **error)
{
    ServerOptions server_options = *sandbox->options.server_options;

    server_options.has_module = true;
    /* CREATE DATABASE copies another database. For the statements of programs, the proxy adds those. */
    server_options.defers_databases = !scenario_find_cluster_change(
        sandbox->options.scenario, &(SourceLocation){}, &(const char *){nullptr});
    sandbox->options.server = server_open(&server_options, error);
    if (!sandbox->options.server)
        return false;
    sandbox->database =
        server_create_database(sandbox->options.server, sandbox->options.template_database, error);
    return sandbox->database && attach_module(sandbox, error) && test_interception(sandbox, error) &&
           run_setup(sandbox, error) && apply_stored_settings(sandbox, error) &&
           load_routine_names(sandbox, error) && save_image(sandbox, error);
}

Sandbox *sandbox_open(const SandboxOptions *options, GError **error)
{
    g_autoptr(Sandbox) sandbox = g_new0(Sandbox, 1);

    sandbox->options = *options;
    sandbox->options.server = nullptr;
    if (open_temporary_server(sandbox, error))
        return g_steal_pointer(&sandbox);
    if (sandbox->options.server)
        server_explain_failure(sandbox->options.server, error);
    return nullptr;
}

Sandbox *sandbox_open_on_server(const SandboxOptions *options, Server *server, GError **error)
{
    g_autoptr(Sandbox) sandbox = g_new0(Sandbox, 1);

    sandbox->options = *options;
    sandbox->options.server = server;
    sandbox->options.server_options = nullptr;
    sandbox->database = server_create_database(server, options->template_database, error);
    return sandbox->database && run_setup(sandbox, error) && sandbox_connect_control(sandbox, error)
               ? g_steal_pointer(&sandbox)
               : nullptr;
}

void sandbox_free(Sandbox *sandbox)
{
    g_clear_pointer(&sandbox->control, session_free);
    g_clear_pointer(&sandbox->observer, observer_close);
    if (sandbox->options.server_options)
        g_clear_pointer(&sandbox->options.server, server_close);
    else if (sandbox->database)
        server_drop_database(sandbox->options.server, sandbox->database);
    g_free(sandbox->database);
    g_clear_pointer(&sandbox->variables, g_hash_table_unref);
    g_clear_pointer(&sandbox->routine_names, g_hash_table_unref);
    g_free(sandbox);
}

bool sandbox_clone(Sandbox *sandbox, int count, GPtrArray *clones, GError **error)
{
    g_clear_pointer(&sandbox->control, session_free);
    g_clear_pointer(&sandbox->observer, observer_close);
    for (int i = 0; i < count; i++) {
        g_autoptr(Sandbox) clone = g_new(Sandbox, 1);

        *clone = (Sandbox){.options = sandbox->options,
                           .database = g_strdup(sandbox->database),
                           .variables = g_hash_table_ref(sandbox->variables),
                           .start_time = sandbox->start_time,
                           .expiry_times = sandbox->expiry_times,
                           .routine_names = g_hash_table_ref(sandbox->routine_names)};
        clone->options.server = server_clone(sandbox->options.server, error);
        if (!clone->options.server || !attach_module(clone, error) || !save_image(clone, error))
            return false;
        g_ptr_array_add(clones, g_steal_pointer(&clone));
    }
    return attach_module(sandbox, error) && save_image(sandbox, error);
}

DatabaseDiff *sandbox_restore(Sandbox *sandbox, bool *is_catalog_changed, GError **error)
{
    return observer_wait_for_expected_exits(sandbox->observer, sandbox->options.deadline, error)
               ? module_client_restore_image(sandbox->control, is_catalog_changed, sandbox->options.deadline,
                                             error)
               : nullptr;
}

bool sandbox_change_data(Sandbox *sandbox, const char *sql, GError **error)
{
    if (!session_run(sandbox->control, sql, sandbox->options.deadline, error))
        return false;
    sandbox->expiry_times = (SetupExpiryTimes){};
    set_start_time(sandbox);
    return observer_wait_for_expected_exits(sandbox->observer, sandbox->options.deadline, error) &&
           module_client_save_image(sandbox->control, sandbox->options.deadline, error);
}

bool sandbox_terminate_backend(Sandbox *sandbox, int pid, GError **error)
{
    bool is_terminated =
        query_run(sandbox->control->connection, error, "SELECT pg_catalog.pg_terminate_backend(%d)", pid);

    if (sandbox->observer)
        observer_expect_exit(sandbox->observer, pid);
    return is_terminated;
}

PGconn *sandbox_connect(Sandbox *sandbox, const char *const *settings, bool exposes_socket, GError **error)
{
    static const char *const common_settings[] = {COMMON_SETTINGS};
    g_autoptr(GPtrArray) all_settings = g_ptr_array_new();

    for (guint i = 0; i < G_N_ELEMENTS(common_settings); i++)
        g_ptr_array_add(all_settings, (gpointer)common_settings[i]);
    for (; settings && *settings; settings++)
        g_ptr_array_add(all_settings, (gpointer)*settings);
    if (sandbox->options.isolation) {
        g_ptr_array_add(all_settings, "default_transaction_isolation");
        g_ptr_array_add(all_settings, (gpointer)isolation_get_name(sandbox->options.isolation));
    }
    g_ptr_array_add(all_settings, nullptr);
    /* Only a superuser can switch to any role. The temporary server's Unix socket never has GSS encryption.
     */
    if (sandbox->options.role && server_is_temporary(sandbox->options.server))
        return server_connect_as_admin(sandbox->options.server, sandbox->database,
                                       (const char *const *)all_settings->pdata, error);
    return (exposes_socket ? server_connect_without_gss : server_connect)(
        sandbox->options.server, sandbox->database, (const char *const *)all_settings->pdata, error);
}

char *sandbox_build_role_statement(const Sandbox *sandbox)
{
    if (!sandbox->options.role)
        return nullptr;

    g_autofree char *name = sql_quote_name(sandbox->options.role);

    return g_strconcat(server_is_superuser(sandbox->options.server) ? "SET SESSION AUTHORIZATION "
                                                                    : "SET ROLE ",
                       name, nullptr);
}
