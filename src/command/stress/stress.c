#include "base/error.h"
#include "command/commands.h"
#include "command/common/progress.h"
#include "command/common/scenario_flags.h"
#include "command/stress/report/stress_report.h"
#include "command/stress/stress_run.h"

#define DEFAULT_DURATION_SECONDS 3 /* a macro, because the help text stringifies it */

constexpr int DEFAULT_TIMEOUT_SECONDS = 60;
constexpr double MIN_DURATION_SECONDS = 0.001;
constexpr int MAX_DURATION_SECONDS = 3600;
constexpr int MAX_PAUSE_MS = 10000;
constexpr int DEFAULT_MAX_ATTEMPTS = 100; /* libpgtangle's default */

typedef struct {
    const RunFlags *flags;
    StressOptions options; /* all but `sandbox` and `server`, which come from `flags` */
    GPtrArray *results;
    bool has_error; /* bad input, or a lost server */
} StressBatch;

static void show_progress(const StressResult *result)
{
    progress_show(result->scenario->path, (int)result->round_count, (int)result->findings->len, nullptr);
}

static void report_failure(StressBatch *batch, const GError *error)
{
    progress_suspend();
    command_fail(error);
    progress_resume();
    batch->has_error = true;
}

static StressResult *run_scenario(StressBatch *batch, const Scenario *scenario, Isolation isolation,
                                  GError **error)
{
    const ServerOptions *server_options = &batch->flags->server;
    g_autoptr(Server) server = server_options->conninfo ? server_open(server_options, error) : nullptr;
    StressOptions options = batch->options;

    if (server_options->conninfo && !server)
        return nullptr;
    options.server = server;
    options.sandbox = run_flags_get_search_options(batch->flags, scenario, isolation).sandbox;
    options.sandbox.deadline += options.duration_us;
    return stress_run(&options, error);
}

/* Returns false if the server is unavailable, so that no other scenario can run either. */
static bool run_isolation_levels(StressBatch *batch, Scenario *scenario)
{
    const RunFlags *flags = batch->flags;
    /* The cost of an isolation level includes the retries that it requires. */
    bool adds_retry = flags->isolation && !flags->scenario.max_attempts && scenario->max_attempts == 1;

    scenario->max_attempts = adds_retry ? DEFAULT_MAX_ATTEMPTS : scenario->max_attempts;
    for (int i = 0; i < flags->level_count; i++) {
        g_autoptr(GError) error = nullptr;
        StressResult *result = run_scenario(batch, scenario, flags->levels[i], &error);

        if (!result) {
            report_failure(batch, error);
            return !g_error_matches(error, TANGLE_ERROR, TANGLE_ERROR_SERVER);
        }
        result->is_retry_added = adds_retry;
        g_ptr_array_add(batch->results, result);
    }
    return true;
}

/* All scenarios are loaded first, so that an error in the last one is reported at once. */
static GPtrArray *load_scenarios(StressBatch *batch, const GPtrArray *paths)
{
    GPtrArray *scenarios = g_ptr_array_new_with_free_func((GDestroyNotify)scenario_free);

    for (guint i = 0; i < paths->len; i++) {
        g_autoptr(GError) error = nullptr;
        Scenario *scenario = run_flags_load(batch->flags, paths->pdata[i], &error);

        if (scenario)
            g_ptr_array_add(scenarios, scenario);
        else
            report_failure(batch, error);
    }
    return scenarios;
}

static void print_report(const GPtrArray *results, Format format)
{
    g_autoptr(GString) out = g_string_new(nullptr);

    if (format == FORMAT_JSON)
        stress_report_append_json(out, results);
    else if (format == FORMAT_HTML)
        stress_report_append_html(out, results);
    else
        stress_report_append_text(out, results,
                                  &(TextLayout){command_should_use_color(), command_get_terminal_width(), 0});
    progress_suspend();
    command_print(out);
    progress_resume();
}

static ExitStatus get_exit_status(const StressBatch *batch)
{
    bool has_finding = false;
    bool is_interrupted = false;

    for (guint i = 0; i < batch->results->len; i++) {
        const StressResult *result = batch->results->pdata[i];

        has_finding |= result->failing_round_count > 0;
        is_interrupted |= result->interruption != nullptr;
    }
    return batch->has_error ? EXIT_BAD_INPUT
           : has_finding    ? EXIT_FOUND
           : is_interrupted ? EXIT_INCOMPLETE
                            : EXIT_NOTHING_FOUND;
}

