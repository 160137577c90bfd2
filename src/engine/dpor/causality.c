#include "engine/dpor/causality.h"

#include "base/hash.h"

constexpr int NO_INDEX = -1;

/* For each actor, 1 + the index of its latest event that happens before; 0 for none. */
typedef struct {
    int counts[MAX_ACTORS];
} VectorClock;

typedef struct {
    VectorClock clock;
    int blocked_from;  /* its lock is held by another actor after this event, */
    int blocked_until; /* up to and including this one */
} EventOrder;

/* The latest access of one kind by one actor to an object. */
typedef struct {
    Access access;
    int actor;
    int index;
    int acquisition; /* of a release: the event that acquired the lock, or NO_INDEX */
    int next;        /* another entry of the same object, or NO_INDEX */
} HistoryEntry;

/* An earlier event on which the current one depends. */
typedef struct {
    int index;
    bool is_acquisition; /* of a lock whose release enables the current event */
} Predecessor;

struct Causality {
    DependenceFacts *facts;
    const RunEvent *events;
    GArray *orders; /* EventOrder, for each event */
    GArray *races;
    GArray *history;     /* HistoryEntry */
    GHashTable *objects; /* object -> 1 + the index of its first HistoryEntry */
    GArray *predecessors;
    int last_events[MAX_ACTORS];
    int last_opaque_events[MAX_ACTORS];
    bool has_coalesced_event; /* some event analyzed so far has EVENT_IS_COALESCED */
};

Causality *causality_new(DependenceFacts *facts)
{
    Causality *causality = g_new(Causality, 1);

    *causality = (Causality){.facts = facts,
                             .orders = g_array_new(FALSE, FALSE, sizeof(EventOrder)),
                             .races = g_array_new(FALSE, FALSE, sizeof(Race)),
                             .history = g_array_new(FALSE, FALSE, sizeof(HistoryEntry)),
                             .objects = g_hash_table_new(nullptr, nullptr),
                             .predecessors = g_array_new(FALSE, FALSE, sizeof(Predecessor))};
    return causality;
}

void causality_free(Causality *causality)
{
    g_array_unref(causality->orders);
    g_array_unref(causality->races);
    g_array_unref(causality->history);
    g_hash_table_unref(causality->objects);
    g_array_unref(causality->predecessors);
    g_free(causality);
}

static const Transition *get_transition(const Causality *causality, int index)
{
    return dependence_facts_get_transition(causality->facts, causality->events[index].transition);
}

static EventOrder *get_order(const Causality *causality, int index)
{
    return &g_array_index(causality->orders, EventOrder, index);
}

static bool includes_event(const Causality *causality, const VectorClock *clock, int index)
{
    return clock->counts[get_transition(causality, index)->actor] > index;
}

static void merge_event_clock(const Causality *causality, VectorClock *clock, int index)
{
    for (int actor = 0; index != NO_INDEX && actor < MAX_ACTORS; actor++)
        clock->counts[actor] = MAX(clock->counts[actor], get_order(causality, index)->clock.counts[actor]);
}

static int get_first_entry(const Causality *causality, guint64 object)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(causality->objects, HASH_KEY(object))) - 1;
}

static HistoryEntry *get_entry(const Causality *causality, int entry_index)
{
    return &g_array_index(causality->history, HistoryEntry, entry_index);
}

static void add_predecessor(Causality *causality, int index, bool is_acquisition)
{
    GArray *predecessors = causality->predecessors;
    const Predecessor *last =
        predecessors->len > 0 ? &g_array_index(predecessors, Predecessor, predecessors->len - 1) : nullptr;

    if (index != NO_INDEX && (!last || last->index != index || last->is_acquisition != is_acquisition))
        g_array_append_vals(predecessors, &(Predecessor){index, is_acquisition}, 1);
}

/* A request that waits behind this holder has no effect until the release, so it is not enabled before that.
 */
static bool is_enabling_release(const Causality *causality, const HistoryEntry *entry, Access access)
{
    return access.is_blocking && entry->access.type == ACCESS_RELEASE && entry->acquisition != entry->index &&
           (access.ignores_queue || lock_mode_covers(entry->access.mode, access.mode)) &&
           !(get_transition(causality, entry->index)->flags & EVENT_IS_OPAQUE);
}

/* Returns true if the actor of the release `entry` already blocked `access` in another mode when it acquired
 * this one. The request can then be moved only before that earlier acquisition. */
static bool has_earlier_blocking_mode(const Causality *causality, const HistoryEntry *entry, Access access)
{
    for (int i = get_first_entry(causality, access.object); i != NO_INDEX;
         i = get_entry(causality, i)->next) {
        const HistoryEntry *other = get_entry(causality, i);

        if (other->actor == entry->actor && other->acquisition < entry->acquisition &&
            entry->acquisition <= other->index && accesses_conflict(other->access, access) &&
            is_enabling_release(causality, other, access))
            return true;
    }
    return false;
}

/* Lists the events that `access` conflicts with, and merges the clocks of the releases that enable it
 * into *enabled. */
