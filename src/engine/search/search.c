#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/script/script_driver.h"
#include "engine/script/script_symmetry.h"
#include "engine/search/search_state.h"

constexpr int MAX_SQL_COLUMNS = 80;

/* Half of the seeds give two programs opposite orders of two keys. */
constexpr int HASH_SEED_COUNT = 8;

static bool has_failed(const Search *search)
{
    return findings_count_failing(search->verdict.findings) > 0;
}

/* Looks for behavior of the programs that the runs have not shown, if the verdict would be a pass. */
static bool verify_pass(Search *search, GError **error)
{
    const SearchOptions *options = &search->options;

    return has_failed(search) || options->is_fix_trial ||
           ((options->schedule || search->key_order_message ||
             key_order_sample(&search->key_order, search->runner, FINAL_KEY_COMPARISON_COUNT, G_MAXINT64,
                              error)) &&
            runner_wait_for_late_work(search->runner, error));
}

/* Sets *slow_tick_ms as oracle_get_slow_tick_ms() does. */
static bool check_once(Search *search, int permutation, ValueSettings values, int *slow_tick_ms,
                       GError **error)
{
    search->sandbox->options.values = values;

    const Scenario *scenario = search->verdict.scenario;
    const Schedule *schedule = search->options.schedule;
    Oracle *oracle =
        oracle_new(search->runner, permutation < 0 ? nullptr : scenario->permutations->pdata[permutation],
                   search->options.is_strict, search->verdict.findings);
    TraceChecker checker = {oracle,
                            permutation,
                            !schedule && permutation < 0,
                            .checks_only_waits = search->checks_only_waits,
                            .skips_shrinking = search->options.skips_shrinking,
                            .skips_confirmation = search->options.skips_confirmation};
    bool is_checked = schedule ? search_replay(search, &checker, schedule, error)
                               : fault_search_run(search, &checker, error);

    is_checked = is_checked && (search->checks_only_waits || oracle_finish(oracle, error)) &&
                 verify_pass(search, error);
    if (!schedule && permutation <= 0)
        oracle_describe_scope(oracle, search->verdict.scope);
    *slow_tick_ms = oracle_get_slow_tick_ms(oracle);
    oracle_free(oracle);
    search->sandbox->options.values = (ValueSettings){};
    return is_checked;
}

/* The run in progress may have been changed by an earlier one, so its findings must be made again. */
static void discard_unreported_findings(Search *search)
{
    Findings *findings = search->verdict.findings;

    for (guint i = search->reported_finding_count; i < findings->findings->len; i++)
        g_hash_table_remove(findings->keys,
                            HASH_KEY(((const Finding *)findings->findings->pdata[i])->violation.key));
    g_ptr_array_set_size(findings->findings, (int)search->reported_finding_count);
}

static bool check_with_values(Search *search, int permutation, ValueSettings values, int *slow_tick_ms,
                              GError **error)
{
    while (!check_once(search, permutation, values, slow_tick_ms, error)) {
        if (!g_error_matches(*error, RUN_ERROR, RUN_ERROR_REPEAT_SEARCH))
            return false;
        g_clear_error(error);
        g_clear_pointer(&search->verdict.replayed, trace_unref);
        discard_unreported_findings(search);
    }
    return true;
}

/* The caller owns the string. */
static char *describe_key_order(const Search *search)
{
    g_autofree char *sql = text_to_single_line(search->key_order.sql, MAX_SQL_COLUMNS);

    return g_strdup_printf(
        "%s takes its keys in another order from run to run, in %s\n"
        "HINT: sort them; two processes that each iterate over a hash set or map can deadlock",
        scenario_get_actor_name(search->verdict.scenario, search->key_order.actor), sql);
}

static bool has_deadlock(const Search *search)
{
    const GPtrArray *findings = search->verdict.findings->findings;

    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];

        if (finding->violation.kind == FINDING_DEADLOCK && !finding->is_note)
            return true;
    }
    return false;
}

