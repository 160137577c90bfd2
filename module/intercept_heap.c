/* Observes row locks and writes, through the heap's table access method. */
#include "observer.h"

#include "access/htup_details.h"
#include "access/skey.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#if PG_VERSION_NUM >= 160000
typedef TU_UpdateIndexes IndexUpdate;
#else
typedef bool IndexUpdate;
#endif

/* A step's further writes are logged without their values, and so match every read of their table. */
constexpr int MAX_WRITES_WITH_VALUES = 256;
constexpr uint32 MAX_TUPLE_IMAGE_SIZE = 4096;

static TableAmRoutine heap_methods;
static MemoryContext row_context;
static int step_write_count;

/* Under READ COMMITTED the executor handles a failed update or delete by locking the row's latest version.
 * The failure has no effect, so the two calls are one operation. */
static uint64 recheck_tid; /* 0 if none is expected */

void heap_interception_begin_step(void)
{
    step_write_count = 0;
    recheck_tid = 0;
}

static uint64 encode_tid(const ItemPointerData *tid)
{
    return (uint64)ItemPointerGetBlockNumberNoCheck(tid) << 16 | ItemPointerGetOffsetNumberNoCheck(tid);
}

/* Until end_internal_work, nothing is observed and memory comes from a context that is then reset. */
static MemoryContext begin_internal_work(void)
{
    observer_internal_depth++;
    return MemoryContextSwitchTo(row_context);
}

static void end_internal_work(MemoryContext previous_context)
{
    MemoryContextSwitchTo(previous_context);
    MemoryContextReset(row_context);
    observer_internal_depth--;
}

/* The caller drops the slot, which is empty if there is no such tuple. */
static TupleTableSlot *fetch_version(Relation relation, ItemPointer tid)
{
    TupleTableSlot *slot = table_slot_create(relation, nullptr);

    heap_methods.tuple_fetch_row_version(relation, tid, SnapshotAny, slot);
    return slot;
}

static void append_value_hashes(StringInfo payload, Relation relation, TupleTableSlot *slot)
{
    const RelationInfo *info = get_relation_info(relation);

    slot_getallattrs(slot);
    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
        Datum value = slot->tts_values[i];
        uint32 hash = !info->hash_functions[i] ? VALUE_HASH_UNKNOWN
                      : slot->tts_isnull[i]    ? VALUE_HASH_NULL
                      : column->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value))
                          ? VALUE_HASH_UNKNOWN
                          : hash_column_value(info->hash_functions[i], column->attcollation, value);

        appendBinaryStringInfo(payload, (char *)&hash, sizeof hash);
    }
}

/* A tuple image is the bytes of a heap tuple, unrelated to the database image. Returns its size, or 0 if the
 * tuple cannot be evaluated in another run. Transaction ids and the tuple's address are cleared, so that
 * equal rows have equal images. */
static uint16 append_tuple_image(StringInfo payload, Relation relation, TupleTableSlot *slot)
{
    bool *is_null = palloc(RelationGetNumberOfAttributes(relation));

    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
        is_null[i] = slot->tts_isnull[i] || (i < 64 && observer_slot->actor_label_columns >> i & 1);

    HeapTuple tuple = heap_form_tuple(RelationGetDescr(relation), slot->tts_values, is_null);

    if (HeapTupleHasExternal(tuple) || tuple->t_len > MAX_TUPLE_IMAGE_SIZE ||
        observer_memory->is_catalog_modified)
        return 0;
    appendBinaryStringInfo(payload, (char *)tuple->t_data, (int)tuple->t_len);
    while (payload->len % sizeof(uint32) != 0)
        appendStringInfoChar(payload, '\0');
    return tuple->t_len;
}

static uint64 find_changed_columns(Relation relation, TupleTableSlot *old_slot, TupleTableSlot *new_slot)
{
    uint64 columns = 0;

    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

        if (old_slot->tts_isnull[i] != new_slot->tts_isnull[i] ||
            (!old_slot->tts_isnull[i] && !datumIsEqual(old_slot->tts_values[i], new_slot->tts_values[i],
                                                       column->attbyval, column->attlen)))
            columns |= observer_get_column_bit(i + 1);
    }
    return columns;
}

