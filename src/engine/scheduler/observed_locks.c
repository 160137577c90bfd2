/* Tracks which backend requests, holds and waits for each row, key and heavyweight lock. */
#include "base/hash.h"
#include "engine/scheduler/observation_private.h"

guint64 get_version_key(guint32 relation, guint64 tid)
{
    return hash_mix(relation, tid);
}

/* A row of the setup is identified by its first address, and a new row by its inserter. */
guint64 get_row_object(const Observation *observation, guint32 relation, guint64 tid)
{
    guint64 key = get_version_key(relation, tid);
    gpointer object = g_hash_table_lookup(observation->row_ids, HASH_KEY(key));

    return object ? GPOINTER_TO_SIZE(object) : key;
}

static guint64 get_lock_object(const Observation *observation, const Record *record)
{
    return record->number == TARGET_ROW ? get_row_object(observation, record->relation, record->first)
                                        : hash_mix(hash_mix(record->number, record->first), record->second);
}

static HeldLock *get_first_holder(const Observation *observation, guint64 object)
{
    return g_hash_table_lookup(observation->locks, HASH_KEY(object));
}

static HeldLock *find_lock(const Observation *observation, const ObservedBackend *backend, guint64 object,
                           LockMode mode)
{
    HeldLock *lock = get_first_holder(observation, object);

    while (lock && (lock->backend != backend || lock->mode != mode))
        lock = lock->next;
    return lock;
}

bool holds_lock(const Observation *observation, const ObservedBackend *backend, guint64 object, LockMode mode)
{
    return find_lock(observation, backend, object, mode) != nullptr;
}

static bool is_heavyweight(const Operation *request)
{
    return request->lock.target >= TARGET_RELATION;
}

static Access describe_request(const Observation *observation, const ObservedBackend *backend,
                               AccessType type)
{
    const Operation *request = &backend->request;

    return (Access){request->object,
                    type,
                    request->lock.mode,
                    type == ACCESS_CHECK ? RULE_LOCK_CHECK : RULE_LOCK,
                    .is_blocking = type != ACCESS_ENQUEUE && !(request->lock.flags & REQUEST_MAY_NOT_WAIT),
                    .ignores_queue = is_migration_backend(observation, backend)};
}

static void grant_lock(Observation *observation, ObservedBackend *backend)
{
    const Operation *request = &backend->request;
    HeldLock *lock = g_new(HeldLock, 1);

    *lock = (HeldLock){request->object,
                       backend,
                       backend->request_operation,
                       get_first_holder(observation, request->object),
                       request->lock.mode,
                       (request->lock.flags & REQUEST_IS_FOR_SESSION) != 0,
                       (request->lock.flags & REQUEST_IS_UNTRACKED) != 0};
    g_hash_table_insert(observation->locks, HASH_KEY(request->object), lock);
    backend->connection->session_lock_count += lock->is_for_session;
    if (!is_heavyweight(request))
        g_ptr_array_add(backend->row_locks, lock);
    if (request->lock.target == TARGET_ROW)
        g_hash_table_insert(observation->last_lockers, HASH_KEY(request->object),
                            GINT_TO_POINTER(backend->transaction_number));
}

/* A migration's CONCURRENTLY command changes what its table accepts, under a lock that blocks no query. */
static void order_with_concurrent_ddl(Observation *observation, const ObservedBackend *backend)
{
    const Operation *request = &backend->request;
    bool is_application_actor = !is_migration_backend(observation, backend);

    if (request->lock.target == TARGET_RELATION &&
        (is_application_actor || request->lock.flags & REQUEST_IS_IN_CONCURRENT_DDL))
        add_access(observation, backend,
                   (Access){hash_mix(RULE_CATALOG, request->relation),
                            is_application_actor ? ACCESS_READ : ACCESS_WRITE, .rule = RULE_CATALOG});
    if (is_application_actor &&
        (request->lock.target != TARGET_RELATION || request->lock.mode > LOCK_ROW_EXCLUSIVE))
        observation->trace->required_tracking.has_contended_ddl = true;
}

