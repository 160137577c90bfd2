#include "command/scan/operation_runner.h"

#include "base/hash.h"
#include "command/scan/footprint.h"
#include "engine/fix/fix_search.h"
#include "engine/proxy/programs.h"
#include "engine/script/script_driver.h"
#include "scenario/scenario_writer.h"
#include "sql/quote.h"

/* An operation that takes longer waits for something that its copy of the process lacks, such as a thread. */
constexpr gint64 SERIAL_TIMEOUT_US = 30 * G_TIME_SPAN_SECOND;

struct OperationRunner {
    const RunnerOptions *options;
    bool runs_code;
    bool obeys_absence_checks; /* see PairLimits */
    ProgramFlags program_flags;
    const ScanOperation *actors[2];
    GString *script; /* of those actors; empty if their code runs */
    Sandbox *sandbox;
    Runner *idle_runner;        /* of the latest search, if its code has run; it has open connections */
    Scenario *schema_scenario;  /* with which the sandbox was opened */
    const DatabaseState *state; /* that of the sandbox */
    GHashTable *fixed_pairs;    /* the set of pairs of functions for which fixes were tried */
};

static Process *start_actor(void *context, int actor, int proxy_port, const char *proxy_password,
                            GError **error)
{
    const OperationRunner *runner = context;

    return suite_run_invoke(runner->actors[actor]->suite, runner->actors[actor]->callable, proxy_port,
                            proxy_password, error);
}

bool runner_options_have_migration(const RunnerOptions *options)
{
    return options->scenario.migration_files || options->scenario.migration_command;
}

OperationRunner *operation_runner_new(const RunnerOptions *options)
{
    OperationRunner *runner = g_new0(OperationRunner, 1);

    runner->fixed_pairs = g_hash_table_new(nullptr, nullptr);
    runner->options = options;
    runner->script = g_string_new(nullptr);
    runner->program_flags = (ProgramFlags){.allowed_destinations = options->allowed_destinations,
                                           .start_actor = start_actor,
                                           .start_context = runner};
    return runner;
}

static void close_sandbox(OperationRunner *runner)
{
    g_clear_pointer(&runner->idle_runner, runner_free);
    g_clear_pointer(&runner->sandbox, sandbox_free);
}

void operation_runner_free(OperationRunner *runner)
{
    close_sandbox(runner);
    g_clear_pointer(&runner->schema_scenario, scenario_free);
    g_string_free(runner->script, TRUE);
    g_hash_table_unref(runner->fixed_pairs);
    g_free(runner);
}

void operation_runner_set_runs_code(OperationRunner *runner, bool runs_code)
{
    runner->runs_code = runs_code;
    g_clear_pointer(&runner->idle_runner, runner_free);
}

static bool open_sandbox(OperationRunner *runner, const DatabaseState *state, GError **error)
{
    SandboxOptions options = runner->options->search.sandbox;

    close_sandbox(runner);
    g_clear_pointer(&runner->schema_scenario, scenario_free);
    runner->state = nullptr;
    runner->schema_scenario =
        scenario_load_text("the suite's schema", state->schema,
                           &(ScenarioFlags){.commands = (char *[]){"a", "b", nullptr}}, error);
    options.scenario = runner->schema_scenario;
    options.context = &runner->program_flags;
    runner->sandbox = options.scenario ? sandbox_open(&options, error) : nullptr;
    return runner->sandbox != nullptr;
}

static bool load_state(OperationRunner *runner, const DatabaseState *state, GError **error)
{
    if ((!runner->sandbox || runner->state->schema != state->schema) && !open_sandbox(runner, state, error))
        return false;

    Sandbox *sandbox = runner->sandbox;
    g_autofree char *sql = database_state_format_change(runner->state, state);
    g_autofree char *no_change =
        runner->state ? database_state_format_change(runner->state, runner->state) : nullptr;

    sandbox->options.deadline = runner->options->search.sandbox.deadline;
    if (g_strcmp0(sql, no_change) != 0 && !sandbox_change_data(sandbox, sql, error)) {
        close_sandbox(runner);
        return false;
    }
    runner->state = state;
    return true;
}

