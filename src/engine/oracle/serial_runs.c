#include "engine/oracle/serial_runs.h"

#include "base/hash.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/replayed_values.h"
#include "pg/connection/deadline.h"

/* With more actors, prefixes of orders are run too, and those that leave the same data are merged. */
constexpr int MAX_UNMERGED_ACTORS = 4;
constexpr guint MAX_UNMODIFIED_RUNS_FROM_SEARCH = 200;
constexpr gsize MAX_CACHED_STEPS = 50'000;

/* The Unix time of 2000-01-01, from which a TimestampTz counts. */
constexpr gint64 SERVER_EPOCH_US = 946'684'800LL * G_USEC_PER_SEC;
constexpr gint64 MIN_CLOCK_MARGIN_US = G_USEC_PER_SEC / 2;

struct SerialRunCache {
    Runner *runner;
    const GArray *permutation;
    int actor_count;
    GHashTable *runs; /* SerialRun, by get_cache_key() */
    GPtrArray *unmodified_runs;
    gsize modified_step_count; /* in the runs that serial_runs_trim() may free */
    gint64 longest_run_us;
};

static GArray *ref_optional_array(GArray *array)
{
    return array ? g_array_ref(array) : nullptr;
}

static void serial_run_free(gpointer data)
{
    SerialRun *run = data;

    g_clear_pointer(&run->conditions.injected_failures, g_array_unref);
    g_clear_pointer(&run->conditions.replayed_values, g_array_unref);
    g_clear_pointer(&run->normalizer, outcome_normalizer_free);
    g_clear_pointer(&run->failure_keys, g_hash_table_unref);
    for (int i = 0; i < run->execution_count; i++)
        trace_unref((Trace *)run->executions[i].trace);
    g_free(run);
}

SerialRunCache *serial_runs_new(Runner *runner, const GArray *permutation)
{
    SerialRunCache *cache = g_new(SerialRunCache, 1);

    *cache = (SerialRunCache){.runner = runner,
                              .permutation = permutation,
                              .actor_count = (int)runner_get_sandbox(runner)->options.scenario->actors->len,
                              .runs = g_hash_table_new_full(nullptr, nullptr, nullptr, serial_run_free),
                              .unmodified_runs = g_ptr_array_new()};
    return cache;
}

void serial_runs_free(SerialRunCache *cache)
{
    g_ptr_array_unref(cache->unmodified_runs);
    g_hash_table_unref(cache->runs);
    g_free(cache);
}

const GPtrArray *serial_runs_list_unmodified(const SerialRunCache *cache)
{
    return cache->unmodified_runs;
}

static ActorSet get_order_actors(const SerialOrder *order)
{
    ActorSet actors = 0;

    for (int i = 0; i < order->count; i++)
        actors |= ACTOR_BIT(order->actors[i]);
    return actors;
}

static bool has_repeated_actor(const SerialOrder *order)
{
    return __builtin_popcount(get_order_actors(order)) < order->count;
}

static gpointer get_cache_key(const SerialOrder *order, const SerialConditions *conditions)
{
    const GArray *failures = conditions->injected_failures;
    guint64 key = hash_mix(hash_bytes(conditions->excluded_actors, (const char *)order->actors, order->count),
                           replayed_values_hash(conditions->replayed_values));

    for (guint i = 0; failures && i < failures->len; i++) {
        const InjectedFailure *failure = &g_array_index(failures, InjectedFailure, i);

        key += hash_text(hash_mix(failure->step_id, failure->transaction_id), failure->sqlstate) +
               failure->halting_step_id;
    }
    for (int actor = 0; has_repeated_actor(order) && actor < MAX_ACTORS; actor++)
        key = hash_mix(hash_mix(key, conditions->heads[actor].key),
                       (guint64)conditions->heads[actor].first_commit_count << 32 |
                           conditions->heads[actor].commits_per_iteration);
    return HASH_KEY(hash_mix(key, conditions->commits_before_migration));
}

static bool is_unmodified(const SerialRun *run)
{
    return !run->conditions.excluded_actors && !run->conditions.injected_failures &&
           !run->conditions.replayed_values && !run->conditions.commits_before_migration &&
           !has_repeated_actor(&run->order);
}