static bool has_conflicting_holder(const Observation *observation, const ObservedBackend *backend)
{
    for (const HeldLock *lock = get_first_holder(observation, backend->request.object); lock;
         lock = lock->next) {
        if (lock->backend != backend && lock_modes_conflict(lock->mode, backend->request.lock.mode))
            return true;
    }
    return false;
}

static void resolve_request(Observation *observation, ObservedBackend *backend, RequestResult result)
{
    Operation *request = &backend->request;
    bool is_new_lock =
        result == RESULT_GRANTED && !holds_lock(observation, backend, request->object, request->lock.mode);

    backend->has_request = false;
    backend->step->effects |= result == RESULT_NOT_AVAILABLE ? EFFECT_FAILS_TRY_LOCK : 0;
    if (backend->request_operation) {
        backend->request_operation->lock.mode = request->lock.mode;
        backend->request_operation->lock.result = result;
        backend->request_operation->lock.granted = result == RESULT_GRANTED ? observation->now : MOMENT_NEVER;
    }
    if (request->lock.flags & REQUEST_IS_UNTRACKED) {
        if (is_new_lock)
            grant_lock(observation, backend);
        return;
    }
    add_access(observation, backend,
               describe_request(observation, backend, is_new_lock ? ACCESS_ACQUIRE : ACCESS_CHECK));
    observe_state_request(observation, backend, result, has_conflicting_holder(observation, backend));
    add_serializable_reads(observation, backend);
    if (request->lock.target == TARGET_RELATION || request->lock.target == TARGET_OBJECT)
        add_catalog_read(observation, backend);
    if (is_heavyweight(request) && observation->migration_actor >= 0)
        order_with_concurrent_ddl(observation, backend);
    if (is_new_lock)
        grant_lock(observation, backend);
}

void fail_request(Observation *observation, ObservedBackend *backend)
{
    if (backend->has_request)
        resolve_request(observation, backend,
                        backend->request.lock.flags & REQUEST_IS_TRY_LOCK ? RESULT_NOT_AVAILABLE
                                                                          : RESULT_CHECKED);
}

/* LOCK TABLE NOWAIT has no result record, and cannot have been granted while another backend holds a
 * conflicting lock. */
void complete_request(Observation *observation, ObservedBackend *backend)
{
    if (!backend->has_request || !is_heavyweight(&backend->request))
        fail_request(observation, backend);
    else
        resolve_request(observation, backend,
                        backend->request.lock.flags & REQUEST_MAY_NOT_WAIT &&
                                has_conflicting_holder(observation, backend)
                            ? RESULT_NOT_AVAILABLE
                            : RESULT_GRANTED);
}

/* The server queues a holder's further request before the waiters that it blocks. If that request has NOWAIT,
 * those waiters make it fail instead. */
static bool can_fail_due_to_own_waiters(const Observation *observation, const ObservedBackend *backend)
{
    const Operation *request = &backend->request;
    bool is_holder = false;

    if (!is_heavyweight(request) || !(request->lock.flags & REQUEST_MAY_NOT_WAIT))
        return false;
    for (const HeldLock *lock = get_first_holder(observation, request->object); lock; lock = lock->next)
        is_holder |= lock->backend == backend;
    return is_holder && !holds_lock(observation, backend, request->object, request->lock.mode);
}

