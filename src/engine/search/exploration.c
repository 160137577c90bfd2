#include "engine/search/exploration.h"

#include "base/text.h"
#include "engine/sandbox/predicate_match.h"
#include "engine/search/retry_deferral.h"

/* A batch's size depends on the number of runs alone, so that the findings do not depend on the number of
 * jobs. */
constexpr guint RUNS_PER_BATCH_SLOT = 8;
constexpr guint MAX_BATCH_SIZE = 64;
constexpr guint TASKS_PER_JOB = 4;

/* Starting another server is worth its cost only in a search that has already taken this long. */
constexpr gint64 MIN_PARALLEL_DURATION_US = G_USEC_PER_SEC / 2;

constexpr int MAX_DIVERGED_RUNS = 20;
constexpr int LONG_SEARCH_RUNS = 600;

/* The first runs of long statements are the likeliest to deadlock. With RunOptions.records_details, such a
 * run needs no replay. */
constexpr int MAX_DETAILED_RUNS = 3;

struct Exploration {
    Search *search;
    const TraceChecker *checker;
    WorkerPool *pool;
    ExplorerOptions options;
    RetryDeferral retries;
    Tracking tracking;
    bool defers_retries;
    bool needs_restart;
    bool has_long_step; /* of a script */

    /* Since the last start. */
    DependenceFacts *facts;
    Explorer *explorer;
    const Symmetry *symmetry; /* nullptr if no states are merged */
    int run_count;
    int diverged_count;
};

static bool fail_diverged(const Exploration *exploration, GError **error)
{
    g_set_error(
        error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
        "%s behave differently in the same order, so %d order%s could not be repeated\n"
        "HINT: does what they send depend on random values, the clock or something outside the database?",
        scenario_has_programs(exploration->search->verdict.scenario) ? "the programs" : "the actors",
        exploration->diverged_count, text_get_plural_suffix(exploration->diverged_count));
    return false;
}

Exploration *exploration_new(Search *search, const TraceChecker *checker, WorkerPool *pool,
                             ExplorerStrategy strategy, int max_count)
{
    const Scenario *scenario = search->verdict.scenario;
    ExplorerOptions options = {strategy, max_count,
                               .prunes_deadlocks = !search->options.lists_outcomes &&
                                                   !finding_name_is_allowed(scenario, "deadlock") &&
                                                   !finding_name_is_allowed(scenario, "40P01")};

    /* Each shard must repeat the same first runs, and know every set of faults that it shares. */
    if (strategy == EXPLORE_RACES && !scenario_has_programs(scenario) && search->faults.count == 0)
        options.shard = search->options.shard;
    return g_memdup2(&(Exploration){search, checker, pool, options, .needs_restart = true},
                     sizeof(Exploration));
}

static void free_explorer(Exploration *exploration)
{
    g_clear_pointer(&exploration->explorer, explorer_free);
    g_clear_pointer(&exploration->facts, dependence_facts_free);
}

void exploration_free(Exploration *exploration)
{
    free_explorer(exploration);
    g_free(exploration);
}

ExplorerStatus exploration_get_status(const Exploration *exploration)
{
    return exploration->explorer ? explorer_get_status(exploration->explorer) : (ExplorerStatus){};
}

/* A program's state is not known, and a migration's findings depend on who waited. A fault, and a rollover of
 * the clock, belong to one actor. */
static const Symmetry *choose_symmetry(const Exploration *exploration)
{
    const Search *search = exploration->search;
    const Scenario *scenario = search->verdict.scenario;

    if (exploration->options.strategy == EXPLORE_EXHAUSTIVE || scenario_has_programs(scenario) ||
        scenario_get_migration_actor(scenario) >= 0 || search->options.keeps_equal_states)
        return nullptr;
    return exploration->tracking.has_asymmetry || search->faults.count > 0 ||
                   search->sandbox->options.values.rollover.tick_number > 0
               ? &NO_SYMMETRY
               : &search->symmetry;
}

static void restart_explorer(Exploration *exploration)
{
    Search *search = exploration->search;

    /* The other shards may have had no reason to restart. */
    if (exploration_get_status(exploration).has_split)
        exploration->options.shard = (Shard){};
    free_explorer(exploration);
    exploration->symmetry = choose_symmetry(exploration);
    exploration->options.representatives =
        exploration->symmetry ? exploration->symmetry->representatives : nullptr;
    exploration->facts =
        dependence_facts_new(search->options.disabled_rules, sandbox_match_predicate, search->sandbox);
    exploration->explorer = explorer_new(exploration->facts, exploration->options);
    exploration->needs_restart = false;
    exploration->run_count = exploration->diverged_count = 0;
    worker_pool_set_tracking(exploration->pool, &exploration->tracking);
}

