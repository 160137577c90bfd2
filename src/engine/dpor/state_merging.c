/* Ends the analysis of a run at a state that is explored from another. See "Equal states" in README.md. */
#include "base/hash.h"
#include "engine/dpor/explorer_state.h"

/* Bounds the memory. Further states are still compared with the stored ones. */
constexpr guint MAX_EXPLORED_STATES = 1'000'000;

/* An exploration with fewer sleeping actors, or with fewer preemptions used, includes this state's. Stores
 * the state if there is none. */
static bool is_state_explored(Explorer *explorer, int depth)
{
    bool is_bounded = explorer->options.strategy == EXPLORE_PREEMPTIONS;
    int running_actor = find_preemptible_actor(explorer, depth);
    StateKey key =
        state_hasher_get_key(explorer->hasher, !is_bounded ? get_sleeping_actors(explorer, depth)
                                               : running_actor == NO_ACTOR ? 0
                                                                           : ACTOR_BIT(running_actor));
    guint64 hash = is_bounded ? hash_mix(key.hash, key.marked_ranks) : key.hash;
    guint restriction = is_bounded ? get_state(explorer, depth)->preemptions.count : key.marked_ranks;

    for (guint other = restriction;; other = is_bounded ? other - 1 : (other - 1) & restriction) {
        if (g_hash_table_contains(explorer->explored_states, HASH_KEY(hash_mix(hash, other))))
            return true;
        if (other == 0)
            break;
    }
    if (g_hash_table_size(explorer->explored_states) < MAX_EXPLORED_STATES)
        g_hash_table_add(explorer->explored_states, HASH_KEY(hash_mix(hash, restriction)));
    return false;
}

int find_merge_depth(Explorer *explorer, int max_depth)
{
    const Run *run = explorer->run;
    int end = explorer->options.strategy == EXPLORE_RACES ? MIN(explorer->blocked_depth + 1, run->event_count)
                                                          : run->event_count;

    if (!explorer->hasher || dependence_facts_has_opaque_event(explorer->facts))
        return run->event_count;
    state_hasher_reset(explorer->hasher);
    for (int depth = 1; depth < end; depth++) {
        if (state_hasher_add_event(explorer->hasher, &run->events[depth - 1]) &&
            depth >= get_first_own_index(run) && is_state_explored(explorer, depth) && depth <= max_depth)
            return depth;
    }
    return run->event_count;
}

/* What the actors can still do after the merged state. */
typedef struct {
    Explorer *explorer;
    int merge_depth;
    int next_indexes[MAX_ACTORS]; /* of each actor's first event from merge_depth on, or the number of events
                                   */
    ActorSet unfinished_actors;
    GHashTable
        *past_positions; /* of each actor, the sites that it has passed and the steps that it has ended */
} Continuation;

static gpointer get_position_key(int actor, guint64 site_or_step_id)
{
    return HASH_KEY(hash_mix(site_or_step_id, actor));
}

static void load_continuation(Continuation *continuation)
{
    const Explorer *explorer = continuation->explorer;

    for (int actor = 0; actor < MAX_ACTORS; actor++)
        continuation->next_indexes[actor] = explorer->run->event_count;
    for (int index = explorer->run->event_count; index-- > 0;) {
        const Transition *transition = get_transition(explorer, index);

        if (index >= continuation->merge_depth) {
            continuation->next_indexes[transition->actor] = index;
            continuation->unfinished_actors |= ACTOR_BIT(transition->actor);
            continue;
        }
        g_hash_table_add(continuation->past_positions, get_position_key(transition->actor, transition->site));
        if (transition->end.kind == POINT_NONE)
            g_hash_table_add(continuation->past_positions,
                             get_position_key(transition->actor, transition->canonical_step_id));
    }
}

/* Returns those of `actors` that may make the access after the merged state. */
static ActorSet find_future_actors(const Continuation *continuation, const KnownAccess *known,
                                   ActorSet actors)
{
    const guint8 *representatives = continuation->explorer->options.representatives;

    for (int actor = -1; (actor = g_bit_nth_lsf(actors, actor)) >= 0;) {
        if (representatives[actor] != representatives[known->actor] ||
            g_hash_table_contains(continuation->past_positions, get_position_key(actor, known->site)) ||
            g_hash_table_contains(continuation->past_positions,
                                  get_position_key(actor, known->canonical_step_id)))
            actors &= ~ACTOR_BIT(actor);
    }
    return actors;
}

