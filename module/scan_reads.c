/* Walks a query's plan, and logs a read for each scan: its predicate, its columns and its snapshot. */
#include "scan_predicate.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* How often a routine may repeat a read, with no write in between, before that counts as polling. */
constexpr int TOLERATED_READ_REPEATS = 6;

typedef struct {
    QueryDesc *query;
    PlanState *parent;
    bool is_parent_ordered;
    PlanState *row_source;  /* the child of the nearest node that depends on the order of its input */
    bool has_volatile_call; /* anywhere in the query */
} PlanWalk;

static bool has_column(const Bitmapset *columns, AttrNumber column_number)
{
    return bms_is_member(column_number - FirstLowInvalidHeapAttributeNumber, columns);
}

/* A system column or the whole row counts as every column. */
static uint64 make_column_mask(const Bitmapset *columns)
{
    uint64 mask = 0;

    for (int member = -1; (member = bms_next_member(columns, member)) >= 0;) {
        int column_number = member + FirstLowInvalidHeapAttributeNumber;

        mask |= column_number > 0                          ? observer_get_column_bit(column_number)
                : column_number == TableOidAttributeNumber ? 0
                                                           : UINT64_MAX;
    }
    return mask;
}

static Bitmapset *find_columns(List *expressions, const Predicate *predicate, Index range_index)
{
    Bitmapset *columns = nullptr;

    pull_varattnos((Node *)list_concat_copy(expressions, predicate->index_columns), range_index, &columns);
    return columns;
}

/* Returns the strongest row lock that the query takes on the scan's rows, or -1 for none. */
static int get_scan_lock_strength(const PlannedStmt *plan, Index range_index)
{
    ListCell *cell;

    if (list_member_int(plan->resultRelations, (int)range_index))
        return LCS_FORUPDATE;
    foreach (cell, plan->rowMarks) {
        const PlanRowMark *mark = lfirst(cell);

        if (mark->rti == range_index && mark->strength != LCS_NONE)
            return mark->strength;
    }
    return -1;
}

/* A row lock adds the row's address to the scan's output, where only the executor uses it. */
static List *get_visible_targets(const Plan *plan, bool is_locking)
{
    List *targets = NIL;
    ListCell *cell;

    foreach (cell, plan->targetlist) {
        const Var *variable = (const Var *)lfirst_node(TargetEntry, cell)->expr;

        if (!is_locking || !IsA(variable, Var) || variable->varattno != SelfItemPointerAttributeNumber)
            targets = lappend(targets, (void *)variable);
    }
    return targets;
}

static void log_system_column_use(const Bitmapset *columns)
{
    if (has_column(columns, MinTransactionIdAttributeNumber))
        observer_log((Record){.kind = RECORD_TRANSACTION_ID, .mode = TRANSACTION_ID_USED}, nullptr, 0);
}

/* A scan may return more columns than the query names. */
static uint64 get_named_columns(const ScanState *scan)
{
    EState *state = scan->ps.state;
    RangeTblEntry *entry = exec_rt_fetch(((const Scan *)scan->ps.plan)->scanrelid, state);

#if PG_VERSION_NUM >= 160000
    return entry->perminfoindex
               ? make_column_mask(getRTEPermissionInfo(state->es_rteperminfos, entry)->selectedCols)
               : UINT64_MAX;
#else
    return make_column_mask(entry->selectedCols);
#endif
}

/* Triggers, RETURNING, MERGE's actions and generated columns get the columns of a target row without its
 * scan. */
static bool exposes_whole_row(const ScanState *scan, const PlannedStmt *plan)
{
    const TupleConstr *constraints = RelationGetDescr(scan->ss_currentRelation)->constr;

    return list_member_int(plan->resultRelations, (int)((const Scan *)scan->ps.plan)->scanrelid) &&
           (plan->hasReturning || plan->hasModifyingCTE ||
            (plan->commandType != CMD_UPDATE && plan->commandType != CMD_DELETE) ||
            (constraints && constraints->has_generated_stored) || has_user_trigger(scan->ss_currentRelation));
}

