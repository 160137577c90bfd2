/* A backend reads the shared invalidation queue at the start of each transaction. A message for the system
 * cache of pg_sequence therefore runs synchronize_with_image() in it before it can touch any data. */
#include "image_backends.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "access/parallel.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class_d.h"
#include "commands/sequence.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "image_versions.h"

constexpr int SUSPEND_TIMEOUT_MS = 10'000;
constexpr long POLL_INTERVAL_US = 50;

typedef struct {
    atomic_int suspending_pid; /* 0 unless the backends are suspended */
    atomic_int waiting_count;  /* of backends in wait_while_suspended() */
    atomic_uint reset_count;
    atomic_uint database; /* of the image; InvalidOid until one is saved */
    atomic_bool has_prepared_transaction;
} SharedState;

static SharedState *shared;
static object_access_hook_type previous_object_access_hook;

/* The state of this backend. */
static bool has_finished_startup;
static unsigned applied_reset_count;
static List *created_relations;
static bool has_temporary_exit_callback;

static void discard_temporary_relations(void)
{
    ListCell *cell;

    foreach (cell, created_relations)
        remove_on_commit_action(lfirst_oid(cell));
    AtEOXact_on_commit_actions(true);
    list_free(created_relations);
    created_relations = NIL;

    for (int i = 0; i < NLocBuffer; i++) {
        BufferDesc *buffer = GetLocalBufferDescriptor(i);

        if (pg_atomic_read_u32(&buffer->state) & BM_TAG_VALID)
            DropRelationAllLocalBuffers(BufTagGetRelFileLocator(&buffer->tag));
    }
    if (OidIsValid(MyProc->tempNamespaceId)) {
        SetTempNamespaceState(InvalidOid, InvalidOid);
        MyProc->tempNamespaceId = InvalidOid;
    }
}

/* Statistics entries are not part of the image. One that outlived its table would cause a warning when the
 * OID is used again. */
static void disable_statistics(void)
{
    pgstat_track_counts = false;
}

static void apply_requested_reset(void)
{
    if (!has_finished_startup || applied_reset_count == shared->reset_count ||
        MyDatabaseId != shared->database)
        return;
    applied_reset_count = shared->reset_count;
    disable_statistics();
    ResetSequenceCaches();
    discard_temporary_relations();
}

static void wait_while_suspended(void)
{
    /* The outer loop covers a new suspension that has already counted this backend as waiting. */
    while (shared->suspending_pid != 0) {
        shared->waiting_count++;
        while (shared->suspending_pid != 0)
            pg_usleep(POLL_INTERVAL_US);
        shared->waiting_count--;
    }
}

static void synchronize_with_image(Datum, int, uint32)
{
    /* IsTransactionState() is still false while a transaction starts. */
    if (IsTransactionState())
        return;
    if (shared->suspending_pid != 0) {
        wait_while_suspended();
        AcceptInvalidationMessages();
    }
    apply_requested_reset();
}

/* PostgreSQL registers an exit callback whenever a backend commits a new temporary namespace, and fails after
 * 20 callbacks. From the second time on, make the namespace appear to be older than the transaction. */
static void limit_temporary_exit_callbacks(void)
{
    Oid table_namespace;
    Oid toast_namespace;

    GetTempNamespaceState(&table_namespace, &toast_namespace);
    if (!OidIsValid(table_namespace) || IsParallelWorker())
        return;
    if (has_temporary_exit_callback) {
        AtEOXact_Namespace(false, false);
        SetTempNamespaceState(table_namespace, toast_namespace);
        MyProc->tempNamespaceId = table_namespace;
    }
    has_temporary_exit_callback = true;
}

static void handle_transaction_event(XactEvent event, void *)
{
    /* A backend's first transaction is the one that initializes it. */
    if (!has_finished_startup) {
        has_finished_startup = true;
        applied_reset_count = shared->reset_count;
        if (OidIsValid(shared->database))
            disable_statistics();
    }
    if (event == XACT_EVENT_PRE_PREPARE)
        shared->has_prepared_transaction = true;
    else if (event == XACT_EVENT_COMMIT)
        limit_temporary_exit_callbacks();
}

