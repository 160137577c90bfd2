#include "command/stress/stress_run.h"

#include "base/error.h"
#include "command/stress/round_checker.h"

/* Reads the server's deadlock_timeout into `result`, unless --deadlock-timeout replaces it. */
static bool configure_timing(const StressOptions *options, Sandbox *sandbox, StressResult *result,
                             TimingOptions *timing, GError **error)
{
    bool may_set = server_may_set(sandbox->options.server, "deadlock_timeout");

    if (options->deadlock_timeout_ms && !may_set)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it, or connect as a superuser",
                         "--deadlock-timeout: this role may not set deadlock_timeout");
    if (!session_run(sandbox->control,
                     "SELECT setting FROM pg_catalog.pg_settings WHERE name = 'deadlock_timeout'",
                     options->sandbox.deadline, error))
        return false;
    result->deadlock_timeout_ms = options->deadlock_timeout_ms
                                      ? options->deadlock_timeout_ms
                                      : (int)query_get_int(session_get_result(sandbox->control), 0, 0);
    *timing = (TimingOptions){may_set ? result->deadlock_timeout_ms : 0, options->mean_pause_ms,
                              options->lists_outcomes};
    return true;
}

static bool has_reached_limit(const StressOptions *options, const StressResult *result)
{
    return options->round_count ? result->round_count == options->round_count
                                : g_get_monotonic_time() - result->start_time >= options->duration_us;
}

static bool run_rounds(const StressOptions *options, StressDatabase *database, StressResult *result,
                       GError **error)
{
    g_auto(StressContext) context = {};
    TimingOptions timing = {};

    if (!configure_timing(options, stress_database_get_sandbox(database), result, &timing, error) ||
        !stress_context_init(&context, database, timing, error))
        return false;

    g_autoptr(RoundChecker) checker = round_checker_new(&context, options->is_strict, result->notes, error);

    if (!checker)
        return false;
    result->start_time = g_get_monotonic_time();
    do {
        g_autoptr(Trace) trace = round_run(&context, result, error);
        g_autoptr(GArray) violations = trace ? round_checker_check(checker, trace, error) : nullptr;

        if (!violations)
            return false;
        stress_result_add_round(result, trace, violations, options->is_strict);
        if (options->on_progress)
            options->on_progress(result);
    } while (!has_reached_limit(options, result));
    return true;
}

StressResult *stress_run(const StressOptions *options, GError **error)
{
    g_autoptr(StressResult) result =
        stress_result_new(options->sandbox.scenario, options->sandbox.isolation, options->lists_outcomes);
    g_autoptr(GError) run_error = nullptr;
    g_autoptr(StressDatabase) database = stress_database_open(&options->sandbox, options->server, &run_error);
    Server *server = database ? stress_database_get_sandbox(database)->options.server : options->server;
    bool is_complete = database && run_rounds(options, database, result, &run_error);

    if (server && !server_check_remote_access(server, error))
        return nullptr;
    if (!is_complete && !g_error_matches(run_error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT)) {
        if (server)
            server_explain_failure(server, &run_error);
        g_propagate_error(error, g_steal_pointer(&run_error));
        return nullptr;
    }
    result->interruption = is_complete ? nullptr : g_strdup(run_error->message);
    stress_result_sort(result);
    return g_steal_pointer(&result);
}
