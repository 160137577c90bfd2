#include "command/common/connection_flags.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"

constexpr int DEFAULT_TIMEOUT_SECONDS = 5;

void connection_parameters_clear(ConnectionParameters *parameters)
{
    g_free(parameters->database);
    g_free(parameters->host);
    g_free(parameters->port);
    g_free(parameters->user);
    g_free(parameters->password);
}

/* Checked before connecting, because `metrics` would report a syntax error as a server that is down. */
static bool check_conninfo(const char *database, GError **error)
{
    char *error_message = nullptr;

    if (!database || (!strchr(database, '=') && !strstr(database, "://")))
        return true;
    PQconninfoFree(PQconninfoParse(database, &error_message));
    if (!error_message)
        return true;
    error_set(error, TANGLE_ERROR_INPUT, "write it as \"host=HOST dbname=NAME\" or postgresql://HOST/NAME",
              "-d: %s", error_message);
    PQfreemem(error_message);
    return false;
}

bool connection_flags_parse(const char *name, const GOptionEntry *entries, ConnectionParameters *parameters,
                            GStrv *arguments, GError **error)
{
    g_autofree char *timeout = nullptr;
    g_autoptr(GArray) all_entries = g_array_new(TRUE, FALSE, sizeof(GOptionEntry));
    double seconds = DEFAULT_TIMEOUT_SECONDS;
    const GOptionEntry connection_entries[] = {
        {"dbname", 'd', 0, G_OPTION_ARG_FILENAME, &parameters->database,
         "Database name, connection string or URI", "CONNINFO"},
        {"host", 'h', 0, G_OPTION_ARG_FILENAME, &parameters->host, "Server host or socket directory", "HOST"},
        {"port", 'p', 0, G_OPTION_ARG_FILENAME, &parameters->port, "Server port", "PORT"},
        {"username", 'U', 0, G_OPTION_ARG_FILENAME, &parameters->user, "Role to connect as", "ROLE"},
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout, "Timeout for connecting and for each query (5s)",
         "TIME"},
    };

    g_array_append_vals(all_entries, connection_entries, G_N_ELEMENTS(connection_entries));
    for (; entries->long_name; entries++)
        g_array_append_vals(all_entries, entries, 1);
    if (!command_parse(name, "", (GOptionEntry *)all_entries->data, arguments, error) ||
        !command_parse_seconds("--timeout", timeout, 1, &seconds, error))
        return false;
    parameters->timeout_seconds = (int)seconds;
    if ((*arguments)[1])
        return error_set(error, TANGLE_ERROR_INPUT, "name the database with -d", "%s takes no operands",
                         name);
    return check_conninfo(parameters->database, error);
}

MonitorConnection *connection_flags_connect(ConnectionParameters *parameters, GError **error)
{
    g_autoptr(MonitorConnection) monitor = monitor_connection_new(parameters);

    if (monitor_connection_open(monitor, error))
        return g_steal_pointer(&monitor);
    if (!monitor_connection_needs_password(monitor) || !isatty(STDIN_FILENO))
        return nullptr;
    g_clear_error(error);
    parameters->password = g_strdup(getpass("Password: "));
    return monitor_connection_open(monitor, error) ? g_steal_pointer(&monitor) : nullptr;
}
