#include "engine/trace/long_steps.h"

#include "base/hash.h"

/* A step keeps this many events as they are, and an event this many accesses. */
constexpr guint32 MAX_SHORT_STEP_COUNT = 2000;

static Event *get_event(const EventSequence *sequence, guint index)
{
    return &g_array_index(sequence->events, Event, index);
}

static Access *get_accesses(const EventSequence *sequence, const Event *event)
{
    return &g_array_index(sequence->accesses, Access, event->accesses.start);
}

static guint32 get_lock_number(const Access *access)
{
    return (guint32)access->object;
}

/* Returns, for each event, whether its position in its step or its number of accesses exceeds
 * MAX_SHORT_STEP_COUNT; nullptr if none is. */
static bool *find_long_events(const EventSequence *sequence)
{
    guint32 counts[MAX_ACTORS] = {};
    bool *is_long = nullptr;

    for (guint i = 0; i < sequence->events->len; i++) {
        const Event *event = get_event(sequence, i);

        if (++counts[event->actor] > MAX_SHORT_STEP_COUNT || event->accesses.count > MAX_SHORT_STEP_COUNT) {
            is_long = is_long ? is_long : g_new0(bool, sequence->events->len);
            is_long[i] = true;
        }
        counts[event->actor] = event->end.kind == POINT_NONE ? 0 : counts[event->actor];
    }
    return is_long;
}

static int find_busiest_actor(const EventSequence *sequence)
{
    guint access_counts[MAX_ACTORS] = {};
    int busiest_actor = 0;

    for (guint i = 0; i < sequence->events->len; i++) {
        const Event *event = get_event(sequence, i);

        access_counts[event->actor] += event->accesses.count;
        busiest_actor =
            access_counts[event->actor] > access_counts[busiest_actor] ? event->actor : busiest_actor;
    }
    return busiest_actor;
}

/* `users` maps a lock to 1 + its first actor. */
static void compare_lock_users(const EventSequence *sequence, ActorSet actors, bool adds_users,
                               GHashTable *users, RelationSet *shared_locks)
{
    for (guint i = 0; i < sequence->events->len; i++) {
        const Event *event = get_event(sequence, i);

        for (guint32 j = 0; actors & ACTOR_BIT(event->actor) && j < event->accesses.count; j++) {
            const Access *access = get_accesses(sequence, event) + j;

            if (access->type < ACCESS_ACQUIRE || access->type == ACCESS_RELEASE)
                continue;

            int user = GPOINTER_TO_INT(g_hash_table_lookup(users, HASH_KEY(access->object)));

            if (user == 0 && adds_users)
                g_hash_table_insert(users, HASH_KEY(access->object), GINT_TO_POINTER(1 + event->actor));
            else if (user != 0 && user != 1 + event->actor)
                relation_set_add(shared_locks, get_lock_number(access));
        }
    }
}

/* The table stays small if only one actor has a long step. */
static void find_shared_locks(const EventSequence *sequence, RelationSet *shared_locks)
{
    g_autoptr(GHashTable) users = g_hash_table_new(nullptr, nullptr);
    ActorSet busiest_actor = ACTOR_BIT(find_busiest_actor(sequence));

    compare_lock_users(sequence, ~busiest_actor, true, users, shared_locks);
    compare_lock_users(sequence, busiest_actor, false, users, shared_locks);
}

/* Returns true if the event can be coalesced. The explorer reports if such an event has a race after all. */
static bool remove_private_locks(EventSequence *sequence, Event *event, const RelationSet *shared_locks)
{
    Access *accesses = get_accesses(sequence, event);
    guint32 kept_count = 0;
    bool can_coalesce = !(event->flags & ~EVENT_HAS_UNKNOWN_STATE) && event->enabler < 0 &&
                        event->committed_rows.count == 0 && event->end.kind != POINT_NONE &&
                        event->end.kind != POINT_WAIT;

    for (guint32 i = 0; i < event->accesses.count; i++) {
        if (accesses[i].type >= ACCESS_ACQUIRE &&
            !relation_set_contains(shared_locks, get_lock_number(&accesses[i])))
            continue;
        can_coalesce &= accesses[i].rule == RULE_SEQUENCE || accesses[i].rule == RULE_SERIALIZABLE;
        accesses[kept_count++] = accesses[i];
    }
    event->accesses.count = kept_count;
    event->flags |= EVENT_HAS_UNKNOWN_STATE;
    return can_coalesce;
}

/* The new row versions of adjacent events are adjacent. */
static void append_to_event(EventSequence *sequence, Event *coalesced, const Event *event)
{
    if (event->accesses.count > 0)
        memmove(get_accesses(sequence, coalesced) + coalesced->accesses.count, get_accesses(sequence, event),
                event->accesses.count * sizeof(Access));
    coalesced->accesses.count += event->accesses.count;
    coalesced->new_versions.count += event->new_versions.count;
    coalesced->coalesced_count++;
    coalesced->end = event->end;
    coalesced->flags |= EVENT_IS_COALESCED;
}

void long_steps_coalesce_events(EventSequence *sequence, RelationSet *shared_locks)
{
    g_autofree bool *is_long = find_long_events(sequence);

    if (!is_long)
        return;

    g_autofree int *new_indexes = g_new(int, sequence->events->len);
    int kept_count = 0;
    bool can_coalesce_last = false;

    find_shared_locks(sequence, shared_locks);
    for (guint i = 0; i < sequence->events->len; i++) {
        Event event = *get_event(sequence, i);
        bool can_coalesce = is_long[i] && remove_private_locks(sequence, &event, shared_locks);

        event.enabler = event.enabler < 0 ? event.enabler : new_indexes[event.enabler];
        if (can_coalesce && can_coalesce_last && get_event(sequence, kept_count - 1)->actor == event.actor)
            append_to_event(sequence, get_event(sequence, kept_count - 1), &event);
        else
            *get_event(sequence, kept_count++) = event;
        can_coalesce_last = can_coalesce;
        new_indexes[i] = kept_count - 1;
    }

    g_autoptr(GArray) all_events = sequence->events;

    sequence->events =
        g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(Event)), all_events->data, kept_count);
}
