#include "engine/oracle/migration_data.h"

#include "base/hash.h"
#include "engine/oracle/cell_comparison.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/replayed_values.h"

/* Above the ids of a fixture, and within the range of a smallint. */
constexpr gint64 SEQUENCE_SHIFT = 10'000;

bool trace_has_writes_across_migration(const Trace *trace, const Scenario *scenario)
{
    int migration = scenario_get_migration_actor(scenario);
    int first_moves[MAX_ACTORS];
    int last_moves[MAX_ACTORS];
    int start_move = G_MAXINT;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        first_moves[actor] = G_MAXINT;
        last_moves[actor] = -1;
    }
    for (guint i = 0; migration >= 0 && i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        int move = step->effects & EFFECT_COMMITS ? step->first_move : step->transaction_end_move;

        if (!step->is_committed || !(step->effects & (EFFECT_ATTEMPTS_WRITE | EFFECT_CHANGES_CATALOG)))
            continue;
        first_moves[step->actor] = MIN(first_moves[step->actor], move);
        last_moves[step->actor] = MAX(last_moves[step->actor], step->transaction_end_move);
        start_move = step->actor == migration ? MIN(start_move, step->first_move) : start_move;
    }
    /* A commit may wake a procedure, which then commits in the same move. */
    for (int actor = 0; actor < migration; actor++) {
        bool has_several_commits = first_moves[migration] < last_moves[migration];

        if (first_moves[actor] <= last_moves[migration] &&
            last_moves[actor] > (has_several_commits ? start_move : first_moves[migration]))
            return true;
    }
    return false;
}

typedef struct {
    Oracle *oracle;
    const Trace *trace;
    int migration;
    GHashTable *migration_identifiers;
    GError *error;
} CellSearch;

/* Returns a reference run: the order of `unmigrated`, a serial run of the traffic alone, with the migration
 * after `position` of its `commit_count` commits. */
static SerialRun *get_reference(CellSearch *search, const SerialRun *unmigrated, int position,
                                int commit_count)
{
    SerialOrder order = unmigrated->order;
    SerialConditions conditions = unmigrated->conditions;

    conditions.excluded_actors &= ~ACTOR_BIT(search->migration);
    conditions.commits_before_migration = position < commit_count ? position : 0;
    if (position == 0)
        memmove(&order.actors[1], &order.actors[0], order.count);
    order.actors[position == 0 ? 0 : order.count] = search->migration;
    order.count++;
    return serial_runs_get(search->oracle->serial_runs, &order, &conditions, &search->error);
}

static SerialRun *get_run_without_traffic(CellSearch *search, SerialConditions conditions)
{
    conditions.excluded_actors = ACTOR_BIT(search->migration) - 1;
    return serial_runs_get(search->oracle->serial_runs, &(SerialOrder){{search->migration}, 1}, &conditions,
                           &search->error);
}

/* Returns the generated values of `trace`, with different ones for the migration; or nullptr if the migration
 * generated none. */
static GArray *vary_migration_values(const Trace *trace, int migration, bool includes_times)
{
    g_autoptr(GArray) values = replayed_values_select(trace, REPLAY_ALL, includes_times);
    bool is_varied = false;

    for (guint i = 0; values && i < values->len; i++) {
        GeneratedValue *value = &g_array_index(values, GeneratedValue, i);

        if (value->actor != migration)
            continue;
        is_varied = true;
        if (value->source == SOURCE_RANDOM)
            value->value = (gint64)hash_mix(0, value->value);
        else if (value->source == SOURCE_SEQUENCE)
            value->value += value->is_descending ? -SEQUENCE_SHIFT : SEQUENCE_SHIFT;
        else
            value->value += G_USEC_PER_SEC;
    }
    return is_varied ? g_steal_pointer(&values) : nullptr;
}

/* Returns the traces of `run` and of repetitions that differ from it in the values that a program or the
 * migration generates. Which row receives which of the migration's values depends on its batches. */
static GPtrArray *list_executions(CellSearch *search, SerialRun *run)
{
    SerialRunCache *cache = search->oracle->serial_runs;
    g_autoptr(GPtrArray) traces = g_ptr_array_new();
    bool has_programs = scenario_has_programs(search->oracle->scenario);
    g_autoptr(GArray) values = vary_migration_values(run->trace, search->migration, !has_programs);

    if (has_programs &&
        ((!run->has_cold_repetition && !serial_runs_repeat(cache, run, true, &search->error)) ||
         (serial_run_wait_for_clock_tick(run) && !serial_runs_repeat(cache, run, true, &search->error))))
        return nullptr;
    for (int i = 0; i < run->execution_count; i++)
        g_ptr_array_add(traces, (gpointer)run->executions[i].trace);
    if (values) {
        SerialConditions conditions = run->conditions;

        conditions.replayed_values = values;
        run = serial_runs_get(cache, &run->order, &conditions, &search->error);
        if (!run)
            return nullptr;
        g_ptr_array_add(traces, run->trace);
    }
    return g_steal_pointer(&traces);
}