constexpr int OPTION_UNSET = G_MININT;

static bool validate_options(StressOptions *options, const char *duration, GError **error)
{
    bool has_rounds = options->round_count != OPTION_UNSET;
    double seconds = DEFAULT_DURATION_SECONDS;

    if (has_rounds && duration)
        return error_set(error, TANGLE_ERROR_INPUT, "give one of them; --timeout limits the time of --rounds",
                         "--rounds and --duration exclude each other");
    if (has_rounds && options->round_count < 1)
        return error_set(error, TANGLE_ERROR_INPUT, "as in --rounds 1000",
                         "--rounds must be at least 1, not %d", options->round_count);
    if (!command_parse_seconds("--duration", duration, MIN_DURATION_SECONDS, &seconds, error))
        return false;
    if (seconds > MAX_DURATION_SECONDS)
        return error_set(error, TANGLE_ERROR_INPUT, "as in --duration 10min",
                         "--duration must be at most 1h, not %s", duration);
    if (!(options->mean_pause_ms >= 0 && options->mean_pause_ms <= MAX_PAUSE_MS))
        return error_set(error, TANGLE_ERROR_INPUT, "give milliseconds, as in --pause 0.5",
                         "--pause must be from 0 to %d, not %g", MAX_PAUSE_MS, options->mean_pause_ms);
    if (options->deadlock_timeout_ms != OPTION_UNSET && options->deadlock_timeout_ms < 1)
        return error_set(error, TANGLE_ERROR_INPUT, "give milliseconds, as in --deadlock-timeout 50",
                         "--deadlock-timeout must be at least 1, not %d", options->deadlock_timeout_ms);
    options->duration_us = has_rounds ? 0 : (gint64)(seconds * G_USEC_PER_SEC);
    options->round_count = MAX(options->round_count, 0);
    options->deadlock_timeout_ms = MAX(options->deadlock_timeout_ms, 0);
    return true;
}

ExitStatus stress_main(GStrv *arguments)
{
    g_auto(RunFlags) flags = {.timeout_seconds = DEFAULT_TIMEOUT_SECONDS};
    g_autoptr(GPtrArray) paths = nullptr;
    g_autoptr(GError) error = nullptr;
    g_autofree char *format_name = nullptr;
    Format format;
    g_autofree char *duration = nullptr;
    gboolean lists_outcomes = FALSE;
    StressBatch batch = {.flags = &flags,
                         .options = {.round_count = OPTION_UNSET,
                                     .deadlock_timeout_ms = OPTION_UNSET,
                                     .on_progress = show_progress}};
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format_name, "text, json or html", "FORMAT"},
        {"duration", 0, 0, G_OPTION_ARG_FILENAME, &duration,
         "Start rounds for this long (default " G_STRINGIFY(DEFAULT_DURATION_SECONDS) ")", "SECONDS"},
        {"rounds", 0, 0, G_OPTION_ARG_INT, &batch.options.round_count, "Run this many rounds instead", "N"},
        {"pause", 0, 0, G_OPTION_ARG_DOUBLE, &batch.options.mean_pause_ms,
         "Pause at random before each statement, this long on average", "MS"},
        {"deadlock-timeout", 0, 0, G_OPTION_ARG_INT, &batch.options.deadlock_timeout_ms,
         "Check for a deadlock after this long (default: the server's setting)", "MS"},
        {"list-outcomes", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &lists_outcomes, nullptr, nullptr},
        G_OPTION_ENTRY_NULL,
    };

    if (!run_flags_parse(&flags, "stress", "SCENARIO...", entries, arguments, &paths, &error) ||
        !command_parse_format(format_name, FORMAT_TEXT | FORMAT_JSON | FORMAT_HTML, &format, &error) ||
        !validate_options(&batch.options, duration, &error))
        return command_fail(error);
    batch.options.is_strict = flags.is_strict;
    batch.options.lists_outcomes = lists_outcomes;

    g_autoptr(GPtrArray) scenarios = load_scenarios(&batch, paths);
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)stress_result_free);

    batch.results = results;
    for (guint i = 0; i < scenarios->len; i++) {
        if (!run_isolation_levels(&batch, scenarios->pdata[i]))
            break;
    }
    if (results->len > 0)
        print_report(results, format);
    return get_exit_status(&batch);
}