/* `slots` are the old and the new version; either may be nullptr. */
static void describe_versions(StringInfo payload, Relation relation, TupleTableSlot *const slots[2])
{
    WritePayload header = {.column_count = RelationGetNumberOfAttributes(relation)};

    appendStringInfoSpaces(payload, offsetof(WritePayload, data));
    for (int i = 0; i < 2; i++) {
        if (slots[i])
            append_value_hashes(payload, relation, slots[i]);
    }
    for (int i = 0; i < 2; i++)
        header.image_sizes[i] = slots[i] ? append_tuple_image(payload, relation, slots[i]) : 0;
    header.changed_columns =
        slots[0] && slots[1] ? find_changed_columns(relation, slots[0], slots[1]) : UINT64_MAX;
    memcpy(payload->data, &header, offsetof(WritePayload, data));
}

/* `old_tid` is nullptr for an insertion, and `new_slot` for a deletion. */
static void log_write(Relation relation, ItemPointer old_tid, TupleTableSlot *new_slot, WriteFlag flags)
{
    MemoryContext previous_context = begin_internal_work();
    TupleTableSlot *old_slot = old_tid ? fetch_version(relation, old_tid) : nullptr;
    StringInfoData payload = {};

    if (++step_write_count <= MAX_WRITES_WITH_VALUES) {
        initStringInfo(&payload);
        describe_versions(&payload, relation, (TupleTableSlot *[]){old_slot, new_slot});
    }
    if (!old_slot)
        log_row_label(relation, new_slot);
    observer_log((Record){.kind = RECORD_WRITE,
                          .flags = flags | (IsolationIsSerializable() ? WRITE_IS_SERIALIZABLE : 0),
                          .relation = RelationGetRelid(relation),
                          .first = old_tid ? encode_tid(old_tid) : 0,
                          .second = new_slot ? encode_tid(&new_slot->tts_tid) : 0},
                 payload.data, payload.len);
    clear_implied_keys();
    if (old_slot) {
        log_implied_keys(relation, old_slot, new_slot != nullptr);
        ExecDropSingleTupleTableSlot(old_slot);
    }
    if (new_slot && get_relation_info(relation)->has_clock_constraint)
        log_time_used(SOURCE_TRANSACTION_TIME);
    end_internal_work(previous_context);
    polling_reset();
}

/* The heap assigns the transaction id before it waits for a row, so the assignment is an operation of its
 * own. */
static void reach_write_point(void)
{
    if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
        observer_reach_point(POINT_VALUE);
    GetCurrentTransactionId();
    observer_reach_point(POINT_ROW);
    log_origin();
}

static void note_row_request(Relation relation, ItemPointer tid)
{
    observer_synchronize();
    polling_note_request(observer_hash(RelationGetRelid(relation), encode_tid(tid)));
}

static void log_row_request(Relation relation, ItemPointer tid, LockTupleMode mode, RequestFlag flags)
{
    if (has_option(OBSERVE_REPORT_TEXT)) {
        MemoryContext previous_context = begin_internal_work();
        TupleTableSlot *slot = fetch_version(relation, tid);

        if (!TTS_EMPTY(slot))
            log_row_label(relation, slot);
        ExecDropSingleTupleTableSlot(slot);
        end_internal_work(previous_context);
    }
    log_request(TARGET_ROW, RelationGetRelid(relation), encode_tid(tid), get_tuple_lock_mode(mode), flags);
    lock_context.is_in_access_method = true;
}

static void log_row_result(TM_Result result, LockTupleMode mode, ItemPointer tid)
{
    bool is_outdated = (result == TM_Updated || result == TM_Deleted) && IsolationUsesXactSnapshot();

    log_request_result(result == TM_Ok           ? RESULT_GRANTED
                       : result == TM_WouldBlock ? RESULT_NOT_AVAILABLE
                       : is_outdated             ? RESULT_OUTDATED
                                                 : RESULT_CHECKED,
                       get_tuple_lock_mode(mode), encode_tid(tid));
    lock_context.is_request_pending = lock_context.is_in_access_method = false;
}