static void find_conflicts(Causality *causality, int actor, Access access, EventOrder *order,
                           VectorClock *enabled)
{
    for (int i = get_first_entry(causality, access.object); i != NO_INDEX;
         i = get_entry(causality, i)->next) {
        const HistoryEntry *entry = get_entry(causality, i);

        if (entry->actor == actor || !accesses_conflict(entry->access, access))
            continue;
        if (!is_enabling_release(causality, entry, access)) {
            add_predecessor(causality, entry->index, false);
            continue;
        }
        merge_event_clock(causality, enabled, entry->index);
        if (has_earlier_blocking_mode(causality, entry, access))
            continue;
        add_predecessor(causality, entry->acquisition, true);
        if (entry->index > order->blocked_until)
            *order = (EventOrder){.blocked_from = entry->acquisition, .blocked_until = entry->index};
    }
}

static void record_access(Causality *causality, int index, Access access)
{
    int actor = get_transition(causality, index)->actor;
    int first = get_first_entry(causality, access.object);
    int acquisition = NO_INDEX;
    HistoryEntry *same = nullptr;

    for (int i = first; i != NO_INDEX; i = get_entry(causality, i)->next) {
        HistoryEntry *entry = get_entry(causality, i);

        if (entry->actor != actor || entry->access.mode != access.mode)
            continue;
        same = entry->access.type == access.type ? entry : same;
        acquisition = entry->access.type == ACCESS_ACQUIRE ? entry->index : acquisition;
    }
    if (same) {
        same->index = index;
        same->acquisition = acquisition;
        return;
    }
    g_array_append_vals(causality->history, &(HistoryEntry){access, actor, index, acquisition, first}, 1);
    g_hash_table_insert(causality->objects, HASH_KEY(access.object),
                        GINT_TO_POINTER(causality->history->len));
}

/* The latest first, and for one event its acquisition first. */
static gint compare_predecessors(gconstpointer a, gconstpointer b)
{
    const Predecessor *first = a;
    const Predecessor *second = b;

    return first->index != second->index ? second->index - first->index
                                         : second->is_acquisition - first->is_acquisition;
}

/* A predecessor races with the event unless a chain of other events orders the two. For the acquisition of a
 * lock, chains through its release do not count: the event can be moved before both. */
static void order_event(Causality *causality, int index, VectorClock enabled, bool reports_races)
{
    int actor = get_transition(causality, index)->actor;
    VectorClock clock = {};

    merge_event_clock(causality, &clock, causality->last_events[actor]);
    merge_event_clock(causality, &clock, causality->events[index].enabler);
    g_array_sort(causality->predecessors, compare_predecessors);
    for (guint i = 0; i < causality->predecessors->len; i++) {
        Predecessor predecessor = g_array_index(causality->predecessors, Predecessor, i);

        /* After a coalesced event, an acquisition is reported as a race even if a chain of events orders it.
         * That saves the slow run that would reverse the chain first. */
        if (predecessor.is_acquisition
                ? includes_event(causality, &clock, predecessor.index) && !causality->has_coalesced_event
                : includes_event(causality, &clock, predecessor.index) ||
                      includes_event(causality, &enabled, predecessor.index))
            continue;
        if (reports_races)
            g_array_append_vals(causality->races,
                                &(Race){predecessor.index, index, predecessor.is_acquisition}, 1);
        merge_event_clock(causality, &clock, predecessor.index);
    }
    for (int other = 0; other < MAX_ACTORS; other++)
        clock.counts[other] = MAX(clock.counts[other], enabled.counts[other]);
    clock.counts[actor] = index + 1;
    get_order(causality, index)->clock = clock;
}

static void analyze_event(Causality *causality, int index, bool reports_races)
{
    const Transition *transition = get_transition(causality, index);
    bool is_opaque = transition->flags & EVENT_IS_OPAQUE;
    guint count = 0;
    const Access *accesses =
        dependence_facts_get_accesses(causality->facts, causality->events[index].transition, &count);
    VectorClock enabled = {};

    *get_order(causality, index) = (EventOrder){.blocked_until = NO_INDEX};
    g_array_set_size(causality->predecessors, 0);
    for (guint i = 0; i < count; i++)
        find_conflicts(causality, transition->actor, accesses[i], get_order(causality, index), &enabled);
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (actor != transition->actor)
            add_predecessor(causality,
                            (is_opaque ? causality->last_events : causality->last_opaque_events)[actor],
                            false);
    }
    order_event(causality, index, enabled, reports_races);
    for (guint i = 0; i < count; i++)
        record_access(causality, index, accesses[i]);
    causality->last_events[transition->actor] = index;
    causality->has_coalesced_event |= transition->flags & EVENT_IS_COALESCED;
    if (is_opaque)
        causality->last_opaque_events[transition->actor] = index;
}

const GArray *causality_analyze(Causality *causality, const RunEvent *events, int count, int first_index)
{
    causality->events = events;
    causality->has_coalesced_event = false;
    g_array_set_size(causality->orders, count);
    g_array_set_size(causality->races, 0);
    g_array_set_size(causality->history, 0);
    g_hash_table_remove_all(causality->objects);
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        causality->last_events[actor] = causality->last_opaque_events[actor] = NO_INDEX;
    for (int index = 0; index < count; index++)
        analyze_event(causality, index, index >= first_index);
    return causality->races;
}