/* Appends the query `sql` (see Footprint.absence_check), and a branch that rolls back if it finds something.
 * The caller must append the \endif. */
static void append_absence_check(GString *text, const char *sql)
{
    g_string_append(text, "SELECT EXISTS (SELECT FROM (");
    scenario_writer_append_sql(text, sql, nullptr);
    g_string_append(text,
                    ") pgtangle_row WHERE pgtangle_row::text NOT IN ('(0)', '(f)')) AS is_found \\gset\n"
                    "\\if :is_found\nROLLBACK;\n\\else\n");
}

static void append_script(GString *text, const char *name, const ScanOperation *operation,
                          bool obeys_absence_check)
{
    static const char *const settings[] = {"search_path", "default_transaction_isolation", "TimeZone"};
    guint64 absence_check = obeys_absence_check ? operation->footprint->absence_check : 0;
    bool has_branch = false;

    scenario_writer_append_directive(text, "actor", name);
    for (guint i = 0; i < G_N_ELEMENTS(settings); i++) {
        const char *value = startup_parameters_get(operation->state->parameters, settings[i]);
        g_autofree char *literal = sql_quote_literal(value);
        /* The server formats the search path as a list of names. */
        g_autofree char *sql =
            g_strdup_printf("SET %s = %s", settings[i], i == 0 && value && *value ? value : literal);

        if (value)
            scenario_writer_append_statement(text, sql, nullptr);
    }
    for (guint i = 0; i < operation->statements->len; i++) {
        const char *sql = operation->statements->pdata[i];
        bool is_check = absence_check && !has_branch && footprint_hash_query(sql) == absence_check;

        if (is_check)
            append_absence_check(text, sql);
        else
            scenario_writer_append_statement(text, sql, nullptr);
        has_branch |= is_check;
    }
    if (operation->is_in_transaction)
        scenario_writer_append_statement(text, "COMMIT", nullptr);
    g_string_append(text, has_branch ? "\\endif\n" : "");
}

static Scenario *build_scenario(const OperationRunner *runner, bool is_serial, GError **error)
{
    GString *text = g_string_truncate(runner->script, 0);
    ScenarioFlags flags = is_serial ? (ScenarioFlags){} : runner->options->scenario;
    bool obeys_absence_checks = !is_serial && runner->obeys_absence_checks;
    bool has_second = is_serial || !runner_options_have_migration(runner->options);
    char *commands[] = {runner->actors[0]->name, has_second ? runner->actors[1]->name : nullptr, nullptr};

    if (runner->runs_code) {
        flags.commands = commands;
    } else {
        /* Recorded SQL does not show how the application reacts to a fault. */
        flags.faults = nullptr;
        flags.max_faults = nullptr;
        append_script(text, "a", runner->actors[0], obeys_absence_checks);
        if (has_second)
            append_script(text, "b", runner->actors[1], obeys_absence_checks);
    }
    return scenario_load_text("recorded SQL", text->str, &flags, error);
}

/* Returns the engine's runner, which borrows the sandbox. The caller owns it and *scenario. */
static Runner *begin_search(OperationRunner *runner, const DatabaseState *state, bool is_serial,
                            Scenario **scenario, GError **error)
{
    *scenario = build_scenario(runner, is_serial, error);
    if (!*scenario || !load_state(runner, state, error))
        return nullptr;

    Sandbox *sandbox = runner->sandbox;

    sandbox->options.scenario = *scenario;
    if (is_serial)
        sandbox->options.deadline =
            MIN(sandbox->options.deadline, g_get_monotonic_time() + SERIAL_TIMEOUT_US);
    for (int actor = 0; actor < 2; actor++) {
        const Callable *callable = runner->actors[actor]->callable;
        bool is_call = callable && runner->runs_code && actor != scenario_get_migration_actor(*scenario);

        runner->program_flags.recording_sets[actor] = is_call ? callable->recordings : nullptr;
    }
    if (runner->idle_runner) {
        runner_reset(runner->idle_runner);
        return g_steal_pointer(&runner->idle_runner);
    }
    return runner_new(sandbox, scenario_has_programs(*scenario)
                                   ? program_driver_new(sandbox, &runner->program_flags)
                                   : script_driver_new(sandbox));
}

