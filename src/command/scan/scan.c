#include <unistd.h>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "command/commands.h"
#include "command/common/progress.h"
#include "command/common/scenario_flags.h"
#include "command/scan/baseline.h"
#include "command/scan/pairing.h"
#include "command/scan/report/scan_report.h"
#include "command/scan/saved_findings.h"

/* The default timeouts: SUITE_TIMEOUT_S for the suite's first run, and for the whole scan a multiple of that
 * run's duration.
 */
constexpr double SUITE_TIMEOUT_S = 2 * 3600;
constexpr double TIMEOUT_PER_SUITE_DURATION = 10;
constexpr double MIN_DEFAULT_TIMEOUT_S = 600;

constexpr double MIN_TIMEOUT_S = 0.001;
constexpr int DEFAULT_MAX_RUNS = 2000;
constexpr int FIRST_ROUND_RUNS = 32;

/* The syntax is common to PCRE, Python, JavaScript and Ruby. */
#define DEFAULT_TEST_FILES                                                                                   \
    "(^|/)(tests?|specs?|__tests__|e2e|fixtures|factories|migrations|migrate|seeds|seeders)/"                \
    "|(^|/)(tests?_[^/]*|tests?|conftest|factories)\\.\\w+$|[._-](test|spec)s?\\.\\w+$"

typedef struct {
    char *format;
    char *baseline;
    char *save_directory;
    char *timeout;
    char *shard;
    char *test_files;
    GStrv allowed_destinations;
    ServerOptions server;
    ScenarioFlags scenario;
    gboolean updates_baseline;
    bool has_max_runs;
    int first_round_runs;
    int max_runs;        /* G_MININT until the flags are parsed */
    int max_preemptions; /* G_MININT for no limit */
    int job_count;
} ScanFlags;

static void scan_flags_clear(ScanFlags *flags)
{
    g_free(flags->format);
    g_free(flags->baseline);
    g_free(flags->save_directory);
    g_free(flags->timeout);
    g_free(flags->shard);
    g_free(flags->test_files);
    g_strfreev(flags->allowed_destinations);
    g_free(flags->server.bindir);
    scenario_flags_clear(&flags->scenario);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScanFlags, scan_flags_clear)

static bool parse_flags(ScanFlags *flags, GStrv *arguments, GError **error)
{
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &flags->format, "text, json, junit, html or sarif", "FORMAT"},
        {"baseline", 0, 0, G_OPTION_ARG_FILENAME, &flags->baseline, "Accept the findings that FILE lists",
         "FILE"},
        {"update-baseline", 0, 0, G_OPTION_ARG_NONE, &flags->updates_baseline,
         "Write this scan's findings to the --baseline file", nullptr},
        {"save-directory", 0, 0, G_OPTION_ARG_FILENAME, &flags->save_directory,
         "Write each finding there as a scenario in SQL", "DIR"},
        MIGRATION_AND_FAULT_ENTRIES(&flags->scenario),
        {"test-files", 0, 0, G_OPTION_ARG_FILENAME, &flags->test_files,
         "Treat the paths that match as tests too", "REGEX"},
        {"allow-connect", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->allowed_destinations,
         "Let the suite also connect there", "HOST:PORT"},
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &flags->timeout,
         "Time limit (default: 10 times the suite's time, at least 10min)", "SECONDS"},
        {"max-runs", 0, 0, G_OPTION_ARG_INT, &flags->max_runs,
         "Stop the search of a pair after N runs (default: 2000)", "N"},
        {"first-round-runs", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_INT, &flags->first_round_runs, nullptr,
         nullptr},
        {"max-preemptions", 0, 0, G_OPTION_ARG_INT, &flags->max_preemptions,
         "Search only schedules with at most N preemptions", "N"},
        {"jobs", 'j', 0, G_OPTION_ARG_INT, &flags->job_count,
         "Run this many schedules of recorded SQL at once (default: one per core)", "N"},
        {"shard", 0, 0, G_OPTION_ARG_FILENAME, &flags->shard, "Search only the Ith of N parts of the pairs",
         "I/N"},
        {"pg-bindir", 0, 0, G_OPTION_ARG_FILENAME, &flags->server.bindir,
         "Directory of the PostgreSQL programs (default: the newest)", "DIR"},
        G_OPTION_ENTRY_NULL,
    };

    if (!command_parse("scan", "-- COMMAND...", entries, arguments, error))
        return false;
    flags->has_max_runs = flags->max_runs != G_MININT;
    flags->max_runs = flags->has_max_runs ? flags->max_runs : DEFAULT_MAX_RUNS;
    if (flags->max_runs < 1 || flags->job_count < 1)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it for the default",
                         "%s must be at least 1, and is %d", flags->max_runs < 1 ? "--max-runs" : "--jobs",
                         MIN(flags->max_runs, flags->job_count));
    if (flags->max_preemptions < 0 && flags->max_preemptions != G_MININT)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it for no limit",
                         "--max-preemptions %d must not be negative", flags->max_preemptions);
    if (flags->updates_baseline && (!flags->baseline || flags->shard))
        return error_set(error, TANGLE_ERROR_INPUT, "give --baseline FILE, and no --shard",
                         "--update-baseline writes the findings of a whole scan to the --baseline file");

    /* Rejects an invalid migration or fault before the suite runs. */
    ScenarioFlags scenario_flags = flags->scenario;

    scenario_flags.commands = (char *[]){"a", "b", nullptr};

    g_autoptr(Scenario) scenario = scenario_load(nullptr, &scenario_flags, error);

    return scenario && server_check_options(&flags->server, error) &&
           (!flags->updates_baseline || output_file_check_writable(flags->baseline, error));
}

