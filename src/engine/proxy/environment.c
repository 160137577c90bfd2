#include "engine/proxy/environment.h"

#include "pg/connection/connect.h"

GStrv environment_build(const ServerPool *pool, int port, const char *password)
{
    static const char *const removed_names[] = {
        "PGHOSTADDR",       "PGSERVICE",     "PGREQUIRESSL",  "PGREQUIREAUTH",        "PGCHANNELBINDING",
        "PGSSLNEGOTIATION", "PGSSLROOTCERT", "PGSSLCERTMODE", "PGTARGETSESSIONATTRS", "PGMINPROTOCOLVERSION"};
    const char *database = pool->sandbox ? pool->sandbox->database : pool->database;
    const char *login_role = server_get_login_role(pool->options->server);
    g_autofree char *user = login_role
                                ? g_strdup(login_role)
                                : conninfo_get_value(server_get_conninfo(pool->options->server), "user");
    g_autofree char *escaped_user = g_uri_escape_string(user, nullptr, FALSE);
    g_autofree char *port_text = g_strdup_printf("%d", port);
    g_autofree char *url =
        g_strdup_printf("postgresql://%s:%s@127.0.0.1:%d/%s", escaped_user, password, port, database);
    g_autofree char *jdbc_url = g_strdup_printf("jdbc:postgresql://127.0.0.1:%d/%s?user=%s&password=%s", port,
                                                database, escaped_user, password);
    const char *const variables[][2] = {
        {"PGHOST", "127.0.0.1"},  {"PGPORT", port_text},       {"PGUSER", user},
        {"PGPASSWORD", password}, {"PGDATABASE", database},    {"PGSSLMODE", "disable"},
        {"DATABASE_URL", url},    {"PGGSSENCMODE", "disable"}, {"JDBC_DATABASE_URL", jdbc_url},
    };
    GStrv environment = pg_environment_get_original();

    for (guint i = 0; i < G_N_ELEMENTS(removed_names); i++)
        environment = g_environ_unsetenv(environment, removed_names[i]);
    for (guint i = 0; i < G_N_ELEMENTS(variables); i++)
        environment = g_environ_setenv(environment, variables[i][0], variables[i][1], TRUE);
    return environment;
}
