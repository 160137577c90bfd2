#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "command/check/report/check_entry.h"
#include "command/commands.h"
#include "command/common/scenario_flags.h"
#include "command/fix/fix_report.h"
#include "command/fix/fixed_file.h"
#include "command/stress/stress_run.h"

constexpr int DEFAULT_TIMEOUT_S = 60;
constexpr int DEFAULT_MAX_FIXES = 3;
constexpr int MAX_JOBS = 256;
constexpr gint64 STRESS_DURATION_US = 200 * G_TIME_SPAN_MILLISECOND;
constexpr int COST_PERCENTILE = 99;

typedef struct {
    RunFlags run;
    Format format;
    gboolean prints_diff;
    gboolean has_pauses;
    int max_fixes;
    int job_count;
} FixFlags;

static bool measure_cost(const FixFlags *flags, const char *path, const Fix *fix, GArray *costs)
{
    g_autoptr(Scenario) scenario =
        scenario_load_text(path, fix->scenario_text, &flags->run.scenario, nullptr);

    if (!scenario)
        return false;

    StressOptions options = {
        .sandbox = run_flags_get_search_options(&flags->run, scenario, flags->run.levels[0]).sandbox,
        .duration_us = STRESS_DURATION_US};
    g_autoptr(GError) error = nullptr;
    StressResult *result = stress_run(&options, &error);
    bool is_measured = result && result->round_count > 0;

    if (is_measured) {
        FixCost cost = {(double)result->round_count * G_USEC_PER_SEC / (double)MAX(result->run_time_us, 1),
                        (double)transaction_stats_get_percentile(&result->total, COST_PERCENTILE) /
                            G_TIME_SPAN_MILLISECOND,
                        transaction_stats_get_mean_attempts(&result->total)};

        g_array_append_val(costs, cost);
    }
    g_clear_pointer(&result, stress_result_free);
    return is_measured;
}

/* Returns a FixCost for each fix, or an empty array if there are fewer than two or `stress` cannot run one of
 * them. */
static GArray *measure_costs(const FixFlags *flags, const char *path, const FixReport *report)
{
    GArray *costs = g_array_new(FALSE, FALSE, sizeof(FixCost));
    const GPtrArray *fixes = report->result ? report->result->fixes : nullptr;

    if (!fixes || fixes->len < 2 || scenario_has_programs(report->verdict->scenario))
        return costs;
    for (guint i = 0; i < fixes->len; i++) {
        if (!measure_cost(flags, path, fixes->pdata[i], costs))
            return g_array_set_size(costs, 0);
    }
    return costs;
}

/* The scenario goes to stdout, so the summary goes to stderr unless the actors are programs. */
static bool print_text(const FixFlags *flags, const char *path, const FixReport *report, GError **error)
{
    const Fix *fix =
        report->result && report->result->fixes->len > 0 ? report->result->fixes->pdata[0] : nullptr;
    bool has_file_output = !scenario_has_programs(report->verdict->scenario);
    bool uses_color = command_should_use_color() && isatty(STDERR_FILENO);
    g_autoptr(GString) summary = g_string_new(nullptr);
    g_autoptr(GString) file = g_string_new(nullptr);

    fix_report_append_summary(summary, report, &(TextLayout){uses_color, command_get_terminal_width(), 0});
    if (!has_file_output) {
        command_print(summary);
        return true;
    }
    if ((fix || check_get_result(report->verdict) == RESULT_PASS) &&
        !fixed_file_append(file, path, fix ? fix->scenario_text : nullptr, flags->prints_diff, error))
        return false;
    if (isatty(STDOUT_FILENO) && file->len > 0) {
        g_autofree char *sanitized = text_sanitize(file->str);

        g_string_printf(file, "%s\n", sanitized);
    }
    command_print(file);
    fputs(summary->str, stderr);
    return true;
}

static bool print_report(const FixFlags *flags, const char *path, const FixReport *report, GError **error)
{
    g_autoptr(GString) json = g_string_new(nullptr);

    if (flags->format == FORMAT_TEXT)
        return print_text(flags, path, report, error);
    fix_report_append_json(json, report);
    command_print(json);
    return true;
}