/* Returns the columns that an UPDATE sets in the scanned table, or nullptr. */
static const Bitmapset *get_assigned_columns(const ScanState *scan)
{
    EState *state = scan->ps.state;
    ResultRelInfo *target = state->es_result_relations
                                ? state->es_result_relations[((const Scan *)scan->ps.plan)->scanrelid - 1]
                                : nullptr;

    return target ? ExecGetUpdatedCols(target, state) : nullptr;
}

/* Only the parameters that the query uses count. */
static QueryHashes hash_query_arguments(const QueryDesc *query)
{
    const char *text = query->sourceText ? query->sourceText : "";
    uint64 hash = hash_bytes_extended((const unsigned char *)text, (int)strlen(text), 0);
    QueryHashes hashes = {hash, hash};
    ParamListInfo list = query->params;

    for (int i = 0; list && i < list->numParams; i++) {
        ParamExternData storage;
        const ParamExternData *parameter =
            list->paramFetch ? list->paramFetch(list, i + 1, true, &storage) : &list->params[i];
        int16 length = 0;
        bool is_by_value = false;

        if (!OidIsValid(parameter->ptype) || parameter->isnull || is_wait_counter_parameter(list, i))
            continue;
        get_typlenbyval(parameter->ptype, &length, &is_by_value);
        hash = datum_image_hash(parameter->value, is_by_value, length);
        hashes.exact = observer_hash(hashes.exact + i, hash);
        if (parameter->ptype == TIMESTAMPTZOID || parameter->ptype == TIMESTAMPOID)
            hash = (uint64)DatumGetInt64(parameter->value) - observer_memory->clock;
        hashes.relative_to_clock = observer_hash(hashes.relative_to_clock + i, hash);
    }
    return hashes;
}

