/* The backend's slot in shared memory: its log, its pause points and its suspension. */
#include "observer.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "access/xact.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "storage/proc.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

/* These headers otherwise need the development files of GSSAPI and OpenSSL. The two macros change only the
 * layout of Port, whose members this file does not use. */
#undef ENABLE_GSS
#undef USE_OPENSSL
#include "libpq/auth.h"
#include "libpq/libpq.h"

#include "encoding.h"
#include "migration.h"

ObserverMemory *observer_memory;
ObserverSlot *observer_slot;
int observer_internal_depth;

static uint8 *log_buffer;
static uint32 run_number;
static uint32 step_number;
static uint32 point_counts[POINT_KIND_COUNT];
static bool has_segment_access; /* a record since the last logged point satisfies is_access() */
static bool has_step_access;

/* The server fills these two static structs whenever it takes a snapshot, and then copies them. */
static Snapshot snapshot_buffers[2];
static uint32 snapshot_stamp; /* a serial number that identifies the segment that takes a snapshot */

static PQcommMethods observed_methods;
static const PQcommMethods *socket_methods;
static ClientAuthentication_hook_type previous_authentication_hook;

bool is_observing_relation(Relation relation)
{
    return is_observing() && RelationGetRelid(relation) >= FirstNormalObjectId &&
           relation->rd_rel->relpersistence != RELPERSISTENCE_TEMP &&
           relation->rd_rel->relkind != RELKIND_TOASTVALUE;
}

void make_writable(const void *address, size_t size)
{
    size_t offset = (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);

    if (mprotect((char *)address - offset, offset + size, PROT_READ | PROT_WRITE) != 0)
        elog(FATAL, "pgtangle: mprotect failed for address %p: %m", address);
}

/* Taking a snapshot resets regd_count and leaves speculativeToken, which MVCC snapshots do not use. So the
 * first shows that a snapshot was taken, and the second carries the stamp into every copy. */
void observer_discard_snapshots(void)
{
    snapshot_stamp++;
    for (size_t i = 0; i < lengthof(snapshot_buffers); i++) {
        snapshot_buffers[i]->speculativeToken = snapshot_stamp;
        snapshot_buffers[i]->regd_count = 1;
    }
}

uint32 observer_get_snapshot_stamp(Snapshot snapshot)
{
    return snapshot && snapshot->snapshot_type == SNAPSHOT_MVCC ? snapshot->speculativeToken : 0;
}

void observer_synchronize(void)
{
    if (run_number != observer_memory->run_number) {
        run_number = observer_memory->run_number;
        lock_interception_reset();
        generated_values_reset();
    }
    if (step_number != observer_slot->step_number) {
        step_number = observer_slot->step_number;
        memset(point_counts, 0, sizeof point_counts);
        has_segment_access = has_step_access = false;
        polling_begin_step();
        heap_interception_begin_step();
        lock_interception_begin_step();
        generated_values_begin_step();
    }
}

bool observer_has_step_access(void)
{
    observer_synchronize();
    return has_step_access;
}

static void notify_controller(void)
{
    static const char notice[] = "SLOG\0VLOG\0C" OBSERVER_NOTICE_SQLSTATE "\0Msuspended\0";

    socket_methods->putmessage('N', notice, sizeof notice);
    socket_methods->flush();
}

/* An actor is idle or suspended for as long as the controller runs others, which must not end its session. */
static void disable_session_timeouts(void)
{
    static const TimeoutId timeouts[] = {
        IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        IDLE_SESSION_TIMEOUT,
#if PG_VERSION_NUM >= 170000
        TRANSACTION_TIMEOUT,
#endif
    };

    for (size_t i = 0; i < lengthof(timeouts); i++) {
        if (get_timeout_active(timeouts[i]))
            disable_timeout(timeouts[i], false);
    }
}

