/* Usage: image_driver [NAME VALUE]...
 *
 * Starts a temporary server with the module and the given settings.
 * Then runs one command for each line of standard input: "save", "restore" or "clone". Each
 * response, and one for the start, is a line of JSON. */
#include <json-c/json.h>
#include <stdio.h>

#include "engine/sandbox/module_client.h"
#include "pg/connection/environment.h"
#include "pg/server/server.h"

constexpr gint64 COMMAND_TIMEOUT_US = 300 * G_TIME_SPAN_SECOND;

typedef struct {
    GPtrArray *servers; /* the commands use the last one */
    char *database;
    Session *control; /* the connection that calls the module */
} Driver;

static gint64 make_deadline(void)
{
    return g_get_monotonic_time() + COMMAND_TIMEOUT_US;
}

static Server *get_server(const Driver *driver)
{
    return driver->servers->pdata[driver->servers->len - 1];
}

static bool open_control(Driver *driver, json_object *response, GError **error)
{
    Server *server = get_server(driver);
    PGconn *connection = server_connect(server, driver->database, nullptr, error);

    if (!connection)
        return false;
    driver->control = session_new(connection);
    json_object_object_add(response, "conninfo", json_object_new_string(server_get_conninfo(server)));
    json_object_object_add(response, "database", json_object_new_string(driver->database));
    json_object_object_add(response, "data_directory",
                           json_object_new_string(server_get_data_directory(server)));
    return module_client_install(driver->control, make_deadline(), error);
}

static json_object *describe_table(const TableDiff *table)
{
    json_object *rows = json_object_new_array();

    for (guint row = 0; row < table->row_count; row++) {
        json_object *pair = json_object_new_array();
        json_object *cells = json_object_new_object();

        for (guint column = 0; column < table->column_count; column++) {
            const char *cell = table_diff_get_cell(table, row, column);

            if (cell)
                json_object_object_add(cells, table->columns[column].name, json_object_new_string(cell));
        }
        json_object_array_add(pair, json_object_new_int(table->signs[row]));
        json_object_array_add(pair, cells);
        json_object_array_add(rows, pair);
    }
    return rows;
}

static bool restore_image(Driver *driver, json_object *response, GError **error)
{
    gint64 start_time = g_get_monotonic_time();
    bool is_catalog_changed;
    g_autoptr(DatabaseDiff) diff =
        module_client_restore_image(driver->control, &is_catalog_changed, make_deadline(), error);

    if (!diff)
        return false;
    json_object_object_add(response, "duration_us",
                           json_object_new_int64(g_get_monotonic_time() - start_time));
    json_object_object_add(response, "is_catalog_changed", json_object_new_boolean(is_catalog_changed));
    json_object_object_add(response, "hash", json_object_new_uint64(database_diff_hash(diff)));

    json_object *tables = json_object_new_object();
    json_object_object_add(response, "tables", tables);
    for (guint i = 0; i < diff->tables->len; i++) {
        const TableDiff *table = diff->tables->pdata[i];

        json_object_object_add(tables, table->name, describe_table(table));
    }
    return true;
}

static bool run_command(Driver *driver, const char *command, json_object *response, GError **error)
{
    if (g_str_equal(command, "save"))
        return module_client_save_image(driver->control, make_deadline(), error);
    if (g_str_equal(command, "restore"))
        return restore_image(driver, response, error);

    g_assert(g_str_equal(command, "clone"));
    g_clear_pointer(&driver->control, session_free);

    Server *clone = server_clone(get_server(driver), error);
    if (!clone)
        return false;
    g_ptr_array_add(driver->servers, clone);
    return open_control(driver, response, error);
}

static bool start_server(Driver *driver, const char *const *settings, json_object *response, GError **error)
{
    ServerOptions options = {
        .bindir = (char *)g_getenv("PGTANGLE_TEST_BINDIR"), .has_module = true, .settings = settings};

    Server *server = server_open(&options, error);
    if (!server)
        return false;
    g_ptr_array_add(driver->servers, server);
    driver->database = server_create_database(server, nullptr, error);
    return driver->database && open_control(driver, response, error);
}

/* Frees `response` and clears *error. */
static void print_response(json_object *response, GError **error)
{
    if (*error)
        json_object_object_add(response, "error", json_object_new_string((*error)->message));
    puts(json_object_to_json_string_ext(response, JSON_C_TO_STRING_PLAIN));
    fflush(stdout);
    json_object_put(response);
    g_clear_error(error);
}

int main(int, char **argv)
{
    Driver driver = {.servers = g_ptr_array_new_with_free_func((GDestroyNotify)server_close)};
    json_object *response = json_object_new_object();
    GError *error = nullptr;
    char line[32];

    pg_environment_isolate();

    bool is_started = start_server(&driver, (const char *const *)argv + 1, response, &error);
    print_response(response, &error);
    while (is_started && fgets(line, sizeof line, stdin)) {
        response = json_object_new_object();
        run_command(&driver, g_strchomp(line), response, &error);
        print_response(response, &error);
    }
    g_clear_pointer(&driver.control, session_free);
    g_ptr_array_unref(driver.servers);
    g_free(driver.database);
    return 0;
}
