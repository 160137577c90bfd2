#include "command/stress/stress_database.h"

#include "base/resource.h"
#include "engine/sandbox/module_client.h"

/* The columns of tables.sql. */
enum {
    COLUMN_OID,
    COLUMN_NAME,
    COLUMN_IS_TABLE,
    COLUMN_MAY_ADD_TRIGGER,
    COLUMN_HAS_FORCED_ROW_SECURITY
};

typedef struct {
    char *name;
    guint32 oid;
    PGresult *rows;
} TableContents;

struct StressDatabase {
    Sandbox *sandbox;
    bool marks_all_writes;

    /* These are nullptr on a temporary server. */
    char *setup_database;   /* the source of the copies */
    GArray *setup_contents; /* TableContents */
};

static bool run_sql(Sandbox *sandbox, const char *sql, GError **error)
{
    return session_run(sandbox->control, sql, sandbox->options.deadline, error);
}

/* The caller owns the result. */
static PGresult *fetch_rows(Sandbox *sandbox, const char *sql, GError **error)
{
    if (!run_sql(sandbox, sql, error))
        return nullptr;
    return g_ptr_array_steal_index(sandbox->control->results, sandbox->control->results->len - 1);
}

/* The user's event triggers must not fire for pgtangle's own DDL. */
static const char *get_begin_sql(const Sandbox *sandbox)
{
    return server_may_set(sandbox->options.server, "session_replication_role")
               ? "BEGIN; SET LOCAL session_replication_role = replica;"
               : "BEGIN;";
}

/* A command tag does not show whether a routine wrote. Each trigger's condition sets the marker and is never
 * true, so no trigger event is queued and no lock is taken. */
static bool install_write_markers(StressDatabase *database, GError **error)
{
    Sandbox *sandbox = database->sandbox;
    g_autoptr(PGresult) tables = fetch_rows(sandbox, resource_get_text("sql/tables.sql"), error);
    g_autoptr(GString) sql = g_string_new(get_begin_sql(sandbox));

    if (!tables)
        return false;
    database->marks_all_writes = true;
    for (int row = 0; row < PQntuples(tables); row++) {
        if (!query_get_bool(tables, row, COLUMN_IS_TABLE))
            continue;
        if (!query_get_bool(tables, row, COLUMN_MAY_ADD_TRIGGER))
            database->marks_all_writes = false;
        else
            g_string_append_printf(
                sql,
                "CREATE TRIGGER pgtangle_write_marker AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW "
                "WHEN (pg_catalog.set_config('" WRITE_MARKER_SETTING "', 'on', false) IS NULL) "
                "EXECUTE FUNCTION pg_catalog.suppress_redundant_updates_trigger();",
                PQgetvalue(tables, row, COLUMN_NAME));
    }
    if (!session_send(sandbox->control, g_string_append(sql, "COMMIT")->str, error) ||
        !session_wait_for_response(sandbox->control, sandbox->options.deadline, error))
        return false;
    if (PQresultStatus(session_get_result(sandbox->control)) == PGRES_COMMAND_OK)
        return true;
    /* An extension may refuse triggers on its tables. */
    database->marks_all_writes = false;
    return run_sql(sandbox, "ROLLBACK", error);
}

static void clear_table_contents(gpointer data)
{
    TableContents *table = data;

    g_free(table->name);
    PQclear(table->rows);
}

static PGresult *fetch_table_rows(Sandbox *sandbox, const PGresult *tables, int row, GError **error)
{
    const char *name = PQgetvalue(tables, row, COLUMN_NAME);
    g_autofree char *select_sql = g_strconcat("SELECT * FROM ONLY ", name, nullptr);

    if (!query_get_bool(tables, row, COLUMN_HAS_FORCED_ROW_SECURITY))
        return fetch_rows(sandbox, select_sql, error);

    g_autofree char *sql = g_strdup_printf("%s ALTER TABLE %s NO FORCE ROW LEVEL SECURITY; %s",
                                           get_begin_sql(sandbox), name, select_sql);
    g_autoptr(PGresult) rows = fetch_rows(sandbox, sql, error);

    return rows && run_sql(sandbox, "ROLLBACK", error) ? g_steal_pointer(&rows) : nullptr;
}

/* Returns an array of TableContents, which the caller owns. */
static GArray *read_contents(Sandbox *sandbox, GError **error)
{
    g_autoptr(PGresult) tables = fetch_rows(sandbox, resource_get_text("sql/tables.sql"), error);
    g_autoptr(GArray) contents = g_array_new(false, false, sizeof(TableContents));

    if (!tables)
        return nullptr;
    g_array_set_clear_func(contents, clear_table_contents);
    for (int row = 0; row < PQntuples(tables); row++) {
        TableContents table = {.oid = (guint32)query_get_int(tables, row, COLUMN_OID),
                               .rows = fetch_table_rows(sandbox, tables, row, error)};

        if (!table.rows)
            return nullptr;
        table.name = g_strdup(PQgetvalue(tables, row, COLUMN_NAME));
        g_array_append_val(contents, table);
    }
    return g_steal_pointer(&contents);
}