SlotCommand observer_suspend(SlotState state)
{
    SlotCommand command = COMMAND_NONE;

    if (observer_slot->step_options & STEP_IS_INVARIANT)
        return COMMAND_RESUME;
    /* Time spent suspended is not the statement's own. */
    if (state != SLOT_LOG_FULL && get_timeout_active(STATEMENT_TIMEOUT))
        disable_timeout(STATEMENT_TIMEOUT, true);
    disable_session_timeouts();
    observer_slot->state = state;
    notify_controller();
    while (!(command = atomic_exchange(&observer_slot->command, COMMAND_NONE)) &&
           observer_slot->is_observed) {
        if (syscall(SYS_futex, &observer_slot->command, FUTEX_WAIT, COMMAND_NONE,
                    &(struct timespec){.tv_sec = 1}) != 0 &&
            errno == ETIMEDOUT && !PostmasterIsAlive())
            _exit(1);
    }
    return command;
}

/* Returns true for a record that another actor's operation can depend on. */
static bool is_access(const Record *record)
{
    switch (record->kind) {
    case RECORD_SNAPSHOT:
    case RECORD_SERIALIZABLE_READ:
    case RECORD_REQUEST:
    case RECORD_RELEASE:
        return !(record->flags & REQUEST_IS_UNTRACKED);
    case RECORD_WAIT:
    case RECORD_WRITE:
    case RECORD_SPECULATION_END:
    case RECORD_SEQUENCE_STATE:
    case RECORD_CATALOG_WRITE:
    case RECORD_OPAQUE:
    case RECORD_SLEEP:
    case RECORD_TRANSACTION:
        return true;
    case RECORD_VALUE:
        return record->mode != SOURCE_RANDOM;
    case RECORD_READ:
        return record->number == 0;
    case RECORD_SUBTRANSACTION:
        /* Even its commit ends the waits for its transaction id. */
        return record->mode == TRANSACTION_ABORTED || record->number != 0;
    case RECORD_TRANSACTION_ID:
        return record->mode == TRANSACTION_ID_ASSIGNED;
    default:
        return false;
    }
}

static bool is_logged(const Record *record, const void *payload)
{
    for (uint32 offset = 0; offset < observer_slot->log_size;) {
        const Record *logged = (const Record *)(log_buffer + offset);

        if (memcmp(logged, record, sizeof *record) == 0 &&
            (record->payload_size == 0 || memcmp(logged + 1, payload, record->payload_size) == 0))
            return true;
        offset += record_get_size(logged);
    }
    return false;
}

/* The log of the invariants is read only after they have ended, so it must never be full. Returns false for a
 * record to leave out. Once half of the log is used, a scan is widened to its whole table. */
static bool condense_invariant_record(Record *record, const void **payload)
{
    static const ReadPayload no_condition;
    bool is_ordered_scan = record->kind == RECORD_READ && record->flags & READ_DEPENDS_ON_ROW_ORDER;

    if (record->kind != RECORD_READ && record->kind != RECORD_COLUMNS_USED &&
        record->kind != RECORD_TRANSACTION_ID)
        return false;
    record->number = 0;
    /* Of any other scan, only the columns that it names matter. */
    if (record->kind == RECORD_READ && !is_ordered_scan)
        *record = (Record){.kind = RECORD_READ, .relation = record->relation, .second = record->second};
    if (is_ordered_scan && observer_slot->log_size + record_get_size(record) > OBSERVER_LOG_SIZE / 2) {
        *record = (Record){.kind = RECORD_READ,
                           .flags = READ_DEPENDS_ON_ROW_ORDER,
                           .payload_size = offsetof(ReadPayload, data),
                           .relation = record->relation,
                           .first = UINT64_MAX};
        *payload = &no_condition;
    }
    if (is_logged(record, *payload))
        return false;
    if (observer_slot->log_size + record_get_size(record) > OBSERVER_LOG_SIZE)
        ereport(FATAL, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("the invariants read too many tables"));
    return true;
}

