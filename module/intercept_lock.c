/* Observes heavyweight locks and lock waits. */
#include "migration.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timeout.h"

constexpr int64 MICROSECONDS_PER_MS = 1000;

LockContext lock_context;

static HTAB *local_locks;
static long expected_lock_count; /* the entries of local_locks, if none was removed since the last check */
static LOCALLOCKTAG latest_lock;
static const LOCALLOCKTAG *uninitialized_lock; /* the key that copy_lock_key() is entering, or nullptr */
static bool is_timing_out;
static int64 statement_duration_us; /* the step's own sleeps, and those that it has waited for */
static emit_log_hook_type previous_log_hook;

/* The locks whose requests were logged, and whose releases were not. */
static LOCALLOCKTAG *held_locks;
static int held_count;
static int held_capacity;

static void append_error_callback(void);

void reach_point_after_failed_try_lock(void)
{
    if (!is_observing() || geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
        return;
    lock_context.is_in_access_method = false;
    polling_note_wait();
    observer_reach_point(POINT_AFTER);
}

LOCKMODE get_tuple_lock_mode(LockTupleMode mode)
{
    static const LOCKMODE modes[] = {[LockTupleKeyShare] = AccessShareLock,
                                     [LockTupleShare] = RowShareLock,
                                     [LockTupleNoKeyExclusive] = ExclusiveLock,
                                     [LockTupleExclusive] = AccessExclusiveLock};

    return modes[mode];
}

/* Returns the timeout that ends a lock wait first, in milliseconds, or 0 for none. */
static int get_wait_timeout_ms(void)
{
    return LockTimeout > 0 && (StatementTimeout == 0 || LockTimeout < StatementTimeout) ? LockTimeout
                                                                                        : StatementTimeout;
}

/* A migration's wait never times out at once, since that would only end the migration early. It lasts as long
 * as another actor can continue. */
static RequestFlag get_timeout_flags(void)
{
    int timeout_ms = get_wait_timeout_ms();
    int64 *min_timeout_us = &observer_memory->min_timeout_us;

    if (timeout_ms > OBSERVER_SHORT_TIMEOUT_MS && !is_migration() &&
        (*min_timeout_us == 0 || timeout_ms * MICROSECONDS_PER_MS < *min_timeout_us))
        *min_timeout_us = timeout_ms * MICROSECONDS_PER_MS;
    return (timeout_ms > 0 && timeout_ms <= OBSERVER_SHORT_TIMEOUT_MS && !is_migration()
                ? REQUEST_MAY_NOT_WAIT
                : 0) |
           get_migration_timeout_flags();
}

void log_request(LockTarget target, Oid relation, uint64 identity, LOCKMODE mode, RequestFlag flags)
{
    observer_log((Record){.kind = RECORD_REQUEST,
                          .mode = mode,
                          .flags = flags | get_timeout_flags(),
                          .relation = relation,
                          .number = target,
                          .first = identity},
                 nullptr, 0);
    lock_context.is_request_pending = lock_context.is_row_request = !(flags & REQUEST_IS_IMPLIED);
}

void log_request_result(RequestResult result, LOCKMODE mode, uint64 tid)
{
    observer_log((Record){.kind = RECORD_RESULT, .mode = mode, .number = result, .first = tid}, nullptr, 0);
    if (result == RESULT_NOT_AVAILABLE)
        polling_note_wait();
}

/* Returns true for a lock up to RowExclusiveLock on a relation outside `tracked_relations`. Which of these
 * locks a backend requests depends on its caches, so they must not change the events. */
static bool is_untracked(const LOCALLOCKTAG *key)
{
    return key->lock.locktag_type == LOCKTAG_RELATION && key->mode <= RowExclusiveLock &&
           !relation_set_contains(&observer_memory->tracked_relations, key->lock.locktag_field2);
}

static Record describe_lock(RecordKind kind, const LOCALLOCKTAG *key)
{
    const LOCKTAG *tag = &key->lock;
    bool has_relation = tag->locktag_type == LOCKTAG_RELATION || tag->locktag_type == LOCKTAG_TUPLE;

    return (Record){.kind = kind,
                    .mode = key->mode,
                    .flags = is_untracked(key) ? REQUEST_IS_UNTRACKED : 0,
                    .relation = has_relation ? tag->locktag_field2 : InvalidOid,
                    .number = tag->locktag_type == LOCKTAG_RELATION   ? TARGET_RELATION
                              : tag->locktag_type == LOCKTAG_ADVISORY ? TARGET_ADVISORY
                                                                      : TARGET_OBJECT,
                    .first = (uint64)tag->locktag_field2 << 32 | tag->locktag_field3,
                    .second = (uint64)tag->locktag_field4 << 32 |
                              (tag->locktag_type == LOCKTAG_TRANSACTION ? tag->locktag_field1 : 0)};
}

void lock_interception_reset(void)
{
    held_count = 0;
}

void lock_interception_begin_step(void)
{
    statement_duration_us = 0;
}

void log_released_locks(void)
{
    if (hash_get_num_entries(local_locks) == expected_lock_count)
        return;

    int kept_count = 0;

    expected_lock_count = hash_get_num_entries(local_locks);
    for (int i = 0; i < held_count; i++) {
        bool is_requested_again =
            uninitialized_lock && memcmp(uninitialized_lock, &held_locks[i], sizeof held_locks[i]) == 0;

        if (!is_requested_again && hash_search(local_locks, &held_locks[i], HASH_FIND, nullptr))
            held_locks[kept_count++] = held_locks[i];
        else
            observer_log(describe_lock(RECORD_RELEASE, &held_locks[i]), nullptr, 0);
    }
    held_count = kept_count;
}

/* The server releases this child of the committing transaction's owner just before the transaction's locks.
 */
static ResourceOwner release_point_owner;

/* A try-lock can fail here although its actor has seen the commit. The server has sent its invalidations,
 * holds no LWLock, and has only held off interrupts. */
static void reach_release_point(ResourceReleasePhase phase, [[maybe_unused]] bool is_commit,
                                [[maybe_unused]] bool is_top_level, [[maybe_unused]] void *argument)
{
    bool holds_logged_lock = false;

    if (phase != RESOURCE_RELEASE_LOCKS || CurrentResourceOwner != release_point_owner)
        return;
    release_point_owner = nullptr;
    for (int i = 0; i < held_count && !holds_logged_lock; i++)
        holds_logged_lock = !is_untracked(&held_locks[i]);
    RESUME_INTERRUPTS();
    if (holds_logged_lock && has_option(OBSERVE_LOCK_RELEASE))
        observer_reach_point(POINT_RELEASE);
    else
        observer_pass_unlogged_point(POINT_RELEASE);
    HOLD_INTERRUPTS();
}

void register_release_point(void)
{
    static bool has_callback;

    if (!is_observing() || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
        return;
    if (!has_callback)
        RegisterResourceReleaseCallback(reach_release_point, nullptr);
    has_callback = true;
    release_point_owner = ResourceOwnerCreate(TopTransactionResourceOwner, "pgtangle release point");
}

static void log_heavyweight_request(const LOCALLOCKTAG *key)
{
    Record record = describe_lock(RECORD_REQUEST, key);

    record.flags |= get_timeout_flags() | (record.number == TARGET_ADVISORY           ? lock_context.flags
                                           : execution_context.uses_conditional_locks ? REQUEST_MAY_NOT_WAIT
                                                                                      : 0);
    record.flags |=
        key->mode > RowExclusiveLock && is_in_uncontended_ddl() ? REQUEST_IS_IN_CONCURRENT_DDL : 0;
    log_released_locks();
    observer_log(record, nullptr, 0);
    lock_context.is_request_pending = true;
    lock_context.is_row_request = false;
    if (held_count == held_capacity) {
        held_capacity = Max(64, 2 * held_capacity);
        held_locks = reallocarray(held_locks, held_capacity, sizeof *held_locks);
        if (!held_locks)
            abort();
    }
    held_locks[held_count++] = *key;
}

static void observe_catalog_lock(LOCKMODE mode)
{
    if (mode < RowExclusiveLock || execution_context.is_temporary_ddl)
        return;
    observer_slot->holds_locks = observer_memory->is_catalog_modified = true;
    observer_log((Record){.kind = mode > ShareUpdateExclusiveLock ? RECORD_OPAQUE : RECORD_CATALOG_WRITE,
                          .mode = mode <= ShareUpdateExclusiveLock && is_in_confined_ddl()},
                 nullptr, 0);
}

static void observe_table_lock(const LOCALLOCKTAG *key)
{
    bool is_weak = key->mode <= RowExclusiveLock;
    bool is_tracked = !is_untracked(key);

    observer_slot->holds_locks |= key->mode > AccessShareLock;
    if (!is_weak && execution_context.is_temporary_ddl)
        return;
    if (!is_tracked)
        observer_pass_unlogged_point(POINT_TABLE);
    else
        observer_reach_point(POINT_TABLE);
    if (is_tracked || has_option(OBSERVE_REPORT_TEXT))
        log_heavyweight_request(key);
}

static void observe_lock(const LOCALLOCKTAG *key)
{
    if (key->lock.locktag_type == LOCKTAG_ADVISORY ||
        (key->lock.locktag_type == LOCKTAG_RELATION && key->mode > RowExclusiveLock))
        polling_note_request(hash_bytes_extended((const unsigned char *)key, sizeof *key, 0));
    switch (key->lock.locktag_type) {
    case LOCKTAG_RELATION:
        if (key->lock.locktag_field2 < FirstNormalObjectId)
            observe_catalog_lock(key->mode);
        else if (!lock_context.is_in_access_method)
            observe_table_lock(key);
        break;
    case LOCKTAG_OBJECT:
        if (execution_context.is_temporary_ddl)
            break;
        [[fallthrough]];
    case LOCKTAG_ADVISORY:
        observer_slot->holds_locks = true;
        observer_reach_point(key->lock.locktag_type == LOCKTAG_OBJECT ? POINT_TABLE : POINT_LOCK);
        log_heavyweight_request(key);
        break;
    case LOCKTAG_TRANSACTION:
        if (key->mode == ExclusiveLock && has_option(OBSERVE_TRANSACTION_IDS))
            observer_log((Record){.kind = RECORD_TRANSACTION_ID, .mode = TRANSACTION_ID_ASSIGNED}, nullptr,
                         0);
        break;
    default:
        break;
    }
}

/* With these settings ProcSleep checks for a deadlock at once, and then logs that it waits. They are set for
 * each request because a session may change them. The parameter's minimum is 1 ms, but the timer accepts 0.
 */
static void enable_wait_messages(void)
{
    DeadlockTimeout = 0;
    log_lock_waits = true;
    log_min_messages = LOG;
}

/* LockAcquire enters a LOCALLOCK before it touches shared state, so the hash table calls this function once
 * for each lock and mode that the backend does not hold yet. The entry is still uninitialized: no error may
 * be raised, and no lock may be taken. */
static void *copy_lock_key(void *destination, const void *source, Size size)
{
    const LOCALLOCKTAG *key = source;
    /* A request for AccessExclusiveLock assigns a transaction id, and so locks that, before it waits. */
    bool is_own_transaction = key->lock.locktag_type == LOCKTAG_TRANSACTION && key->mode == ExclusiveLock;

    memcpy(destination, source, size);
    expected_lock_count++;
    if (!is_own_transaction)
        latest_lock = *key;
    if (!observer_slot || !observer_slot->is_observed)
        return destination;
    is_timing_out = false;
    enable_wait_messages();
    append_error_callback();
    /* A row or key is awaited through other locks; a heavyweight request is over when the next begins. */
    lock_context.is_request_pending &= lock_context.is_row_request || is_own_transaction;
    if (is_observing() && !is_committing) {
        uninitialized_lock = source;
        observer_synchronize();
        observe_lock(source);
        uninitialized_lock = nullptr;
    }
    return destination;
}

/* HTAB is opaque. Its name directly follows it in memory and identifies its memory context, and its members
 * keycopy, alloc and hcxt are consecutive. The self-test fails if the patch was not applied. */
void lock_interception_attach(void)
{
    constexpr int KEYCOPY_INDEX = 4;
    constexpr int MAX_TRAILING_MEMBERS = 10;

    for (MemoryContext context = TopMemoryContext->firstchild; context; context = context->nextchild) {
        if (!context->ident || strcmp(context->ident, "LOCALLOCK hash") != 0)
            continue;

        void **end = (void **)context->ident;

        for (void **member = end - 1; member > end - MAX_TRAILING_MEMBERS; member--) {
            if (*member == context && member[-2] == (void *)memcpy) {
                member[-2] = (void *)copy_lock_key;
                local_locks = (HTAB *)(member - 2 - KEYCOPY_INDEX);
                return;
            }
        }
    }
    elog(FATAL, "pgtangle: the server's local lock table does not have the expected layout");
}

bool publish_granted_waits(void)
{
    bool has_new_grant = false;

    for (uint32 i = 0; i < observer_memory->slot_limit; i++) {
        ObserverSlot *slot = &observer_memory->slots[i];

        if (slot->state != SLOT_WAITING || slot->is_granted || slot->is_expired)
            continue;
        slot->is_granted = ProcGlobal->allProcs[slot->process_number].waitStatus != PROC_WAIT_STATUS_WAITING;
        slot->is_expired = !slot->is_granted && slot->remaining_timeout_us <= 0 && has_option(OBSERVE_YIELDS);
        has_new_grant |= slot->is_granted || slot->is_expired;
    }
    return has_new_grant;
}

/* Returns true if `slot` waits for this backend, directly or through at most `depth` other waiters. */
static bool is_waiting_for_this_backend(const ObserverSlot *slot, int depth)
{
    for (uint32 i = 0; slot->state == SLOT_WAITING && i < slot->blocker_count; i++) {
        if (slot->blockers[i] == MyProcPid)
            return true;
        for (uint32 j = 0; depth > 0 && j < observer_memory->slot_limit; j++) {
            if (observer_memory->slots[j].pid == slot->blockers[i] &&
                is_waiting_for_this_backend(&observer_memory->slots[j], depth - 1))
                return true;
        }
    }
    return false;
}

void charge_sleep_to_timeouts(int64 duration_us)
{
    constexpr int MAX_CHAIN_LENGTH = 8;

    observer_memory->slept_us += duration_us;
    for (uint32 i = 0; i < observer_memory->slot_limit; i++) {
        if (is_waiting_for_this_backend(&observer_memory->slots[i], MAX_CHAIN_LENGTH))
            observer_memory->slots[i].remaining_timeout_us -= duration_us;
    }
    statement_duration_us += duration_us;
    /* A suspension has disabled the statement's own timer. */
    if (StatementTimeout > 0 && INTERRUPTS_CAN_BE_PROCESSED() &&
        statement_duration_us >= StatementTimeout * MICROSECONDS_PER_MS) {
        statement_duration_us = 0;
        enable_timeout_after(STATEMENT_TIMEOUT, 0);
        for (;;) {
            CHECK_FOR_INTERRUPTS();
            pg_usleep(MICROSECONDS_PER_MS);
        }
    }
}

static void add_blocker(ObserverSlot *slot, int pid)
{
    if (slot->blocker_count < OBSERVER_MAX_BLOCKERS)
        slot->blockers[slot->blocker_count++] = pid;
}

/* Keeps the previous blockers of a backend that no longer waits. */
static void publish_blockers(ObserverSlot *slot)
{
    ArrayType *pids = DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(slot->pid)));
    int count = ArrayGetNItems(ARR_NDIM(pids), ARR_DIMS(pids));

    if (count > 0)
        slot->blocker_count = 0;
    for (int i = 0; i < count; i++)
        add_blocker(slot, ((int32 *)ARR_DATA_PTR(pids))[i]);
}

