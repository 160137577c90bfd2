#include "base/error.h"
#include "command/check/output.h"
#include "command/commands.h"

constexpr int DEFAULT_TIMEOUT_S = 60;

static bool check_usage(const RunFlags *flags, const GPtrArray *paths, const char *schedule, GError **error)
{
    if (paths->len > 1 || flags->level_count > 1)
        return error_set(error, TANGLE_ERROR_INPUT, "\"pgtangle check\" takes several",
                         "replay takes one scenario, at one level");
    return schedule || error_set(error, TANGLE_ERROR_INPUT, "\"pgtangle check\" prints one with each finding",
                                 "replay needs a --schedule");
}

ExitStatus replay_main(GStrv *arguments)
{
    g_auto(RunFlags) flags = {.timeout_seconds = DEFAULT_TIMEOUT_S};
    g_auto(Schedule) schedule = {};
    g_autoptr(Scenario) scenario = nullptr;
    g_autoptr(GPtrArray) paths = nullptr;
    g_autoptr(GError) error = nullptr;
    g_auto(OutputFlags) output = {};
    g_autofree char *schedule_argument = nullptr;
    CheckBatch batch = {.flags = &flags, .search.schedule = &schedule, .max_threads = 1};
    const GOptionEntry entries[] = {
        {"schedule", 0, 0, G_OPTION_ARG_FILENAME, &schedule_argument, "The schedule to run", "S"},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &output.format, "text, json or html", "FORMAT"},
        EXPORT_OPTION(output),
        G_OPTION_ENTRY_NULL,
    };

    if (!run_flags_parse(&flags, "replay", "SCENARIO", entries, arguments, &paths, &error) ||
        !check_usage(&flags, paths, schedule_argument, &error))
        return command_fail(error);
    scenario = run_flags_load(&flags, paths->pdata[0], &error);
    if (!scenario || !schedule_parse(schedule_argument, scenario, &schedule, &error))
        return command_fail(error);
    return check_output_run(&batch, paths, &output, FORMAT_TEXT | FORMAT_JSON | FORMAT_HTML);
}