static void end_search(OperationRunner *runner, Runner *engine_runner)
{
    if (runner->runs_code && runner_is_usable(engine_runner))
        runner->idle_runner = engine_runner;
    else
        runner_free(engine_runner);
}

Trace *operation_runner_run_serially(OperationRunner *runner, const ScanOperation *first,
                                     const ScanOperation *second, const DatabaseState *state, GError **error)
{
    g_autoptr(Scenario) scenario = nullptr;

    runner->actors[0] = first;
    runner->actors[1] = second ? second : first;

    Runner *engine_runner = begin_search(runner, state, true, &scenario, error);

    if (!engine_runner)
        return nullptr;

    g_autoptr(GArray) no_moves = g_array_new(FALSE, FALSE, sizeof(Move));
    g_auto(ScheduleReplayer) replayer = {};
    RunOptions options =
        schedule_replayer_init(&replayer, &(Schedule){.moves = no_moves, .permutation = -1}, scenario);

    options.selection = (ActorSelection){.excluded_actors = second ? 0 : ACTOR_BIT(1), .is_serial = true};
    options.records_details = true;

    Trace *trace = runner_run(engine_runner, &options, error);

    end_search(runner, engine_runner);
    if (!trace)
        close_sandbox(runner);
    return trace;
}

static void clear_pair_search(gpointer data)
{
    PairSearch *pair = data;

    g_clear_pointer(&pair->search, search_free);
    g_clear_pointer(&pair->scenario, scenario_free);
    g_free(pair->script);
}

void pair_search_unref(PairSearch *pair)
{
    g_rc_box_release_full(pair, clear_pair_search);
}

PairSearch *operation_runner_search(OperationRunner *runner, const ScanOperation *first,
                                    const ScanOperation *second, PairLimits limits, GError **error)
{
    g_autoptr(PairSearch) pair = g_rc_box_new(PairSearch);
    SearchOptions options = runner->options->search;

    *pair = (PairSearch){{first, second}, second->state, .runs_code = runner->runs_code};
    runner->actors[0] = first;
    runner->actors[1] = second;
    runner->obeys_absence_checks = limits.obeys_absence_checks;
    options.runner = begin_search(runner, pair->state, false, &pair->scenario, error);
    if (!options.runner)
        return nullptr;
    pair->script = g_strdup(runner->script->str);
    options.sandbox = runner->sandbox->options;
    options.create_driver = scenario_has_programs(pair->scenario) ? program_driver_new : nullptr;
    options.keeps_runner = true;
    options.skips_token_samples = true;
    options.max_runs = MIN(options.max_runs, limits.max_runs);
    options.skips_shrinking = limits.skips_shrinking;
    /* A short pair is searched to the end even after a finding, since it may have a second one. */
    options.fails_fast &= footprints_are_long(first->footprint, second->footprint);
    /* Recorded writes do not change with what was read, so their lost update shows only in the results. */
    options.is_strict = !pair->runs_code && !runner_options_have_migration(runner->options);
    pair->search = search_run(&options, error);

    Runner *engine_runner = pair->search ? search_take_runner(pair->search) : nullptr;

    options.max_runs = runner->options->search.max_runs;
    /* Recorded SQL does not react to a fix. Of the findings of two functions, the first are reported. */
    if (engine_runner && pair->runs_code &&
        findings_count_failing(search_get_verdict(pair->search)->findings) > 0 &&
        g_hash_table_add(runner->fixed_pairs, HASH_KEY(hash_mix(first->function_id, second->function_id))))
        fix_search_update_findings(search_get_verdict(pair->search), &engine_runner, &options, nullptr,
                                   nullptr);

    /* A search that does not return the runner has freed the sandbox. */
    if (engine_runner)
        end_search(runner, engine_runner);
    else
        runner->sandbox = nullptr;
    return pair->search ? g_steal_pointer(&pair) : nullptr;
}