void observer_log(Record record, const void *payload, size_t payload_size)
{
    record.payload_size = Min(payload_size, OBSERVER_LOG_SIZE - sizeof record);
    if (observer_slot->step_options & STEP_IS_INVARIANT && !condense_invariant_record(&record, &payload))
        return;

    uint32 size = record_get_size(&record);

    observer_synchronize();
    if (observer_slot->log_size + size > OBSERVER_LOG_SIZE)
        observer_suspend(SLOT_LOG_FULL);
    if (!observer_slot->is_observed || observer_slot->log_size + size > OBSERVER_LOG_SIZE)
        return;

    uint8 *destination = log_buffer + observer_slot->log_size;

    memcpy(destination, &record, sizeof record);
    if (payload_size > 0)
        memcpy(destination + sizeof record, payload, record.payload_size);
    observer_slot->log_size += size;
    if (is_access(&record) && !(observer_slot->step_options & STEP_HAS_NO_POINTS))
        has_segment_access = true;
    has_step_access |= (record.kind == RECORD_REQUEST && is_access(&record)) || record.kind == RECORD_READ ||
                       record.kind == RECORD_WRITE;
}

void observer_log_text(RecordKind kind, Oid relation, const char *text)
{
    text = convert_to_utf8(text);
    observer_log((Record){.kind = kind, .relation = relation}, text, strlen(text));
}

void observer_flush_segment(void)
{
    if (snapshot_buffers[0]->regd_count == 0 || snapshot_buffers[1]->regd_count == 0) {
        bool is_first = snapshot_buffers[0]->regd_count == 0 && IsolationUsesXactSnapshot();
        uint16 flags = (is_first ? SNAPSHOT_IS_FOR_TRANSACTION : 0) |
                       (is_first && IsolationIsSerializable() ? SNAPSHOT_IS_SERIALIZABLE : 0);

        observer_log((Record){.kind = RECORD_SNAPSHOT, .number = snapshot_stamp, .flags = flags}, nullptr, 0);
        observer_discard_snapshots();
    }
    log_released_locks();
}

/* Each held LWLock counts in InterruptHoldoffCount, so a backend that pauses holds none. */
static bool can_pause(void)
{
    if (!is_observing() || is_committing || InterruptHoldoffCount > 0 || CritSectionCount > 0)
        return false;
    observer_synchronize();
    return !lock_context.is_in_access_method && !(observer_slot->step_options & STEP_HAS_NO_POINTS) &&
           !polling_is_active();
}

static void pass_point(PointKind kind, bool is_unlogged)
{
    if (!can_pause())
        return;

    uint32 occurrence = ++point_counts[kind];
    bool follows_deferred_work = kind == POINT_COMMIT && has_step_access &&
                                 observer_slot->step_options & STEP_PAUSES_AFTER_DEFERRED_WORK;
    bool is_stop = follows_deferred_work ||
                   (kind == observer_slot->stop_kind && occurrence == observer_slot->stop_occurrence);

    if (is_unlogged && !is_stop)
        return;
    lock_context.has_waited = lock_context.is_request_pending = false;
    observer_flush_segment();

    bool has_ended_wait = publish_granted_waits() && has_option(OBSERVE_YIELDS);

    if (is_stop || has_ended_wait || (has_segment_access && has_option(OBSERVE_POINTS))) {
        observer_log(
            (Record){
                .kind = RECORD_POINT, .mode = kind, .flags = follows_deferred_work, .number = occurrence},
            nullptr, 0);
        has_segment_access = false;
    }
    if (is_stop || has_ended_wait)
        observer_suspend(is_stop ? SLOT_PAUSED : SLOT_YIELDED);
}

void observer_reach_point(PointKind kind)
{
    pass_point(kind, is_in_uncontended_ddl());
}

void observer_pass_unlogged_point(PointKind kind)
{
    pass_point(kind, true);
}

