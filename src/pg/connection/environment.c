#include "pg/connection/environment.h"

#include <string.h>

#include "pg/connection/conninfo.h"

/* The variables that select a server or change session settings. */
static const char *const isolated_names[] = {
    "PGHOST",
    "PGHOSTADDR",
    "PGPORT",
    "PGSERVICE",
    "PGDATABASE",
    "PGTARGETSESSIONATTRS",
    "PGLOADBALANCEHOSTS",
    "PGOPTIONS",
    "PGTZ",
    "PGDATESTYLE",
    "PGGEQO",
    "PGAPPNAME",
    "PGCLIENTENCODING",
};

/* Parallel to `isolated_names`; nullptr for a variable that was not set. Read-only once threads exist. */
static char *original_values[G_N_ELEMENTS(isolated_names)];
static bool is_isolated;

void pg_environment_isolate(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(isolated_names); i++) {
        const char *value = g_getenv(isolated_names[i]);

        if (value) {
            g_free(original_values[i]);
            original_values[i] = g_strdup(value);
            g_unsetenv(isolated_names[i]);
        }
    }
    is_isolated = true;
}

bool pg_environment_supports(VariablePolicy policy)
{
    if (policy == VARIABLES_ALL)
        return !is_isolated;
    for (size_t i = 0; i < G_N_ELEMENTS(isolated_names); i++) {
        if (g_getenv(isolated_names[i]))
            return false;
    }
    return true;
}

GStrv pg_environment_get_original(void)
{
    GStrv environment = g_get_environ();

    for (size_t i = 0; i < G_N_ELEMENTS(isolated_names); i++) {
        if (original_values[i])
            environment = g_environ_setenv(environment, isolated_names[i], original_values[i], true);
    }
    return environment;
}

static bool is_set_by_variable(const PQconninfoOption *option)
{
    /* PGREQUIRESSL is a deprecated spelling of PGSSLMODE=require. */
    return (option->envvar && g_getenv(option->envvar)) ||
           (strcmp(option->keyword, "sslmode") == 0 && g_getenv("PGREQUIRESSL"));
}

/* Returns the value that has the same effect as omitting the parameter. */
static const char *get_default_value(const PQconninfoOption *option)
{
    /* libpq reports no default for these, and rejects an empty value. */
    static const char *const implicit_defaults[][2] = {
        {"connect_timeout", "0"},
        {"sslcertmode", "allow"},
        {"min_protocol_version", "3.0"},
        {"max_protocol_version", "3.0"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(implicit_defaults); i++) {
        if (strcmp(option->keyword, implicit_defaults[i][0]) == 0)
            return implicit_defaults[i][1];
    }
    return option->compiled ? option->compiled : "";
}

char *pg_environment_override_variables(const char *conninfo)
{
    PQconninfoOption *options = PQconninfoParse(conninfo, nullptr);

    /* Connecting reports the syntax error. */
    if (!options)
        return g_strdup(conninfo);

    /* An empty value overrides a variable only in a conninfo string; PQconnectdbParams() skips it. */
    GString *result = g_string_new(nullptr);

    for (const PQconninfoOption *option = options; option->keyword; option++) {
        g_assert(!option->val || strcmp(option->keyword, "service") != 0);
        if (option->val || is_set_by_variable(option))
            conninfo_append(result, option->keyword, option->val ? option->val : get_default_value(option));
    }
    PQconninfoFree(options);
    return g_string_free(result, false);
}
