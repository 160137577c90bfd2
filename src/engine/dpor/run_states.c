/* The states of the run that is being analyzed: their costs, sleep sets and branches. */
#include "engine/dpor/explorer_state.h"

/* A switch inside a step counts as this many preemptions, so that schedules of whole statements come first.
 */
constexpr int PAUSE_COST = 3;

int find_preemptible_actor(const Explorer *explorer, int depth)
{
    int next_index = depth > 0 ? get_state(explorer, depth - 1)->next_index : explorer->run->event_count;

    return next_index < explorer->run->event_count && explorer->run->events[next_index].enabler < depth
               ? get_transition(explorer, depth - 1)->actor
               : NO_ACTOR;
}

Preemptions count_preemptions(const Explorer *explorer, int depth, int actor)
{
    Preemptions preemptions = get_state(explorer, depth)->preemptions;
    int running_actor = find_preemptible_actor(explorer, depth);

    if (running_actor != NO_ACTOR && running_actor != actor && preemptions.count < G_MAXUINT8) {
        preemptions.count++;
        preemptions.pause_count += transition_ends_inside_step(get_transition(explorer, depth - 1));
    }
    return preemptions;
}

void load_states(Explorer *explorer, int next_indexes[MAX_ACTORS])
{
    const Run *run = explorer->run;
    int limit = run->event_count;

    g_array_set_size(explorer->states, run->event_count);
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        next_indexes[actor] = run->event_count;
    for (int depth = run->event_count; depth-- > 0;) {
        int actor = get_transition(explorer, depth)->actor;

        *get_state(explorer, depth) = (State){.next_index = next_indexes[actor]};
        next_indexes[actor] = depth;
    }
    for (int depth = 1; depth < run->event_count; depth++)
        get_state(explorer, depth)->preemptions =
            count_preemptions(explorer, depth - 1, get_transition(explorer, depth - 1)->actor);
    for (; run; limit = get_first_own_index(run), run = run->origin ? run->origin->run : nullptr) {
        for (guint i = 0; run->branches && i < run->branches->len; i++) {
            Branch *branch = run->branches->pdata[i];

            if (branch->depth < limit)
                get_state(explorer, branch->depth)->branch = branch;
        }
    }
}

const SleepSet *get_sleep_set(const Explorer *explorer, int depth)
{
    return &g_array_index(explorer->sleep_sets, SleepSet, get_state(explorer, depth)->sleep_set_index);
}

ActorSet get_sleeping_actors(const Explorer *explorer, int depth)
{
    const SleepSet *sleep_set = get_sleep_set(explorer, depth);
    ActorSet actors = 0;

    for (int actor = 0; actor < MAX_ACTORS; actor++)
        actors |= sleep_set->transitions[actor] != NO_TRANSITION ? ACTOR_BIT(actor) : 0;
    return actors;
}

ActorSet get_covered_actors(const Explorer *explorer, int depth)
{
    return get_planned_actors(explorer, depth) | get_sleeping_actors(explorer, depth);
}

/* The actors that were tried from a state before this run's are asleep after it. */
static void add_earlier_siblings(const Explorer *explorer, SleepSet *sleep_set, const Branch *branch,
                                 int actor)
{
    for (int i = 0; branch && !branch->has_no_sleep_set && i < branch->child_count; i++) {
        int sibling = dependence_facts_get_transition(explorer->facts, branch->children[i])->actor;

        if (sibling == actor)
            return;
        sleep_set->transitions[sibling] = branch->children[i];
    }
}

/* A program's generated values differ between runs, so a sleeping actor's stored transition may name other
 * rows than this run does. Its next event in this run is therefore tested too. */
