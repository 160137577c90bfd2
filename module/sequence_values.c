/* Observes and replays the values of sequences, including those of identity columns. */
#include "generated_values.h"

#include "catalog/dependency.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "sequence_uses.h"
#include "utils/fmgroids.h"

constexpr int MAX_REPLACED_SEQUENCES = 256;

/* The source location that marks a call of nextval as an identity column's, which needs no privilege. */
constexpr int IDENTITY_CALL_LOCATION = -2;

/* What currval and lastval must return after a replayed value; the latest is last. */
static struct {
    Oid sequence;
    int64 generated_value;
    int64 returned_value;
} replacements[MAX_REPLACED_SEQUENCES];
static int replacement_count;

void sequence_values_reset(void)
{
    replacement_count = 0;
}

static bool is_value_in_replay_list(Oid sequence, int64 value)
{
    for (uint32 i = 0; i < observer_memory->replayed_count; i++) {
        if (observer_memory->replayed[i].sequence == sequence && observer_memory->replayed[i].value == value)
            return true;
    }
    return false;
}

static void record_replacement(Oid sequence, int64 generated_value, int64 returned_value)
{
    int kept_count = 0;

    for (int i = 0; i < replacement_count; i++) {
        if (replacements[i].sequence != sequence && kept_count < MAX_REPLACED_SEQUENCES - 1)
            replacements[kept_count++] = replacements[i];
    }
    replacements[kept_count] = (typeof(replacements[0])){sequence, generated_value, returned_value};
    replacement_count = kept_count + 1;
}

static Datum generate_sequence_value(FunctionCallInfo fcinfo, bool is_observed)
{
    Oid sequence = PG_GETARG_OID(0);
    const Node *call = fcinfo->flinfo ? fcinfo->flinfo->fn_expr : nullptr;
    bool checks_privileges =
        !call || !IsA(call, FuncExpr) || ((const FuncExpr *)call)->location != IDENTITY_CALL_LOCATION;

    if (!is_observed)
        PG_RETURN_INT64(nextval_internal(sequence, checks_privileges));
    observer_reach_point(POINT_VALUE);

    bool held_locks = observer_slot->holds_locks; /* only DDL waits for the lock on a sequence */
    int64 generated_value = nextval_internal(sequence, checks_privileges);
    int64 value = generated_value;

    if (!find_replayed_value(SOURCE_SEQUENCE, sequence, &value) || is_sequence_set_beyond(sequence, value)) {
        value = generated_value;
        /* A newly generated value must not equal a replayed one. */
        for (uint32 i = 0; i < observer_memory->replayed_count && is_value_in_replay_list(sequence, value);
             i++)
            value = generated_value = nextval_internal(sequence, checks_privileges);
    }
    observer_slot->holds_locks = held_locks;
    record_replacement(sequence, generated_value, value);
    note_sequence_value(sequence, value);
    log_generated_value(SOURCE_SEQUENCE, sequence, value);
    observer_reach_point(POINT_AFTER);
    PG_RETURN_INT64(value);
}

static PGFunction original_nextval;

static Datum replace_nextval(PG_FUNCTION_ARGS)
{
    return generate_sequence_value(fcinfo, is_observing());
}

/* currval takes the sequence; lastval has no argument. */
static Datum get_current_sequence_value(FunctionCallInfo fcinfo, PGFunction original)
{
    int64 value = DatumGetInt64(original(fcinfo));

    for (int i = replacement_count; i-- > 0;) {
        if (PG_NARGS() == 0 || replacements[i].sequence == PG_GETARG_OID(0))
            PG_RETURN_INT64(replacements[i].generated_value == value ? replacements[i].returned_value
                                                                     : value);
    }
    PG_RETURN_INT64(value);
}

/* setval has more than one argument; the functions that only read the state have one. */
static Datum access_sequence_state(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_reach_point(POINT_VALUE);

    Datum result = original(fcinfo);

    if (PG_NARGS() > 1)
        note_sequence_set(PG_GETARG_OID(0), PG_GETARG_INT64(1), PG_NARGS() == 2 || PG_GETARG_BOOL(2));
    observer_log(
        (Record){.kind = RECORD_SEQUENCE_STATE, .mode = PG_NARGS() > 1, .relation = PG_GETARG_OID(0)},
        nullptr, 0);
    observer_reach_point(POINT_AFTER);
    return result;
}

void observe_copied_identities(Relation relation, TupleTableSlot *slot)
{
    if (get_relation_info(relation)->has_clock_default)
        log_time_used(SOURCE_TRANSACTION_TIME);
    for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

        if (!column->attidentity)
            continue;
#if PG_VERSION_NUM >= 170000
        Oid sequence = getIdentitySequence(relation, column->attnum, true);
#else
        Oid sequence = getIdentitySequence(RelationGetRelid(relation), column->attnum, true);
#endif
        bool is_null = false;
        Datum datum = slot_getattr(slot, column->attnum, &is_null);
        int64 value = column->atttypid == INT8OID ? DatumGetInt64(datum) : DatumGetInt32(datum);

        /* The slot has no tuple yet, so the heap builds one from these values. */
        slot->tts_values[i] = Int64GetDatum(supply_value(SOURCE_SEQUENCE, sequence, value));
    }
}

static bool has_identity_default(Node *node, void *context)
{
    return node &&
           (IsA(node, NextValueExpr) ||
            (IsA(node, Query) ? query_tree_walker((Query *)node, (void *)has_identity_default, context, 0)
                              : expression_tree_walker(node, (void *)has_identity_default, context)));
}

static Node *replace_identity_defaults(Node *node, void *context)
{
    if (!node)
        return nullptr;
    if (IsA(node, Query))
        return (Node *)query_tree_mutator((Query *)node, (void *)replace_identity_defaults, context, 0);
    if (!IsA(node, NextValueExpr))
        return expression_tree_mutator(node, (void *)replace_identity_defaults, context);

    const NextValueExpr *identity = (const NextValueExpr *)node;
    Const *sequence =
        makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(identity->seqid), false, true);
    FuncExpr *call =
        makeFuncExpr(F_NEXTVAL, INT8OID, list_make1(sequence), InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

    call->location = IDENTITY_CALL_LOCATION;
    return coerce_to_target_type(nullptr, (Node *)call, INT8OID, identity->typeId, -1, COERCION_ASSIGNMENT,
                                 COERCE_IMPLICIT_CAST, -1);
}

Query *expose_identity_defaults(Query *query)
{
    return has_identity_default((Node *)query, nullptr)
               ? (Query *)replace_identity_defaults((Node *)query, nullptr)
               : query;
}

#define SEQUENCE_BUILTINS(X)                                                                                 \
    X(currval_oid, get_current_sequence_value)                                                               \
    X(lastval, get_current_sequence_value)                                                                   \
    X(setval_oid, access_sequence_state)                                                                     \
    X(setval3_oid, access_sequence_state)                                                                    \
    X(pg_sequence_last_value, access_sequence_state)                                                         \
    X(pg_get_sequence_data, access_sequence_state)

SEQUENCE_BUILTINS(DEFINE_REPLACEMENT)

void sequence_values_init(void)
{
    static const BuiltinPatch patches[] = {{"nextval_oid", replace_nextval, &original_nextval},
                                           SEQUENCE_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