bool causality_happens_before(const Causality *causality, int first, int second)
{
    return includes_event(causality, &get_order(causality, second)->clock, first);
}

bool causality_is_initial(const Causality *causality, int index, int start)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++) {
        if (actor != get_transition(causality, index)->actor &&
            get_order(causality, index)->clock.counts[actor] > start)
            return false;
    }
    return true;
}

bool causality_is_lock_held(const Causality *causality, guint32 transition_index, int depth)
{
    int actor = dependence_facts_get_transition(causality->facts, transition_index)->actor;
    guint count = 0;
    const Access *requests = dependence_facts_get_accesses(causality->facts, transition_index, &count);

    for (const Access *request = requests; request < requests + count; request++) {
        int holder_count = 0;

        for (int index = 0; request->is_blocking && index < depth; index++) {
            guint access_count = 0;
            const Access *accesses = dependence_facts_find_accesses(
                causality->facts, causality->events[index].transition, request->object, &access_count);

            for (guint i = 0; i < access_count && get_transition(causality, index)->actor != actor; i++) {
                if (accesses_conflict(accesses[i], *request) &&
                    lock_mode_covers(accesses[i].mode, request->mode))
                    holder_count +=
                        (accesses[i].type == ACCESS_ACQUIRE) - (accesses[i].type == ACCESS_RELEASE);
            }
        }
        if (holder_count > 0)
            return true;
    }
    return false;
}

GList *causality_list_objects(const Causality *causality)
{
    return g_hash_table_get_keys(causality->objects);
}

/* Merges into *clock the clocks of the other actors' releases of the locks that conflict with `lock`. If that
 * is a blocking request, only the locks that disable it count. */
static void merge_holder_clocks(const Causality *causality, int actor, Access lock, VectorClock *clock)
{
    for (int i = get_first_entry(causality, lock.object); i != NO_INDEX; i = get_entry(causality, i)->next) {
        const HistoryEntry *entry = get_entry(causality, i);
        int end = causality->last_events[entry->actor];

        if (entry->actor == actor || entry->access.type != ACCESS_ACQUIRE ||
            !accesses_conflict(entry->access, lock) ||
            (lock.is_blocking && !lock_mode_covers(entry->access.mode, lock.mode)))
            continue;
        for (int j = get_first_entry(causality, lock.object); j != NO_INDEX;
             j = get_entry(causality, j)->next)
            end = get_entry(causality, j)->acquisition == entry->index &&
                          get_entry(causality, j)->access.type == ACCESS_RELEASE &&
                          get_entry(causality, j)->access.mode == entry->access.mode
                      ? get_entry(causality, j)->index
                      : end;
        merge_event_clock(causality, clock, end);
    }
}

static bool acquires_object(const Causality *causality, int index, guint64 object)
{
    guint count = 0;
    const Access *accesses =
        dependence_facts_find_accesses(causality->facts, causality->events[index].transition, object, &count);

    while (count > 0 && accesses[count - 1].type != ACCESS_ACQUIRE)
        count--;
    return count > 0;
}

/* A lock that is still held in two modes races at its first acquisition, so a chain through a later event of
 * the same actor does not count. */
void causality_find_later_races(Causality *causality, int actor, Access access, const LockSet *held_locks,
                                ActorSet *racing_actors)
{
    GArray *predecessors = g_array_set_size(causality->predecessors, 0);
    VectorClock clock = {};
    VectorClock enabled = {};

    merge_event_clock(causality, &clock, causality->last_events[actor]);
    if (access.is_blocking)
        merge_holder_clocks(causality, actor, access, &enabled);
    for (int i = 0; i < held_locks->count; i++)
        merge_holder_clocks(causality, actor,
                            (Access){held_locks->objects[i], ACCESS_ACQUIRE, .mode = held_locks->modes[i]},
                            &clock);
    find_conflicts(causality, actor, access, &(EventOrder){}, &(VectorClock){});
    for (guint i = 0; i < predecessors->len; i++) {
        int index = g_array_index(predecessors, Predecessor, i).index;
        bool is_ordered =
            includes_event(causality, &clock, index) ||
            (includes_event(causality, &enabled, index) && !acquires_object(causality, index, access.object));

        for (guint j = 0; j < predecessors->len && !is_ordered; j++) {
            int other = g_array_index(predecessors, Predecessor, j).index;

            is_ordered = get_transition(causality, other)->actor != get_transition(causality, index)->actor &&
                         causality_happens_before(causality, index, other);
        }
        racing_actors[index] |= is_ordered ? 0 : ACTOR_BIT(actor);
    }
}

bool causality_is_blocked(const Causality *causality, int index, int depth)
{
    const EventOrder *order = get_order(causality, index);

    return causality->events[index].enabler >= depth ||
           (order->blocked_from < depth && depth <= order->blocked_until) ||
           (!dependence_facts_has_opaque_event(causality->facts) &&
            causality_is_lock_held(causality, causality->events[index].transition, depth));
}
