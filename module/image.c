#include "image.h"

#include "access/heapam.h"
#include "access/transam.h"
#include "access/twophase.h"
#include "access/visibilitymap.h"
#include "access/xlog.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "image_backends.h"
#include "image_diff.h"
#include "protocol.h"

/* The server makes no automatic checkpoints, so a restore makes one after this much WAL. */
constexpr uint64 CHECKPOINT_DISTANCE_BYTES = 8 * 1024 * 1024;

constexpr int TEMPORARY_RELATION_TIMEOUT_MS = 5'000;
constexpr long TEMPORARY_RELATION_POLL_INTERVAL_US = 1'000;

typedef struct {
    MemoryContext context;
    StorageImage *storage;
    TableCatalog *tables;
    Oid next_oid;
} Image;

static Image *saved_image;

void image_init(void)
{
    write_log_init();
    backends_init();
}

static void run_checkpoint(void)
{
    RequestCheckpoint(CHECKPOINT_IMMEDIATE | CHECKPOINT_FORCE | CHECKPOINT_WAIT | CHECKPOINT_FLUSH_ALL);
}

/* Returns the identifiers of the prepared transactions. */
static List *list_prepared_transactions(void)
{
    MemoryContext caller_context = CurrentMemoryContext;
    List *identifiers = NIL;

    SPI_connect();
    if (SPI_execute("SELECT gid FROM pg_catalog.pg_prepared_xact()", true, 0) != SPI_OK_SELECT)
        ereport(ERROR, errmsg("could not list the prepared transactions"));
    MemoryContextSwitchTo(caller_context);
    for (uint64 row = 0; row < SPI_processed; row++)
        identifiers = lappend(identifiers, SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1));
    SPI_finish();
    return identifiers;
}

/* Returns a copy of each row of pg_class, as Form_pg_class. */
static List *list_relations(void)
{
    Relation catalog = table_open(RelationRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 0, nullptr);
    List *rows = NIL;

    for (HeapTuple tuple; (tuple = heap_getnext(scan, ForwardScanDirection));) {
        HeapTuple copy = heap_copytuple(tuple);

        rows = lappend(rows, GETSTRUCT(copy));
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    return rows;
}

static const char *find_temporary_relation(void)
{
    ListCell *cell;

    AcceptInvalidationMessages();
    InvalidateCatalogSnapshot();
    foreach (cell, list_relations()) {
        Form_pg_class row = lfirst(cell);

        if (row->relpersistence == RELPERSISTENCE_TEMP)
            return NameStr(row->relname);
    }
    return nullptr;
}

/* A backend drops its temporary relations some time after its client has disconnected. */
static void wait_for_temporary_relations(void)
{
    TimestampTz start_time = GetCurrentTimestamp();

    for (const char *name; (name = find_temporary_relation());
         pg_usleep(TEMPORARY_RELATION_POLL_INTERVAL_US)) {
        CHECK_FOR_INTERRUPTS();
        if (TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(), TEMPORARY_RELATION_TIMEOUT_MS))
            ereport(
                ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("cannot save the database while a session has the temporary relation \"%s\"", name));
    }
}

/* The first scan of a table sets hint bits and prunes pages. Otherwise every run would repeat those writes.
 */
static void scan_table(Oid oid)
{
    Relation relation = table_open(oid, AccessShareLock);
    TableScanDesc scan = table_beginscan_strat(relation, GetActiveSnapshot(), 0, nullptr, false, false);
    BlockNumber block_count = RelationGetNumberOfBlocks(relation);
    Buffer map_buffer = InvalidBuffer;

    for (BlockNumber block = 0; block < block_count; block++) {
        /* Most of the system catalogs is frozen, and no scan changes such a page. */
        if (VM_ALL_FROZEN(relation, block, &map_buffer))
            continue;
        table_rescan(scan, nullptr);
        heap_setscanlimits(scan, block, 1);
        while (heap_getnext(scan, ForwardScanDirection))
            CHECK_FOR_INTERRUPTS();
    }
    if (BufferIsValid(map_buffer))
        ReleaseBuffer(map_buffer);
    table_endscan(scan);
    table_close(relation, AccessShareLock);
}