/* A deadlock's victim has already left the lock's queue, so pg_blocking_pids returns no pids for it. */
static void publish_victim_blockers(void)
{
    LockData *data = GetLockStatusData();
    LOCKMASK conflicts = GetLockTagsMethodTable(&latest_lock.lock)->conflictTab[latest_lock.mode];

    observer_slot->blocker_count = 0;
    for (int i = 0; i < data->nelements; i++) {
        const LockInstanceData *lock = &data->locks[i];

        if (lock->pid != MyProcPid && memcmp(&lock->locktag, &latest_lock.lock, sizeof lock->locktag) == 0 &&
            (lock->holdMask | LOCKBIT_ON(lock->waitLockMode)) & conflicts)
            add_blocker(observer_slot, lock->pid);
    }
}

static void log_wait(WaitFlag flags, const char *context)
{
    Record record = describe_lock(RECORD_WAIT, &latest_lock);
    StringInfoData payload;

    for (uint32 i = 0; i < observer_memory->slot_limit; i++) {
        if (observer_memory->slots[i].state == SLOT_WAITING)
            publish_blockers(&observer_memory->slots[i]);
    }
    if (flags & WAIT_IS_DEADLOCK)
        publish_victim_blockers();
    initStringInfo(&payload);
    appendStringInfoChar(&payload,
                         lock_context.tuple_mode ? get_tuple_lock_mode(*lock_context.tuple_mode) : 0);
    appendStringInfoString(&payload, context ? context : "");
    record.number = latest_lock.lock.locktag_type;
    record.flags = flags | (lock_context.is_request_pending ? WAIT_IS_FOR_REQUEST
                            : is_in_uncontended_ddl()       ? WAIT_DELAYS_NO_ACTOR
                                                            : 0);
    /* A failed request's entry may be gone already, which must not be logged as a release before this record.
     */
    if (!(flags & WAIT_IS_DEADLOCK))
        observer_flush_segment();
    observer_log(record, payload.data, payload.len + 1);
    publish_granted_waits();
}

