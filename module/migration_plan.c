/* Plans a migration's queries as if the existing tables were large, and reads from each plan how much of them
 * it would scan. With the few rows of a setup, every plan could be a sequential scan. */
#include "migration.h"

#include "access/skey.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/planner.h"

/* The planner has a function with the same name as the module's. */
#define get_relation_info planner_get_relation_info
#include "optimizer/plancat.h"
#undef get_relation_info

constexpr double ASSUMED_ROW_COUNT = 1e7;
constexpr BlockNumber ASSUMED_TABLE_PAGES = 200'000;
constexpr BlockNumber ASSUMED_INDEX_PAGES = 30'000;

/* Up to this real size, a nested loop without an index is still fast. */
constexpr BlockNumber MAX_SMALL_TABLE_PAGES = 10;

/* A larger LIMIT, or a wider range of integer keys, is no batch. */
constexpr double MAX_BATCH_ROW_COUNT = 100'000;

typedef struct {
    QueryDesc *query;
    ScanVisitor *visit;
    const PlanState *parent;
    bool is_parent_limited; /* the parent's reader stops after a bounded number of rows */
} ExtentWalk;

static planner_hook_type next_planner;
static get_relation_info_hook_type next_relation_info;
static bool has_large_table; /* in the query that is being planned */

static void inflate_table_estimates(PlannerInfo *root, Oid oid, bool is_parent, RelOptInfo *table)
{
    if (next_relation_info)
        next_relation_info(root, oid, is_parent, table);
    if (is_parent || !is_migration())
        return;

    Relation relation = table_open(oid, NoLock);
    bool is_existing = is_existing_table(relation);
    ListCell *cell;

    table_close(relation, NoLock);
    has_large_table |= table->pages > MAX_SMALL_TABLE_PAGES;
    if (has_large_table)
        enable_hashjoin = true;
    if (!is_existing)
        return;
    enable_seqscan = enable_sort = enable_mergejoin = false;
    enable_hashjoin = has_large_table;
    table->tuples = ASSUMED_ROW_COUNT;
    table->pages = ASSUMED_TABLE_PAGES;
    foreach (cell, table->indexlist) {
        IndexOptInfo *index = lfirst(cell);

        index->tuples = ASSUMED_ROW_COUNT;
        index->pages = ASSUMED_INDEX_PAGES;
    }
}

static PlannedStmt *plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
    if (!is_migration())
        return next_planner(query, text, options, parameters);

    bool *const settings[] = {&enable_seqscan, &enable_sort, &enable_mergejoin, &enable_hashjoin,
                              &has_large_table};
    bool saved_values[lengthof(settings)];
    PlannedStmt *volatile plan = nullptr;

    for (size_t i = 0; i < lengthof(settings); i++)
        saved_values[i] = *settings[i];
    PG_TRY();
    plan = next_planner(query, text, options, parameters);
    PG_FINALLY();
    for (size_t i = 0; i < lengthof(settings); i++)
        *settings[i] = saved_values[i];
    PG_END_TRY();
    return plan;
}

/* Returns false unless `key` compares with an integer. */
static bool read_integer_bound(const ScanKeyData *key, double *bound)
{
    if (key->sk_flags & (SK_ISNULL | SK_ROW_HEADER | SK_SEARCHARRAY) ||
        (key->sk_subtype != INT2OID && key->sk_subtype != INT4OID && key->sk_subtype != INT8OID))
        return false;
    *bound = key->sk_subtype == INT8OID ? (double)DatumGetInt64(key->sk_argument)
                                        : DatumGetInt32(key->sk_argument);
    return true;
}

/* Integer keys are assumed to be dense, and to start near 0. */
static ScanExtent get_range_extent(const ScanKeyData *lower_key, const ScanKeyData *upper_key)
{
    double lower_bound = 0;
    double upper_bound = 0;

    if (!upper_key)
        return EXTENT_WHOLE;
    if (!read_integer_bound(upper_key, &upper_bound) ||
        (lower_key && !read_integer_bound(lower_key, &lower_bound)))
        return lower_key ? EXTENT_BATCH : EXTENT_WHOLE;
    return upper_bound - lower_bound <= MAX_BATCH_ROW_COUNT ? EXTENT_BATCH : EXTENT_WHOLE;
}

