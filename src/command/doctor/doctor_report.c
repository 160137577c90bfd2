#include "command/doctor/doctor_report.h"

#include "base/json.h"
#include "base/text.h"

constexpr int LABEL_COLUMNS = 6;

static void append_result(GString *out, const HealthCheckResult *result, const TextLayout *layout)
{
    static const char *const labels[] = {"ok    ", "note  ", "?     ", "WARN  "};
    static const TextStyle styles[] = {STYLE_GREEN, STYLE_YELLOW, STYLE_YELLOW, STYLE_RED};
    g_autofree char *summary = text_to_single_line(result->summary, 0);

    text_append_styled(out, layout->use_color, styles[result->status], labels[result->status]);
    text_append_styled(out, layout->use_color && result->rationale, STYLE_BOLD, summary);
    g_string_append_c(out, '\n');
    if (result->rationale)
        cycle_text_append_paragraph(out, "", result->rationale,
                                    &(TextLayout){layout->use_color, layout->columns, LABEL_COLUMNS});
    for (guint i = 0; i < result->fix->len; i++) {
        g_string_append_printf(out, "%*s", LABEL_COLUMNS + 2, "");
        text_append_styled(out, layout->use_color, STYLE_GREEN, result->fix->pdata[i]);
        g_string_append_c(out, '\n');
    }
}

void doctor_report_append_text(GString *out, const GPtrArray *results, const TextLayout *layout)
{
    int counts[HEALTH_WARNING + 1] = {0};

    for (guint i = 0; i < results->len; i++) {
        const HealthCheckResult *result = results->pdata[i];

        if (i && (result->rationale || ((HealthCheckResult *)results->pdata[i - 1])->rationale))
            g_string_append_c(out, '\n');
        append_result(out, result, layout);
        counts[result->status]++;
    }
    g_string_append_printf(out, "\n%d warning%s, %d note%s", counts[HEALTH_WARNING],
                           text_get_plural_suffix(counts[HEALTH_WARNING]), counts[HEALTH_NOTE],
                           text_get_plural_suffix(counts[HEALTH_NOTE]));
    if (counts[HEALTH_UNKNOWN])
        g_string_append_printf(out, ", %d not checked", counts[HEALTH_UNKNOWN]);
    g_string_append(out, ". Nothing was changed.\n");
}

void doctor_report_append_json(GString *out, const GPtrArray *results)
{
    g_autoptr(json_object) report = json_object_new_object();
    json_object *checks = json_object_new_array();

    json_set_text(report, "status", health_status_get_name(health_results_get_worst_status(results)));
    json_object_object_add(report, "checks", checks);
    for (guint i = 0; i < results->len; i++) {
        const HealthCheckResult *result = results->pdata[i];
        json_object *check = json_object_new_object();
        json_object *fix = json_object_new_array();

        json_set_text(check, "check", result->check);
        json_set_text(check, "status", health_status_get_name(result->status));
        json_set_text(check, "summary", result->summary);
        json_set_text(check, "value", result->value);
        json_set_text(check, "role", result->role);
        json_set_text(check, "database", result->database);
        json_set_text(check, "why", result->rationale);
        for (guint j = 0; j < result->fix->len; j++)
            json_object_array_add(fix, json_new_text(result->fix->pdata[j]));
        json_object_object_add(check, "fix", fix);
        json_object_array_add(checks, check);
    }
    json_append_line(out, report);
}