static void save_with_backends_suspended(StringInfo)
{
    List *relations = list_relations();
    List *table_oids = NIL;
    ListCell *cell;

    if (saved_image)
        MemoryContextDelete(saved_image->context);
    saved_image = nullptr;
    backends_request_reset();
    foreach (cell, relations) {
        Form_pg_class row = lfirst(cell);

        if (is_data_table(row))
            table_oids = lappend_oid(table_oids, row->oid);
    }

    /* The context is freed with the current one, unless saving succeeds. */
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "pgtangle image", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous_context = MemoryContextSwitchTo(context);
    Image *image = palloc(sizeof *image);
    image->context = context;
    image->next_oid = TransamVariables->nextOid;
    image->tables = diff_save_tables(table_oids);
    foreach (cell, relations) {
        Form_pg_class row = lfirst(cell);

        if (row->relkind == RELKIND_RELATION || row->relkind == RELKIND_MATVIEW ||
            row->relkind == RELKIND_TOASTVALUE)
            scan_table(row->oid);
    }
    run_checkpoint();
    image->storage = storage_save();
    foreach (cell, relations)
        storage_describe_relation(image->storage, lfirst(cell));
    MemoryContextSwitchTo(previous_context);
    MemoryContextSetParent(context, TopMemoryContext);
    saved_image = image;

    /* The first run must not inherit target blocks for insertions, which no later run has. */
    backends_invalidate_relation(InvalidOid);
}

/* Overrides the settings that affect the text of a value, until AtEOXact_GUC(). */
static void set_output_settings(void)
{
    static const char *const settings[][2] = {
        {"bytea_output", "hex"},       {"DateStyle", "ISO, MDY"}, {"extra_float_digits", "1"},
        {"IntervalStyle", "postgres"}, {"lc_monetary", "C"},      {"TimeZone", "UTC"},
    };

    for (size_t i = 0; i < lengthof(settings); i++) {
        if (strcmp(GetConfigOption(settings[i][0], false, false), settings[i][1]) != 0)
            set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
                              true, 0, false);
    }
}

static void restore_next_oid(Oid next_oid)
{
    LWLockAcquire(OidGenLock, LW_EXCLUSIVE);
    TransamVariables->nextOid = next_oid;
    LWLockRelease(OidGenLock);
}

static void restore_with_backends_suspended(StringInfo result)
{
    int settings_level = NewGUCNestLevel();

    set_output_settings();

    List *comparisons = diff_write_added_rows(saved_image->tables, saved_image->storage, result);
    if (storage_restore(saved_image->storage))
        appendStringInfoChar(result, RESTORE_RECORD_CATALOG_CHANGED);
    restore_next_oid(saved_image->next_oid);
    backends_request_reset();
    /* At this point no buffer of the image is dirty, so the checkpoint changes none of its files. */
    if (GetXLogInsertRecPtr() - GetRedoRecPtr() > CHECKPOINT_DISTANCE_BYTES)
        run_checkpoint();
    AcceptInvalidationMessages();
    diff_write_removed_rows(comparisons, result);
    AtEOXact_GUC(true, settings_level);
}

static void resume_after_error(int, Datum)
{
    backends_resume();
}

/* Runs `function` with the other backends suspended, and with a snapshot that shows all their commits. */
static void run_suspended(void (*function)(StringInfo result), StringInfo result)
{
    PG_ENSURE_ERROR_CLEANUP(resume_after_error, 0);
    {
        backends_suspend();
        PushActiveSnapshot(GetLatestSnapshot());
        function(result);
        PopActiveSnapshot();
    }
    PG_END_ENSURE_ERROR_CLEANUP(resume_after_error, 0);
    backends_resume();
}

void image_save(StringInfo, StringInfo result)
{
    List *prepared_transactions = list_prepared_transactions();

    if (prepared_transactions != NIL)
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("cannot save the database while transaction \"%s\" is prepared",
                       (char *)linitial(prepared_transactions)),
                errhint("End it with COMMIT PREPARED or ROLLBACK PREPARED."));
    wait_for_temporary_relations();
    run_suspended(save_with_backends_suspended, result);
}

void image_restore(StringInfo, StringInfo result)
{
    ListCell *cell;

    if (!saved_image)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("this session has not saved an image"));
    if (backends_take_prepared_flag()) {
        foreach (cell, list_prepared_transactions())
            FinishPreparedTransaction(lfirst(cell), false);
    }
    run_suspended(restore_with_backends_suspended, result);
}
