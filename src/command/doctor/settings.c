#include "command/doctor/settings.h"

#include <string.h>

#include "base/duration.h"
#include "base/resource.h"
#include "sql/quote.h"

/* The results of data/live/settings.sql. */
enum {
    RESULT_SERVER,
    RESULT_OVERRIDES,
    RESULT_DATABASES_WITHOUT_OVERRIDE,
    RESULT_APPLICATION_ROLES,
    RESULT_DEADLOCKS
};

static const char FILE_VALUES_QUERY[] =
    "SELECT name, coalesce((SELECT setting FROM pg_file_settings AS f"
    "                       WHERE lower(f.name) = s.name AND applied ORDER BY seqno DESC LIMIT 1), boot_val)"
    " FROM pg_settings AS s WHERE source IN ('global', 'database', 'user', 'database user', 'client')";

/* pg_settings shows only this session's value. If that is an override, the server-wide value is read from
 * pg_file_settings, which by default only superusers may read. */
static void read_hidden_values(Settings *settings, MonitorConnection *connection)
{
    GPtrArray *results = monitor_connection_query(connection, FILE_VALUES_QUERY, nullptr);

    if (!results)
        return;
    for (int row = 0; row < PQntuples(results->pdata[0]); row++) {
        for (guint i = 0; i < settings->entries->len; i++) {
            Setting *setting = &g_array_index(settings->entries, Setting, i);

            if (!setting->value && strcmp(setting->name, query_get_text(results->pdata[0], row, 0)) == 0)
                setting->value = query_get_text(results->pdata[0], row, 1);
        }
    }
    g_ptr_array_extend_and_steal(settings->results, results);
}

Settings *settings_read(MonitorConnection *connection, GError **error)
{
    GPtrArray *results = monitor_connection_query(connection, resource_get_text("live/settings.sql"), error);

    if (!results)
        return nullptr;

    Settings *settings = g_new0(Settings, 1);
    const PGresult *server = results->pdata[RESULT_SERVER];
    const PGresult *overrides = results->pdata[RESULT_OVERRIDES];
    bool has_hidden_value = false;

    settings->entries = g_array_new(FALSE, FALSE, sizeof(Setting));
    settings->databases_without_override = results->pdata[RESULT_DATABASES_WITHOUT_OVERRIDE];
    settings->application_roles = results->pdata[RESULT_APPLICATION_ROLES];
    settings->deadlocks = results->pdata[RESULT_DEADLOCKS];
    settings->results = results;
    for (int row = 0; row < PQntuples(server); row++) {
        Setting setting = {query_get_text(server, row, 0), query_get_text(server, row, 1),
                           .is_from_command_line = query_get_bool(server, row, 2)};

        has_hidden_value |= !setting.value;
        g_array_append_val(settings->entries, setting);
    }
    for (int row = 0; row < PQntuples(overrides); row++) {
        Setting setting = {query_get_text(overrides, row, 0), query_get_text(overrides, row, 1),
                           query_get_text(overrides, row, 2), query_get_text(overrides, row, 3),
                           .is_override = true};

        g_array_append_val(settings->entries, setting);
    }
    if (has_hidden_value)
        read_hidden_values(settings, connection);
    return settings;
}

void settings_free(Settings *settings)
{
    g_array_unref(settings->entries);
    g_ptr_array_unref(settings->results);
    g_free(settings);
}

const Setting *settings_find_effective(const Settings *settings, const char *name, const Setting *scope)
{
    const Setting *effective = nullptr;
    int best_rank = -1;

    for (guint i = 0; i < settings->entries->len; i++) {
        const Setting *setting = &g_array_index(settings->entries, Setting, i);
        int rank = setting->is_override + (setting->database != nullptr) + 2 * (setting->role != nullptr);

        if (rank > best_rank && strcmp(setting->name, name) == 0 &&
            (!setting->role || g_strcmp0(setting->role, scope->role) == 0) &&
            (!setting->database || g_strcmp0(setting->database, scope->database) == 0)) {
            effective = setting;
            best_rank = rank;
        }
    }
    return effective;
}

const char *settings_get_effective_value(const Settings *settings, const char *name, const Setting *scope)
{
    const Setting *setting = settings_find_effective(settings, name, scope);

    return setting ? setting->value : nullptr;
}

bool settings_is_application_role(const Settings *settings, const char *role)
{
    for (int row = 0; row < PQntuples(settings->application_roles); row++) {
        if (strcmp(query_get_text(settings->application_roles, row, 0), role) == 0)
            return true;
    }
    return false;
}

/* Overrides and configuration files keep a value as it was written. The server reads an integer in C
 * notation, so that 010 is 8, and rounds the result to whole milliseconds, so that 100us disables a timeout.
 */
double setting_parse_seconds(const char *value)
{
    if (!value)
        return -1;

    char *unit;
    gint64 integer = g_ascii_strtoll(value, &unit, 0);
    bool is_integer = unit != value && (!*unit || !strchr(".eE", *unit));
    g_autofree char *decimal =
        is_integer ? g_strdup_printf("%" G_GINT64_FORMAT "%s", integer, unit) : g_strdup(value);
    double seconds = duration_parse(decimal, 1e-3);

    if (seconds < 0)
        return -1;
    /* The server rounds a tie to even, which matters only between 0 and 1 ms. */
    return seconds <= 0.5e-3 ? 0 : (double)(gint64)(seconds * 1000 + 0.5) / 1000;
}

/* The server accepts any unique prefix of on, true and yes. */
bool setting_is_on(const char *value)
{
    return value && (g_ascii_strcasecmp(value, "on") == 0 || (*value && strchr("1tTyY", *value)));
}

char *setting_build_statement(const Setting *setting, const char *value)
{
    g_autofree char *role = setting->role ? sql_quote_name(setting->role) : nullptr;
    g_autofree char *database = setting->database ? sql_quote_name(setting->database) : nullptr;
    g_autofree char *literal = sql_quote_literal(value);
    GString *sql = g_string_new("ALTER ");

    if (role)
        g_string_append_printf(sql, "ROLE %s%s", role, database ? " IN " : "");
    if (database)
        g_string_append_printf(sql, "DATABASE %s", database);
    if (!role && !database)
        g_string_append(sql, setting->is_override ? "ROLE ALL" : "SYSTEM");
    g_string_append_printf(sql, " SET %s = %s;", setting->name, literal);
    return g_string_free(sql, FALSE);
}
