/* Logs each scan, rewrite and index build of a whole existing table, and classifies a migration's DDL. */
#include "migration.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "storage/proc.h"
#include "tcop/utility.h"
#include "utils/catcache.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "encoding.h"
#include "image_versions.h"

/* Without a lock_timeout, a statement_timeout up to this length still keeps a lock queue short. */
constexpr int MAX_SHORT_STATEMENT_TIMEOUT_MS = 10'000;

/* The innermost utility statement, unless that only runs other statements. */
typedef struct {
    const Node *statement; /* or nullptr */
    const char *text;
    int text_length;
    bool is_confined;         /* see is_in_confined_ddl() */
    bool is_in_access_method; /* the table's own routine makes the scans that follow */
} UtilityState;

/* A table that a read-only query of the current transaction has scanned in full. */
typedef struct {
    Oid relation;
    int later_write_count;
} ScannedTable;

static UtilityState utility;
static List *scanned_tables; /* in TopTransactionContext */
static bool is_first_fetch;
static int deadlock_timeout_ms;

static TableAmRoutine next_methods;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ProcessUtility_hook_type next_process_utility;

/* These tables have one row for each migration. */
static bool is_history_table(Relation relation)
{
    static const char *const names[] = {
        "_prisma_migrations",   "__drizzle_migrations",  "__EFMigrationsHistory", "_sqlx_migrations",
        "alembic_version",      "ar_internal_metadata",  "databasechangelog",     "databasechangeloglock",
        "django_migrations",    "flyway_schema_history", "goose_db_version",      "knex_migrations",
        "knex_migrations_lock", "kysely_migration",      "pgmigrations",          "schema_migrations",
        "SequelizeMeta"};

    const char *name = RelationGetRelationName(relation);

    for (size_t i = 0; i < lengthof(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    if (strcmp(name, "migrations") != 0 || RelationGetNumberOfAttributes(relation) != 3)
        return false;

    /* An application may use that name too. These are the last columns of TypeORM, Laravel and db-migrate. */
    const char *column = NameStr(TupleDescAttr(RelationGetDescr(relation), 2)->attname);

    return strcmp(column, "name") == 0 || strcmp(column, "batch") == 0 || strcmp(column, "run_on") == 0;
}

bool is_existing_table(Relation relation)
{
    Oid first_new_oid = observer_memory->first_new_oid;

    return is_observing_relation(relation) && relation->rd_tableam &&
           (!OidIsValid(first_new_oid) || RelationGetRelid(relation) < first_new_oid) &&
           !is_history_table(relation);
}

bool is_in_confined_ddl(void)
{
    return utility.is_confined;
}

bool is_in_uncontended_ddl(void)
{
    return execution_context.is_opaque && utility.is_confined && !has_option(OBSERVE_CONCURRENT_DDL);
}

RequestFlag get_migration_timeout_flags(void)
{
    if (LockTimeout == 0 && (StatementTimeout == 0 || StatementTimeout > MAX_SHORT_STATEMENT_TIMEOUT_MS))
        return REQUEST_HAS_NO_TIMEOUT;
    return is_migration() && LockTimeout > 0 && LockTimeout < deadlock_timeout_ms
               ? REQUEST_TIMES_OUT_BEFORE_DEADLOCK
               : REQUEST_NO_FLAGS;
}

static void log_table_work(Relation relation, TableWork work, const char *query_text)
{
    observer_internal_depth++;
    get_relation_info(relation);

    const char *text =
        convert_to_utf8(utility.statement ? pnstrdup(utility.text, utility.text_length) : query_text);

    observer_internal_depth--;
    observer_flush_segment();
    observer_log((Record){.kind = RECORD_TABLE_WORK, .mode = work, .relation = RelationGetRelid(relation)},
                 text, strlen(text));
}

/* These statements build the indexes of a table that they have emptied. */
static bool is_emptying_statement(const Node *statement)
{
    return IsA(statement, TruncateStmt) ||
           (IsA(statement, RefreshMatViewStmt) && ((const RefreshMatViewStmt *)statement)->skipData);
}

static bool is_observing_utility(Relation relation)
{
    return execution_context.is_in_utility && utility.statement && !utility.is_in_access_method &&
           !is_emptying_statement(utility.statement) && is_existing_table(relation);
}

/* ALTER TABLE copies the rows into a table with this name. */
static bool is_being_rewritten(Relation relation)
{
    observer_internal_depth++;

    Oid copy =
        get_relname_relid(psprintf("pg_temp_%u", RelationGetRelid(relation)), RelationGetNamespace(relation));

    observer_internal_depth--;
    return OidIsValid(copy);
}

/* ANALYZE reads a sample of a fixed size. */
static TableScanDesc intercept_scan_begin(Relation relation, Snapshot snapshot, int key_count, ScanKey keys,
                                          ParallelTableScanDesc parallel, uint32 flags)
{
    if (!(flags & SO_TYPE_ANALYZE) && is_observing_utility(relation))
        log_table_work(relation, is_being_rewritten(relation) ? WORK_REWRITE : WORK_SCAN, nullptr);
    return next_methods.scan_begin(relation, snapshot, key_count, keys, parallel, flags);
}

/* After an error, intercept_utility resets the state. */
static void begin_access_method(Relation relation, TableWork work)
{
    if (is_observing_utility(relation))
        log_table_work(relation, work, nullptr);
    utility.is_in_access_method = utility.statement != nullptr;
}

static double intercept_index_build(Relation table, Relation index, IndexInfo *info, bool allows_sync,
                                    bool is_any_visible, bool reports_progress, BlockNumber first_block,
                                    BlockNumber block_count, IndexBuildCallback callback, void *state,
                                    TableScanDesc scan)
{
    begin_access_method(table, WORK_INDEX);

    double row_count =
        next_methods.index_build_range_scan(table, index, info, allows_sync, is_any_visible, reports_progress,
                                            first_block, block_count, callback, state, scan);

    utility.is_in_access_method = false;
    return row_count;
}

static void intercept_cluster(Relation old_table, Relation new_table, Relation index, bool uses_sort,
                              TransactionId oldest_xmin, TransactionId *xid_cutoff, MultiXactId *multi_cutoff,
                              double *row_count, double *vacuumed_count, double *recently_dead_count)
{
    begin_access_method(old_table, WORK_REWRITE);
    next_methods.relation_copy_for_cluster(old_table, new_table, index, uses_sort, oldest_xmin, xid_cutoff,
                                           multi_cutoff, row_count, vacuumed_count, recently_dead_count);
    utility.is_in_access_method = false;
}

static bool is_read_only(const QueryDesc *query)
{
    return query->operation == CMD_SELECT && !query->plannedstmt->hasModifyingCTE;
}

static ScannedTable *find_scanned_table(Relation relation)
{
    ListCell *cell;

    foreach (cell, scanned_tables) {
        if (((ScannedTable *)lfirst(cell))->relation == RelationGetRelid(relation))
            return lfirst(cell);
    }
    return nullptr;
}

static void record_scanned_table(Relation relation)
{
    if (find_scanned_table(relation))
        return;

    MemoryContext previous_context = MemoryContextSwitchTo(TopTransactionContext);
    ScannedTable *table = palloc(sizeof *table);

    *table = (ScannedTable){.relation = RelationGetRelid(relation)};
    scanned_tables = lappend(scanned_tables, table);
    MemoryContextSwitchTo(previous_context);
}

/* A program that has fetched all rows of a table, and then writes it repeatedly, loops over those rows. */
static bool is_write_in_client_loop(const QueryDesc *query, Relation relation)
{
    ScannedTable *table = find_scanned_table(relation);

    return table && !is_read_only(query) && ++table->later_write_count > 1;
}

/* EXTENT_SEARCH counts as a whole scan only in a query that locks no rows, since every batch of a backfill
 * searches for its rows. */
static void observe_scan(QueryDesc *query, Relation relation, ScanExtent extent)
{
    bool locks_rows = !is_read_only(query) || query->plannedstmt->rowMarks;

    if (extent == EXTENT_WHOLE && !locks_rows && !utility.statement && query->estate->es_processed > 1)
        record_scanned_table(relation);
    if (extent == EXTENT_WHOLE || (extent == EXTENT_SEARCH && !locks_rows && is_first_fetch))
        log_table_work(relation, is_read_only(query) ? WORK_SCAN : WORK_WRITE, query->sourceText);
    else if (is_write_in_client_loop(query, relation) ||
             (extent != EXTENT_LOOKUP && is_in_loop_without_commit()))
        log_table_work(relation, WORK_LOOP, query->sourceText);
    else if (extent != EXTENT_LOOKUP && !is_read_only(query))
        log_table_work(relation, WORK_BATCH, query->sourceText);
}

static void observe_catalog_reads(const QueryDesc *query)
{
    ListCell *cell;

    foreach (cell, query->plannedstmt->relationOids) {
        if (lfirst_oid(cell) < FirstNormalObjectId) {
            observer_log((Record){.kind = RECORD_CATALOG_READ}, nullptr, 0);
            return;
        }
    }
}

/* A query's work is logged at its end, when it holds the locks of all its rows. */
static void intercept_executor_run(QueryDesc *query, ScanDirection direction,
                                   uint64 count EXECUTE_ONCE_PARAMETER)
{
    bool is_first_run = !query->already_executed;

    if (is_observing() && has_option(OBSERVE_MIGRATION) && !is_migration())
        observe_catalog_reads(query);
    next_executor_run(query, direction, count EXECUTE_ONCE_ARGUMENT);
    is_first_fetch = is_first_run;
    if (is_migration() && is_read_only(query))
        visit_existing_table_scans(query, observe_scan);
}

static void intercept_executor_finish(QueryDesc *query)
{
    next_executor_finish(query);
    if (is_migration() && !is_read_only(query))
        visit_existing_table_scans(query, observe_scan);
}

/* A new partition or child changes the rows of its parent, whose readers hold no conflicting lock. */
static bool changes_inheritance(const AlterTableStmt *statement)
{
    ListCell *cell;

    foreach (cell, statement->cmds) {
        const AlterTableCmd *command = lfirst(cell);
        AlterTableType type = command->subtype;

        /* It is ordered with those readers as the other CONCURRENTLY commands are. */
        if (type == AT_DetachPartition && ((const PartitionCmd *)command->def)->concurrent)
            return false;
        if (type == AT_AttachPartition || type == AT_DetachPartition || type == AT_DetachPartitionFinalize ||
            type == AT_AddInherit || type == AT_DropInherit)
            return true;
    }
    return false;
}

/* Returns true if no routine had this name when the run began. */
static bool is_new_routine_name(const List *name)
{
    observer_internal_depth++;

    CatCList *routines = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(strVal(llast(name))));
    bool is_new = true;

    for (int i = 0; i < routines->n_members; i++)
        is_new &=
            ((Form_pg_proc)GETSTRUCT(&routines->members[i]->tuple))->oid >= observer_memory->first_new_oid;
    ReleaseSysCacheList(routines);
    observer_internal_depth--;
    return is_new;
}

static bool drops_new_routine(const DropStmt *statement)
{
    return (statement->removeType == OBJECT_FUNCTION || statement->removeType == OBJECT_PROCEDURE) &&
           list_length(statement->objects) == 1 &&
           is_new_routine_name(linitial_node(ObjectWithArgs, statement->objects)->objname);
}

static bool is_part_of_relation(ObjectType type)
{
    return type == OBJECT_TABLE || type == OBJECT_COLUMN || type == OBJECT_INDEX || type == OBJECT_VIEW ||
           type == OBJECT_MATVIEW || type == OBJECT_TABCONSTRAINT || type == OBJECT_TRIGGER ||
           type == OBJECT_POLICY || type == OBJECT_SEQUENCE;
}

static bool is_confined_statement(const Node *statement)
{
    switch (nodeTag(statement)) {
    case T_AlterTableStmt:
        return !changes_inheritance((const AlterTableStmt *)statement);
    case T_CreateStmt:
        return !((const CreateStmt *)statement)->inhRelations || ((const CreateStmt *)statement)->partbound;
    case T_CreateFunctionStmt:
        return is_new_routine_name(((const CreateFunctionStmt *)statement)->funcname);
    case T_GrantStmt:
        return ((const GrantStmt *)statement)->is_grant;
    case T_DropStmt:
        return is_part_of_relation(((const DropStmt *)statement)->removeType) ||
               drops_new_routine((const DropStmt *)statement);
    case T_RenameStmt:
        return is_part_of_relation(((const RenameStmt *)statement)->renameType);
    case T_AlterEnumStmt:
        return !((const AlterEnumStmt *)statement)->oldVal;
    case T_AlterPolicyStmt:
    case T_AlterSeqStmt:
    case T_ClusterStmt:
    case T_CommentStmt:
    case T_CompositeTypeStmt:
    case T_CreateDomainStmt:
    case T_CreateEnumStmt:
    case T_CreatePolicyStmt:
    case T_CreateSchemaStmt:
    case T_CreateSeqStmt:
    case T_CreateStatsStmt:
    case T_CreateTableAsStmt:
    case T_CreateTrigStmt:
    case T_IndexStmt:
    case T_RefreshMatViewStmt:
    case T_ReindexStmt:
    case T_TruncateStmt:
    case T_VacuumStmt:
    case T_ViewStmt:
        return true;
    default:
        return false;
    }
}

static UtilityState describe_utility(const PlannedStmt *plan, const char *text)
{
    const Node *statement = plan->utilityStmt;

    if (IsA(statement, DoStmt) || IsA(statement, CallStmt) || IsA(statement, ExecuteStmt) ||
        IsA(statement, ExplainStmt) || IsA(statement, FetchStmt))
        return (UtilityState){};
    text += Max(plan->stmt_location, 0);
    return (UtilityState){statement, text, plan->stmt_len > 0 ? plan->stmt_len : (int)strlen(text),
                          .is_confined = is_migration() && is_confined_statement(statement)};
}

static void intercept_utility(PlannedStmt *plan, const char *text, bool is_tree_read_only,
                              ProcessUtilityContext context, ParamListInfo parameters,
                              QueryEnvironment *environment, DestReceiver *receiver,
                              QueryCompletion *completion)
{
    UtilityState saved_state = utility;

    if (is_observing() && context != PROCESS_UTILITY_SUBCOMMAND) {
        if (!OidIsValid(observer_memory->first_new_oid))
            observer_memory->first_new_oid = TransamVariables->nextOid;
        utility = describe_utility(plan, text);
    }
    /* The observer overwrites the variable, but not the value that RESET would restore. */
    if (is_migration() && deadlock_timeout_ms == 0)
        deadlock_timeout_ms = (int)strtol(GetConfigOptionResetString("deadlock_timeout"), nullptr, 10);
    PG_TRY();
    next_process_utility(plan, text, is_tree_read_only, context, parameters, environment, receiver,
                         completion);
    PG_FINALLY();
    utility = saved_state;
    PG_END_TRY();
}

static void clear_scanned_tables([[maybe_unused]] XactEvent event, [[maybe_unused]] void *argument)
{
    scanned_tables = NIL;
}

void migration_observation_init(void)
{
    TableAmRoutine *methods = (TableAmRoutine *)GetHeapamTableAmRoutine();

    next_methods = *methods;
    methods->scan_begin = intercept_scan_begin;
    methods->index_build_range_scan = intercept_index_build;
    methods->relation_copy_for_cluster = intercept_cluster;
    next_executor_run = ExecutorRun_hook;
    next_executor_finish = ExecutorFinish_hook;
    next_process_utility = ProcessUtility_hook;
    ExecutorRun_hook = intercept_executor_run;
    ExecutorFinish_hook = intercept_executor_finish;
    ProcessUtility_hook = intercept_utility;
    RegisterXactCallback(clear_scanned_tables, nullptr);
    migration_planning_init();
}