/* Takes ownership of the execution's trace. */
static SerialRun *add_run(SerialRunCache *cache, const SerialOrder *order, const SerialConditions *conditions,
                          TimedRun execution)
{
    SerialRun *run = g_new(SerialRun, 1);

    *run = (SerialRun){.order = *order,
                       .conditions = *conditions,
                       .is_complete = (get_order_actors(order) | conditions->excluded_actors) ==
                                      (1U << cache->actor_count) - 1,
                       .trace = (Trace *)execution.trace,
                       .effects_hash = outcome_hash_effects(execution.trace),
                       .executions = {execution},
                       .execution_count = 1};
    run->conditions.injected_failures = ref_optional_array(conditions->injected_failures);
    run->conditions.replayed_values = ref_optional_array(conditions->replayed_values);
    g_hash_table_insert(cache->runs, get_cache_key(order, conditions), run);
    if (!is_unmodified(run))
        cache->modified_step_count += run->trace->steps->len + run->trace->operations->len;
    else if (run->is_complete)
        g_ptr_array_add(cache->unmodified_runs, run);
    return run;
}

static gboolean is_modified_entry([[maybe_unused]] gpointer key, gpointer run,
                                  [[maybe_unused]] gpointer context)
{
    return !is_unmodified(run);
}

bool serial_runs_trim(SerialRunCache *cache)
{
    if (cache->modified_step_count < MAX_CACHED_STEPS)
        return false;
    g_hash_table_foreach_remove(cache->runs, is_modified_entry, nullptr);
    cache->modified_step_count = 0;
    return true;
}

/* A program that is played back, or continued from a snapshot, may send the times that it read in an earlier
 * run. The sandbox's start_time is rounded up by at most a second. */
static gint64 get_earliest_time(const SerialRunCache *cache, const Trace *trace, gint64 start_us)
{
    gint64 setup_end_us =
        runner_get_sandbox(cache->runner)->start_time + SERVER_EPOCH_US - G_TIME_SPAN_SECOND;

    return trace->coverage_gaps & GAP_RECORDED || trace->has_snapshot_copy ? setup_end_us : start_us;
}

TimedRun serial_runs_get_timed_run(const SerialRunCache *cache, const Trace *trace)
{
    gint64 margin_us = MAX(2 * cache->longest_run_us, MIN_CLOCK_MARGIN_US);
    gint64 now_us = g_get_real_time();
    gint64 first_us = now_us;

    /* For programs, the server's times are real. A program may read its clock before its first statement. */
    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);

        if (value->source == SOURCE_STATEMENT_TIME)
            first_us = MIN(first_us, value->value + SERVER_EPOCH_US);
    }
    return (TimedRun){trace, get_earliest_time(cache, trace, first_us - margin_us), now_us};
}

/* Returns false unless the trace's actors ran one after another, and then sets `order`. */
static bool read_serial_order(const Trace *trace, SerialOrder *order)
{
    bool has_early_transaction = false;
    bool uses_clock = false;

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->waits ||
            (step->first_move < 0 && (!step_is_session_local(step) || step->has_first_snapshot)))
            return false;
        has_early_transaction |= step->first_move < 0 && step->block_after != BLOCK_NONE;
        uses_clock |= (step->effects & EFFECT_USES_CLOCK) != 0;
    }
    for (guint i = 0; i < trace->moves->len; i++) {
        int actor = g_array_index(trace->moves, Move, i).actor;

        if (order->count > 0 && order->actors[order->count - 1] == actor)
            continue;
        if (get_order_actors(order) & ACTOR_BIT(actor))
            return false;
        order->actors[order->count++] = actor;
    }
    return !(has_early_transaction && uses_clock) && !(trace->coverage_gaps & GAP_INFERRED_REQUEST);
}

void serial_runs_add_if_serial(SerialRunCache *cache, Trace *trace)
{
    SerialOrder order = {};
    SerialConditions conditions = {};

    if (cache->unmodified_runs->len < MAX_UNMODIFIED_RUNS_FROM_SEARCH && !trace->faulted_actors &&
        read_serial_order(trace, &order) && order.count == cache->actor_count &&
        !g_hash_table_contains(cache->runs, get_cache_key(&order, &conditions)))
        add_run(cache, &order, &conditions, serial_runs_get_timed_run(cache, trace_ref(trace)));
}

Iterations serial_order_get_unsplit_actors(int actor_count)
{
    Iterations iterations = {.count = actor_count};

    for (int actor = 0; actor < actor_count; actor++) {
        iterations.actors[actor] = actor;
        iterations.first_moves[actor] = G_MININT;
    }
    return iterations;
}

static gint compare_ranks(gconstpointer a, gconstpointer b, gpointer ranks)
{
    int first = ((const int *)ranks)[*(const guint8 *)a];
    int second = ((const int *)ranks)[*(const guint8 *)b];

    return (first > second) - (first < second);
}

