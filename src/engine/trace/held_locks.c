#include "engine/trace/held_locks.h"

#include "base/hash.h"
#include "waitgraph/wait_format.h"

struct HeldLocks {
    GPtrArray *all;
    GHashTable *by_object; /* id of an indexed object -> GSList of Operation, the latest first */
};

static bool is_granted_lock(const Operation *operation)
{
    return operation->kind == OPERATION_LOCK && operation->lock.result == RESULT_GRANTED;
}

bool lock_is_weak(const Operation *lock)
{
    return lock->lock.target == TARGET_RELATION && lock->lock.mode <= LOCK_ROW_EXCLUSIVE;
}

bool lock_is_reportable(const Operation *operation)
{
    return is_granted_lock(operation) && !lock_is_weak(operation) &&
           operation->lock.target != TARGET_OBJECT && !(operation->lock.flags & REQUEST_IS_IMPLIED);
}

bool lock_is_held_at(const Operation *lock, int position)
{
    return lock->lock.granted.position <= position && position < lock->lock.released.position;
}

/* An advisory lock's field4 says how its key was passed. */
char *lock_tag_format_advisory_key(const guint64 tag[2])
{
    return wait_format_advisory_key(tag[0], tag[1] >> 32);
}

char *lock_format_row_address(const Operation *lock)
{
    g_assert(lock->lock.target == TARGET_ROW);
    return g_strdup_printf("(%u,%u)", (guint32)(lock->lock.tag[0] >> 16), (guint16)lock->lock.tag[0]);
}

char *lock_format_object(const Trace *trace, const Operation *lock)
{
    const char *table = trace_get_relation_name(trace, lock->relation);
    const char *noun = lock->lock.target == TARGET_KEY ? "key" : "row";

    if (lock->lock.target == TARGET_ADVISORY) {
        g_autofree char *key = lock_tag_format_advisory_key(lock->lock.tag);

        return g_strconcat("advisory lock ", key, nullptr);
    }
    if (lock->lock.target == TARGET_OBJECT)
        return g_strdup("a database object");
    if (lock->lock.target == TARGET_RELATION)
        return table ? g_strconcat("table ", table, nullptr) : g_strdup("a table");
    if (!table)
        return g_strconcat("a ", noun, nullptr);
    if (lock->label)
        return g_strdup_printf("%s %s(%s)", noun, table, lock->label);
    if (lock->lock.target == TARGET_KEY)
        return g_strconcat("a key of ", table, nullptr);

    g_autofree char *address = lock_format_row_address(lock);

    return g_strdup_printf("row %s of %s", address, table);
}

char *lock_format_objects(const Trace *trace, const Operation *lock, int count)
{
    const char *table = trace_get_relation_name(trace, lock->relation);

    /* Several locks with one table's name are on its indexes or partitions. */
    if (count == 1 || lock->lock.target == TARGET_RELATION || lock->lock.target == TARGET_OBJECT)
        return lock_format_object(trace, lock);
    if (lock->lock.target == TARGET_ADVISORY)
        return g_strdup_printf("%d advisory locks", count);
    return g_strdup_printf("%d %s%s%s", count, lock->lock.target == TARGET_KEY ? "keys" : "rows",
                           table ? " of " : "", table ? table : "");
}

const char *lock_get_mode_name(const Operation *lock)
{
    switch (lock->lock.target) {
    case TARGET_ROW:
        return row_lock_mode_get_clause(row_lock_mode_from_tuple_lock(lock->lock.mode));
    case TARGET_KEY:
        return nullptr;
    case TARGET_ADVISORY:
        return lock->lock.mode == LOCK_SHARE ? "shared" : nullptr;
    default:
        return lock_mode_get_name(lock->lock.mode);
    }
}

static guint64 hash_lock_tag(LockTarget target, const guint64 tag[2])
{
    return hash_mix(hash_mix(target, tag[0]), tag[1]);
}

guint64 lock_get_object_id(const Operation *lock)
{
    LockTarget target = lock->lock.target;

    return target == TARGET_ROW || target == TARGET_KEY ? lock->object
                                                        : hash_lock_tag(target, lock->lock.tag);
}