/* Concurrent DDL also waits for the controller's own queries, which end by themselves. */
static bool is_blocked_by_actor(void)
{
    observer_slot->blocker_count = 0;
    publish_blockers(observer_slot);
    for (uint32 i = 0; i < observer_slot->blocker_count; i++) {
        for (uint32 j = 0; j < observer_memory->slot_limit; j++) {
            if (observer_slot->blockers[i] == 0 ||
                (observer_memory->slots[j].pid == observer_slot->blockers[i] &&
                 observer_memory->slots[j].is_observed))
                return true;
        }
    }
    return false;
}

/* A deadlock between two upgrades of one lock is found before the wait, and logs nothing. So every deadlock
 * is recognized by its error, which a handler may catch afterwards. */
static void inspect_error([[maybe_unused]] void *argument)
{
    if (geterrcode() != ERRCODE_T_R_DEADLOCK_DETECTED || !observer_slot || !observer_slot->is_observed)
        return;

    MemoryContext previous_context = MemoryContextSwitchTo(TopTransactionContext);
    const ErrorData *error = CopyErrorData();

    if (error->funcname && strcmp(error->funcname, "DeadLockReport") == 0)
        log_wait(WAIT_IS_DEADLOCK, error->context);
    MemoryContextSwitchTo(previous_context);
}