SerialOrder serial_order_from_trace(const Trace *trace, const Iterations *iterations,
                                    ActorSet excluded_actors, OrderCriterion criterion)
{
    int ranks[MAX_ITERATIONS] = {};
    guint64 ranked_iterations = 0;
    SerialOrder order = {};

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        int index = iterations_get_index(iterations, step);

        if (step_is_session_local(step) || ranked_iterations >> index & 1)
            continue;
        ranks[index] =
            criterion == ORDER_BY_COMMIT ? MAX(ranks[index], step->transaction_end_move) : step->last_move;
        if (criterion == ORDER_BY_FIRST_LOCK && step->effects & EFFECT_LOCKS)
            ranked_iterations |= (guint64)1 << index;
    }
    for (int i = 0; i < iterations->count; i++) {
        if (iterations->end_moves[i] > 0) {
            ranks[i + 1] = MAX(ranks[i + 1], ranks[i]);
            ranks[i] = iterations->end_moves[i] - 1;
        }
        if (!(excluded_actors & ACTOR_BIT(iterations->actors[i])))
            order.actors[order.count++] = i;
    }
    g_qsort_with_data(order.actors, order.count, sizeof *order.actors, compare_ranks, ranks);
    for (int i = 0; i < order.count; i++)
        order.actors[i] = iterations->actors[order.actors[i]];
    return order;
}

/* Makes the moves of one serial run. */
typedef struct {
    const SerialOrder *order;
    const SerialConditions *conditions;
    int *first_moves;          /* as in SerialRun */
    guint64 finished_elements; /* a bit for each element of `order` whose iteration has ended */
    ActorSet actors_past_head; /* they have sent the first statement of their current iteration */
} SerialScheduler;

static bool is_in_shared_transaction(const Trace *trace, int actor)
{
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == actor && step->kind == STEP_STATEMENT && !step_is_session_local(step))
            return step->transaction_end_move == G_MAXINT;
    }
    return false;
}

static bool begins_iteration(const SerialScheduler *scheduler, const SchedulingPoint *point, int actor)
{
    const Request *request = &point->requests[actor];

    return !(point->paused & ACTOR_BIT(actor)) && request->kind == STEP_STATEMENT &&
           loop_head_matches(scheduler->conditions->heads[actor], request->sql) &&
           !is_in_shared_transaction(point->trace, actor);
}

/* Returns how many commits the actor's procedure has made at the end of the order's element `index`. */
static int count_commits_through(const SerialScheduler *scheduler, int index)
{
    int actor = scheduler->order->actors[index];
    const LoopHead *head = &scheduler->conditions->heads[actor];
    int commit_count = head->first_commit_count;

    for (int i = 0; i < index; i++)
        commit_count += scheduler->order->actors[i] == actor ? head->commits_per_iteration : 0;
    return commit_count;
}

static bool has_reached_commit(const Trace *trace, StepId step_id, int commit_count)
{
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        if (step->id == step_id)
            return step->commit_count >= commit_count;
    }
    return false;
}

int trace_count_writing_commits(const Trace *trace)
{
    g_autoptr(GHashTable) transactions = g_hash_table_new(nullptr, nullptr);

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->is_committed && step->effects & EFFECT_WRITES)
            g_hash_table_add(transactions, (gpointer)step->first_in_transaction);
    }
    return (int)g_hash_table_size(transactions);
}

static bool is_migration_due(const SerialScheduler *scheduler, const SchedulingPoint *point)
{
    int commit_count = scheduler->conditions->commits_before_migration;

    return commit_count > 0 &&
           point->enabled & ACTOR_BIT(scheduler->order->actors[scheduler->order->count - 1]) &&
           trace_count_writing_commits(point->trace) >= commit_count;
}