/* Returns the shell command for `arguments`, which the caller owns. A single one may be a whole command line.
 */
static char *join_command(char **arguments, GError **error)
{
    arguments += g_strcmp0(*arguments, "--") == 0;
    if (!*arguments || !**arguments) {
        error_set(error, TANGLE_ERROR_INPUT, "give it after --, as in \"pgtangle scan -- pytest\"",
                  "the command that runs the test suite is missing");
        return nullptr;
    }
    if (!arguments[1])
        return g_strdup(*arguments);

    GString *command = g_string_new(nullptr);

    for (; *arguments; arguments++) {
        g_autofree char *argument = text_quote_for_shell(*arguments);

        g_string_append_printf(command, "%s%s", command->len > 0 ? " " : "", argument);
    }
    return g_string_free(command, FALSE);
}

static GRegex *compile_test_files(const char *flag, GError **error)
{
    g_autofree char *pattern = g_strconcat(DEFAULT_TEST_FILES, flag ? "|" : "", flag, nullptr);
    g_autoptr(GRegex) flag_regex = g_regex_new(flag ? flag : "^", G_REGEX_RAW, 0, nullptr);
    GRegex *regex =
        flag_regex && g_strcmp0(flag, "") != 0 ? g_regex_new(pattern, G_REGEX_RAW, 0, nullptr) : nullptr;

    if (!regex)
        error_set(error, TANGLE_ERROR_INPUT,
                  "it is matched against relative paths, as in --test-files '^checks/'",
                  "--test-files: \"%s\" is not a regular expression", flag);
    return regex;
}

static bool read_baseline(const ScanFlags *flags, ScanResult *result, GError **error)
{
    result->baseline =
        flags->baseline ? baseline_read(flags->baseline, flags->updates_baseline, error) : nullptr;
    return !flags->baseline || result->baseline;
}

static void add_inventory_notes(ScanResult *result)
{
    const Inventory *inventory = result->inventory;
    g_autoptr(GString) names = g_string_new(nullptr);

    if (inventory->exit_status != 0)
        scan_result_add_note(result, "failing_tests", "the suite exited with status %d%s",
                             inventory->exit_status, inventory->output);
    if (!inventory->has_calls)
        scan_result_add_note(
            result, "recorded_only",
            "no call of Python, Node.js or Ruby code was seen, so each transaction was searched as "
            "recorded SQL. That can prove a deadlock, but not a race; it leaves out the races between "
            "statements outside a transaction");
    for (guint i = 0; i < inventory->reset_functions->len; i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "",
                               (const char *)inventory->reset_functions->pdata[i]);
    if (names->len > 0)
        scan_result_add_note(
            result, "cleanup_calls",
            "calls with DDL, TRUNCATE or a DELETE of all rows count as setup, and were not searched: %s",
            names->str);
}

static gint64 set_timeout(gint64 start_time, double timeout_s)
{
    deadline_set_timeout_flag(timeout_s);
    return start_time + (gint64)(timeout_s * G_USEC_PER_SEC);
}