/* `row_source` is nullptr unless the order of the scan's rows can affect the query. */
static void log_scan(ScanState *scan, const PlanWalk *walk, PlanState *row_source)
{
    Plan *plan = scan->ps.plan;
    Index range_index = ((Scan *)plan)->scanrelid;
    Predicate predicate = predicate_build(scan);
    int strength = get_scan_lock_strength(walk->query->plannedstmt, range_index);
    Bitmapset *tested_columns = find_columns(predicate.conjuncts, &predicate, range_index);
    Bitmapset *columns = bms_union(
        tested_columns, find_columns(get_visible_targets(plan, strength >= 0), &predicate, range_index));
    bool is_by_address = IsA(plan, TidScan) || IsA(plan, TidRangeScan) || IsA(plan, SampleScan);
    bool is_single_row = predicate_has_equality_on_unique_key(&predicate);
    const Sort *sort =
        walk->parent && IsA(walk->parent, SortState) ? (const Sort *)walk->parent->plan : nullptr;
    bool uses_order_itself =
        is_by_address || has_row_effects(&scan->ps) || has_column(columns, SelfItemPointerAttributeNumber);
    bool depends_on_order =
        !is_single_row && (uses_order_itself ||
                           (row_source && !is_scan_order_determined(scan, sort, predicate.constant_columns)));
    Record record = {
        .kind = RECORD_READ,
        .mode = row_source && !is_single_row && !uses_order_itself ? attach_row_counter(row_source) : 0,
        .relation = RelationGetRelid(predicate.relation),
        .number = observer_get_snapshot_stamp(walk->query->snapshot),
        .first = exposes_whole_row(scan, walk->query->plannedstmt) ? UINT64_MAX : make_column_mask(columns),
        .second = get_named_columns(scan)};
    const char *lock_condition =
        is_single_row ? predicate_build_lock_condition(&predicate, scan, walk->parent) : "";

    record.flags =
        (depends_on_order ? READ_DEPENDS_ON_ROW_ORDER : 0) | (is_single_row ? READ_IS_SINGLE_ROW : 0) |
        (!depends_on_order && strength <= LCS_FORKEYSHARE ? READ_IGNORES_OTHER_COLUMNS : 0) |
        (strength >= 0 ? READ_LOCKS_ROWS : 0) | (*lock_condition ? READ_IS_RECHECKED : 0) |
        (execution_context.depth > 0 ? READ_IS_NESTED : READ_IS_PLANNED) |
        (list_member_int(walk->query->plannedstmt->resultRelations, (int)range_index) ? READ_IS_WRITE_TARGET
                                                                                      : 0) |
        (is_by_address ? READ_IS_BY_ADDRESS : 0) | (walk->has_volatile_call ? READ_HAS_ROW_EFFECTS : 0) |
        (bms_overlap(tested_columns, get_assigned_columns(scan)) ? READ_TESTS_ASSIGNED_COLUMN : 0) |
        (has_column(tested_columns, MinTransactionIdAttributeNumber) ? READ_TESTS_ROW_VERSION : 0);
    predicate_finish_payload(
        &predicate, lock_condition, make_column_mask(tested_columns),
        make_column_mask(find_columns(select_value_tests(predicate.conjuncts), &predicate, range_index)));
    log_system_column_use(columns);
    if (predicate.label.len > 0)
        observer_log_text(RECORD_LABEL, InvalidOid, predicate.label.data);
    observer_log(record, predicate.payload.data, predicate.payload.len);
    /* xmax shows the locks of uncommitted transactions. */
    if (has_column(columns, MaxTransactionIdAttributeNumber))
        observer_log((Record){.kind = RECORD_OPAQUE}, nullptr, 0);
    /* Above READ COMMITTED, a foreign key's action compares the rows with a second snapshot. */
    if (walk->query->crosscheck_snapshot) {
        record.number = observer_get_snapshot_stamp(walk->query->crosscheck_snapshot);
        observer_log(record, predicate.payload.data, predicate.payload.len);
    }
    if (polling_is_in_loop() && predicate.constant_columns)
        polling_note_request(hash_bytes_extended(
            (const unsigned char *)predicate.payload.data,
            (int)(offsetof(ReadPayload, data) +
                  ((const ReadPayload *)predicate.payload.data)->condition_size * sizeof(uint32)),
            record.relation));
    if (polling_is_in_loop())
        polling_note_query(hash_query_arguments(walk->query));
    if (polling_is_in_loop())
        polling_note_attempt(hash_bytes_extended((const unsigned char *)predicate.payload.data,
                                                 predicate.payload.len,
                                                 observer_hash(get_routine_invocation(), record.relation)),
                             TOLERATED_READ_REPEATS);
}

bool is_table_scan(const PlanState *state)
{
    switch (nodeTag(state)) {
    case T_SeqScanState:
    case T_SampleScanState:
    case T_IndexScanState:
    case T_IndexOnlyScanState:
    case T_BitmapHeapScanState:
    case T_TidScanState:
    case T_TidRangeScanState:
        return true;
    default:
        return false;
    }
}

static bool has_volatile_call(PlanState *state, void *context)
{
    return has_row_effects(state) ||
           (IsA(state, FunctionScanState) &&
            contain_volatile_functions((Node *)((const FunctionScan *)state->plan)->functions)) ||
           planstate_tree_walker(state, (void *)has_volatile_call, context);
}

