/* Observes the keys of unique indexes and exclusion constraints.
 *
 * A key behaves like an exclusive lock. A transaction holds it from when it inserts the key, or updates or
 * deletes a row that has it, and a check of the key waits for that transaction. */
#include "observer.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

constexpr int MAX_IMPLIED_KEYS = 32;

/* The access methods that support unique indexes or exclusion constraints. */
static struct {
    Oid handler_oid;
    PGFunction handler;
    aminsert_function insert;
    amrescan_function rescan;
} index_methods[] = {{.handler_oid = F_BTHANDLER},
                     {.handler_oid = F_HASHHANDLER},
                     {.handler_oid = F_GISTHANDLER},
                     {.handler_oid = F_SPGHANDLER}};

/* The hashes of the keys of the row version that the latest update replaced, which the update holds
 * implicitly. Only those with KeyInfo.is_exact are kept. */
static uint64 implied_keys[MAX_IMPLIED_KEYS];
static int implied_key_count;

static size_t find_method_index(Oid handler_oid)
{
    size_t index = 0;

    while (index_methods[index].handler_oid != handler_oid)
        index++;
    return index;
}

/* Returns 0 for a key with a NULL that conflicts with nothing. */
static uint64 hash_key(const KeyInfo *key, const Datum *values, const bool *is_null)
{
    uint64 hash = key->index;

    for (int i = 0; i < key->column_count; i++) {
        const KeyColumn *column = &key->columns[i];

        if (is_null[i] && key->has_distinct_nulls)
            return 0;
        if (!is_null[i] && column->hash_function)
            hash =
                observer_hash(hash, DatumGetUInt64(FunctionCall2Coll(column->hash_function, column->collation,
                                                                     values[i], UInt64GetDatum(0))));
        hash = observer_hash(hash, is_null[i]);
    }
    return hash;
}

static Datum evaluate_on_row(Expr *expression, TupleTableSlot *slot, bool *is_null)
{
    ExprContext *context = CreateStandaloneExprContext();

    context->ecxt_scantuple = slot;
    return ExecEvalExpr(ExecInitExpr(expression, nullptr), context, is_null);
}

/* Returns 0 if the row has no entry in the index that could conflict. */
static uint64 hash_row_key(const KeyInfo *key, TupleTableSlot *slot)
{
    Datum values[INDEX_MAX_KEYS];
    bool is_null[INDEX_MAX_KEYS];

    if (key->predicate && (!DatumGetBool(evaluate_on_row(key->predicate, slot, is_null)) || is_null[0]))
        return 0;
    for (int i = 0; i < key->column_count; i++)
        values[i] = key->columns[i].expression
                        ? evaluate_on_row(key->columns[i].expression, slot, &is_null[i])
                        : slot_getattr(slot, key->columns[i].column_number, &is_null[i]);
    return hash_key(key, values, is_null);
}

void clear_implied_keys(void)
{
    implied_key_count = 0;
}

void log_implied_keys(Relation relation, TupleTableSlot *slot, bool is_update)
{
    ListCell *cell;

    foreach (cell, get_relation_info(relation)->keys) {
        const KeyInfo *key = lfirst(cell);
        uint64 hash = hash_row_key(key, slot);

        if (hash == 0)
            continue;
        log_request(TARGET_KEY, RelationGetRelid(relation), hash, ExclusiveLock,
                    REQUEST_IS_IMPLIED | REQUEST_MAY_NOT_WAIT);
        if (is_update && key->is_exact && implied_key_count < MAX_IMPLIED_KEYS)
            implied_keys[implied_key_count++] = hash;
    }
}

static void log_key_label(Relation index, const Datum *values, const bool *is_null)
{
    StringInfoData label;

    initStringInfo(&label);
    for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++) {
        AttrNumber column_number = index->rd_index->indkey.values[i];
        Oid table = index->rd_index->indrelid;

        if (column_number == 0)
            return;
        appendStringInfo(&label, "%s%s=%s", i > 0 ? ", " : "", get_attname(table, column_number, false),
                         is_null[i] ? "NULL" : format_literal(get_atttype(table, column_number), values[i]));
    }
    observer_log_text(RECORD_LABEL, InvalidOid, label.data);
}

static const KeyInfo *find_key(Relation table, Relation index)
{
    ListCell *cell;

    foreach (cell, get_relation_info(table)->keys) {
        if (((const KeyInfo *)lfirst(cell))->index == RelationGetRelid(index))
            return lfirst(cell);
    }
    return nullptr;
}