static bool run_scan(const ScanFlags *flags, PairingOptions *options, ScanResult *result, GError **error)
{
    g_autoptr(GError) suite_error = nullptr;
    gint64 start_time = g_get_monotonic_time();
    double timeout_s = SUITE_TIMEOUT_S;

    if (!command_parse_seconds("--timeout", flags->timeout, MIN_TIMEOUT_S, &timeout_s, error))
        return false;
    result->inventory = inventory_record(&options->suite, runner_options_have_migration(&options->runner),
                                         set_timeout(start_time, timeout_s), &suite_error);
    if (g_error_matches(suite_error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT)) {
        result->interruption =
            g_strdup_printf("timed out after %g s (--timeout), in the first run of the suite", timeout_s);
    } else if (suite_error) {
        g_propagate_error(error, g_steal_pointer(&suite_error));
        return false;
    } else {
        double suite_duration_s = (double)(g_get_monotonic_time() - start_time) / G_USEC_PER_SEC;

        if (!flags->timeout)
            timeout_s = MAX(MIN_DEFAULT_TIMEOUT_S, (int)(TIMEOUT_PER_SUITE_DURATION * suite_duration_s));
        options->runner.search.sandbox.deadline = set_timeout(start_time, timeout_s);
        add_inventory_notes(result);
        if (options->runner.search.limits_preemptions)
            scan_result_add_note(
                result, "preemptions",
                "only schedules with at most %d preemption%s were searched (--max-preemptions)",
                flags->max_preemptions, text_get_plural_suffix(flags->max_preemptions));
        if (!pairing_search_operations(options, result, error))
            return false;
    }
    if (result->pair_count == 0 && scan_result_is_complete(result) && !flags->shard)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "do the tests insert the rows that the application changes?",
                         "nothing was tested: none of the suite's %d operations writes or locks a row",
                         result->operation_count);
    scan_result_merge_findings(result);
    if (flags->save_directory)
        saved_findings_write(flags->save_directory, &flags->server, result);
    if (flags->baseline && !flags->updates_baseline && !flags->shard)
        baseline_report_unused_ids(result);
    result->duration_us = g_get_monotonic_time() - start_time;
    return !flags->updates_baseline || baseline_update(flags->baseline, result, error);
}

static ExitStatus print_result(const ScanResult *result, Format format)
{
    static const ExitStatus statuses[] = {[RESULT_PASS] = EXIT_NOTHING_FOUND,
                                          [RESULT_FAIL] = EXIT_FOUND,
                                          [RESULT_INCOMPLETE] = EXIT_INCOMPLETE};
    g_autoptr(GString) text = g_string_new(nullptr);

    if (format == FORMAT_JSON)
        scan_json_append(text, result);
    else if (format == FORMAT_SARIF)
        scan_sarif_append(text, result);
    else if (format == FORMAT_JUNIT)
        scan_junit_append(text, result);
    else if (format == FORMAT_HTML)
        scan_html_append(text, result);
    else
        scan_text_append(text, result,
                         &(TextLayout){command_should_use_color(), command_get_terminal_width(), 0},
                         isatty(STDOUT_FILENO));
    command_print(text);
    return statuses[scan_result_get_verdict(result)];
}

ExitStatus scan_main(GStrv *arguments)
{
    g_auto(ScanFlags) flags = {.first_round_runs = FIRST_ROUND_RUNS,
                               .max_runs = G_MININT,
                               .max_preemptions = G_MININT,
                               .job_count = (int)g_get_num_processors()};
    g_autoptr(GError) error = nullptr;
    g_autofree char *command =
        parse_flags(&flags, arguments, &error) ? join_command(*arguments + 1, &error) : nullptr;
    g_autoptr(GRegex) test_files = command ? compile_test_files(flags.test_files, &error) : nullptr;
    g_auto(ScanResult) result = {};
    int idle_job_count = flags.job_count - 1;
    Format format = FORMAT_TEXT;
    PairingOptions options = {
        .suite = {command, &flags.server, (const char *const *)flags.allowed_destinations, test_files},
        .runner = {{.sandbox.server_options = &flags.server,
                    .has_pauses = true,
                    .fails_fast = !flags.baseline,
                    .limits_preemptions = flags.max_preemptions != G_MININT,
                    .max_preemptions = flags.max_preemptions,
                    .max_runs = flags.max_runs,
                    .idle_jobs = &idle_job_count},
                   flags.scenario,
                   flags.allowed_destinations},
        .first_round_runs = flags.first_round_runs,
        .runs_later_rounds_after_finding = flags.has_max_runs || flags.updates_baseline,
        .finds_all = flags.updates_baseline};

    scan_result_init(&result);
    if (!test_files ||
        !command_parse_shard(flags.shard, &options.shard_index, &options.shard_count, &error) ||
        !command_parse_format(flags.format,
                              FORMAT_TEXT | FORMAT_JSON | FORMAT_JUNIT | FORMAT_HTML | FORMAT_SARIF, &format,
                              &error) ||
        !read_baseline(&flags, &result, &error) ||
        (flags.save_directory && !saved_findings_prepare_directory(flags.save_directory, &error)))
        return command_fail(error);

    bool has_result = run_scan(&flags, &options, &result, &error);

    progress_suspend();
    progress_resume();
    return has_result ? print_result(&result, format) : command_fail(error);
}