void observe_request(Observation *observation, ObservedBackend *backend, const Record *record)
{
    bool is_weak = record->number == TARGET_RELATION && record->mode <= LOCK_ROW_EXCLUSIVE;

    backend->request = (Operation){.kind = OPERATION_LOCK,
                                   .relation = record->relation,
                                   .object = get_lock_object(observation, record),
                                   .lock = {record->number,
                                            record->mode,
                                            record->flags,
                                            RESULT_CHECKED,
                                            {record->first, record->second},
                                            MOMENT_NEVER,
                                            MOMENT_NEVER}};
    backend->request_operation = add_operation(observation, backend, backend->request);
    backend->has_request = true;
    backend->step->effects |= (is_weak ? 0 : EFFECT_LOCKS) |
                              (record->flags & REQUEST_IS_FOR_SESSION ? EFFECT_LOCKS_FOR_SESSION : 0);
    if (record->number == TARGET_RELATION && !is_weak)
        relation_set_add(&observation->trace->required_tracking.relations, record->relation);
    if (is_heavyweight(&backend->request) && record->flags & REQUEST_MAY_NOT_WAIT &&
        !(record->flags & REQUEST_IS_UNTRACKED))
        observation->trace->required_tracking.has_heavyweight_try_lock = true;
    if (can_fail_due_to_own_waiters(observation, backend))
        observation->trace->required_tracking.requires_all_waits = true;
    if (record->flags & REQUEST_IS_IMPLIED)
        resolve_request(observation, backend, RESULT_GRANTED);
}

void observe_result(Observation *observation, ObservedBackend *backend, const Record *record)
{
    Operation *request = &backend->request;

    if (!backend->has_request)
        return;
    request->lock.mode = record->mode ? record->mode : request->lock.mode;
    /* A request for an outdated version waits only for the transaction that replaced it, not for later
     * lockers. */
    if (record->number == RESULT_OUTDATED &&
        g_hash_table_lookup(observation->last_lockers, HASH_KEY(request->object)) !=
            g_hash_table_lookup(observation->replacers,
                                HASH_KEY(get_version_key(request->relation, record->first))))
        request->lock.flags |= REQUEST_MAY_NOT_WAIT;
    resolve_request(observation, backend, record->number);
}

static void release_lock(Observation *observation, HeldLock *lock)
{
    ObservedBackend *backend = lock->backend;
    HeldLock *first = get_first_holder(observation, lock->object);
    HeldLock **link = &first;

    while (*link != lock)
        link = &(*link)->next;
    *link = lock->next;
    if (first)
        g_hash_table_insert(observation->locks, HASH_KEY(lock->object), first);
    else
        g_hash_table_remove(observation->locks, HASH_KEY(lock->object));
    if (lock->operation)
        lock->operation->lock.released = observation->now;
    backend->connection->session_lock_count -= lock->is_for_session;
    backend->release_count++;
    observation->release_count++;
    if (!lock->is_report_only)
        add_access(observation, backend,
                   (Access){lock->object, ACCESS_RELEASE, lock->mode, .rule = RULE_RELEASE});
    g_free(lock);
}

void observe_release(Observation *observation, ObservedBackend *backend, const Record *record)
{
    guint64 object = get_lock_object(observation, record);

    if (backend->has_request && backend->request.object == object)
        complete_request(observation, backend);

    HeldLock *lock = find_lock(observation, backend, object, record->mode);

    if (lock)
        release_lock(observation, lock);
}

void release_row_locks(Observation *observation, ObservedBackend *backend, guint kept_count)
{
    for (guint i = backend->row_locks->len; i-- > kept_count;)
        release_lock(observation, backend->row_locks->pdata[i]);
    g_ptr_array_set_size(backend->row_locks, (int)MIN(kept_count, backend->row_locks->len));
}

void free_held_locks(Observation *observation)
{
    GHashTableIter iterator;
    HeldLock *lock = nullptr;

    for (g_hash_table_iter_init(&iterator, observation->locks);
         g_hash_table_iter_next(&iterator, nullptr, (gpointer *)&lock);) {
        for (HeldLock *next = nullptr; lock; lock = next) {
            next = lock->next;
            g_free(lock);
        }
    }
}

static bool has_covering_holder(const Observation *observation, const ObservedBackend *backend)
{
    const Operation *request = &backend->request;

    for (const HeldLock *lock = get_first_holder(observation, request->object); lock; lock = lock->next) {
        if (lock->backend != backend && lock_modes_conflict(lock->mode, request->lock.mode) &&
            (is_migration_backend(observation, backend) || lock_mode_covers(lock->mode, request->lock.mode)))
            return !(request->lock.flags & REQUEST_MAY_NOT_WAIT);
    }
    return false;
}

