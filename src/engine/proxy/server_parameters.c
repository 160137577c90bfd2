#include "engine/proxy/server_parameters.h"

#include <string.h>

typedef struct {
    char *name;
    char *value;
    char *reported_value; /* nullptr until the first report */
} Parameter;

struct ServerParameters {
    GArray *entries; /* Parameter */
};

static void clear_parameter(gpointer data)
{
    Parameter *parameter = data;

    g_free(parameter->name);
    g_free(parameter->value);
    g_free(parameter->reported_value);
}

ServerParameters *server_parameters_new(void)
{
    ServerParameters *parameters = g_new(ServerParameters, 1);

    parameters->entries = g_array_new(FALSE, FALSE, sizeof(Parameter));
    g_array_set_clear_func(parameters->entries, clear_parameter);
    return parameters;
}

void server_parameters_free(ServerParameters *parameters)
{
    g_array_unref(parameters->entries);
    g_free(parameters);
}

static Parameter *find_parameter(const ServerParameters *parameters, const char *name)
{
    for (guint i = 0; i < parameters->entries->len; i++) {
        Parameter *parameter = &g_array_index(parameters->entries, Parameter, i);

        if (strcmp(parameter->name, name) == 0)
            return parameter;
    }
    return nullptr;
}

void server_parameters_set(ServerParameters *parameters, const char *name, const char *value)
{
    Parameter *parameter = find_parameter(parameters, name);

    if (parameter) {
        g_free(parameter->value);
        parameter->value = g_strdup(value);
    } else {
        g_array_append_vals(parameters->entries, &(Parameter){g_strdup(name), g_strdup(value), nullptr}, 1);
    }
}

const char *server_parameters_get(const ServerParameters *parameters, const char *name)
{
    const Parameter *parameter = find_parameter(parameters, name);

    return parameter ? parameter->value : "";
}

void server_parameters_report_changes(ServerParameters *parameters, GByteArray *out)
{
    for (guint i = 0; i < parameters->entries->len; i++) {
        Parameter *parameter = &g_array_index(parameters->entries, Parameter, i);

        if (g_strcmp0(parameter->value, parameter->reported_value) == 0)
            continue;
        message_build(out, 'S', "ss", parameter->name, parameter->value);
        g_free(parameter->reported_value);
        parameter->reported_value = g_strdup(parameter->value);
    }
}