static ExitStatus fix_scenario(const FixFlags *flags, const char *path, const Scenario *scenario,
                               GError **error)
{
    int idle_jobs = flags->job_count - 1;
    SearchOptions options = run_flags_get_search_options(&flags->run, scenario, flags->run.levels[0]);

    options.has_pauses = flags->has_pauses;
    options.idle_jobs = &idle_jobs;
    options.keeps_runner = options.fails_fast = true;

    g_autoptr(Search) search = search_run(&options, error);

    if (!search)
        return EXIT_BAD_INPUT;

    FixReport report = {.verdict = search_get_verdict(search)};
    CheckResult verdict = check_get_result(report.verdict);
    g_autoptr(FixResult) result =
        verdict == RESULT_FAIL
            ? fix_search_run(search, &options, path, &flags->run.scenario, flags->max_fixes, error)
            : nullptr;

    if (verdict == RESULT_FAIL && !result)
        return EXIT_BAD_INPUT;
    report.result = result;

    g_autoptr(GArray) costs = measure_costs(flags, path, &report);

    report.costs = costs;
    if (!print_report(flags, path, &report, error))
        return EXIT_BAD_INPUT;
    if (verdict == RESULT_INCOMPLETE)
        return EXIT_INCOMPLETE;
    return result && result->fixes->len == 0 ? EXIT_FOUND : EXIT_NOTHING_FOUND;
}

static bool check_flags(const FixFlags *flags, const GPtrArray *paths, GError **error)
{
    const char *path = paths->pdata[0];

    if (paths->len > 1 || flags->run.level_count > 1)
        return error_set(error, TANGLE_ERROR_INPUT, "name one scenario, with no --isolation all",
                         "fix changes one scenario at a time");
    if (path && g_file_test(path, G_FILE_TEST_EXISTS) &&
        !g_file_test(path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR))
        return error_set(error, TANGLE_ERROR_INPUT, "write the scenario to a file",
                         "%s: fix reads the scenario several times, and this is not a regular file", path);
    if (flags->run.save_path)
        return error_set(error, TANGLE_ERROR_INPUT, "use pgtangle check --save FILE, and then fix that file",
                         "--save: fix writes no finding");
    if (flags->prints_diff && (flags->format != FORMAT_TEXT || flags->run.scenario.commands))
        return error_set(error, TANGLE_ERROR_INPUT, "omit --diff; the report lists the changed statements",
                         "--diff applies to the text output for a scenario file without --actor");
    if (flags->job_count < 1 || flags->job_count > MAX_JOBS)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it to use every core",
                         "--jobs must be from 1 to %d, and is %d", MAX_JOBS, flags->job_count);
    return flags->max_fixes >= 1 || error_set(error, TANGLE_ERROR_INPUT, "use 1 for only the narrowest fix",
                                              "--max-fixes must be at least 1, and is %d", flags->max_fixes);
}

static void fix_flags_clear(FixFlags *flags)
{
    run_flags_clear(&flags->run);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FixFlags, fix_flags_clear)

ExitStatus fix_main(GStrv *arguments)
{
    g_auto(FixFlags) flags = {.run.timeout_seconds = DEFAULT_TIMEOUT_S,
                              .has_pauses = TRUE,
                              .max_fixes = DEFAULT_MAX_FIXES,
                              .job_count = (int)MIN(g_get_num_processors(), MAX_JOBS)};
    g_autoptr(GPtrArray) paths = nullptr;
    g_autoptr(GError) error = nullptr;
    g_autofree char *format = nullptr;
    const GOptionEntry entries[] = {
        {"diff", 0, 0, G_OPTION_ARG_NONE, &flags.prints_diff, "Print only the change, as a unified diff",
         nullptr},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format, "text or json", "FORMAT"},
        {"max-fixes", 0, 0, G_OPTION_ARG_INT, &flags.max_fixes, "Find and compare up to N fixes (default 3)",
         "N"},
        {"no-pauses", 0, G_OPTION_FLAG_REVERSE, G_OPTION_ARG_NONE, &flags.has_pauses,
         "Treat each statement as one step", nullptr},
        {"jobs", 'j', 0, G_OPTION_ARG_INT, &flags.job_count,
         "Run this many schedules at once (default: one per core)", "N"},
        G_OPTION_ENTRY_NULL,
    };

    if (!run_flags_parse(&flags.run, "fix", "SCENARIO", entries, arguments, &paths, &error) ||
        !command_parse_format(format, FORMAT_TEXT | FORMAT_JSON, &flags.format, &error) ||
        !check_flags(&flags, paths, &error) || !run_flags_read_source(&flags.run, &error))
        return command_fail(error);

    g_autoptr(Scenario) scenario = run_flags_load(&flags.run, paths->pdata[0], &error);
    ExitStatus status = scenario ? fix_scenario(&flags, paths->pdata[0], scenario, &error) : EXIT_BAD_INPUT;

    return error ? command_fail(error) : status;
}