LockWait *add_wait(Observation *observation, ObservedBackend *backend, LockWait wait)
{
    Step *step = backend->step;

    wait.moment = observation->now;
    wait.blockers = get_actors(observation, wait.blocker_pids, wait.blocker_count);
    if (!step->waits)
        step->waits = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(step->waits, g_memdup2(&wait, sizeof wait));
    return step->waits->pdata[step->waits->len - 1];
}

static void copy_blockers(const Observation *observation, LockWait *wait, const ObserverSlot *slot)
{
    wait->blocker_count = (int)MIN(slot->blocker_count, OBSERVER_MAX_BLOCKERS);
    memcpy(wait->blocker_pids, slot->blockers, sizeof wait->blocker_pids);
    wait->blockers = get_actors(observation, wait->blocker_pids, wait->blocker_count);
}

/* The cycle consists of the other waits as they are now. */
static void refresh_other_waits(Observation *observation)
{
    GHashTableIter iterator;
    const ObservedBackend *backend = nullptr;

    for (g_hash_table_iter_init(&iterator, observation->backends);
         g_hash_table_iter_next(&iterator, nullptr, (gpointer *)&backend);) {
        const Step *step = backend->step;
        const ObserverSlot *slot =
            step->waits ? observer_find_slot(observation->observer, step->pid) : nullptr;

        if (slot && slot->state == SLOT_WAITING)
            copy_blockers(observation, step->waits->pdata[step->waits->len - 1], slot);
    }
}

void observe_wait(Observation *observation, ObservedBackend *backend, const Record *record)
{
    const WaitPayload *payload = (const WaitPayload *)(record + 1);
    bool is_deadlock = record->flags & WAIT_IS_DEADLOCK;
    bool has_failed = record->flags & (WAIT_IS_DEADLOCK | WAIT_TIMES_OUT);

    if (!(record->flags & WAIT_IS_FOR_REQUEST))
        complete_request(observation, backend);
    if (backend->has_request && payload->request_mode)
        backend->request.lock.mode = payload->request_mode;
    if (backend->has_request && backend->request_operation)
        backend->request_operation->lock.mode = backend->request.lock.mode;
    if (is_deadlock)
        refresh_other_waits(observation);

    LockWait *wait =
        add_wait(observation, backend,
                 (LockWait){.type = record->number,
                            .mode = record->mode,
                            .relation = record->relation,
                            .tag = {record->first, record->second},
                            .context = *payload->context ? g_string_chunk_insert(observation->trace->strings,
                                                                                 payload->context)
                                                         : nullptr,
                            .is_deadlock = is_deadlock,
                            .request = backend->has_request ? backend->request_operation : nullptr});
    Access access = describe_request(observation, backend, ACCESS_ENQUEUE);

    copy_blockers(observation, wait, backend->connection->slot);
    observation->trace->coverage_gaps |= record->flags & WAIT_HAS_TIMEOUT ? GAP_TIMEOUTS : 0;
    if (is_deadlock && !backend->step->is_deadlock_victim) {
        backend->step->is_deadlock_victim = true;
        backend->step->deadlock_move = observation->now.move;
    }
    if (is_event_open(observation, backend) && has_failed)
        event_builder_add_failed_wait(observation->builder, backend->has_request ? &access : nullptr,
                                      is_deadlock);
    else if (is_event_open(observation, backend) && record->flags & WAIT_DELAYS_NO_ACTOR)
        event_builder_close_at_wait(observation->builder, &(Access){}, false);
    else if (is_event_open(observation, backend))
        event_builder_close_at_wait(observation->builder, backend->has_request ? &access : nullptr,
                                    backend->has_request && has_covering_holder(observation, backend));
    if (backend->has_request && !is_heavyweight(&backend->request))
        event_builder_expect_new_request(observation->builder, backend->step->actor);
    if (has_failed)
        fail_request(observation, backend);
}