guint64 lock_wait_get_object_id(const LockWait *wait)
{
    switch (wait->type) {
    case LOCK_TAG_RELATION:
        return hash_lock_tag(TARGET_RELATION, wait->tag);
    case LOCK_TAG_ADVISORY:
        return hash_lock_tag(TARGET_ADVISORY, wait->tag);
    case LOCK_TAG_OBJECT:
        return hash_lock_tag(TARGET_OBJECT, wait->tag);
    case LOCK_TAG_TUPLE:
    case LOCK_TAG_TRANSACTION:
    case LOCK_TAG_SPECULATIVE_TOKEN:
        return wait->request && wait->request->lock.target <= TARGET_KEY ? wait->request->object : 0;
    default:
        return 0;
    }
}

/* Returns true if the connection of `lock` already holds it, or holds its row in a stronger mode. */
static bool is_repeated(const Operation *lock, const GSList *earlier_locks)
{
    for (const GSList *link = earlier_locks; link; link = link->next) {
        const Operation *earlier = link->data;
        bool is_covered = lock->lock.target == TARGET_ROW ? earlier->lock.mode >= lock->lock.mode
                                                          : earlier->lock.mode == lock->lock.mode;

        if (earlier->step->pid != lock->step->pid)
            continue;
        if (!lock_is_held_at(earlier, lock->lock.granted.position) &&
            earlier->step->first_in_transaction != lock->step->first_in_transaction)
            return false;
        if (is_covered && lock_is_held_at(earlier, lock->lock.granted.position))
            return true;
    }
    return false;
}

static bool is_never_released(const Operation *lock)
{
    return lock->lock.released.position == MOMENT_NEVER.position;
}

/* Indexes the objects that are awaited, or whose locks may be repeated. A batch locks far more. */
static void add_indexed_objects(GHashTable *by_object, const Trace *trace)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const GPtrArray *waits = ((const Step *)trace->steps->pdata[i])->waits;

        for (guint j = 0; waits && j < waits->len; j++)
            g_hash_table_insert(by_object, HASH_KEY(lock_wait_get_object_id(waits->pdata[j])), nullptr);
    }
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *lock = trace->operations->pdata[i];

        if (is_granted_lock(lock) && is_never_released(lock))
            g_hash_table_insert(by_object, HASH_KEY(lock_get_object_id(lock)), nullptr);
    }
}

HeldLocks *held_locks_new(const Trace *trace)
{
    HeldLocks *locks = g_new(HeldLocks, 1);

    *locks = (HeldLocks){g_ptr_array_new(),
                         g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_slist_free)};
    add_indexed_objects(locks->by_object, trace);
    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *lock = trace->operations->pdata[i];

        if (!is_granted_lock(lock))
            continue;

        gpointer key = HASH_KEY(lock_get_object_id(lock));
        gpointer earlier_locks = nullptr;
        bool is_indexed = g_hash_table_steal_extended(locks->by_object, key, nullptr, &earlier_locks);
        bool is_new = !is_never_released(lock) || !is_repeated(lock, earlier_locks);

        if (is_new)
            g_ptr_array_add(locks->all, lock);
        if (is_indexed)
            g_hash_table_insert(locks->by_object, key,
                                is_new ? g_slist_prepend(earlier_locks, lock) : earlier_locks);
    }
    return locks;
}

void held_locks_free(HeldLocks *locks)
{
    g_ptr_array_unref(locks->all);
    g_hash_table_unref(locks->by_object);
    g_free(locks);
}

const GPtrArray *held_locks_get_all(const HeldLocks *locks)
{
    return locks->all;
}

const Operation *held_locks_find_conflict(const HeldLocks *locks, guint64 object_id, int actor, LockMode mode,
                                          int position)
{
    const Operation *earliest = nullptr;

    for (const GSList *link = g_hash_table_lookup(locks->by_object, HASH_KEY(object_id)); link;
         link = link->next) {
        const Operation *lock = link->data;

        if (lock->step->actor == actor && lock_is_held_at(lock, position) &&
            lock_modes_conflict(lock->lock.mode, mode))
            earliest = lock;
    }
    return earliest;
}
