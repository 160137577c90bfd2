#include "base/hash.h"
#include "engine/dpor/explorer_state.h"

constexpr int MAX_SKIPPED_TASKS = 256;

/* Every shard makes this many runs, which are the same in each, before the planned tasks are partitioned. */
constexpr guint COMMON_RUN_COUNT = 1000;

static void run_free(gpointer data)
{
    g_clear_pointer(&((Run *)data)->branches, g_ptr_array_unref);
    g_free(data);
}

Explorer *explorer_new(DependenceFacts *facts, ExplorerOptions options)
{
    Explorer *explorer = g_new(Explorer, 1);

    *explorer = (Explorer){
        .facts = facts,
        .options = options,
        .causality = causality_new(facts),
        .futures = future_index_new(facts),
        .hasher = options.representatives ? state_hasher_new(facts, options.representatives) : nullptr,
        .runs = g_ptr_array_new_with_free_func(run_free),
        .deadlock_reversals = g_hash_table_new(nullptr, nullptr),
        .explored_states = g_hash_table_new(nullptr, nullptr),
        .states = g_array_new(FALSE, FALSE, sizeof(State)),
        .sleep_sets = g_array_new(FALSE, FALSE, sizeof(SleepSet))};
    return explorer;
}

void explorer_free(Explorer *explorer)
{
    for (int i = 0; i < PRIORITY_COUNT; i++)
        g_queue_clear_full(&explorer->queues[i], task_free);
    g_queue_clear_full(&explorer->skipped_tasks, task_free);
    causality_free(explorer->causality);
    future_index_free(explorer->futures);
    g_clear_pointer(&explorer->hasher, state_hasher_free);
    g_ptr_array_unref(explorer->runs);
    g_hash_table_unref(explorer->deadlock_reversals);
    g_hash_table_unref(explorer->explored_states);
    g_array_unref(explorer->states);
    g_array_unref(explorer->sleep_sets);
    g_free(explorer);
}

ExplorerStatus explorer_get_status(const Explorer *explorer)
{
    return explorer->status;
}

static void analyze_run(Explorer *explorer, guint run_index)
{
    int next_indexes[MAX_ACTORS];

    /* Other shards explore parts of the common runs' subtrees, whose accesses this shard does not learn. */
    if (run_index == 0 || (explorer->status.has_split && run_index == explorer->split_run_count))
        g_hash_table_remove_all(explorer->explored_states);
    explorer->run = explorer->runs->pdata[run_index];
    load_states(explorer, next_indexes);
    if (explorer->options.strategy == EXPLORE_RACES)
        reverse_races(explorer, next_indexes);
    else
        enumerate_schedules(explorer, next_indexes);
}

void explorer_add_run(Explorer *explorer, const Task *task, const EventSequence *sequence)
{
    int event_count = (int)sequence->events->len;
    Run *run = g_malloc(sizeof *run + event_count * sizeof(RunEvent));
    guint64 histories[MAX_ACTORS] = {};

    *run = (Run){.origin = task->branch, .event_count = event_count};
    dependence_facts_learn(explorer->facts, sequence);
    for (int i = 0; i < event_count; i++) {
        const Event *event = &g_array_index(sequence->events, Event, i);
        guint64 history = hash_mix(hash_mix(histories[event->actor], event->site), event->input);

        run->events[i] =
            (RunEvent){dependence_facts_intern(explorer->facts, sequence, event), event->enabler, history};
        histories[event->actor] = event->summary ? event->summary : history;
    }
    if (task->branch)
        task->branch->children[task->branch->child_count++] = run->events[task->branch->depth].transition;
    else
        explorer->analyzed_version = dependence_facts_get_version(explorer->facts);
    if (explorer->options.strategy == EXPLORE_PREEMPTIONS || explorer->hasher)
        future_index_add_run(explorer->futures, run->events, event_count);
    g_ptr_array_add(explorer->runs, run);
    analyze_run(explorer, explorer->runs->len - 1);
}

/* Two tasks of one branch must not run in parallel, since the first puts its actor to sleep for the second.
 */
static void take_from_queue(Explorer *explorer, GQueue *queue, GPtrArray *tasks, guint count)
{
    int skipped_count = 0;

    for (GList *link = queue->head, *next = nullptr;
         link && tasks->len < count && skipped_count < MAX_SKIPPED_TASKS; link = next) {
        Task *task = link->data;

        next = link->next;
        if (task->branch->batch == explorer->batch) {
            skipped_count++;
            continue;
        }
        task->branch->batch = explorer->batch;
        g_queue_delete_link(queue, link);
        explorer->task_count--;
        task_add_prefix(task);
        g_ptr_array_add(tasks, task);
    }
}

static void split_tasks(Explorer *explorer)
{
    Shard shard = explorer->options.shard;
    guint task_number = 0;

    explorer->status.has_split = explorer->status.skips_tasks = true;
    explorer->split_run_count = explorer->runs->len;
    explorer->split_version = dependence_facts_get_version(explorer->facts);
    for (GQueue *queue = explorer->queues; queue < explorer->queues + PRIORITY_COUNT; queue++) {
        for (guint remaining_count = queue->length; remaining_count > 0; remaining_count--)
            g_queue_push_tail(task_number++ % shard.count == shard.index ? queue : &explorer->skipped_tasks,
                              g_queue_pop_head(queue));
    }
    explorer->task_count -= explorer->skipped_tasks.length;
}

/* The other shards may lack a fact that this one has learned since the split, so it cannot rely on them. */
static void update_shard(Explorer *explorer)
{
    if (explorer->options.shard.count > 1 && !explorer->status.has_split &&
        explorer->runs->len >= COMMON_RUN_COUNT)
        split_tasks(explorer);
    if (!explorer->status.skips_tasks ||
        explorer->split_version == dependence_facts_get_version(explorer->facts))
        return;
    explorer->status.skips_tasks = false;
    explorer->task_count += explorer->skipped_tasks.length;
    while (explorer->skipped_tasks.length > 0)
        g_queue_push_tail(&explorer->queues[0], g_queue_pop_head(&explorer->skipped_tasks));
}

static bool needs_analysis(const Explorer *explorer)
{
    return explorer->task_count == 0 && explorer->options.strategy != EXPLORE_EXHAUSTIVE &&
           (explorer->has_new_dependence ||
            explorer->analyzed_version != dependence_facts_get_version(explorer->facts) ||
            (explorer->depends_on_futures &&
             explorer->analyzed_future_count != future_index_update(explorer->futures)));
}

GPtrArray *explorer_take_tasks(Explorer *explorer, guint count, gint64 deadline)
{
    GPtrArray *tasks = g_ptr_array_new_with_free_func(task_free);

    if (explorer->batch++ == 0) {
        g_ptr_array_add(tasks,
                        g_memdup2(&(Task){.moves = g_array_new(FALSE, FALSE, sizeof(Move))}, sizeof(Task)));
        return tasks;
    }
    update_shard(explorer);
    while (needs_analysis(explorer)) {
        explorer->has_new_dependence = false;
        explorer->analyzed_version = dependence_facts_get_version(explorer->facts);
        explorer->analyzed_future_count =
            explorer->depends_on_futures ? future_index_update(explorer->futures) : 0;
        for (guint i = 0; i < explorer->runs->len && g_get_monotonic_time() < deadline; i++)
            analyze_run(explorer, i);
    }
    for (int i = 0; i < PRIORITY_COUNT; i++)
        take_from_queue(explorer, &explorer->queues[i], tasks, count);
    return tasks;
}