static bool walk_plan(PlanState *state, void *context)
{
    const PlanWalk *walk = context;
    bool is_ordered = walk->parent ? is_child_order_relevant(walk->parent, state, walk->is_parent_ordered)
                                   : walk->is_parent_ordered;
    bool is_row_source = !walk->parent || IsA(walk->parent, RecursiveUnionState) ||
                         (is_ordered && is_child_order_relevant(walk->parent, state, false));
    PlanState *row_source = is_row_source ? state : walk->row_source;

    if (is_table_scan(state)) {
        Relation relation = ((ScanState *)state)->ss_currentRelation;

        if (IsA(state, SampleScanState))
            control_table_sample((SampleScanState *)state);
        if (RelationGetRelid(relation) >= FirstNormalObjectId &&
            relation->rd_rel->relpersistence != RELPERSISTENCE_TEMP)
            log_scan((ScanState *)state, walk, is_ordered ? row_source : nullptr);
        else if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
            log_temporary_table_read(RelationGetRelid(relation));
        /* ANALYZE, VACUUM and CREATE INDEX update these in place. */
        else if (RelationGetRelid(relation) == RelationRelationId ||
                 RelationGetRelid(relation) == DatabaseRelationId)
            observer_log((Record){.kind = RECORD_CATALOG_READ, .mode = 1}, nullptr, 0);
    } else if (IsA(state, CteScanState)) {
        note_cte_scan((CteScanState *)state, is_ordered ? row_source : nullptr);
    } else if (IsA(state, CustomScanState)) {
        observer_log((Record){.kind = RECORD_OPAQUE}, nullptr, 0);
    }

    PlanWalk child_walk = {walk->query, state, is_ordered, row_source, walk->has_volatile_call};

    return planstate_tree_walker(state, (void *)walk_plan, &child_walk);
}

void log_query_reads(QueryDesc *query)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "pgtangle predicates", ALLOCSET_DEFAULT_SIZES);
    MemoryContext previous_context = MemoryContextSwitchTo(context);

    observer_flush_segment();
    observer_internal_depth++;
    if (is_in_nonatomic_routine())
        observer_log((Record){.kind = RECORD_PROCEDURE_QUERY,
                              .first = observer_hash(hash_query_arguments(query).exact,
                                                     hash_procedure_state(query->sourceText))},
                     nullptr, 0);
    walk_plan(query->planstate,
              &(PlanWalk){
                  query, .is_parent_ordered = execution_context.depth > 0 || has_option(OBSERVE_RESULT_ORDER),
                  .has_volatile_call = has_volatile_call(query->planstate, nullptr)});
    if (has_option(OBSERVE_REAL_CLOCK))
        analyze_column_uses(query);
    observer_internal_depth--;
    MemoryContextSwitchTo(previous_context);
    MemoryContextDelete(context);
}

void log_unconditional_read(Relation relation, Snapshot snapshot)
{
    ReadPayload payload = {};

    get_relation_info(relation);
    observer_flush_segment();
    log_used_columns(RelationGetRelid(relation), UINT64_MAX);
    observer_log((Record){.kind = RECORD_READ,
                          .relation = RelationGetRelid(relation),
                          .number = observer_get_snapshot_stamp(snapshot),
                          .first = UINT64_MAX,
                          .second = UINT64_MAX},
                 &payload, offsetof(ReadPayload, data));
    if (IsolationIsSerializable())
        observer_log((Record){.kind = RECORD_SERIALIZABLE_READ, .relation = RelationGetRelid(relation)},
                     nullptr, 0);
}

void log_key_read(Relation relation, const KeyInfo *key, const Datum *values, const bool *is_null)
{
    AttrNumber column_number = key->columns[0].column_number;
    Oid collation = key->columns[0].collation;
    FmgrInfo *hash_function =
        key->is_exact && column_number != 0 && !is_null[0] &&
                collation == TupleDescAttr(RelationGetDescr(relation), column_number - 1)->attcollation
            ? get_relation_info(relation)->hash_functions[column_number - 1]
            : nullptr;
    constexpr size_t CONDITION_SIZE = 3;
    ReadPayload *payload = palloc0(sizeof *payload + CONDITION_SIZE * sizeof(uint32));

    if (hash_function) {
        payload->condition_columns = payload->compared_columns = observer_get_column_bit(column_number);
        payload->condition_size = CONDITION_SIZE;
        payload->data[0] = column_number;
        payload->data[1] = 1;
        payload->data[2] = hash_column_value(hash_function, collation, values[0]);
    }
    observer_log((Record){.kind = RECORD_READ,
                          .relation = RelationGetRelid(relation),
                          .number = observer_get_snapshot_stamp(GetActiveSnapshot()),
                          .first = payload->condition_columns,
                          .second = payload->condition_columns},
                 payload, offsetof(ReadPayload, data) + payload->condition_size * sizeof(uint32));
    pfree(payload);
}