/* Searches with fixed hash seeds, once the order of a program's keys has varied. Each seed gives one order,
 * so they can only show a failure. They have no effect on a program that is not in Python. */
static bool check_hash_seeds(Search *search, int permutation, GError **error)
{
    search->key_order_message = describe_key_order(search);
    /* Deadlocks need no serial runs, which are most of the cost. */
    search->checks_only_waits = true;
    for (int seed = 1; seed <= HASH_SEED_COUNT && !has_deadlock(search) && !search->options.schedule;
         seed++) {
        key_order_clear(&search->key_order);
        if (!check_with_values(search, permutation, (ValueSettings){.hash_seed = seed}, &(int){0}, error))
            return false;
        if (search->key_order.sql)
            break;
    }
    search->checks_only_waits = false;
    return has_failed(search) || search->options.schedule ||
           check_with_values(search, permutation, (ValueSettings){.hash_seed = 1}, &(int){0}, error);
}

/* Searches again for each position at which the end of a period may matter. */
static bool check_rollovers(Search *search, int permutation, GError **error)
{
    clock_uses_add_expiry_times(&search->clock_uses, &search->sandbox->expiry_times);

    g_autoptr(GArray) rollovers = clock_uses_list_rollovers(&search->clock_uses, &search->symmetry);
    bool has_omitted_times = search->clock_uses.has_omitted_times;

    for (guint i = 0; i < rollovers->len && !has_failed(search); i++) {
        ClockRollover rollover = g_array_index(rollovers, ClockRollover, i);

        if (rollover.tick_number > 0 && has_omitted_times)
            search->coverage_gaps |= GAP_ROLLOVER_POSITIONS;
        if (!check_with_values(search, permutation, (ValueSettings){.rollover = rollover}, &(int){0}, error))
            return false;
    }
    return true;
}

/* Searches again with related and with extreme random numbers. */
static bool check_random_modes(Search *search, int permutation, GError **error)
{
    for (RandomMode mode = RANDOM_CLOSE;
         search->coverage_gaps & GAP_RANDOM &&
         mode <= (search->coverage_gaps & GAP_RANDOM_TEXT ? RANDOM_EQUAL : RANDOM_HIGH) &&
         !has_failed(search);
         mode++) {
        if (!check_with_values(search, permutation, (ValueSettings){.random_mode = mode}, &(int){0}, error))
            return false;
    }
    return true;
}

/* Searches again with the random values that select other branches. */
static bool check_random_seeds(Search *search, int permutation, SeedSampler *sampler, GError **error)
{
    if (has_failed(search))
        return true;

    g_autoptr(GArray) seeds = seed_sampler_find_seeds(sampler, search->runner, error);
    Shard shard = search->options.shard;
    bool is_checked = seeds != nullptr;

    /* The other shards have sampled other runs, and may lack these seeds. */
    search->options.shard = (Shard){};
    for (guint i = 0; is_checked && i < seeds->len && !has_failed(search); i++)
        is_checked = check_with_values(search, permutation,
                                       (ValueSettings){.random_seeds = g_array_index(seeds, RandomSeeds, i)},
                                       &(int){0}, error);
    search->options.shard = shard;
    return is_checked;
}

/* `permutation` is -1 for whole scripts. Each listed permutation, and each ValueSettings, has serial orders
 * of its own. */
static bool check_schedules(Search *search, int permutation, GError **error)
{
    const Schedule *schedule = search->options.schedule;
    bool varies_values = !schedule && !scenario_has_programs(search->verdict.scenario);
    g_autoptr(SeedSampler) sampler =
        varies_values ? seed_sampler_new(permutation, search->options.skips_token_samples) : nullptr;
    int tick_ms = 0;

    search->seed_sampler = sampler;

    bool is_checked = check_with_values(search, permutation, schedule ? schedule->values : (ValueSettings){},
                                        &tick_ms, error);

    search->seed_sampler = nullptr;
    if (search->key_order.sql && !search->key_order_message && runner_is_usable(search->runner) &&
        (is_checked || g_error_matches(*error, RUN_ERROR, RUN_ERROR_INCOMPLETE))) {
        g_clear_error(error);
        return check_hash_seeds(search, permutation, error);
    }
    if (!is_checked)
        return false;
    for (; tick_ms > 1 && !has_failed(search); tick_ms /= 2) {
        if (!check_with_values(search, permutation, (ValueSettings){.tick_ms = tick_ms}, &(int){0}, error))
            return false;
    }
    return !varies_values ||
           (check_rollovers(search, permutation, error) && check_random_modes(search, permutation, error) &&
            check_random_seeds(search, permutation, sampler, error));
}

