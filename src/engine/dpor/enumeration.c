/* Plans a run for each actor at each state, within a limit on preemptions or pauses. See "Bounded search" in
 * README.md. */
#include "engine/dpor/explorer_state.h"

/* Returns true if event `index` conflicts with an access that another actor makes in any run. */
static bool may_conflict(const Explorer *explorer, int index)
{
    const Transition *transition = get_transition(explorer, index);
    const guint8 *representatives = explorer->options.representatives;
    guint count = 0;
    const Access *accesses =
        dependence_facts_get_accesses(explorer->facts, explorer->run->events[index].transition, &count);
    bool has_interchangeable_actor = false;

    for (int actor = 0; representatives && actor < MAX_ACTORS; actor++)
        has_interchangeable_actor |=
            actor != transition->actor && representatives[actor] == representatives[transition->actor];
    for (guint i = 0; i < count; i++) {
        const GPtrArray *others = future_index_find_by_object(explorer->futures, accesses[i].object);

        for (guint j = 0; j < others->len; j++) {
            const KnownAccess *other = others->pdata[j];

            if ((has_interchangeable_actor || other->actor != transition->actor) &&
                accesses_conflict(accesses[i], other->access))
                return true;
        }
    }
    return dependence_facts_has_opaque_event(explorer->facts);
}

/* A preemption before an event without a conflict has the outcomes of one after it. */
static bool is_switch_allowed(Explorer *explorer, int depth, int actor)
{
    int max_count = explorer->options.max_count;
    Preemptions preemptions = count_preemptions(explorer, depth, actor);
    Preemptions previous = get_state(explorer, depth)->preemptions;

    if (explorer->options.strategy == EXPLORE_EXHAUSTIVE)
        return max_count == 0 || preemptions.pause_count <= MAX(max_count, previous.pause_count);
    if (preemptions.count > previous.count &&
        !may_conflict(explorer, get_state(explorer, depth - 1)->next_index))
        return false;
    explorer->status.has_reached_bound |= preemptions.count > max_count;
    return preemptions.count <= max_count;
}

void enumerate_schedules(Explorer *explorer, int next_indexes[MAX_ACTORS])
{
    const Run *run = explorer->run;
    int end = run->event_count;

    if (explorer->options.strategy == EXPLORE_PREEMPTIONS) {
        explorer->depends_on_futures = true;
        future_index_update(explorer->futures);
        end = find_merge_depth(explorer, end);
    }
    for (int depth = 0; depth < end; depth++) {
        explorer->status.has_coalesced_race |=
            get_transition(explorer, depth)->flags & EVENT_IS_COALESCED && may_conflict(explorer, depth);
        for (int actor = 0; actor < MAX_ACTORS && depth >= get_first_own_index(run); actor++) {
            if (next_indexes[actor] < run->event_count && run->events[next_indexes[actor]].enabler < depth &&
                !(get_planned_actors(explorer, depth) & ACTOR_BIT(actor)) &&
                is_switch_allowed(explorer, depth, actor))
                plan_actor(explorer, depth, actor);
        }
        next_indexes[get_transition(explorer, depth)->actor] = get_state(explorer, depth)->next_index;
    }
}