/* The server pushes and pops its callbacks at the top of the stack, so one at the bottom does not affect
 * them. */
static void append_error_callback(void)
{
    static ErrorContextCallback callback = {.callback = inspect_error};
    ErrorContextCallback **link = &error_context_stack;

    while (*link && *link != &callback)
        link = &(*link)->previous;
    *link = &callback;
}

static void wait_for_lock(const char *context)
{
    int timeout_ms = get_wait_timeout_ms();
    bool is_short = get_timeout_flags() & REQUEST_MAY_NOT_WAIT;

    log_wait((timeout_ms > 0 ? WAIT_HAS_TIMEOUT : 0) | (is_short ? WAIT_TIMES_OUT : 0), context);
    lock_context.has_waited = true;
    if (get_timeout_active(LOCK_TIMEOUT))
        disable_timeout(LOCK_TIMEOUT, true);
    observer_slot->is_granted = observer_slot->is_expired = false;

    int64 statement_limit_us =
        StatementTimeout > 0 ? StatementTimeout * MICROSECONDS_PER_MS - statement_duration_us : PG_INT64_MAX;
    int64 lock_limit_us = LockTimeout > 0 ? LockTimeout * MICROSECONDS_PER_MS : PG_INT64_MAX;
    int64 limit_us = is_migration() ? PG_INT64_MAX : Min(statement_limit_us, lock_limit_us);

    observer_slot->remaining_timeout_us = limit_us;
    is_timing_out = is_short || observer_suspend(SLOT_WAITING) == COMMAND_TIME_OUT;
    statement_duration_us += limit_us - observer_slot->remaining_timeout_us;
    /* The blocker may have released the lock since the wait expired. */
    is_timing_out &= MyProc->waitStatus == PROC_WAIT_STATUS_WAITING;
    if (is_timing_out)
        enable_timeout_after(lock_limit_us <= statement_limit_us ? LOCK_TIMEOUT : STATEMENT_TIMEOUT, 0);
}

/* ProcSleep logs after its deadlock check, with no LWLock held. */
static void intercept_log_message(ErrorData *error)
{
    if (previous_log_hook)
        previous_log_hook(error);
    if (!observer_slot || error->elevel != LOG)
        return;
    error->output_to_server = false;
    if (!observer_slot->is_observed || !error->funcname || strcmp(error->funcname, "ProcSleep") != 0)
        return;
    error->output_to_client = false;
    if (strstr(error->message_id, "still waiting") && !is_timing_out && !QueryCancelPending &&
        is_blocked_by_actor())
        wait_for_lock(error->context);
}

void lock_interception_init(void)
{
    previous_log_hook = emit_log_hook;
    emit_log_hook = intercept_log_message;
}