static pg_noinline TM_Result lock_tuple(Relation relation, ItemPointer tid, Snapshot snapshot,
                                        TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                                        LockWaitPolicy policy, uint8 flags, TM_FailureData *failure)
{
    volatile TM_Result result = TM_Ok;

    PG_TRY();
    result = heap_methods.tuple_lock(relation, tid, snapshot, slot, command, mode, policy, flags, failure);
    PG_CATCH();
    if (policy == LockWaitError)
        reach_point_after_failed_try_lock();
    PG_RE_THROW();
    PG_END_TRY();
    return result;
}

static TM_Result intercept_lock(Relation relation, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
                                CommandId command, LockTupleMode mode, LockWaitPolicy policy, uint8 flags,
                                TM_FailureData *failure)
{
    if (!is_observing_relation(relation))
        return heap_methods.tuple_lock(relation, tid, snapshot, slot, command, mode, policy, flags, failure);

    bool is_try_lock = policy != LockWaitBlock;
    bool is_recheck = recheck_tid == encode_tid(tid);

    recheck_tid = 0;
    if (!is_recheck) {
        note_row_request(relation, tid);
        observer_reach_point(POINT_ROW);
        log_origin();
        if (is_try_lock)
            polling_note_attempt(observer_hash(RelationGetRelid(relation), encode_tid(tid)), 1);
        log_row_request(relation, tid, mode, is_try_lock ? REQUEST_IS_TRY_LOCK | REQUEST_MAY_NOT_WAIT : 0);
    }

    TM_Result result = lock_tuple(relation, tid, snapshot, slot, command, mode, policy, flags, failure);

    log_row_result(result, mode, tid);
    if (is_recheck || (result == TM_Ok && flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION && failure->traversed))
        observer_log((Record){.kind = RECORD_RECHECK}, nullptr, 0);
    observer_reach_point(POINT_AFTER);
    return result;
}

static void finish_write(Relation relation, TM_Result result, LockTupleMode mode, ItemPointer old_tid,
                         TupleTableSlot *new_slot)
{
    lock_context.is_in_access_method = false;
    recheck_tid = result == TM_Updated && !IsolationUsesXactSnapshot() ? encode_tid(old_tid) : 0;
    if (recheck_tid != 0)
        return;
    log_row_result(result, mode, old_tid);
    if (result == TM_Ok)
        log_write(relation, old_tid, new_slot, 0);
    observer_reach_point(POINT_AFTER);
}

static TM_Result intercept_update(Relation relation, ItemPointer tid, TupleTableSlot *slot, CommandId command,
                                  Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure,
                                  LockTupleMode *mode, IndexUpdate *index_update)
{
    record_stored_expiry_times(slot);
    if (!is_observing_relation(relation))
        return heap_methods.tuple_update(relation, tid, slot, command, snapshot, crosscheck, wait, failure,
                                         mode, index_update);

    ItemPointerData old_tid = *tid;

    note_row_request(relation, tid);
    reach_write_point();
    *mode = LockTupleNoKeyExclusive;
    log_row_request(relation, tid, *mode, 0);
    lock_context.tuple_mode = mode;

    TM_Result result = heap_methods.tuple_update(relation, tid, slot, command, snapshot, crosscheck, wait,
                                                 failure, mode, index_update);

    lock_context.tuple_mode = nullptr;
    finish_write(relation, result, *mode, &old_tid, slot);
    return result;
}

static TM_Result intercept_delete(Relation relation, ItemPointer tid, CommandId command, Snapshot snapshot,
                                  Snapshot crosscheck, bool wait, TM_FailureData *failure, bool is_moved)
{
    if (!is_observing_relation(relation))
        return heap_methods.tuple_delete(relation, tid, command, snapshot, crosscheck, wait, failure,
                                         is_moved);
    note_row_request(relation, tid);
    reach_write_point();
    log_row_request(relation, tid, LockTupleExclusive, 0);

    TM_Result result =
        heap_methods.tuple_delete(relation, tid, command, snapshot, crosscheck, wait, failure, is_moved);

    finish_write(relation, result, LockTupleExclusive, tid, nullptr);
    return result;
}

/* No other transaction can use a table before its creation or rewrite commits, and that commit depends on all
 * readers. So the rows that DDL copies need no points. */
static bool is_observing_insertion(Relation relation)
{
    return is_observing_relation(relation) &&
           !(execution_context.is_in_utility && relation->rd_createSubid != InvalidSubTransactionId);
}