Runner *search_open_runner(const SearchOptions *options, GError **error)
{
    Sandbox *sandbox = sandbox_open(&options->sandbox, error);

    if (!sandbox)
        return nullptr;
    return runner_new(sandbox, options->create_driver
                                   ? options->create_driver(sandbox, options->sandbox.context)
                                   : script_driver_new(sandbox));
}

void search_close_runner(Runner *runner)
{
    Sandbox *sandbox = runner_get_sandbox(runner);

    runner_free(runner);
    sandbox_free(sandbox);
}

Runner *search_take_runner(Search *search)
{
    search->sandbox = nullptr;
    return g_steal_pointer(&search->runner);
}

/* A list of outcomes must have those of each actor, unless it lists classes. */
static bool find_symmetry(Search *search, GError **error)
{
    const SearchOptions *options = &search->options;

    if (scenario_has_programs(search->verdict.scenario) ||
        (options->lists_outcomes && !options->lists_classes))
        return true;
    if (!script_find_symmetry(search->sandbox, &search->symmetry, error))
        return false;
    memcpy(search->verdict.findings->write_coverage->symmetry.representatives,
           search->symmetry.representatives, sizeof search->symmetry.representatives);
    return true;
}

static bool run_search(Search *search, GError **error)
{
    const SearchOptions *options = &search->options;
    const GPtrArray *permutations = search->verdict.scenario->permutations;

    search->runner = options->runner ? options->runner : search_open_runner(options, error);
    if (!search->runner)
        return false;
    search->sandbox = runner_get_sandbox(search->runner);
    search->sandbox->options.scenario = options->sandbox.scenario;
    search->sandbox->options.deadline = options->sandbox.deadline;
    search->setup_duration_us = g_get_monotonic_time() - search->start_time;
    search->verdict.server_version = PQserverVersion(search->sandbox->control->connection);
    if (options->schedule)
        return check_schedules(search, options->schedule->permutation, error);
    if (permutations->len == 0 && !(find_symmetry(search, error) && check_schedules(search, -1, error)))
        return false;
    for (guint i = 0; i < permutations->len; i++) {
        if (!check_schedules(search, (int)i, error))
            return false;
    }
    return oracle_check_write_coverage(search->verdict.scenario, search->verdict.findings, error);
}

/* Returns why a search that reached its end is not conclusive, or nullptr. The caller owns it. */
static char *describe_uncertainty(const Search *search)
{
    const GPtrArray *findings = search->verdict.findings->findings;

    if (search->key_order_message)
        return g_strdup(search->key_order_message);
    if (search->key_order.sql)
        return describe_key_order(search);
    if (search->coverage_gaps & GAP_LONG_LOOP && !search->options.schedule)
        return g_strdup("a routine's loop may be polling, but its variables or queries changed more than 400 "
                        "times; its later iterations were not interleaved\n"
                        "HINT: use fewer iterations; or if it polls, call pg_sleep() in it and pass no "
                        "counter to its query");
    for (guint i = 0; i < findings->len; i++) {
        if (finding_is_unconfirmed(findings->pdata[i]))
            return g_strdup("one run left data that no serial order leaves, and no replay did\n"
                            "HINT: if the actors use random values, @allow anomaly and state an invariant");
    }
    return nullptr;
}

