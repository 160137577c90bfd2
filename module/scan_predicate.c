#include "scan_predicate.h"

#include "access/table.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

constexpr int MAX_CONDITION_SIZE = 32 * 1024;
constexpr int MAX_RESIDUAL_SIZE = 32 * 1024;
constexpr int MAX_LABELLED_VALUES = 4;

static Node *bind_parameter(const Param *parameter, ParamListInfo list)
{
    ParamExternData storage;
    const ParamExternData *value = list->paramFetch
                                       ? list->paramFetch(list, parameter->paramid, true, &storage)
                                       : &list->params[parameter->paramid - 1];
    int16 length = 0;
    bool is_by_value = false;

    if (value->ptype != parameter->paramtype)
        return nullptr;
    get_typlenbyval(parameter->paramtype, &length, &is_by_value);
    return (Node *)makeConst(parameter->paramtype, parameter->paramtypmod, parameter->paramcollid, length,
                             value->value, value->isnull, is_by_value);
}

/* Returns a copy of `node` that refers only to the scanned row, or clears is_evaluable. */
static Node *bind_expression(Node *node, void *context)
{
    Predicate *predicate = context;

    if (!node)
        return nullptr;
    if (IsA(node, Var) && ((Var *)node)->varno == INDEX_VAR)
        return bind_expression(
            (Node *)list_nth_node(TargetEntry, predicate->index_columns, ((Var *)node)->varattno - 1)->expr,
            context);
    if (IsA(node, Param) && ((Param *)node)->paramkind == PARAM_EXTERN && predicate->parameters &&
        ((Param *)node)->paramid <= predicate->parameters->numParams) {
        Node *value = bind_parameter((Param *)node, predicate->parameters);

        if (value)
            return value;
    }
    if (IsA(node, Param) || IsA(node, SubPlan) || IsA(node, CurrentOfExpr) ||
        (IsA(node, Var) && ((Var *)node)->varattno <= 0)) {
        predicate->is_evaluable = false;
        return node;
    }
    return expression_tree_mutator(node, (void *)bind_expression, context);
}

static Node *strip_relabeling(Node *node)
{
    while (IsA(node, RelabelType))
        node = (Node *)((RelabelType *)node)->arg;
    return node;
}

static int compare_hashes(const void *a, const void *b)
{
    return (*(const uint32 *)a > *(const uint32 *)b) - (*(const uint32 *)a < *(const uint32 *)b);
}

static void append_label(Predicate *predicate, const char *column, Oid type, const Datum *values, int count)
{
    if (!has_option(OBSERVE_REPORT_TEXT) || count == 0 || count > MAX_LABELLED_VALUES)
        return;
    appendStringInfo(&predicate->label, "%s%s %s", predicate->label.len > 0 ? " AND " : "",
                     quote_identifier(column), count > 1 ? "IN (" : "= ");
    for (int i = 0; i < count; i++)
        appendStringInfo(&predicate->label, "%s%s", i > 0 ? ", " : "", format_literal(type, values[i]));
    appendStringInfoString(&predicate->label, count > 1 ? ")" : "");
}

/* Returns the elements that are not NULL. */
static Datum *get_array_elements(const Const *constant, Oid *type, int *count)
{
    ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, nullptr);
    ArrayType *array = DatumGetArrayTypeP(constant->constvalue);
    Datum *values = palloc((ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) + 1) * sizeof *values);
    bool is_null = false;

    *type = ARR_ELEMTYPE(array);
    for (*count = 0; array_iterate(iterator, &values[*count], &is_null);)
        *count += !is_null;
    return values;
}