/* The controller reads the slot as soon as it has a response, so the slot is completed before each is sent.
 */
static int flush_response(void)
{
    if (observer_slot && observer_slot->is_observed) {
        disable_session_timeouts();
        observer_flush_segment();
        if (InterruptHoldoffCount == 0 || !IsTransactionState())
            publish_granted_waits();
    } else {
        observer_discard_snapshots();
    }
    if (observer_slot) {
        observer_slot->has_snapshot = FirstSnapshotSet;
        observer_slot->isolation = XactIsoLevel;
        observer_slot->database = MyDatabaseId;
    }
    return socket_methods->flush();
}

static void release_slot([[maybe_unused]] int code, [[maybe_unused]] Datum argument)
{
    ObserverSlot *slot = observer_slot;

    observer_slot = nullptr;
    slot->is_observed = false;
    slot->state = SLOT_EXECUTING;
    slot->pid = 0;
}

static void claim_slot(void)
{
    for (uint32 index = 0; index < OBSERVER_SLOT_COUNT; index++) {
        ObserverSlot *slot = &observer_memory->slots[index];
        uint32 limit = observer_memory->slot_limit;

        if (!atomic_compare_exchange_strong(&slot->pid, &(int32){0}, MyProcPid))
            continue;
        while (limit <= index &&
               !atomic_compare_exchange_weak(&observer_memory->slot_limit, &limit, index + 1))
            continue;
        memset(&slot->process_number, 0, sizeof *slot - offsetof(ObserverSlot, process_number));
        slot->process_number = MyProc - ProcGlobal->allProcs;
        observer_slot = slot;
        log_buffer = observer_memory->logs[index];
        on_shmem_exit(release_slot, 0);
        return;
    }
    ereport(FATAL, errcode(ERRCODE_TOO_MANY_CONNECTIONS),
            errmsg("pgtangle can observe at most %d connections", OBSERVER_SLOT_COUNT));
}

/* Authentication runs in a READ COMMITTED transaction, in which the server returns its static snapshots. */
static void attach_backend(Port *port, int status)
{
    if (previous_authentication_hook)
        previous_authentication_hook(port, status);
    if (status != STATUS_OK || MyBackendType != B_BACKEND)
        return;
    snapshot_buffers[0] = GetTransactionSnapshot();
    snapshot_buffers[1] = GetLatestSnapshot();
    claim_slot();
    lock_interception_attach();
    socket_methods = PqCommMethods;
    observed_methods = *socket_methods;
    observed_methods.flush = flush_response;
    PqCommMethods = &observed_methods;
}

/* A stopped server's directory may be copied. */
static void remove_file([[maybe_unused]] int code, [[maybe_unused]] Datum argument)
{
    unlink(OBSERVER_FILE_NAME);
}

/* The file is sparse: only the pages that are used take space. */
static void map_memory(void)
{
    int descriptor = open(OBSERVER_FILE_NAME, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (descriptor < 0 || ftruncate(descriptor, sizeof *observer_memory) != 0)
        elog(FATAL, "pgtangle: could not create \"%s\": %m", OBSERVER_FILE_NAME);
    observer_memory =
        mmap(nullptr, sizeof *observer_memory, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (observer_memory == MAP_FAILED)
        elog(FATAL, "pgtangle: could not map \"%s\": %m", OBSERVER_FILE_NAME);
    close(descriptor);
    on_proc_exit(remove_file, 0);
}

void observer_init(void)
{
    map_memory();
    previous_authentication_hook = ClientAuthentication_hook;
    ClientAuthentication_hook = attach_backend;
    relation_info_init();
    heap_interception_init();
    index_interception_init();
    lock_interception_init();
    executor_interception_init();
    routine_interception_init();
    builtin_interception_init();
    session_state_init();
    extension_interception_init();
    generated_values_init();
    migration_observation_init();
}
