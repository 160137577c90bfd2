#include "engine/oracle/blocking.h"

#include "base/hash.h"
#include "engine/trace/held_locks.h"
#include "sql/normalize.h"

const char *table_work_get_verb(TableWork work)
{
    static const char *const verbs[] = {[WORK_SCAN] = "scans",         [WORK_REWRITE] = "rewrites",
                                        [WORK_INDEX] = "indexes",      [WORK_WRITE] = "scans",
                                        [WORK_LOOP] = "works through", [WORK_BATCH] = "works through"};

    return verbs[work];
}

guint64 hazard_get_key(const Hazard *hazard)
{
    g_autofree char *fingerprint =
        sql_normalize(hazard->work ? hazard->work->statement : hazard->lock->step->sql);

    return hash_text(hash_mix(FINDING_BLOCKING, hazard->cause), fingerprint);
}

static bool is_row_or_key(const Operation *lock)
{
    return lock->lock.target <= TARGET_KEY;
}

static bool is_table_lock(const Operation *lock, LockMode min_mode)
{
    return lock->lock.target == TARGET_RELATION && lock->lock.mode >= min_mode;
}

/* WORK_BATCH counts only for a program that holds a table lock of at least ShareLock. On a small table its
 * loop ends after one batch, so no repetition is observed; the table lock implies that it does not commit
 * between batches. */
static bool is_held_during(const Operation *lock, const WholeTableOperation *work, const Scenario *scenario)
{
    const ScenarioActor *actor = scenario->actors->pdata[work->step->actor];

    return lock->step->actor == work->step->actor && lock_is_held_at(lock, work->moment.position) &&
           (work->work != WORK_BATCH || (actor->command && is_table_lock(lock, LOCK_SHARE)));
}

/* In another schedule, two actors that lock rows of one table may lock the same row. */
static bool may_conflict(const Operation *lock, const Operation *other)
{
    bool has_same_object = is_row_or_key(lock)
                               ? lock->lock.target == other->lock.target && lock->relation == other->relation
                               : lock_get_object_id(lock) == lock_get_object_id(other);

    return has_same_object && lock_modes_conflict(lock->lock.mode, other->lock.mode);
}

/* Returns true if the transaction already held the lock. Such a request has no release of its own. */
static bool is_repeated_request(const Operation *lock)
{
    return lock->lock.result == RESULT_GRANTED && lock->lock.released.position == MOMENT_NEVER.position &&
           lock->step->transaction_end_move != G_MAXINT && !(lock->lock.flags & REQUEST_IS_FOR_SESSION);
}

/* Returns true if the transaction of `lock` has created its table, which no other session can see yet.
 * `creators` maps each new table to the first lock on it, and is updated. */
static bool is_on_uncommitted_table(const Trace *trace, const Operation *lock, GHashTable *creators)
{
    gpointer relation = GUINT_TO_POINTER(lock->relation);

    if (lock->lock.target != TARGET_RELATION || !trace->first_new_oid ||
        lock->relation < trace->first_new_oid)
        return false;
    if (!g_hash_table_contains(creators, relation))
        g_hash_table_insert(creators, relation, (gpointer)lock);

    const Operation *creation = g_hash_table_lookup(creators, relation);

    return lock == creation || lock_is_held_at(creation, lock->moment.position);
}

/* Returns the lock requests of `actors` that may conflict with others. Of the requests for rows or keys that
 * differ only in their row and end together, it has the first. */
static GPtrArray *list_distinct_locks(const Trace *trace, ActorSet actors)
{
    g_autoptr(GHashTable) creators = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) keys = g_hash_table_new(nullptr, nullptr);
    GPtrArray *locks = g_ptr_array_new();

    for (guint i = 0; i < trace->operations->len; i++) {
        Operation *lock = trace->operations->pdata[i];

        if (lock->kind != OPERATION_LOCK || is_on_uncommitted_table(trace, lock, creators) ||
            !(actors & ACTOR_BIT(lock->step->actor)) || (is_row_or_key(lock) && is_repeated_request(lock)))
            continue;

        guint64 key = hash_mix(hash_mix(lock->step->statement_id, lock->relation),
                               lock->lock.target << 8 | lock->lock.mode);

        if (!is_row_or_key(lock) ||
            g_hash_table_add(keys, HASH_KEY(hash_mix(key, lock->lock.released.position))))
            g_ptr_array_add(locks, lock);
    }
    return locks;
}