/* Adds "column = constant" or "column = ANY (constant)". Returns false for any other conjunct. */
static bool add_equality(Predicate *predicate, Oid operator, Oid collation, List *operands, bool is_array)
{
    if (list_length(operands) != 2)
        return false;

    bool is_commuted = !is_array && IsA(strip_relabeling(lsecond(operands)), Var);
    const Var *variable = (Var *)strip_relabeling(list_nth(operands, is_commuted));
    Const *constant = (Const *)strip_relabeling(list_nth(operands, !is_commuted));
    RegProcedure hash_functions[2] = {};

    if (!IsA(variable, Var) || !IsA(constant, Const) || constant->constisnull ||
        !get_op_hash_functions(operator, &hash_functions[0], &hash_functions[1]))
        return false;

    Form_pg_attribute column = TupleDescAttr(RelationGetDescr(predicate->relation), variable->varattno - 1);
    const FmgrInfo *column_function =
        get_relation_info(predicate->relation)->hash_functions[column->attnum - 1];
    Oid type = constant->consttype;
    int count = 1;
    Datum *values = is_array ? get_array_elements(constant, &type, &count) : &constant->constvalue;

    if (!column_function || column_function->fn_oid != hash_functions[is_commuted] ||
        collation != column->attcollation ||
        predicate->payload.len + count * sizeof(uint32) > MAX_CONDITION_SIZE)
        return false;

    uint32 *condition = palloc((count + 2) * sizeof *condition);
    FmgrInfo function;

    fmgr_info(hash_functions[!is_commuted], &function);
    condition[0] = column->attnum;
    condition[1] = count;
    for (int i = 0; i < count; i++)
        condition[i + 2] = hash_column_value(&function, collation, values[i]);
    qsort(condition + 2, count, sizeof *condition, compare_hashes);
    appendBinaryStringInfo(&predicate->payload, (char *)condition, (int)((count + 2) * sizeof *condition));
    append_label(predicate, NameStr(column->attname), type, values, count);
    if (count == 1)
        predicate->constant_columns = bms_add_member(predicate->constant_columns, column->attnum);
    return true;
}

static bool is_routine(Oid function, [[maybe_unused]] void *context)
{
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    Oid language = ((Form_pg_proc)GETSTRUCT(tuple))->prolang;

    ReleaseSysCache(tuple);
    return function >= FirstNormalObjectId && language != INTERNALlanguageId && language != ClanguageId;
}

/* Users declare a routine IMMUTABLE in order to index it, even if it reads a setting or a table. */
bool calls_routine(Node *node, void *context)
{
    return node && (check_functions_in_node(node, is_routine, context) ||
                    expression_tree_walker(node, (void *)calls_routine, context));
}

/* Returns false if the conjunct is left out. One that follows a conjunct which may fail is evaluated after
 * it, in the residual condition. */
static bool add_conjunct(Predicate *predicate, Node *conjunct, bool follows_fallible_conjunct)
{
    predicate->is_evaluable = true;
    conjunct = bind_expression(conjunct, predicate);
    if (!predicate->is_evaluable || contain_mutable_functions(conjunct) || calls_routine(conjunct, nullptr))
        return false;

    const OpExpr *comparison = IsA(conjunct, OpExpr) ? (OpExpr *)conjunct : nullptr;
    const ScalarArrayOpExpr *list =
        IsA(conjunct, ScalarArrayOpExpr) ? (ScalarArrayOpExpr *)conjunct : nullptr;

    if (follows_fallible_conjunct ||
        (!(comparison &&
           add_equality(predicate, comparison->opno, comparison->inputcollid, comparison->args, false)) &&
         !(list && list->useOr && add_equality(predicate, list->opno, list->inputcollid, list->args, true))))
        predicate->residual = lappend(predicate->residual, conjunct);
    return true;
}

/* The scan evaluates `filter` in order, so a row can raise an error although a later conjunct rejects it. */
static void add_filter(Predicate *predicate, const List *filter)
{
    bool follows_fallible_conjunct = false;
    ListCell *cell;

    foreach (cell, filter) {
        bool is_fallible = may_fail_for_some_row(lfirst(cell));

        if (!add_conjunct(predicate, lfirst(cell), follows_fallible_conjunct) && is_fallible)
            return;
        follows_fallible_conjunct |= is_fallible;
    }
}

AccessConditions get_access_conditions(const Plan *plan)
{
    switch (nodeTag(plan)) {
    case T_IndexScan:
        return (AccessConditions){((const IndexScan *)plan)->indexqualorig,
                                  ((const IndexScan *)plan)->indexqual};
    case T_IndexOnlyScan:
        return (AccessConditions){((const IndexOnlyScan *)plan)->recheckqual,
                                  ((const IndexOnlyScan *)plan)->indexqual};
    case T_BitmapHeapScan:
        return (AccessConditions){.on_rows = ((const BitmapHeapScan *)plan)->bitmapqualorig};
    case T_BitmapIndexScan:
        return (AccessConditions){.on_index_keys = ((const BitmapIndexScan *)plan)->indexqual};
    default:
        return (AccessConditions){};
    }
}