static void add_table_rows(DatabaseDiffBuilder *builder, const TableContents *table, gint8 sign)
{
    int column_count = PQnfields(table->rows);
    g_autofree TableColumn *columns = g_new(TableColumn, column_count + 1);
    g_autofree const char **cells = g_new(const char *, column_count + 1);

    for (int i = 0; i < column_count; i++)
        columns[i] = (TableColumn){PQfname(table->rows, i), PQftype(table->rows, i)};
    database_diff_builder_select_table(builder, table->name, table->oid, columns, column_count);
    for (int row = 0; row < PQntuples(table->rows); row++) {
        for (int i = 0; i < column_count; i++)
            cells[i] = query_get_text(table->rows, row, i);
        database_diff_builder_add_row(builder, sign, cells);
    }
}

static DatabaseDiff *compare_contents(const GArray *before, const GArray *after)
{
    DatabaseDiffBuilder *builder = database_diff_builder_new();

    for (guint i = 0; i < before->len; i++)
        add_table_rows(builder, &g_array_index(before, TableContents, i), ROW_REMOVED);
    for (guint i = 0; i < after->len; i++)
        add_table_rows(builder, &g_array_index(after, TableContents, i), ROW_ADDED);
    return database_diff_builder_finish(builder);
}

StressDatabase *stress_database_open(const SandboxOptions *options, Server *server, GError **error)
{
    g_autoptr(StressDatabase) database = g_new0(StressDatabase, 1);
    Sandbox *sandbox = server ? sandbox_open_on_server(options, server, error) : sandbox_open(options, error);

    database->sandbox = sandbox;
    if (!sandbox || !install_write_markers(database, error))
        return nullptr;
    if (!server)
        return module_client_save_image(sandbox->control, options->deadline, error)
                   ? g_steal_pointer(&database)
                   : nullptr;
    database->setup_database = g_strdup(sandbox->database);
    database->setup_contents = read_contents(sandbox, error);
    return database->setup_contents ? g_steal_pointer(&database) : nullptr;
}

/* Makes the setup's database the sandbox's current one again, without a control connection. */
static void drop_copy(StressDatabase *database)
{
    Sandbox *sandbox = database->sandbox;

    g_clear_pointer(&sandbox->control, session_free);
    if (strcmp(sandbox->database, database->setup_database) != 0)
        server_drop_database(sandbox->options.server, sandbox->database);
    g_free(sandbox->database);
    sandbox->database = g_strdup(database->setup_database);
}

void stress_database_free(StressDatabase *database)
{
    if (database->setup_database)
        drop_copy(database);
    g_clear_pointer(&database->sandbox, sandbox_free);
    g_clear_pointer(&database->setup_contents, g_array_unref);
    g_free(database->setup_database);
    g_free(database);
}

Sandbox *stress_database_get_sandbox(const StressDatabase *database)
{
    return database->sandbox;
}

bool stress_database_is_copied(const StressDatabase *database)
{
    return database->setup_database != nullptr;
}

bool stress_database_marks_all_writes(const StressDatabase *database)
{
    return database->marks_all_writes;
}

static bool create_copy(StressDatabase *database, GError **error)
{
    Sandbox *sandbox = database->sandbox;

    drop_copy(database);

    char *name = server_create_database(sandbox->options.server, database->setup_database, error);

    if (!name)
        return false;
    g_free(sandbox->database);
    sandbox->database = name;
    return sandbox_connect_control(sandbox, error);
}

bool stress_database_start_run(StressDatabase *database, int sequence_offset, GError **error)
{
    if (stress_database_is_copied(database) && !create_copy(database, error))
        return false;
    if (sequence_offset == 0)
        return true;

    g_autofree char *sql = g_strdup_printf("PREPARE pgtangle_shift(int) AS %s;"
                                           "EXECUTE pgtangle_shift(%d); DEALLOCATE pgtangle_shift",
                                           resource_get_text("sql/shift_sequences.sql"), sequence_offset);

    return run_sql(database->sandbox, sql, error);
}

DatabaseDiff *stress_database_finish_run(StressDatabase *database, GError **error)
{
    if (!stress_database_is_copied(database))
        return sandbox_restore(database->sandbox, nullptr, error);

    g_autoptr(GArray) contents = read_contents(database->sandbox, error);

    drop_copy(database);
    return contents ? compare_contents(database->setup_contents, contents) : nullptr;
}
