#include "command/commands.h"
#include "command/common/connection_flags.h"
#include "command/doctor/doctor_report.h"
#include "command/doctor/health_check_activity.h"
#include "command/doctor/health_check_settings.h"

constexpr int DEFAULT_AGE_THRESHOLD_SECONDS = 300;

static GPtrArray *run_health_checks(ConnectionParameters *connection_parameters, double age_threshold_seconds,
                                    bool show_values, GError **error)
{
    g_autoptr(MonitorConnection) connection = connection_flags_connect(connection_parameters, error);
    g_autoptr(Settings) settings = connection ? settings_read(connection, error) : nullptr;
    g_autoptr(LockAnalysis) analysis = settings ? lock_analysis_run(connection, show_values, error) : nullptr;

    if (!analysis)
        return nullptr;

    GPtrArray *results = health_results_new();

    health_check_settings(results, settings);
    health_check_deadlocks(results, settings);
    health_check_transactions(results, analysis, age_threshold_seconds);
    return results;
}

ExitStatus doctor_main(GStrv *arguments)
{
    g_auto(ConnectionParameters) connection_parameters = {0};
    g_autoptr(GError) error = nullptr;
    g_autofree char *format_name = nullptr;
    g_autofree char *age_threshold_text = nullptr;
    double age_threshold_seconds = DEFAULT_AGE_THRESHOLD_SECONDS;
    gboolean show_values = FALSE;
    Format format;
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format_name, "text or json", "FORMAT"},
        {"old", 0, 0, G_OPTION_ARG_FILENAME, &age_threshold_text,
         "Report transactions older than this (5min), or idle for a fifth of it", "TIME"},
        {"values", 0, 0, G_OPTION_ARG_NONE, &show_values, "Show the values in statements, except passwords",
         nullptr},
        G_OPTION_ENTRY_NULL,
    };

    if (!connection_flags_parse("doctor", entries, &connection_parameters, arguments, &error) ||
        !command_parse_format(format_name, FORMAT_TEXT | FORMAT_JSON, &format, &error) ||
        !command_parse_seconds("--old", age_threshold_text, 0, &age_threshold_seconds, &error))
        return command_fail(error);

    g_autoptr(GPtrArray) results =
        run_health_checks(&connection_parameters, age_threshold_seconds, show_values, &error);
    g_autoptr(GString) out = g_string_new(nullptr);

    if (!results)
        return command_fail(error);
    if (format == FORMAT_JSON)
        doctor_report_append_json(out, results);
    else
        doctor_report_append_text(out, results,
                                  &(TextLayout){command_should_use_color(), command_get_terminal_width(), 0});
    command_print(out);

    HealthStatus worst_status = health_results_get_worst_status(results);

    return worst_status == HEALTH_WARNING   ? EXIT_FOUND
           : worst_status == HEALTH_UNKNOWN ? EXIT_INCOMPLETE
                                            : EXIT_NOTHING_FOUND;
}