/* Returns the data, or else the notifications, of each of `traces`. */
static GPtrArray *list_diffs(const GPtrArray *traces, bool lists_notifications)
{
    GPtrArray *diffs =
        g_ptr_array_new_with_free_func(lists_notifications ? (GDestroyNotify)database_diff_free : nullptr);

    for (guint i = 0; i < traces->len; i++) {
        const Trace *trace = traces->pdata[i];

        g_ptr_array_add(diffs, lists_notifications ? outcome_tabulate_notifications(trace) : trace->diff);
    }
    return diffs;
}

/* `traces` are the references, the traffic alone, the migration alone, and the run under test. */
static bool matches_references(const CellSearch *search, const GPtrArray *traces,
                               const GeneratedCells *generated_cells)
{
    for (int lists_notifications = 0; lists_notifications < 2; lists_notifications++) {
        g_autoptr(GPtrArray) diffs = list_diffs(traces, lists_notifications);
        CellComparison comparison = {diffs->pdata[diffs->len - 1],
                                     (const DatabaseDiff *const *)diffs->pdata,
                                     diffs->len - 3,
                                     diffs->pdata[diffs->len - 2],
                                     generated_cells,
                                     search->migration_identifiers};

        if (!cell_comparison_matches(&comparison))
            return false;
    }
    return true;
}

/* Returns true if the search is over, with a match or with an error. */
static bool test_traffic_order(SerialRun *unmigrated, void *context)
{
    CellSearch *search = context;
    int commit_count = trace_count_writing_commits(unmigrated->trace);
    g_autoptr(GPtrArray) runs = g_ptr_array_new();
    g_autoptr(GPtrArray) traces = g_ptr_array_new();
    g_autoptr(GeneratedCells) generated_cells = generated_cells_new();

    for (int position = 0; position <= commit_count; position++) {
        SerialRun *reference = get_reference(search, unmigrated, position, commit_count);

        if (!reference)
            return true;
        if (!reference->trace->stuck_actors)
            g_ptr_array_add(runs, reference);
    }
    if (runs->len == 0)
        return false;
    g_ptr_array_add(runs, unmigrated);
    g_ptr_array_add(runs, get_run_without_traffic(search, unmigrated->conditions));
    if (search->error)
        return true;
    for (guint i = 0; i < runs->len; i++)
        g_ptr_array_add(traces, ((SerialRun *)runs->pdata[i])->trace);
    g_ptr_array_add(traces, (gpointer)search->trace);
    /* A program's own values would make it seem that the migration affects its tables. */
    if (!scenario_has_programs(search->oracle->scenario) &&
        matches_references(search, traces, generated_cells))
        return true;
    for (guint i = 0; i < runs->len; i++) {
        g_autoptr(GPtrArray) executions = list_executions(search, runs->pdata[i]);

        if (!executions)
            return true;
        /* In the last execution, no value of the migration equals one of the traffic by chance. */
        traces->pdata[i] = executions->pdata[executions->len - 1];
        for (int lists_notifications = 0; lists_notifications < 2; lists_notifications++) {
            g_autoptr(GPtrArray) diffs = list_diffs(executions, lists_notifications);

            generated_cells_add(generated_cells, diffs);
        }
    }
    return matches_references(search, traces, generated_cells);
}

bool oracle_match_migrated_cells(Oracle *oracle, const Trace *trace, const Iterations *iterations,
                                 const GArray *conditions, bool *is_matched, GError **error)
{
    g_autoptr(GHashTable) identifiers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    CellSearch search = {oracle, trace, scenario_get_migration_actor(oracle->scenario),
                         .migration_identifiers = identifiers};
    SerialQuery query = {test_traffic_order, &search, .compares_results = true};
    SerialRun *match = nullptr;

    g_assert(search.migration >= 0);
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == search.migration && step->kind == STEP_STATEMENT && !step->is_auxiliary)
            cell_comparison_add_identifiers(identifiers, step->sql);
    }
    for (guint i = 0; i < conditions->len && !match; i++) {
        SerialConditions unmigrated = g_array_index(conditions, SerialConditions, i);

        unmigrated.excluded_actors |= ACTOR_BIT(search.migration);

        SerialOrder order =
            serial_order_from_trace(trace, iterations, unmigrated.excluded_actors, ORDER_BY_COMMIT);

        if (!serial_runs_find(oracle->serial_runs, &order, &unmigrated, &query, &match, error))
            return false;
    }
    *is_matched = match && !search.error;
    if (search.error)
        g_propagate_error(error, search.error);
    return !search.error;
}