/* Only conditions on its first column bound the scan of a B-tree. */
static ScanExtent get_index_extent(Relation index, const ScanKeyData *keys, int key_count)
{
    const ScanKeyData *lower_key = nullptr;
    const ScanKeyData *upper_key = nullptr;

    if (index->rd_rel->relam != BTREE_AM_OID)
        return key_count > 0 ? EXTENT_LOOKUP : EXTENT_WHOLE;
    for (const ScanKeyData *key = keys; key < keys + key_count; key++) {
        if (key->sk_attno != 1 || key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
            continue;
        if (key->sk_strategy == BTEqualStrategyNumber)
            return key->sk_flags & SK_SEARCHARRAY ? EXTENT_BATCH : EXTENT_LOOKUP;
        *(key->sk_strategy < BTEqualStrategyNumber ? &upper_key : &lower_key) = key;
    }
    return get_range_extent(lower_key, upper_key);
}

static ScanExtent get_bitmap_extent(const PlanState *state)
{
    if (IsA(state, BitmapIndexScanState)) {
        const BitmapIndexScanState *scan = (const BitmapIndexScanState *)state;

        return get_index_extent(scan->biss_RelationDesc, scan->biss_ScanKeys, scan->biss_NumScanKeys);
    }

    bool is_union = IsA(state, BitmapOrState);
    PlanState **inputs =
        is_union ? ((const BitmapOrState *)state)->bitmapplans : ((const BitmapAndState *)state)->bitmapplans;
    int input_count =
        is_union ? ((const BitmapOrState *)state)->nplans : ((const BitmapAndState *)state)->nplans;
    ScanExtent extent = get_bitmap_extent(inputs[0]);

    for (int i = 1; i < input_count; i++) {
        ScanExtent other = get_bitmap_extent(inputs[i]);

        extent = is_union ? Max(extent, other) : Min(extent, other);
    }
    return extent;
}

static ScanExtent get_access_extent(const PlanState *state)
{
    switch (nodeTag(state)) {
    case T_IndexScanState:
        const IndexScanState *scan = (const IndexScanState *)state;

        return get_index_extent(scan->iss_RelationDesc, scan->iss_ScanKeys, scan->iss_NumScanKeys);
    case T_IndexOnlyScanState:
        const IndexOnlyScanState *only = (const IndexOnlyScanState *)state;

        return get_index_extent(only->ioss_RelationDesc, only->ioss_ScanKeys, only->ioss_NumScanKeys);
    case T_BitmapHeapScanState:
        return get_bitmap_extent(outerPlanState(state));
    case T_TidScanState:
        return EXTENT_LOOKUP;
    case T_TidRangeScanState:
        return list_length(((const TidRangeScan *)state->plan)->tidrangequals) > 1 ? EXTENT_BATCH
                                                                                   : EXTENT_WHOLE;
    default:
        return EXTENT_WHOLE;
    }
}

static bool is_exists_subquery(const List *subplans, const PlanState *state)
{
    ListCell *cell;

    foreach (cell, subplans) {
        const SubPlanState *subplan = lfirst(cell);

        if (subplan->planstate == state && subplan->subplan->subLinkType == EXISTS_SUBLINK)
            return true;
    }
    return false;
}

/* Returns true if `parent` reads only a bounded number of rows from `child`. */
static bool is_child_limited(const PlanState *parent, const PlanState *child, bool is_parent_limited)
{
    if (is_exists_subquery(parent->initPlan, child) || is_exists_subquery(parent->subPlan, child))
        return true;

    bool is_outer = child == outerPlanState(parent);

    switch (nodeTag(parent)) {
    case T_LimitState:
        const LimitState *limit = (const LimitState *)parent;

        return is_outer && (is_parent_limited || (!limit->noCount && limit->count <= MAX_BATCH_ROW_COUNT));
    case T_AppendState:
    case T_MergeAppendState:
    case T_SubqueryScanState:
        return is_parent_limited;
    case T_ResultState:
    case T_ProjectSetState:
    case T_LockRowsState:
    case T_NestLoopState:
    case T_HashJoinState:
    case T_MaterialState:
    case T_UniqueState:
    case T_IncrementalSortState:
    case T_WindowAggState:
        return is_outer && is_parent_limited;
    default:
        return false;
    }
}

static bool walk_scans(PlanState *state, void *context)
{
    const ExtentWalk *walk = context;
    bool is_limited = walk->parent && is_child_limited(walk->parent, state, walk->is_parent_limited);

    if (is_table_scan(state) && is_existing_table(((ScanState *)state)->ss_currentRelation)) {
        ScanExtent extent = get_access_extent(state);

        if (extent == EXTENT_WHOLE && is_limited)
            extent = state->plan->qual ? EXTENT_SEARCH : EXTENT_BATCH;
        walk->visit(walk->query, ((ScanState *)state)->ss_currentRelation, extent);
    }

    ExtentWalk child_walk = {walk->query, walk->visit, state, is_limited};

    return planstate_tree_walker(state, (void *)walk_scans, &child_walk);
}

void visit_existing_table_scans(QueryDesc *query, ScanVisitor *visit)
{
    walk_scans(query->planstate, &(ExtentWalk){.query = query, .visit = visit});
}

void migration_planning_init(void)
{
    next_planner = planner_hook;
    next_relation_info = get_relation_info_hook;
    planner_hook = plan_query;
    get_relation_info_hook = inflate_table_estimates;
}