static Move choose_in_order(void *context, const SchedulingPoint *point)
{
    SerialScheduler *scheduler = context;
    const SerialOrder *order = scheduler->order;
    const GArray *moves = point->trace->moves;
    int last_actor = moves->len > 0 ? g_array_index(moves, Move, moves->len - 1).actor : -1;

    if (last_actor < 0) {
        scheduler->finished_elements = scheduler->actors_past_head = 0;
        memset(scheduler->first_moves, 0, MAX_ITERATIONS * sizeof *scheduler->first_moves);
    }
    if (is_migration_due(scheduler, point))
        return (Move){.actor = scheduler->order->actors[scheduler->order->count - 1]};
    /* An actor that another has woken outside the server continues only when the other has finished or waits.
     */
    if (point->trace->coverage_gaps & GAP_OUTSIDE_WAIT && last_actor >= 0 &&
        point->enabled & ACTOR_BIT(last_actor) && !has_repeated_actor(scheduler->order))
        return (Move){.actor = last_actor};
    for (int i = 0; i < order->count; i++) {
        int actor = order->actors[i];
        StepId procedure_step_id = scheduler->conditions->heads[actor].procedure_step_id;
        bool has_later_element = memchr(&order->actors[i + 1], actor, order->count - i - 1);
        PausePoint stop = {};

        if (scheduler->finished_elements >> i & 1 || !(point->enabled & ACTOR_BIT(actor)))
            continue;
        if (has_later_element && procedure_step_id) {
            stop = (PausePoint){POINT_TRANSACTION, count_commits_through(scheduler, i)};
            if (has_reached_commit(point->trace, procedure_step_id, (int)stop.occurrence))
                continue;
        } else if (has_later_element && begins_iteration(scheduler, point, actor)) {
            scheduler->actors_past_head ^= ACTOR_BIT(actor);
            if (!(scheduler->actors_past_head & ACTOR_BIT(actor))) {
                scheduler->finished_elements |= (guint64)1 << i;
                continue;
            }
        }
        if (scheduler->first_moves[i] == 0 && i > 0)
            scheduler->first_moves[i] = (int)moves->len;
        return (Move){.actor = actor, .stop = stop};
    }
    return (Move){.actor = g_bit_nth_lsf(point->enabled, -1)};
}

/* The trace of the result is nullptr after an error. */
static TimedRun execute_serial_order(SerialRunCache *cache, const SerialOrder *order,
                                     const SerialConditions *conditions, bool disables_playback,
                                     int first_moves[MAX_ITERATIONS], GError **error)
{
    SerialScheduler scheduler = {order, conditions, .first_moves = first_moves};
    RunOptions options = {.selection = {.excluded_actors = (ActorSet)~get_order_actors(order),
                                        .is_serial = true,
                                        .permutation = cache->permutation,
                                        .disables_playback = disables_playback},
                          .injected_failures = conditions->injected_failures,
                          .replayed_values = conditions->replayed_values,
                          .choose = choose_in_order,
                          .context = &scheduler};
    gint64 start_us = g_get_real_time();
    Trace *trace = runner_run(cache->runner, &options, error);
    gint64 end_us = g_get_real_time();

    if (!trace)
        return (TimedRun){};
    cache->longest_run_us = MAX(cache->longest_run_us, end_us - start_us);
    return (TimedRun){trace, get_earliest_time(cache, trace, start_us), end_us};
}

SerialRun *serial_runs_get(SerialRunCache *cache, const SerialOrder *order,
                           const SerialConditions *conditions, GError **error)
{
    SerialRun *run = g_hash_table_lookup(cache->runs, get_cache_key(order, conditions));

    if (g_get_monotonic_time() >= runner_get_sandbox(cache->runner)->options.deadline) {
        deadline_fail_timeout(error);
        return nullptr;
    }
    if (run)
        return run;

    int first_moves[MAX_ITERATIONS] = {};
    TimedRun execution = execute_serial_order(cache, order, conditions, false, first_moves, error);

    if (!execution.trace)
        return nullptr;
    run = add_run(cache, order, conditions, execution);
    memcpy(run->first_moves, first_moves, sizeof first_moves);
    return run;
}

bool serial_runs_repeat(SerialRunCache *cache, SerialRun *run, bool starts_cold, GError **error)
{
    g_assert(run->execution_count < MAX_SERIAL_EXECUTIONS);

    TimedRun execution = execute_serial_order(cache, &run->order, &run->conditions, starts_cold,
                                              (int[MAX_ITERATIONS]){}, error);

    if (!execution.trace)
        return false;
    run->executions[run->execution_count++] = execution;
    run->has_cold_repetition |=
        starts_cold || !(execution.trace->has_snapshot_copy || execution.trace->coverage_gaps & GAP_RECORDED);
    g_clear_pointer(&run->normalizer, outcome_normalizer_free);
    run->normalizer = outcome_normalizer_new(run->executions, run->execution_count);
    return true;
}

bool serial_run_wait_for_clock_tick(const SerialRun *run)
{
    gint64 tick_us = run->executions[0].latest_us + G_USEC_PER_SEC;

    if (run->execution_count == MAX_SERIAL_EXECUTIONS ||
        run->executions[run->execution_count - 1].earliest_us >= tick_us ||
        !outcome_has_coarse_time(run->trace))
        return false;
    g_usleep(CLAMP(tick_us - g_get_real_time(), 0, G_USEC_PER_SEC));
    return true;
}