/* Appends `hazard` once for each of `other_locks` that may conflict with its lock. Returns true if there is
 * one. */
static bool add_conflicts(GArray *hazards, Hazard hazard, const GPtrArray *other_locks)
{
    for (guint i = 0; i < other_locks->len; i++) {
        if (may_conflict(hazard.lock, other_locks->pdata[i])) {
            hazard.other_lock = other_locks->pdata[i];
            g_array_append_val(hazards, hazard);
        }
    }
    return hazard.other_lock != nullptr;
}

static void add_long_locks(GArray *hazards, const WholeTableOperation *work, const GPtrArray *locks,
                           const GPtrArray *other_locks, const Scenario *scenario)
{
    const Operation *unconflicted_lock = nullptr;
    bool has_conflict = false;

    for (guint i = 0; i < locks->len; i++) {
        const Operation *lock = locks->pdata[i];

        if (!is_held_during(lock, work, scenario))
            continue;
        has_conflict |=
            add_conflicts(hazards, (Hazard){MIGRATION_LONG_LOCK, lock, work, nullptr}, other_locks);
        if (!unconflicted_lock && lock->relation == work->relation &&
            (is_table_lock(lock, LOCK_SHARE) || lock->lock.target == TARGET_ROW))
            unconflicted_lock = lock;
    }
    if (!has_conflict && unconflicted_lock)
        g_array_append_vals(hazards, &(Hazard){MIGRATION_LONG_LOCK, unconflicted_lock, work, nullptr}, 1);
}

/* Returns true if others can queue behind `request`, or behind a table lock that is held meanwhile. */
static bool can_start_queue(const Operation *request, const GPtrArray *locks)
{
    if (!(request->lock.flags & REQUEST_HAS_NO_TIMEOUT))
        return false;
    for (guint i = 0; i < locks->len; i++) {
        const Operation *lock = locks->pdata[i];

        if (is_table_lock(lock, LOCK_SHARE_UPDATE_EXCLUSIVE) &&
            (lock == request || lock_is_held_at(lock, request->moment.position)))
            return true;
    }
    return false;
}

GArray *blocking_list_hazards(const Trace *trace, const Scenario *scenario, int actor)
{
    g_autoptr(GPtrArray) locks = list_distinct_locks(trace, ACTOR_BIT(actor));
    g_autoptr(GPtrArray) other_locks = list_distinct_locks(trace, ~ACTOR_BIT(actor));
    GArray *hazards = g_array_new(FALSE, FALSE, sizeof(Hazard));

    for (guint i = 0; i < trace->whole_table_operations->len; i++)
        add_long_locks(hazards, &g_array_index(trace->whole_table_operations, WholeTableOperation, i), locks,
                       other_locks, scenario);
    for (guint i = 0; i < locks->len; i++) {
        if (can_start_queue(locks->pdata[i], locks))
            add_conflicts(hazards, (Hazard){MIGRATION_LOCK_QUEUE, .lock = locks->pdata[i]}, other_locks);
    }
    return hazards;
}

/* The waits of one trace. */
typedef struct {
    const Trace *trace;
    const Scenario *scenario;
    int migration;
    HeldLocks *locks;
    GArray *waits; /* Blocking, with only its waiter and its wait */
    GArray *blockings;
} WaitSearch;

/* Returns the lock of `holders` that `wait` is for, or nullptr if they are only ahead in the queue. */
static const Operation *find_awaited_lock(const WaitSearch *search, const LockWait *wait, ActorSet holders)
{
    guint64 object_id = lock_wait_get_object_id(wait);
    LockMode mode = wait->request && is_row_or_key(wait->request) ? wait->request->lock.mode : wait->mode;
    const Operation *lock = nullptr;

    for (int actor = -1; !lock && (actor = g_bit_nth_lsf(wait->blockers & holders, actor)) >= 0;)
        lock = held_locks_find_conflict(search->locks, object_id, actor, mode, wait->moment.position);
    return lock;
}