/* Returns those of `actors` on which the current step of `actor` may come to depend. */
static ActorSet find_conflicting_actors(const Continuation *continuation, int actor, ActorSet actors)
{
    const FutureIndex *futures = continuation->explorer->futures;
    const GPtrArray *own = future_index_find_by_step(
        futures,
        get_transition(continuation->explorer, continuation->next_indexes[actor])->canonical_step_id);
    ActorSet conflicting = 0;

    for (guint i = 0; i < own->len; i++) {
        Access access = ((const KnownAccess *)own->pdata[i])->access;
        const GPtrArray *others = future_index_find_by_object(futures, access.object);

        for (guint j = 0; j < others->len && actors & ~conflicting; j++) {
            const KnownAccess *other = others->pdata[j];

            conflicting |= accesses_conflict(access, other->access)
                               ? find_future_actors(continuation, other, actors & ~conflicting)
                               : 0;
        }
    }
    return conflicting;
}

/* Every event between `first` and the merged state follows from `first`, so the reversed race begins with the
 * next event of a racing actor, or of an actor on which one of those next events depends. */
static void plan_racing_actors(const Continuation *continuation, int first, ActorSet racing_actors)
{
    Explorer *explorer = continuation->explorer;
    ActorSet candidates = continuation->unfinished_actors;

    for (int index = first; index < continuation->merge_depth; index++)
        candidates &= ~ACTOR_BIT(get_transition(explorer, index)->actor);
    for (ActorSet pending = racing_actors & candidates;
         pending && candidates & ~get_covered_actors(explorer, first);) {
        int actor = g_bit_nth_lsf(pending, -1);

        candidates &= ~ACTOR_BIT(actor);
        pending = (pending & candidates) | find_conflicting_actors(continuation, actor, candidates);
        if (!(get_covered_actors(explorer, first) & ACTOR_BIT(actor)) &&
            explorer->run->events[continuation->next_indexes[actor]].enabler < first &&
            !causality_is_lock_held(explorer->causality,
                                    explorer->run->events[continuation->next_indexes[actor]].transition,
                                    first))
            plan_actor(explorer, first, actor);
    }
}

static void find_later_races(const Continuation *continuation, ActorSet *racing_actors)
{
    Explorer *explorer = continuation->explorer;
    g_autoptr(GList) objects = causality_list_objects(explorer->causality);

    for (const GList *link = objects; link; link = link->next) {
        const GPtrArray *accesses =
            future_index_find_by_object(explorer->futures, GPOINTER_TO_SIZE(link->data));

        for (guint i = 0; i < accesses->len; i++) {
            const KnownAccess *known = accesses->pdata[i];
            ActorSet actors = find_future_actors(continuation, known, continuation->unfinished_actors);

            for (int actor = -1; (actor = g_bit_nth_lsf(actors, actor)) >= 0;)
                causality_find_later_races(explorer->causality, actor, known->access, &known->held_locks,
                                           racing_actors);
        }
    }
}

void reverse_later_races(Explorer *explorer, int merge_depth)
{
    if (!dependence_facts_has_rule(explorer->facts, RULE_LATER_RACES))
        return;

    g_autoptr(GHashTable) past_positions = g_hash_table_new(nullptr, nullptr);
    g_autofree ActorSet *racing_actors = g_new0(ActorSet, merge_depth);
    Continuation continuation = {explorer, merge_depth, .past_positions = past_positions};

    explorer->depends_on_futures = true;
    future_index_update(explorer->futures);
    load_continuation(&continuation);
    causality_analyze(explorer->causality, explorer->run->events, merge_depth, merge_depth);
    find_later_races(&continuation, racing_actors);
    for (int first = 0; first < merge_depth; first++) {
        if (!racing_actors[first])
            continue;

        g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(Move));
        IndependentEvents events = list_independent_events(explorer, first, merge_depth,
                                                           g_bit_nth_lsf(racing_actors[first], -1), moves);

        if (events.first_index == merge_depth)
            plan_racing_actors(&continuation, first, racing_actors[first]);
        else if (!events.is_covered)
            plan_task(explorer, first, g_steal_pointer(&moves), false);
    }
}