static void begin_insertion(Relation relation, TupleTableSlot **slots, int slot_count)
{
    for (int i = 0; execution_context.is_in_utility && i < slot_count; i++)
        observe_copied_identities(relation, slots[i]);
    polling_reset();
    reach_write_point();
}

static void finish_insertion(Relation relation, TupleTableSlot **slots, int slot_count, WriteFlag flags)
{
    for (int i = 0; i < slot_count; i++)
        log_write(relation, nullptr, slots[i], flags);
    observer_reach_point(POINT_AFTER);
}

static void intercept_insert(Relation relation, TupleTableSlot *slot, CommandId command, int options,
                             struct BulkInsertStateData *bulk)
{
    bool is_observed = is_observing_insertion(relation);

    record_stored_expiry_times(slot);
    if (is_observed)
        begin_insertion(relation, &slot, 1);
    /* CREATE TABLE AS has no write query. */
    if (is_observing() && relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
        note_temporary_table_write(RelationGetRelid(relation), RelationGetNumberOfBlocks(relation) == 0);
    heap_methods.tuple_insert(relation, slot, command, options, bulk);
    if (is_observed)
        finish_insertion(relation, &slot, 1, 0);
}

static void intercept_speculative_insert(Relation relation, TupleTableSlot *slot, CommandId command,
                                         int options, struct BulkInsertStateData *bulk, uint32 token)
{
    bool is_observed = is_observing_insertion(relation);

    record_stored_expiry_times(slot);
    if (is_observed)
        begin_insertion(relation, &slot, 1);
    heap_methods.tuple_insert_speculative(relation, slot, command, options, bulk, token);
    if (is_observed)
        finish_insertion(relation, &slot, 1, WRITE_IS_SPECULATIVE);
}

static void intercept_speculation_end(Relation relation, TupleTableSlot *slot, uint32 token,
                                      bool has_succeeded)
{
    heap_methods.tuple_complete_speculative(relation, slot, token, has_succeeded);
    if (!is_observing_insertion(relation))
        return;
    observer_log((Record){.kind = RECORD_SPECULATION_END, .mode = has_succeeded}, nullptr, 0);
    observer_reach_point(POINT_AFTER);
}

static void intercept_multi_insert(Relation relation, TupleTableSlot **slots, int slot_count,
                                   CommandId command, int options, struct BulkInsertStateData *bulk)
{
    bool is_observed = is_observing_insertion(relation);

    for (int i = 0; i < slot_count; i++)
        record_stored_expiry_times(slots[i]);
    if (is_observed)
        begin_insertion(relation, slots, slot_count);
    heap_methods.multi_insert(relation, slots, slot_count, command, options, bulk);
    if (is_observed)
        finish_insertion(relation, slots, slot_count, 0);
}

/* A query's scans are logged from its plan. Utility statements, such as COPY TO, scan without one. */
static TableScanDesc intercept_scan_begin(Relation relation, Snapshot snapshot, int key_count, ScanKey keys,
                                          ParallelTableScanDesc parallel, uint32 flags)
{
    if ((execution_context.is_in_utility || execution_context.depth == 0) && is_observing_relation(relation))
        log_unconditional_read(relation, snapshot);
    return heap_methods.scan_begin(relation, snapshot, key_count, keys, parallel, flags);
}

/* heap_getnext compares a relation's methods with this struct's address, so the struct itself is patched. */
void heap_interception_init(void)
{
    TableAmRoutine *methods = (TableAmRoutine *)GetHeapamTableAmRoutine();

    row_context = AllocSetContextCreate(TopMemoryContext, "pgtangle row", ALLOCSET_DEFAULT_SIZES);
    heap_methods = *methods;
    make_writable(methods, sizeof *methods);
    methods->tuple_lock = intercept_lock;
    methods->tuple_update = intercept_update;
    methods->tuple_delete = intercept_delete;
    methods->tuple_insert = intercept_insert;
    methods->tuple_insert_speculative = intercept_speculative_insert;
    methods->tuple_complete_speculative = intercept_speculation_end;
    methods->multi_insert = intercept_multi_insert;
    methods->scan_begin = intercept_scan_begin;
}
