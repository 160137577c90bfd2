/* Plans the runs that reverse the races of one run. */
#include "engine/dpor/explorer_state.h"

/* Returns the transition that `actor` is known to execute from the state, or NO_TRANSITION. */
static guint32 find_known_transition(const Explorer *explorer, int depth, int actor)
{
    const Branch *branch = get_state(explorer, depth)->branch;

    for (int i = 0; branch && i < branch->child_count; i++) {
        if (dependence_facts_get_transition(explorer->facts, branch->children[i])->actor == actor)
            return branch->children[i];
    }
    return get_sleep_set(explorer, depth)->transitions[actor];
}

IndependentEvents list_independent_events(const Explorer *explorer, int first, int end, int racing_actor,
                                          GArray *moves)
{
    ActorSet covered = get_covered_actors(explorer, first);
    IndependentEvents events = {.first_index = end};
    bool ends_inside_step = false;

    for (int index = first + 1; index < end; index++) {
        const Transition *transition = get_transition(explorer, index);

        if (causality_happens_before(explorer->causality, first, index))
            continue;
        events.first_index = MIN(events.first_index, index);
        events.is_covered =
            covered & ACTOR_BIT(transition->actor) && causality_is_initial(explorer->causality, index, first);
        if (events.is_covered)
            return events;
        covered &= ~ACTOR_BIT(transition->actor);
        append_event_move(moves, transition, &ends_inside_step);
    }
    append_event_move(moves, &(Transition){.actor = racing_actor}, &ends_inside_step);
    return events;
}

/* Executed before race.first, the actor of race.second may make other accesses. Returns true if its
 * transition at that depth is known, and commutes with the independent events between the two. */
static bool is_second_event_covered(const Explorer *explorer, Race race)
{
    guint32 moved_transition =
        find_known_transition(explorer, race.first, get_transition(explorer, race.second)->actor);

    for (int index = race.first + 1; moved_transition != NO_TRANSITION && index < race.second; index++) {
        if (!causality_happens_before(explorer->causality, race.first, index) &&
            dependence_facts_are_dependent(explorer->facts, moved_transition,
                                           explorer->run->events[index].transition))
            return false;
    }
    return moved_transition != NO_TRANSITION;
}

/* Some run must execute the race's second event, and the events between that do not follow from the first,
 * before the first. Returns the moves of such a run, or nullptr if an actor that can begin them is planned or
 * asleep there. The caller owns them. */
static GArray *build_reversal(const Explorer *explorer, Race race)
{
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(Move));
    IndependentEvents events = list_independent_events(explorer, race.first, race.second,
                                                       get_transition(explorer, race.second)->actor, moves);

    if (events.is_covered || is_second_event_covered(explorer, race) ||
        get_covered_actors(explorer, race.first) &
            ACTOR_BIT(get_transition(explorer, events.first_index)->actor) ||
        explorer->run->events[events.first_index].enabler >= race.first)
        return nullptr;
    return g_steal_pointer(&moves);
}

/* The run chose a sleeping actor, so other runs cover the rest of it. Returns an actor that is awake and must
 * be tried instead, or NO_ACTOR. */
static int find_awake_actor(const Explorer *explorer, const int next_indexes[MAX_ACTORS])
{
    int depth = explorer->blocked_depth;
    ActorSet awake = depth < explorer->run->event_count ? ~get_sleeping_actors(explorer, depth) : 0;

    for (int actor = 0; awake && actor < MAX_ACTORS && !(awake & get_planned_actors(explorer, depth));
         actor++) {
        if (awake & ACTOR_BIT(actor) && next_indexes[actor] < explorer->run->event_count &&
            !causality_is_blocked(explorer->causality, next_indexes[actor], depth))
            return actor;
    }
    return NO_ACTOR;
}

/* A request that a sleeping actor's lock blocks is executed only after that actor. */
static bool is_race_explored(const Explorer *explorer, Race race)
{
    return race.second < explorer->blocked_depth ||
           (race.is_for_lock && race.first < explorer->blocked_depth);
}

/* Returns the greatest depth at which a race needs another run, or -1. Merging a later state saves nothing.
 */
static int find_last_reversal_depth(const Explorer *explorer, const GArray *races)
{
    int depth = -1;

    for (guint i = races->len; explorer->hasher && i-- > 0;) {
        Race race = g_array_index(races, Race, i);
        g_autoptr(GArray) moves =
            race.first > depth && is_race_explored(explorer, race) ? build_reversal(explorer, race) : nullptr;

        depth = moves ? race.first : depth;
    }
    return depth;
}

void reverse_races(Explorer *explorer, int next_indexes[MAX_ACTORS])
{
    const Run *run = explorer->run;
    const GArray *races =
        causality_analyze(explorer->causality, run->events, run->event_count, get_first_own_index(run) - 1);
    bool has_long_step = false;

    for (int index = 0; index < run->event_count; index++)
        has_long_step |= get_transition(explorer, index)->flags & EVENT_IS_COALESCED;
    compute_sleep_sets(explorer, next_indexes);

    int awake_actor = find_awake_actor(explorer, next_indexes);
    int merge_depth =
        find_merge_depth(explorer, awake_actor == NO_ACTOR ? find_last_reversal_depth(explorer, races)
                                                           : explorer->blocked_depth);

    for (guint i = 0; i < races->len; i++) {
        Race race = g_array_index(races, Race, i);

        explorer->status.has_coalesced_race |=
            ((get_transition(explorer, race.first)->flags | get_transition(explorer, race.second)->flags) &
             EVENT_IS_COALESCED) != 0;
        if (race.second >= merge_depth || !is_race_explored(explorer, race) ||
            prune_deadlock_race(explorer, race))
            continue;

        GArray *moves = build_reversal(explorer, race);

        /* A run with a long statement is slow, and another order of its locks is the likeliest to fail. */
        if (moves)
            plan_task(explorer, race.first, moves, race.is_for_lock && has_long_step);
    }
    if (merge_depth < run->event_count)
        reverse_later_races(explorer, merge_depth);
    else if (awake_actor != NO_ACTOR)
        plan_actor(explorer, explorer->blocked_depth, awake_actor);
}
