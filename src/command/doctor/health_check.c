#include "command/doctor/health_check.h"

#include "base/template.h"

static void result_free(gpointer data)
{
    HealthCheckResult *result = data;

    g_free(result->summary);
    g_free(result->value);
    g_free(result->role);
    g_free(result->database);
    g_free(result->rationale);
    g_ptr_array_unref(result->fix);
    g_free(result);
}

GPtrArray *health_results_new(void)
{
    return g_ptr_array_new_with_free_func(result_free);
}

HealthCheckResult *health_results_add(GPtrArray *results, const char *check, HealthStatus status,
                                      const char *rationale_name, const char *const *values)
{
    HealthCheckResult *result = g_new0(HealthCheckResult, 1);

    result->check = check;
    result->status = status;
    result->fix = g_ptr_array_new_with_free_func(g_free);
    if (rationale_name) {
        g_autofree char *text = template_get_part("live/doctor.txt", rationale_name);

        result->rationale = template_fill(g_strdelimit(text, "\n", ' '), values);
    }
    g_ptr_array_add(results, result);
    return result;
}

HealthStatus health_results_get_worst_status(const GPtrArray *results)
{
    HealthStatus worst = HEALTH_OK;

    for (guint i = 0; i < results->len; i++)
        worst = MAX(worst, ((HealthCheckResult *)results->pdata[i])->status);
    return worst;
}

const char *health_status_get_name(HealthStatus status)
{
    return (const char *const[]){"ok", "note", "unknown", "warning"}[status];
}
