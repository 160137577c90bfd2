/* What the observer needs to know about a table, cached until the server invalidates it. */
#include "observer.h"

#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

static HTAB *relation_infos;

static void invalidate_relation([[maybe_unused]] Datum argument, Oid relation)
{
    HASH_SEQ_STATUS iterator;
    RelationInfo *info =
        OidIsValid(relation) ? hash_search(relation_infos, &relation, HASH_FIND, nullptr) : nullptr;

    if (info)
        info->is_valid = false;
    if (OidIsValid(relation))
        return;
    hash_seq_init(&iterator, relation_infos);
    while ((info = hash_seq_search(&iterator)))
        info->is_valid = false;
}

void relation_info_init(void)
{
    relation_infos = hash_create("pgtangle relations", 64,
                                 &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(RelationInfo)},
                                 HASH_ELEM | HASH_BLOBS);
    CacheRegisterRelcacheCallback(invalidate_relation, 0);
}

static FmgrInfo *load_function(Oid function)
{
    if (!OidIsValid(function))
        return nullptr;

    FmgrInfo *info = palloc(sizeof *info);

    fmgr_info(function, info);
    return info;
}

/* Returns the operator under which two values of the index's column conflict. */
static Oid get_conflict_operator(Relation index, int column_index)
{
    Oid *operators = nullptr;
    Oid *functions = nullptr;
    uint16 *strategies = nullptr;
    Oid type = index->rd_opcintype[column_index];

    if (!index->rd_index->indisexclusion)
        return get_opfamily_member(index->rd_opfamily[column_index], type, type, BTEqualStrategyNumber);
    RelationGetExclusionInfo(index, &operators, &functions, &strategies);
    return operators[column_index];
}

static KeyInfo *load_key(Relation table, Relation index)
{
    KeyInfo *key = palloc0(sizeof *key);
    List *expressions = RelationGetIndexExpressions(index);
    List *predicate = RelationGetIndexPredicate(index);
    bool is_immediate_unique = index->rd_index->indimmediate && !index->rd_index->indisexclusion;
    int expression_count = 0;

    *key = (KeyInfo){.index = RelationGetRelid(index),
                     .is_exact = is_immediate_unique,
                     .identifies_row =
                         is_immediate_unique && index->rd_index->indisvalid && !expressions && !predicate,
                     .has_distinct_nulls = true,
                     .predicate = predicate ? make_ands_explicit(predicate) : nullptr,
                     .column_count = IndexRelationGetNumberOfKeyAttributes(index)};
#if PG_VERSION_NUM >= 150000
    key->has_distinct_nulls = !index->rd_index->indnullsnotdistinct;
#endif
    for (int i = 0; i < key->column_count; i++) {
        KeyColumn *column = &key->columns[i];

        column->column_number = index->rd_index->indkey.values[i];
        column->expression = column->column_number ? nullptr : list_nth(expressions, expression_count++);
        column->collation = index->rd_indcollation[i];

        Form_pg_attribute attribute =
            column->expression ? nullptr : TupleDescAttr(RelationGetDescr(table), column->column_number - 1);
        TypeCacheEntry *type = lookup_type_cache(
            getBaseType(attribute ? attribute->atttypid : exprType((Node *)column->expression)),
            TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);

        if (get_conflict_operator(index, i) == type->eq_opr)
            column->hash_function = load_function(type->hash_extended_proc);
        key->is_exact &= column->hash_function != nullptr;
        key->is_nullable |= !attribute || !attribute->attnotnull;
    }
    return key;
}

static void load_keys(RelationInfo *info, Relation relation)
{
    ListCell *cell;

    foreach (cell, RelationGetIndexList(relation)) {
        Relation index = RelationIdGetRelation(lfirst_oid(cell));

        if (!index)
            continue;
        if (index->rd_index->indisunique || index->rd_index->indisexclusion)
            info->keys =
                list_insert_nth(info->keys, index->rd_index->indisprimary ? 0 : list_length(info->keys),
                                load_key(relation, index));
        RelationClose(index);
    }
}