/* The planner leaves out each conjunct that the predicate of a partial index implies. */
static List *get_index_predicate(const ScanState *scan)
{
    Relation index = IsA(scan, IndexScanState)       ? ((const IndexScanState *)scan)->iss_RelationDesc
                     : IsA(scan, IndexOnlyScanState) ? ((const IndexOnlyScanState *)scan)->ioss_RelationDesc
                                                     : nullptr;
    List *conjuncts = index ? RelationGetIndexPredicate(index) : NIL;

    ChangeVarNodes((Node *)conjuncts, 1, (int)((const Scan *)scan->ps.plan)->scanrelid, 0);
    return conjuncts;
}

Predicate predicate_build(const ScanState *scan)
{
    const Plan *plan = scan->ps.plan;
    List *access_conditions =
        list_concat_copy(get_access_conditions(plan).on_rows, get_index_predicate(scan));
    Predicate predicate = {.relation = scan->ss_currentRelation,
                           .parameters = scan->ps.state->es_param_list_info,
                           .index_columns =
                               IsA(plan, IndexOnlyScan) ? ((const IndexOnlyScan *)plan)->indextlist : NIL,
                           .conjuncts = list_concat_copy(access_conditions, plan->qual)};
    ListCell *cell;

    initStringInfo(&predicate.label);
    initStringInfo(&predicate.payload);
    appendStringInfoSpaces(&predicate.payload, offsetof(ReadPayload, data));
    foreach (cell, access_conditions)
        add_conjunct(&predicate, lfirst(cell), false);
    /* A volatile filter runs for rows that another conjunct then rejects. */
    if (!contain_volatile_functions((Node *)plan->qual))
        add_filter(&predicate, plan->qual);
    return predicate;
}

bool predicate_has_equality_on_unique_key(const Predicate *predicate)
{
    ListCell *cell;

    foreach (cell, get_relation_info(predicate->relation)->keys) {
        const KeyInfo *key = lfirst(cell);
        int constant_count = 0;

        while (constant_count < key->column_count &&
               bms_is_member(key->columns[constant_count].column_number, predicate->constant_columns))
            constant_count++;
        if (key->identifies_row && constant_count == key->column_count)
            return true;
    }
    return false;
}

const char *predicate_build_lock_condition(Predicate *predicate, const ScanState *scan,
                                           const PlanState *parent)
{
    List *conditions = list_copy(predicate->conjuncts);

    if (observer_memory->is_catalog_modified || !find_lock_conditions(scan, parent, &conditions))
        return "";
    predicate->is_evaluable = true;
    conditions = (List *)bind_expression((Node *)conditions, predicate);

    const char *text = predicate->is_evaluable && !contain_mutable_functions((Node *)conditions)
                           ? nodeToString(conditions)
                           : "";

    return strlen(text) <= MAX_RESIDUAL_SIZE ? text : "";
}

void predicate_finish_payload(Predicate *predicate, const char *lock_condition, uint64 condition_columns,
                              uint64 compared_columns)
{
    constexpr size_t HEADER_SIZE = offsetof(ReadPayload, data);
    ReadPayload header = {condition_columns, compared_columns,
                          (predicate->payload.len - HEADER_SIZE) / sizeof(uint32), strlen(lock_condition)};
    const char *residual =
        predicate->residual && !observer_memory->is_catalog_modified ? nodeToString(predicate->residual) : "";

    memcpy(predicate->payload.data, &header, HEADER_SIZE);
    appendStringInfoString(&predicate->payload, lock_condition);
    if (strlen(residual) <= MAX_RESIDUAL_SIZE)
        appendStringInfoString(&predicate->payload, residual);
}

void predicate_match(StringInfo argument, StringInfo result)
{
    MatchRequest request;

    memcpy(&request, argument->data, sizeof request);

    const char *image = argument->data + sizeof request;
    char *residual =
        pnstrdup(image + request.image_size, argument->len - sizeof request - request.image_size);
    Relation relation = table_open(request.relation, AccessShareLock);
    HeapTupleData tuple = {.t_len = request.image_size,
                           .t_data = memcpy(palloc(request.image_size), image, request.image_size)};
    ExprContext *context = CreateStandaloneExprContext();

    context->ecxt_scantuple = MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsHeapTuple);
    ExecStoreHeapTuple(&tuple, context->ecxt_scantuple, false);
    appendStringInfoChar(result, (char)ExecQual(ExecInitQual(stringToNode(residual), nullptr), context));
    ExecDropSingleTupleTableSlot(context->ecxt_scantuple);
    table_close(relation, AccessShareLock);
}