static void add_long_lock_waits(WaitSearch *search, Blocking blocking)
{
    const GArray *operations = search->trace->whole_table_operations;
    const Operation *lock = find_awaited_lock(search, blocking.wait, ACTOR_BIT(search->migration));

    for (guint i = 0; lock && i < operations->len; i++) {
        const WholeTableOperation *work = &g_array_index(operations, WholeTableOperation, i);

        blocking.hazard = (Hazard){MIGRATION_LONG_LOCK, lock, work, blocking.wait->request};
        if (is_held_during(lock, work, search->scenario))
            g_array_append_val(search->blockings, blocking);
    }
}

/* Returns true if `wait` is for a table, and cannot end before the migration's `request` is granted. */
static bool is_queued_behind(const WaitSearch *search, const LockWait *wait, const Operation *request)
{
    if (wait->type != LOCK_TAG_RELATION || !(wait->blockers & ACTOR_BIT(search->migration)) ||
        wait->moment.position > request->lock.granted.position)
        return false;

    const Operation *held = find_awaited_lock(search, wait, ACTOR_BIT(search->migration));

    return held ? lock_is_held_at(held, request->moment.position)
                : lock_wait_get_object_id(wait) == lock_get_object_id(request) &&
                      wait->moment.position > request->moment.position;
}

/* A request for a table needs no waiter behind it: another client that sends the holder's own statement
 * would be one, since conflicts are symmetric. */
static void add_lock_queue(WaitSearch *search, const LockWait *migration_wait)
{
    const Operation *request = migration_wait->request;

    if (!request || !(request->lock.flags & REQUEST_HAS_NO_TIMEOUT) || migration_wait->is_deadlock ||
        !(migration_wait->blockers & ~ACTOR_BIT(search->migration)))
        return;

    Hazard hazard = {MIGRATION_LOCK_QUEUE, request,
                     .other_lock = find_awaited_lock(search, migration_wait, ~ACTOR_BIT(search->migration))};
    guint previous_count = search->blockings->len;

    for (guint i = 0; i < search->waits->len; i++) {
        Blocking blocking = g_array_index(search->waits, Blocking, i);

        blocking.hazard = hazard;
        if (is_queued_behind(search, blocking.wait, request))
            g_array_append_val(search->blockings, blocking);
    }
    if (search->blockings->len == previous_count && hazard.other_lock &&
        is_table_lock(request, LOCK_SHARE_UPDATE_EXCLUSIVE))
        g_array_append_vals(search->blockings, &(Blocking){.hazard = hazard}, 1);
}

GArray *blocking_list_waits(const Trace *trace, const Scenario *scenario)
{
    g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(Blocking));
    GArray *blockings = g_array_new(FALSE, FALSE, sizeof(Blocking));

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        for (guint j = 0; step->waits && j < step->waits->len; j++)
            g_array_append_vals(waits, &(Blocking){.waiter = step, .wait = step->waits->pdata[j]}, 1);
    }
    if (waits->len == 0)
        return blockings;

    g_autoptr(HeldLocks) locks = held_locks_new(trace);
    WaitSearch search = {trace, scenario, scenario_get_migration_actor(scenario), locks, waits, blockings};

    for (guint i = 0; i < waits->len; i++) {
        Blocking blocking = g_array_index(waits, Blocking, i);

        if (blocking.waiter->actor == search.migration)
            add_lock_queue(&search, blocking.wait);
        else
            add_long_lock_waits(&search, blocking);
    }
    return blockings;
}

int blocking_get_last_move(const Trace *trace, const Scenario *scenario, guint64 key)
{
    g_autoptr(GArray) blockings = blocking_list_waits(trace, scenario);
    int last_move = 0;

    for (guint i = 0; i < blockings->len; i++) {
        const Blocking *blocking = &g_array_index(blockings, Blocking, i);
        const Hazard *hazard = &blocking->hazard;
        int move = hazard->work ? hazard->work->moment.move : hazard->lock->moment.move;

        if (hazard_get_key(hazard) == key)
            last_move = MAX(last_move, MAX(move, blocking->wait ? blocking->wait->moment.move : 0));
    }
    return last_move;
}
