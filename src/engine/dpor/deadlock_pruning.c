/* Limits the rows at which two long statements are made to deadlock. See "Long statements" in README.md. */
#include "base/hash.h"
#include "engine/dpor/explorer_state.h"

constexpr int MIN_PRUNED_EVENTS = 10;
constexpr int MAX_REVERSALS_PER_STEP_PAIR = 2;

/* Returns the index of the first event of the step that event `index` belongs to, and adds the step's number
 * of events up to `index` to *count. */
static int find_step_start(const Explorer *explorer, int index, int *count)
{
    StepId step_id = get_transition(explorer, index)->step_id;
    int start = index;

    for (int i = index; i >= 0; i--) {
        if (get_transition(explorer, i)->step_id == step_id) {
            start = i;
            ++*count;
        }
    }
    return start;
}

/* Returns true if the race is between a lock of a step and a wait for it, and the run continues with a
 * deadlock that this step is part of. */
static bool is_deadlock_race(const Explorer *explorer, Race race)
{
    const Transition *wait = get_transition(explorer, race.second);
    StepId holding_step = get_transition(explorer, race.first)->step_id;
    int end = explorer->run->event_count;
    int next = race.first;

    if (wait->end.kind != POINT_WAIT && !(wait->flags & EVENT_IS_DEADLOCK))
        return false;
    while (next < end && get_transition(explorer, next)->end.kind != POINT_WAIT &&
           !(get_transition(explorer, next)->flags & EVENT_IS_DEADLOCK))
        next = get_state(explorer, next)->next_index;
    return next < end && next != race.first && get_transition(explorer, next)->step_id == holding_step &&
           (get_transition(explorer, next)->flags | wait->flags) & EVENT_IS_DEADLOCK;
}

bool prune_deadlock_race(Explorer *explorer, Race race)
{
    if (!explorer->options.prunes_deadlocks || !is_deadlock_race(explorer, race))
        return false;

    const Transition *wait = get_transition(explorer, race.second);
    guint64 pair = hash_mix(get_transition(explorer, race.first)->step_id, wait->step_id);
    gpointer race_key = HASH_KEY(hash_mix(pair, get_transition(explorer, race.first)->site));
    int reversal_count = GPOINTER_TO_INT(g_hash_table_lookup(explorer->deadlock_reversals, HASH_KEY(pair)));
    int event_count = 0;
    int depth = find_step_start(explorer, race.first, &event_count);

    find_step_start(explorer, race.second, &event_count);
    if (event_count < MIN_PRUNED_EVENTS || g_hash_table_contains(explorer->deadlock_reversals, race_key))
        return false;
    if (reversal_count < MAX_REVERSALS_PER_STEP_PAIR) {
        g_hash_table_insert(explorer->deadlock_reversals, HASH_KEY(pair),
                            GINT_TO_POINTER(reversal_count + 1));
        g_hash_table_add(explorer->deadlock_reversals, race_key);
        return false;
    }

    Branch *branch = ensure_branch(explorer, depth);

    explorer->status.has_pruned = true;
    explorer->has_new_dependence |= !branch->has_no_sleep_set;
    branch->has_no_sleep_set = true;
    if (!(get_covered_actors(explorer, depth) & ACTOR_BIT(wait->actor)))
        plan_actor(explorer, depth, wait->actor);
    return true;
}