/* A depth-first enumeration of the orders of a multiset of actors. */
typedef struct {
    SerialRunCache *cache;
    const SerialConditions *conditions;
    const SerialQuery *query;
    const SerialOrder *likeliest;
    SerialOrder prefix;
    bool is_used[MAX_ITERATIONS]; /* for each element of `likeliest` */
    GHashTable *reached_states;   /* nullptr if prefixes are not merged */
    SerialRun *match;
} OrderSearch;

static bool extend_prefix(OrderSearch *search, GError **error)
{
    SerialOrder *prefix = &search->prefix;
    bool is_full = prefix->count == search->likeliest->count;
    ActorSet tried_actors = 0;

    if (is_full || (search->reached_states && prefix->count > 0)) {
        SerialRun *run = serial_runs_get(search->cache, prefix, search->conditions, error);

        if (!run)
            return false;
        if ((is_full || search->query->accepts_prefix) &&
            search->query->is_match(run, search->query->context))
            search->match = run;
        if (is_full || !g_hash_table_add(search->reached_states,
                                         HASH_KEY(hash_mix(get_order_actors(prefix), run->effects_hash))))
            return true;
    }
    for (int i = 0; i < search->likeliest->count && !search->match; i++) {
        int actor = search->likeliest->actors[i];

        if (search->is_used[i] || tried_actors & ACTOR_BIT(actor))
            continue;
        tried_actors |= ACTOR_BIT(actor);
        search->is_used[i] = true;
        prefix->actors[prefix->count++] = actor;
        if (!extend_prefix(search, error))
            return false;
        prefix->count--;
        search->is_used[i] = false;
    }
    return true;
}

bool serial_runs_find(SerialRunCache *cache, const SerialOrder *likeliest, const SerialConditions *conditions,
                      const SerialQuery *query, SerialRun **match, GError **error)
{
    bool merges_prefixes =
        likeliest->count > MAX_UNMERGED_ACTORS && !has_repeated_actor(likeliest) && !query->compares_results;
    g_autoptr(GHashTable) reached_states = merges_prefixes ? g_hash_table_new(nullptr, nullptr) : nullptr;
    OrderSearch search = {.cache = cache,
                          .conditions = conditions,
                          .query = query,
                          .likeliest = likeliest,
                          .reached_states = reached_states};

    /* The enumeration begins with `likeliest` too, but would run its prefixes first. */
    if (merges_prefixes) {
        *match = serial_runs_get(cache, likeliest, conditions, error);
        if (!*match)
            return false;
        if (query->is_match(*match, query->context))
            return true;
    }
    if (!extend_prefix(&search, error))
        return false;
    *match = search.match;
    return true;
}

bool serial_runs_find_unmodified(SerialRunCache *cache, const Trace *trace, SerialQuery query,
                                 SerialRun **match, GError **error)
{
    for (guint i = 0; i < cache->unmodified_runs->len; i++) {
        *match = cache->unmodified_runs->pdata[i];
        if (query.is_match(*match, query.context))
            return true;
    }

    Iterations actors = serial_order_get_unsplit_actors(cache->actor_count);
    SerialOrder likeliest = serial_order_from_trace(trace, &actors, 0, ORDER_BY_COMMIT);

    return serial_runs_find(cache, &likeliest, &(SerialConditions){}, &query, match, error);
}

static gpointer get_failure_key(const Step *step)
{
    return HASH_KEY(hash_mix(step->first_in_transaction->statement_id, failure_hash_kind(&step->failure)));
}

bool serial_run_has_unhandled_failure(SerialRun *run, const Step *step)
{
    if (!run->failure_keys) {
        run->failure_keys = g_hash_table_new(nullptr, nullptr);
        for (guint i = 0; i < run->trace->steps->len; i++) {
            const Step *candidate = run->trace->steps->pdata[i];

            if (step_has_failed(candidate) && !candidate->injected_sqlstate && !candidate->is_failure_handled)
                g_hash_table_add(run->failure_keys, get_failure_key(candidate));
        }
    }
    return g_hash_table_contains(run->failure_keys, get_failure_key(step));
}

char *serial_order_format(const SerialOrder *order, const Scenario *scenario)
{
    GString *text = g_string_new(order->count ? "" : "no actor");

    for (int i = 0; i < order->count; i++)
        g_string_append_printf(text, "%s%s", i > 0 ? ", " : "",
                               scenario_get_actor_name(scenario, order->actors[i]));
    return g_string_free(text, FALSE);
}
