#include "engine/dpor/future_index.h"

#include "base/hash.h"

struct FutureIndex {
    DependenceFacts *facts;
    GArray *held_locks;       /* LockSet, for each transition */
    int version;              /* of the facts at the last update; -1 if a LockSet has shrunk since */
    guint32 transition_count; /* at the last update */
    guint change_count;
    GHashTable *accesses; /* the hash of a site and an access -> KnownAccess */
    GHashTable *by_object;
    GHashTable *by_step;
    GPtrArray *empty_list;
};

FutureIndex *future_index_new(DependenceFacts *facts)
{
    FutureIndex *index = g_new(FutureIndex, 1);

    *index = (FutureIndex){
        .facts = facts,
        .held_locks = g_array_new(FALSE, FALSE, sizeof(LockSet)),
        .accesses = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .by_object = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref),
        .by_step = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref),
        .empty_list = g_ptr_array_new()};
    return index;
}

void future_index_free(FutureIndex *index)
{
    g_array_unref(index->held_locks);
    g_hash_table_unref(index->accesses);
    g_hash_table_unref(index->by_object);
    g_hash_table_unref(index->by_step);
    g_ptr_array_unref(index->empty_list);
    g_free(index);
}

/* Returns the lock's index in the set, or -1. */
static int find_lock(const LockSet *set, guint64 object, guint8 mode)
{
    for (int i = 0; i < set->count; i++) {
        if (set->objects[i] == object && set->modes[i] == mode)
            return i;
    }
    return -1;
}

static void remove_lock(LockSet *set, int lock_index)
{
    set->count--;
    set->objects[lock_index] = set->objects[set->count];
    set->modes[lock_index] = set->modes[set->count];
}

/* Returns true if `set` has shrunk. */
static bool intersect_locks(LockSet *set, const LockSet *other)
{
    int previous_count = set->count;

    for (int i = set->count; i-- > 0;) {
        if (find_lock(other, set->objects[i], set->modes[i]) < 0)
            remove_lock(set, i);
    }
    return set->count < previous_count;
}

/* A lock that does not block its requests does not exclude other holders. */
static void add_lock(LockSet *set, Access access)
{
    if (access.type == ACCESS_ACQUIRE && access.is_blocking && set->count < LOCK_SET_CAPACITY) {
        set->objects[set->count] = access.object;
        set->modes[set->count++] = access.mode;
    }
}

static void apply_access(LockSet *set, Access access)
{
    int lock_index = access.type == ACCESS_RELEASE ? find_lock(set, access.object, access.mode) : -1;

    if (lock_index >= 0)
        remove_lock(set, lock_index);
    add_lock(set, access);
}

void future_index_add_run(FutureIndex *index, const RunEvent *events, int count)
{
    LockSet held_locks[MAX_ACTORS] = {};

    for (const RunEvent *event = events; event < events + count; event++) {
        LockSet *set = &held_locks[dependence_facts_get_transition(index->facts, event->transition)->actor];
        guint access_count = 0;
        const Access *accesses =
            dependence_facts_get_accesses(index->facts, event->transition, &access_count);

        /* The facts number the transitions in the order in which the runs have them. */
        if (event->transition == index->held_locks->len)
            g_array_append_vals(index->held_locks, set, 1);
        else if (intersect_locks(&g_array_index(index->held_locks, LockSet, event->transition), set))
            index->version = -1;
        for (guint i = 0; i < access_count; i++)
            apply_access(set, accesses[i]);
    }
}

static void append_to_list(GHashTable *lists, guint64 key, KnownAccess *known)
{
    if (!g_hash_table_contains(lists, HASH_KEY(key)))
        g_hash_table_insert(lists, HASH_KEY(key), g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(lists, HASH_KEY(key)), known);
}

static void add_access(FutureIndex *index, const Transition *transition, Access access,
                       const LockSet *held_locks)
{
    gpointer key = HASH_KEY(access_hash(transition->site, access));
    KnownAccess *known = g_hash_table_lookup(index->accesses, key);

    index->change_count += !known || intersect_locks(&known->held_locks, held_locks);
    if (known)
        return;
    known = g_memdup2(&(KnownAccess){access, transition->site, transition->canonical_step_id,
                                     transition->actor, *held_locks},
                      sizeof *known);
    g_hash_table_insert(index->accesses, key, known);
    append_to_list(index->by_object, access.object, known);
    append_to_list(index->by_step, known->canonical_step_id, known);
}

guint future_index_update(FutureIndex *index)
{
    int version = dependence_facts_get_version(index->facts);

    for (guint32 i = version == index->version ? index->transition_count : 0; i < index->held_locks->len;
         i++) {
        guint count = 0;
        const Access *accesses = dependence_facts_get_accesses(index->facts, i, &count);
        const LockSet *before = &g_array_index(index->held_locks, LockSet, i);
        LockSet during = *before;

        /* The event's own acquisitions protect its other accesses, but not each other. */
        for (guint j = 0; j < count; j++)
            add_lock(&during, accesses[j]);
        for (guint j = 0; j < count; j++)
            add_access(index, dependence_facts_get_transition(index->facts, i), accesses[j],
                       accesses[j].is_blocking ? before : &during);
    }
    index->version = version;
    index->transition_count = index->held_locks->len;
    return index->change_count;
}

static const GPtrArray *find_list(const FutureIndex *index, GHashTable *lists, guint64 key)
{
    const GPtrArray *list = g_hash_table_lookup(lists, HASH_KEY(key));

    return list ? list : index->empty_list;
}

const GPtrArray *future_index_find_by_object(const FutureIndex *index, guint64 object)
{
    return find_list(index, index->by_object, object);
}

const GPtrArray *future_index_find_by_step(const FutureIndex *index, StepId canonical_step_id)
{
    return find_list(index, index->by_step, canonical_step_id);
}