static void load_columns(RelationInfo *info, Relation relation)
{
    TupleDesc descriptor = RelationGetDescr(relation);
    const TupleConstr *constraints = descriptor->constr;

    info->hash_functions = palloc0(descriptor->natts * sizeof *info->hash_functions);
    for (int i = 0; i < descriptor->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(descriptor, i);

        if (!column->attisdropped)
            info->hash_functions[i] = load_function(
                lookup_type_cache(getBaseType(column->atttypid), TYPECACHE_HASH_PROC)->hash_proc);
    }
    for (int i = 0; constraints && i < constraints->num_check; i++)
        info->has_clock_constraint |= has_time_keyword(constraints->check[i].ccbin);
    for (int i = 0; constraints && i < constraints->num_defval; i++)
        info->has_clock_default |= has_time_keyword(constraints->defval[i].adbin);
}

static void log_relation_name(Relation relation)
{
    Oid root = relation->rd_rel->relispartition
                   ? llast_oid(get_partition_ancestors(RelationGetRelid(relation)))
                   : RelationGetRelid(relation);

    observer_log_text(RECORD_RELATION_NAME, RelationGetRelid(relation),
                      DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(root))));
}

RelationInfo *get_relation_info(Relation relation)
{
    bool is_found = false;
    RelationInfo *info = hash_search(relation_infos, &RelationGetRelid(relation), HASH_ENTER, &is_found);

    observer_internal_depth++;
    if (!is_found || !info->is_valid) {
        if (is_found)
            MemoryContextDelete(info->context);
        *info = (RelationInfo){
            .relation = RelationGetRelid(relation),
            .context = AllocSetContextCreate(TopMemoryContext, "pgtangle relation", ALLOCSET_SMALL_SIZES)};

        MemoryContext previous_context = MemoryContextSwitchTo(info->context);

        load_columns(info, relation);
        load_keys(info, relation);
        MemoryContextSwitchTo(previous_context);
        info->is_valid = true;
    }
    if (info->named_run_number != observer_memory->run_number) {
        info->named_run_number = observer_memory->run_number;
        log_relation_name(relation);
    }
    observer_internal_depth--;
    return info;
}

bool has_user_trigger(Relation relation)
{
    for (int i = 0; relation->trigdesc && i < relation->trigdesc->numtriggers; i++) {
        const Trigger *trigger = &relation->trigdesc->triggers[i];

        /* PostgreSQL 14 marks a partition's copy of its parent's trigger as internal. */
        if (!trigger->tgisinternal || trigger->tgfoid >= FirstNormalObjectId)
            return true;
    }
    return false;
}

uint32 hash_column_value(FmgrInfo *hash_function, Oid collation, Datum value)
{
    uint32 hash = DatumGetUInt32(FunctionCall1Coll(hash_function, collation, value));

    return Max(hash, VALUE_HASH_NULL + 1);
}

char *format_literal(Oid type, Datum value)
{
    Oid output_function = InvalidOid;
    bool is_varlena = false;

    type = getBaseType(type);
    getTypeOutputInfo(type, &output_function, &is_varlena);

    char *text = OidOutputFunctionCall(output_function, value);

    return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID
               ? text
               : quote_literal_cstr(text);
}

void log_row_label(Relation relation, TupleTableSlot *slot)
{
    ListCell *cell;

    foreach (cell, has_option(OBSERVE_REPORT_TEXT) ? get_relation_info(relation)->keys : NIL) {
        const KeyInfo *key = lfirst(cell);
        StringInfoData label;

        if (!key->identifies_row)
            continue;
        initStringInfo(&label);
        for (int i = 0; i < key->column_count; i++) {
            Form_pg_attribute column =
                TupleDescAttr(RelationGetDescr(relation), key->columns[i].column_number - 1);
            bool is_null = false;
            Datum value = slot_getattr(slot, column->attnum, &is_null);

            appendStringInfo(&label, "%s%s=%s", i > 0 ? ", " : "", NameStr(column->attname),
                             is_null ? "NULL" : format_literal(column->atttypid, value));
        }
        observer_log_text(RECORD_LABEL, InvalidOid, label.data);
        return;
    }
}