static void record_created_relation(ObjectAccessType access, Oid catalog, Oid object, int column,
                                    void *argument)
{
    if (previous_object_access_hook)
        previous_object_access_hook(access, catalog, object, column, argument);
    if (access == OAT_POST_CREATE && catalog == RelationRelationId && column == 0) {
        MemoryContext previous_context = MemoryContextSwitchTo(TopMemoryContext);

        created_relations = lappend_oid(created_relations, object);
        MemoryContextSwitchTo(previous_context);
    }
}

void backends_init(void)
{
    shared = mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        ereport(ERROR, errmsg("could not map %zu bytes of shared memory: %m", sizeof *shared));
    CacheRegisterSyscacheCallback(SEQRELID, synchronize_with_image, 0);
    RegisterXactCallback(handle_transaction_event, nullptr);
    previous_object_access_hook = object_access_hook;
    object_access_hook = record_created_relation;
}

/* Returns the process ID of another backend that is in a transaction, or 0 if all those are suspended. */
static int find_active_backend(void)
{
    int transaction_count = 0;
    int pid = 0;
    int waiting_count = shared->waiting_count;

    for (int i = 0; i < MaxBackends; i++) {
        const volatile PGPROC *process = &ProcGlobal->allProcs[i];

        if (LocalTransactionIdIsValid(GET_LOCAL_TRANSACTION_ID(process)) && process != MyProc &&
            process->pid != 0) {
            transaction_count++;
            pid = process->pid;
        }
    }
    return transaction_count > waiting_count ? pid : 0;
}

static void request_synchronization(void)
{
    SharedInvalidationMessage message = {.cc = {.id = SEQRELID, .dbId = InvalidOid, .hashValue = 1}};

    SendSharedInvalidMessages(&message, 1);
}

void backends_suspend(void)
{
    TimestampTz start_time = GetCurrentTimestamp();

    shared->suspending_pid = MyProcPid;
    request_synchronization();
    for (int pid; (pid = find_active_backend()) != 0; pg_usleep(POLL_INTERVAL_US)) {
        CHECK_FOR_INTERRUPTS();
        if (TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(), SUSPEND_TIMEOUT_MS))
            ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                    errmsg("backend %d is still in a transaction after %d ms", pid, SUSPEND_TIMEOUT_MS));
    }
    /* A backend that was finishing a transaction has read the first message without effect. */
    request_synchronization();
    AcceptInvalidationMessages();
}

void backends_resume(void)
{
    shared->suspending_pid = 0;
}

void backends_request_reset(void)
{
    shared->database = MyDatabaseId;
    shared->reset_count++;
    apply_requested_reset();
}

void backends_invalidate_relation(Oid relation)
{
    SharedInvalidationMessage message = {
        .rc = {.id = SHAREDINVALRELCACHE_ID, .dbId = InvalidOid, .relId = relation}};

    SendSharedInvalidMessages(&message, 1);
}

/* Overflowing the queue would be simpler, but a backend that is signaled to catch up may read the messages
 * fast enough to prevent the overflow. */
void backends_invalidate_catalogs(void)
{
    for (Oid catalog = 1; catalog < FirstGenbkiObjectId; catalog++) {
        SharedInvalidationMessage message = {
            .cat = {.id = SHAREDINVALCATALOG_ID, .dbId = InvalidOid, .catId = catalog}};

        if (RelationHasSysCache(catalog))
            SendSharedInvalidMessages(&message, 1);
    }
    /* This also reloads pg_filenode.map and closes all relation files. */
    backends_invalidate_relation(InvalidOid);
}

bool backends_take_prepared_flag(void)
{
    return atomic_exchange(&shared->has_prepared_transaction, false);
}