static void note_many_orders(Search *search)
{
    const SearchOptions *options = &search->options;
    const Verdict *verdict = &search->verdict;

    if (!search->has_many_runs || findings_count_failing(verdict->findings) > 0)
        return;

    GString *message = g_string_new(nullptr);

    if (verdict->scenario->actors->len > 2)
        g_string_append(message, "the schedules multiply with each actor, and two find most faults; ");
    g_string_append_printf(message, "--max-preemptions %d gives a verdict on the schedules with few switches",
                           MAX(verdict->preemption_bound, 1));
    if (options->has_pauses)
        g_string_append(message, "; --no-pauses tries whole statements alone");
    if (!scenario_has_programs(verdict->scenario) && options->shard.count < 2)
        g_string_append(message, "; --shard divides the search among machines");
    findings_add_note(verdict->findings, "many_orders", 0, g_string_free(message, FALSE));
}

static void stop_server(Search *search)
{
    g_clear_pointer(&search->runner, search_close_runner);
    search->sandbox = nullptr;
}

/* Returns true if *search_error is unset, or only makes the verdict incomplete. It may replace the error by
 * its cause. */
static bool classify_error(Search *search, GError **search_error)
{
    Server *server = search->sandbox ? search->sandbox->options.server : nullptr;

    if (server && !server_check_remote_access(server, search_error))
        return false;
    if (!*search_error || (*search_error)->domain == RUN_ERROR ||
        g_error_matches(*search_error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT))
        return true;
    if (server)
        server_explain_failure(server, search_error);
    return false;
}

Search *search_run(const SearchOptions *options, GError **error)
{
    g_autoptr(Search) search = g_new0(Search, 1);
    g_autoptr(GError) search_error = nullptr;
    Verdict *verdict = &search->verdict;

    search->options = *options;
    search->start_time = g_get_monotonic_time();
    search->symmetry = NO_SYMMETRY;
    *verdict =
        (Verdict){.scenario = options->sandbox.scenario,
                  .isolation = options->sandbox.isolation,
                  .findings = findings_new(),
                  .preemption_bound = NO_PREEMPTION_BOUND,
                  .scope = g_ptr_array_new_with_free_func(note_free),
                  .outcomes = options->lists_outcomes ? g_hash_table_new(nullptr, nullptr) : nullptr,
                  .final_states = options->lists_outcomes ? g_hash_table_new(nullptr, nullptr) : nullptr};
    run_search(search, &search_error);
    if (!classify_error(search, &search_error)) {
        g_propagate_error(error, g_steal_pointer(&search_error));
        return nullptr;
    }
    /* A varying key order is the more useful explanation of runs that diverge. */
    if ((search->key_order_message || search->key_order.sql) &&
        g_error_matches(search_error, RUN_ERROR, RUN_ERROR_INCOMPLETE))
        g_clear_error(&search_error);
    verdict->interruption = search_error ? g_strdup(search_error->message) : describe_uncertainty(search);
    if (!verdict->interruption)
        verdict->preemption_bound =
            options->limits_preemptions ? options->max_preemptions : NO_PREEMPTION_BOUND;
    if (g_error_matches(search_error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT))
        note_many_orders(search);
    findings_deduplicate_and_sort(verdict->findings);
    if (search->runner && !options->schedule)
        search_describe_scope(search);
    if (!options->keeps_runner || (search->runner && !runner_is_usable(search->runner)))
        stop_server(search);
    verdict->duration_us = g_get_monotonic_time() - search->start_time;
    return g_steal_pointer(&search);
}

const Verdict *search_get_verdict(const Search *search)
{
    return &search->verdict;
}

void search_free(Search *search)
{
    stop_server(search);
    key_order_clear(&search->key_order);
    clock_uses_clear(&search->clock_uses);
    g_free(search->key_order_message);
    symmetry_clear(&search->symmetry);
    findings_free(search->verdict.findings);
    g_clear_pointer(&search->verdict.replayed, trace_unref);
    g_clear_pointer(&search->verdict.outcomes, g_hash_table_unref);
    g_clear_pointer(&search->verdict.final_states, g_hash_table_unref);
    g_ptr_array_unref(search->verdict.scope);
    g_free(search->verdict.interruption);
    g_free(search);
}