static void revise_settings(Exploration *exploration, const Trace *trace)
{
    Search *search = exploration->search;
    const Scenario *scenario = search->verdict.scenario;
    bool reverses_races = exploration->options.strategy == EXPLORE_RACES;

    /* The first run's events already reflect the locks that are shared in it. */
    if (exploration->run_count++ == 0 &&
        tracking_merge(&exploration->tracking,
                       &(Tracking){.shared_locks = trace->required_tracking.shared_locks}))
        worker_pool_set_tracking(exploration->pool, &exploration->tracking);
    exploration->has_long_step |=
        !scenario_has_programs(scenario) && trace_has_effect(trace, EFFECT_OMITS_OPERATIONS);
    retry_deferral_learn(&exploration->retries, trace);
    search->has_many_runs |= exploration->run_count >= LONG_SEARCH_RUNS && reverses_races;

    bool defers_retries =
        search->has_many_runs && reverses_races &&
        retry_deferral_is_safe(&exploration->retries, (int)scenario->actors->len, scenario->max_attempts);

    exploration->needs_restart |= tracking_merge(&exploration->tracking, &trace->required_tracking) ||
                                  defers_retries != exploration->defers_retries;
    exploration->defers_retries = defers_retries;
}

/* Removes the likeliest cause of a run that diverged. ON CONFLICT checks all its keys again after a wait, so
 * a run without that wait has other points. */
static void require_stricter_tracking(const Scenario *scenario, Tracking *tracking)
{
    if (scenario_get_migration_actor(scenario) >= 0)
        tracking->has_persistent_caches = true;
    else if (!scenario_has_programs(scenario))
        tracking->requires_all_waits = true;
}

static bool run_batch(Exploration *exploration, const GPtrArray *tasks, GError **error)
{
    Search *search = exploration->search;
    EventOptions event_options = {.has_pauses = search->options.has_pauses,
                                  .keeps_all_waits = exploration->options.strategy != EXPLORE_RACES,
                                  .coalesces_events = exploration->options.strategy != EXPLORE_EXHAUSTIVE &&
                                                      !exploration->tracking.has_all_events,
                                  .symmetry = exploration->symmetry,
                                  .disabled_rules = search->options.disabled_rules};
    g_autoptr(GPtrArray) traces =
        worker_pool_run(exploration->pool, tasks,
                        (RunOptions){.events = &event_options,
                                     .records_details = exploration->has_long_step &&
                                                        search->verdict.run_count < MAX_DETAILED_RUNS &&
                                                        findings_count_failing(search->verdict.findings) == 0,
                                     .defers_retries = exploration->defers_retries,
                                     .faults = search->faults},
                        error);

    for (guint i = 0; traces && i < traces->len; i++) {
        g_autoptr(Trace) trace = g_steal_pointer(&traces->pdata[i]);
        bool is_followed = task_was_followed(tasks->pdata[i], trace->events);

        if (!is_followed)
            require_stricter_tracking(search->verdict.scenario, &trace->required_tracking);
        if (!oracle_test_elapsed_time(exploration->checker->oracle, trace, error))
            return false;
        revise_settings(exploration, trace);
        if (!is_followed)
            exploration->diverged_count++;
        else if (!exploration->needs_restart)
            explorer_add_run(exploration->explorer, tasks->pdata[i], trace->events);
        g_clear_pointer(&trace->events, event_sequence_free);
        search->preemption_count = task_get_preemption_count(tasks->pdata[i]);
        if (!search_check_trace(search, exploration->checker, trace, error))
            return false;
    }
    return traces && (exploration->diverged_count < MAX_DIVERGED_RUNS || fail_diverged(exploration, error));
}

/* Returns the next tasks, or nullptr if the explorer must start again. The caller owns them. */
static GPtrArray *take_tasks(Exploration *exploration)
{
    Search *search = exploration->search;
    guint size = CLAMP(exploration->run_count / RUNS_PER_BATCH_SLOT, 1, MAX_BATCH_SIZE);
    guint remaining_count = search_count_remaining_runs(search, nullptr);
    g_autoptr(GPtrArray) tasks = explorer_take_tasks(exploration->explorer, CLAMP(remaining_count, 1, size),
                                                     search->options.sandbox.deadline);

    exploration->needs_restart = exploration_get_status(exploration).has_coalesced_race;
    exploration->tracking.has_all_events |= exploration->needs_restart;
    return exploration->needs_restart ? nullptr : g_steal_pointer(&tasks);
}

bool exploration_run(Exploration *exploration, double max_time_share, bool *is_complete, GError **error)
{
    Search *search = exploration->search;

    *is_complete = false;
    worker_pool_set_tracking(exploration->pool, &exploration->tracking);
    while (max_time_share >= 1 || search_get_used_time_share(search) < max_time_share) {
        if (exploration->needs_restart)
            restart_explorer(exploration);

        g_autoptr(GPtrArray) tasks = take_tasks(exploration);
        gint64 now = g_get_monotonic_time();

        if (!tasks)
            continue;
        *is_complete = tasks->len == 0 && now < search->options.sandbox.deadline;
        if (*is_complete)
            return exploration->diverged_count == 0 || fail_diverged(exploration, error);
        if (!search_count_remaining_runs(search, error) ||
            (now - search->start_time >
                 search->setup_duration_us + MAX(MIN_PARALLEL_DURATION_US, search->setup_duration_us) &&
             !worker_pool_grow(exploration->pool, tasks->len / TASKS_PER_JOB, error)) ||
            !run_batch(exploration, tasks, error))
            return false;
    }
    return true;
}
