/* Tests that each kind of operation is intercepted, since most of the mechanisms are no stable interface. */
#include "observer.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"

static const struct {
    const char *operation;
    const char *sql;
    RecordKind kind;
    int number; /* -1 for any */
} checks[] = {
    {"catalog writes", "CREATE TABLE pgtangle_test (id int GENERATED ALWAYS AS IDENTITY UNIQUE)",
     RECORD_CATALOG_WRITE, -1},
    {"sequence values", "INSERT INTO pgtangle_test DEFAULT VALUES", RECORD_VALUE, -1},
    {"insertions", "INSERT INTO pgtangle_test DEFAULT VALUES", RECORD_WRITE, -1},
    {"unique keys", "INSERT INTO pgtangle_test DEFAULT VALUES", RECORD_REQUEST, TARGET_KEY},
    {"snapshots", "TABLE pgtangle_test", RECORD_SNAPSHOT, -1},
    {"scans", "TABLE pgtangle_test", RECORD_READ, -1},
    {"row locks", "TABLE pgtangle_test FOR SHARE", RECORD_REQUEST, TARGET_ROW},
    {"deletions", "DELETE FROM pgtangle_test", RECORD_WRITE, -1},
    {"heavyweight locks", "SELECT pg_advisory_lock(0)", RECORD_REQUEST, TARGET_ADVISORY},
    {"lock releases", "SELECT pg_advisory_unlock(0)", RECORD_RELEASE, TARGET_ADVISORY},
    {"PL/pgSQL statements", "DO 'BEGIN DELETE FROM pgtangle_test; IF FOUND THEN END IF; END'",
     RECORD_ROW_COUNT_USE, -1},
};

/* A read must also carry the stamp of the snapshot that the same statement logged. */
static bool has_expected_record(RecordKind kind, int number)
{
    const uint8 *log = observer_memory->logs[observer_slot - observer_memory->slots];
    uint32 stamp = 0;

    for (uint32 offset = 0; offset < observer_slot->log_size;) {
        const Record *record = (const Record *)(log + offset);

        stamp = record->kind == RECORD_SNAPSHOT ? record->number : stamp;
        if (record->kind == kind && (number < 0 || record->number == (uint32)number) &&
            (kind != RECORD_READ || (stamp != 0 && record->number == stamp)) &&
            (kind != RECORD_VALUE || record->mode == SOURCE_SEQUENCE))
            return true;
        offset += record_get_size(record);
    }
    return false;
}

/* One backend cannot wait for itself, so this only raises the server's deadlock error. */
static bool is_deadlock_observed(void)
{
    MemoryContext context = CurrentMemoryContext;

    observer_slot->log_size = 0;
    PG_TRY();
    LockRelationOid(RelationRelationId, RowShareLock);
    DeadLockReport();
    PG_CATCH();
    MemoryContextSwitchTo(context);
    FlushErrorState();
    PG_END_TRY();
    return has_expected_record(RECORD_WAIT, -1);
}

static const char *find_missing_interception(void)
{
    for (size_t i = 0; i < lengthof(checks); i++) {
        observer_slot->log_size = 0;
        SPI_execute(checks[i].sql, false, 0);
        observer_flush_segment();
        if (!has_expected_record(checks[i].kind, checks[i].number))
            return checks[i].operation;
    }
    return is_deadlock_observed() ? nullptr : "deadlocks";
}

void observer_test_interception([[maybe_unused]] StringInfo argument, [[maybe_unused]] StringInfo result)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    const char *volatile missing_operation = nullptr;

    BeginInternalSubTransaction(nullptr);
    SPI_connect();
    SPI_execute("SET LOCAL search_path = public", false, 0);
    observer_memory->run_number++;
    observer_slot->is_observed = true;
    PG_TRY();
    missing_operation = find_missing_interception();
    PG_FINALLY();
    observer_slot->is_observed = false;
    observer_slot->log_size = 0;
    PG_END_TRY();
    SPI_finish();
    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    if (missing_operation)
        ereport(ERROR,
                errmsg("pgtangle's module cannot observe %s in this build of PostgreSQL", missing_operation));
}