/* Returns false, and logs nothing, if the operation cannot conflict with another transaction. */
static bool begin_key_operation(Relation table, Relation index, const Datum *values, const bool *is_null,
                                bool may_wait)
{
    if (!(index->rd_index->indisunique || index->rd_index->indisexclusion) || !is_observing_relation(table))
        return false;
    observer_internal_depth++;

    const KeyInfo *key = find_key(table, index);
    uint64 hash = key ? hash_key(key, values, is_null) : 0;
    bool is_exact = key && key->is_exact;

    observer_internal_depth--;
    for (int i = 0; may_wait && i < implied_key_count; i++)
        hash = implied_keys[i] == hash ? 0 : hash;
    if (hash == 0)
        return false;
    /* A check starts again after each wait, and that is still the same operation. */
    if (lock_context.has_waited && lock_context.is_request_pending)
        return true;
    observer_reach_point(POINT_KEY);
    log_origin();
    if (has_option(OBSERVE_REPORT_TEXT)) {
        observer_internal_depth++;
        log_key_label(index, values, is_null);
        observer_internal_depth--;
    }
    log_request(TARGET_KEY, RelationGetRelid(table), hash, ExclusiveLock,
                is_exact && may_wait ? 0 : REQUEST_MAY_NOT_WAIT);
    return true;
}

static bool intercept_insert(Relation index, Datum *values, bool *is_null, ItemPointer tid, Relation table,
                             IndexUniqueCheck check, bool is_unchanged, struct IndexInfo *info)
{
    lock_context.has_waited = false;

    bool is_observed = begin_key_operation(table, index, values, is_null, check == UNIQUE_CHECK_YES);
    bool was_in_access_method = lock_context.is_in_access_method;

    lock_context.is_in_access_method |= is_observed;

    bool result = index_methods[find_method_index(index->rd_amhandler)].insert(
        index, values, is_null, tid, table, check, is_unchanged, info);

    lock_context.is_in_access_method = was_in_access_method;
    if (is_observed) {
        lock_context.is_request_pending = false;
        log_request_result(check == UNIQUE_CHECK_EXISTING ? RESULT_CHECKED : RESULT_GRANTED, ExclusiveLock,
                           0);
        /* A speculative insertion has its point once it is confirmed or undone. */
        if (check != UNIQUE_CHECK_PARTIAL || !index->rd_index->indimmediate)
            observer_reach_point(POINT_AFTER);
    }
    return result;
}

/* Above READ COMMITTED, ON CONFLICT fails if the transaction's snapshot does not show the conflicting row. */
static void log_arbiter_read(Relation table, Relation index, const Datum *values, const bool *is_null)
{
    const KeyInfo *key = IsolationUsesXactSnapshot() && ActiveSnapshotSet() && !lock_context.has_waited &&
                                 is_observing_relation(table)
                             ? find_key(table, index)
                             : nullptr;

    if (key)
        log_key_read(table, key, values, is_null);
}

/* ON CONFLICT and exclusion constraints look for a conflicting row under a dirty snapshot. */
static void intercept_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey order, int order_count)
{
    Relation index = scan->indexRelation;

    if (scan->heapRelation && scan->xs_snapshot && scan->xs_snapshot->snapshot_type == SNAPSHOT_DIRTY &&
        keys && key_count == IndexRelationGetNumberOfKeyAttributes(index)) {
        Datum values[INDEX_MAX_KEYS];
        bool is_null[INDEX_MAX_KEYS];

        for (int i = 0; i < key_count; i++) {
            values[i] = keys[i].sk_argument;
            is_null[i] = keys[i].sk_flags & SK_ISNULL;
        }
        clear_implied_keys();
        log_arbiter_read(scan->heapRelation, index, values, is_null);
        begin_key_operation(scan->heapRelation, index, values, is_null, true);
    }
    index_methods[find_method_index(index->rd_amhandler)].rescan(scan, keys, key_count, order, order_count);
}

static Datum replace_handler(PG_FUNCTION_ARGS)
{
    typeof(&index_methods[0]) method = &index_methods[find_method_index(fcinfo->flinfo->fn_oid)];
    IndexAmRoutine *routine = (IndexAmRoutine *)DatumGetPointer(method->handler(fcinfo));

    method->insert = routine->aminsert;
    method->rescan = routine->amrescan;
    routine->aminsert = intercept_insert;
    routine->amrescan = intercept_rescan;
    PG_RETURN_POINTER(routine);
}

void index_interception_init(void)
{
    const BuiltinPatch patches[] = {{"bthandler", replace_handler, &index_methods[0].handler},
                                    {"hashhandler", replace_handler, &index_methods[1].handler},
                                    {"gisthandler", replace_handler, &index_methods[2].handler},
                                    {"spghandler", replace_handler, &index_methods[3].handler}};

    patch_builtins(patches, lengthof(patches));
}
