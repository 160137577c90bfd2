/* Observes the functions that return or inspect transaction ids, and replays a transaction's own id. */
#include "generated_values.h"

#include "utils/snapmgr.h"

static Datum get_transaction_status(FunctionCallInfo fcinfo, PGFunction original)
{
    return call_as_operation(fcinfo, original,
                             (Record){.kind = RECORD_TRANSACTION_ID, .mode = TRANSACTION_STATUS_READ});
}

/* Only the first call in a transaction generates a value. */
static Datum get_transaction_id(FunctionCallInfo fcinfo, PGFunction original)
{
    static int64 assigned_id;
    static int64 returned_id;

    observer_reach_point(POINT_VALUE);
    observer_log((Record){.kind = RECORD_TRANSACTION_ID, .mode = TRANSACTION_ID_OBTAINED}, nullptr, 0);

    int64 id = DatumGetInt64(original(fcinfo));

    if (!fcinfo->isnull && id != assigned_id) {
        assigned_id = id;
        returned_id = supply_value(SOURCE_SEQUENCE, TRANSACTION_ID_SEQUENCE, id);
    }
    observer_reach_point(POINT_AFTER);
    PG_RETURN_INT64(returned_id);
}

static Datum list_transaction_ids(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_flush_segment();
    observer_log(
        (Record){.kind = RECORD_TRANSACTION_ID,
                 .mode = TRANSACTION_IDS_LISTED,
                 .number = ActiveSnapshotSet() ? observer_get_snapshot_stamp(GetActiveSnapshot()) : 0},
        nullptr, 0);
    return original(fcinfo);
}

/* age() compares its argument with the next id that the server would assign. */
static Datum get_transaction_age(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_log((Record){.kind = RECORD_TRANSACTION_ID, .mode = TRANSACTION_ID_USED}, nullptr, 0);
    return original(fcinfo);
}

#define TRANSACTION_ID_BUILTINS(X)                                                                           \
    X(pg_xact_status, get_transaction_status)                                                                \
    X(pg_current_xact_id, get_transaction_id)                                                                \
    X(pg_current_xact_id_if_assigned, get_transaction_id)                                                    \
    X(pg_current_snapshot, list_transaction_ids)                                                             \
    X(xid_age, get_transaction_age)

TRANSACTION_ID_BUILTINS(DEFINE_REPLACEMENT)

void transaction_ids_init(void)
{
    static const BuiltinPatch patches[] = {TRANSACTION_ID_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