static void wake_dependent_actors(Explorer *explorer, SleepSet *sleep_set, int index,
                                  const int next_indexes[MAX_ACTORS])
{
    const RunEvent *events = explorer->run->events;

    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        guint32 stored = sleep_set->transitions[actor];
        guint32 actual = next_indexes[actor] < explorer->run->event_count
                             ? events[next_indexes[actor]].transition
                             : stored;

        if (stored != NO_TRANSITION &&
            (dependence_facts_are_dependent(explorer->facts, stored, events[index].transition) ||
             (actual != stored &&
              dependence_facts_are_dependent(explorer->facts, actual, events[index].transition))))
            sleep_set->transitions[actor] = NO_TRANSITION;
    }
}

void compute_sleep_sets(Explorer *explorer, int next_indexes[MAX_ACTORS])
{
    GArray *sleep_sets = g_array_set_size(explorer->sleep_sets, 0);
    SleepSet sleep_set;
    int depth = 0;

    memset(&sleep_set, 0xFF, sizeof sleep_set);
    for (; depth < explorer->run->event_count; depth++) {
        State *state = get_state(explorer, depth);
        int actor = get_transition(explorer, depth)->actor;

        if (depth == 0 || memcmp(&sleep_set, &g_array_index(sleep_sets, SleepSet, sleep_sets->len - 1),
                                 sizeof sleep_set) != 0)
            g_array_append_val(sleep_sets, sleep_set);
        state->sleep_set_index = sleep_sets->len - 1;
        if (sleep_set.transitions[actor] != NO_TRANSITION && depth >= get_first_own_index(explorer->run))
            break;
        add_earlier_siblings(explorer, &sleep_set, state->branch, actor);
        next_indexes[actor] = state->next_index;
        wake_dependent_actors(explorer, &sleep_set, depth, next_indexes);
    }
    explorer->blocked_depth = depth;
}

ActorSet get_planned_actors(const Explorer *explorer, int depth)
{
    const Branch *branch = get_state(explorer, depth)->branch;

    return branch ? branch->planned : ACTOR_BIT(get_transition(explorer, depth)->actor);
}

Branch *ensure_branch(Explorer *explorer, int depth)
{
    State *state = get_state(explorer, depth);
    Run *owner = explorer->run;

    if (state->branch)
        return state->branch;
    while (depth < get_first_own_index(owner))
        owner = owner->origin->run;
    state->branch = g_memdup2(&(Branch){.run = owner,
                                        .depth = depth,
                                        .planned = get_planned_actors(explorer, depth),
                                        .child_count = 1,
                                        .children = {owner->events[depth].transition}},
                              sizeof(Branch));
    if (!owner->branches)
        owner->branches = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(owner->branches, state->branch);
    return state->branch;
}

/* The deepest first, since the preempted actor then holds the most locks. */
static gint compare_depths(gconstpointer a, gconstpointer b, gpointer)
{
    return ((const Task *)b)->branch->depth - ((const Task *)a)->branch->depth;
}

void plan_task(Explorer *explorer, int depth, GArray *moves, bool is_urgent)
{
    int actor = g_array_index(moves, Move, 0).actor;
    Preemptions preemptions = count_preemptions(explorer, depth, actor);
    int priority = preemptions.count + (PAUSE_COST - 1) * preemptions.pause_count;
    Task *task = g_new(Task, 1);

    *task = (Task){.facts = explorer->facts,
                   .branch = ensure_branch(explorer, depth),
                   .actor = actor,
                   .moves = moves,
                   .preemption_count = preemptions.count};
    /* The reversed race wakes the actor that this run chose. */
    if (explorer->options.strategy == EXPLORE_RACES)
        task->sleeping =
            get_covered_actors(explorer, depth) & ~ACTOR_BIT(get_transition(explorer, depth)->actor);
    task->branch->planned |= ACTOR_BIT(actor);
    if (is_urgent)
        g_queue_insert_sorted(&explorer->queues[0], task, compare_depths, nullptr);
    else
        g_queue_push_tail(&explorer->queues[MIN(priority, PRIORITY_COUNT - 1)], task);
    explorer->task_count++;
}

void plan_actor(Explorer *explorer, int depth, int actor)
{
    plan_task(explorer, depth,
              g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(Move)), &(Move){.actor = actor}, 1),
              false);
}
