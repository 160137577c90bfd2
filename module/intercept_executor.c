/* Observes queries, utility statements and transactions, through the server's documented hooks. */
#include "migration.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"

#include "sequence_uses.h"

ExecutionContext execution_context;
bool is_committing;

static bool is_listener;
/* Of the message that ended the last transaction; 0 inside a procedure. */
static TimestampTz last_ended_message_time;

static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ProcessUtility_hook_type next_process_utility;
static int planner_depth;

/* The choice between custom and generic plans depends on counters that DISCARD PLANS keeps. The list of saved
 * plans is private, but it is circular, and a plan that has just been saved is followed by its head. */
void reset_plan_cache_once(void)
{
    static uint32 run_number;

    if (run_number == observer_memory->run_number)
        return;
    run_number = observer_memory->run_number;

    CachedPlanSource *marker = CreateCachedPlan(nullptr, "", CMDTAG_UNKNOWN);

    CompleteCachedPlan(marker, NIL, nullptr, nullptr, 0, nullptr, nullptr, 0, true);
    SaveCachedPlan(marker);
    for (dlist_node *node = marker->node.prev; node != marker->node.next; node = node->prev) {
        CachedPlanSource *source = dlist_container(CachedPlanSource, node, node);

        source->generic_cost = -1;
        source->total_custom_cost = 0;
        source->num_custom_plans = 0;
    }
    DropCachedPlan(marker);
}

static pg_noinline PlannedStmt *run_planner(Query *query, const char *text, int options,
                                            ParamListInfo parameters)
{
    PlannedStmt *volatile plan = nullptr;
    uint64 previous_caller = execution_context.planner_caller;

    planner_depth++;
    execution_context.planner_caller = 1 + get_routine_invocation();
    PG_TRY();
    plan = next_planner(query, text, options, parameters);
    PG_FINALLY();
    planner_depth--;
    execution_context.planner_caller = previous_caller;
    PG_END_TRY();
    return plan;
}

bool is_called_by_planner(void)
{
    return execution_context.planner_caller &&
           execution_context.planner_caller == 1 + get_routine_invocation();
}

static PlannedStmt *intercept_planner(Query *query, const char *text, int options, ParamListInfo parameters)
{
    /* A plan may be cached while the backend is not observed, and used later. */
    if (observer_slot && observer_memory->run_number > 0)
        query = expose_identity_defaults(query);
    if (is_observing())
        note_query_clock_use(query);

    PlannedStmt *plan = run_planner(query, text, options, parameters);

    if (is_observing())
        note_planned_clock_use(plan);
    return plan;
}

static bool has_cte_scan(PlanState *state, void *context)
{
    return IsA(state, CteScanState) || planstate_tree_walker(state, (void *)has_cte_scan, context);
}

/* Returns true if the query's result cannot show the client whether its write has matched a row. */
static bool is_row_count_hidden(const QueryDesc *query)
{
    bool is_in_routine =
        execution_context.depth > 0 && (!execution_context.is_in_utility || get_routine_invocation());

    if (query->operation == CMD_SELECT)
        return !has_cte_scan(query->planstate, nullptr);
    return is_in_routine && !query->plannedstmt->hasReturning;
}

/* Leaves out digits and quoted text, since dynamic SQL may contain its values. The queries of one SQL
 * function share their text. */
static uint64 hash_query_text(const QueryDesc *query)
{
    uint64 hash = observer_hash(0, query->plannedstmt->stmt_location);
    bool is_quoted = false;

    for (const char *c = query->sourceText; *c; c++) {
        is_quoted ^= *c == '\'';
        hash = is_quoted || isdigit((unsigned char)*c) ? hash : observer_hash(hash, (unsigned char)*c);
    }
    return hash;
}

static void log_write_targets(const QueryDesc *query)
{
    ListCell *cell;

    if (!query->plannedstmt->resultRelations)
        return;

    uint64 text_hash = execution_context.depth > 0 && query->sourceText ? hash_query_text(query) : 0;

    note_routine_write();
    if (is_row_count_hidden(query))
        observer_log((Record){.kind = RECORD_ROW_COUNT_USE, .mode = ROW_COUNT_DISCARDED}, nullptr, 0);
    foreach (cell, query->plannedstmt->resultRelations) {
        Oid relation = rt_fetch(lfirst_int(cell), query->plannedstmt->rtable)->relid;

        if (get_rel_persistence(relation) != RELPERSISTENCE_TEMP)
            observer_log((Record){.kind = RECORD_WRITE_QUERY, .relation = relation, .second = text_hash},
                         nullptr, 0);
        else
            note_temporary_table_write(relation, query->operation == CMD_DELETE);
    }
}

/* Runs `call` with the context of a query, and restores the caller's context afterwards, also after an error.
 */
#define IN_CONTEXT(context, call)                                                                            \
    do {                                                                                                     \
        ExecutionContext saved_context = execution_context;                                                  \
        execution_context = (context);                                                                       \
        execution_context.depth = saved_context.depth + 1;                                                   \
        PG_TRY();                                                                                            \
        call;                                                                                                \
        PG_CATCH();                                                                                          \
        if (execution_context.uses_conditional_locks)                                                        \
            reach_point_after_failed_try_lock();                                                             \
        execution_context = saved_context;                                                                   \
        PG_RE_THROW();                                                                                       \
        PG_END_TRY();                                                                                        \
        execution_context = saved_context;                                                                   \
    } while (0)

static ExecutionContext get_query_context(void)
{
    return (ExecutionContext){.is_temporary_ddl = execution_context.is_temporary_ddl,
                              .foreign_key = execution_context.foreign_key};
}

static void intercept_executor_start(QueryDesc *query, int flags)
{
    volatile bool is_observed = is_observing() && !(flags & EXEC_FLAG_EXPLAIN_ONLY);

    if (is_observed) {
        restore_routine_plugin();
        reset_plan_cache_once();
        invalidate_clock_plan(query->plannedstmt);
        apply_logical_clock();
        /* The planner is evaluating a function, and a cached plan may keep the result as a constant. */
        if (planner_depth > 0)
            note_session_state();
    }
    IN_CONTEXT(get_query_context(), next_executor_start(query, flags));
    if (is_observed) {
        observer_reach_point(POINT_QUERY);
        log_origin();
        log_write_targets(query);
        log_query_reads(query);
    }
}

/* Some reads have an effect, or a result, that depends on when they happen and not on a snapshot. */
static void log_immediate_reads(const EState *state)
{
    for (Index i = 0; i < state->es_range_table_size; i++) {
        Relation relation = state->es_relations[i];

        if (!relation || !is_observing_relation(relation))
            continue;

        Record record = {.relation = RelationGetRelid(relation)};

        if (relation->rd_rel->relkind == RELKIND_SEQUENCE)
            record.kind = RECORD_SEQUENCE_STATE;
        else if (relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE ||
                 (relation->rd_tableam && relation->rd_rel->relam != HEAP_TABLE_AM_OID))
            record.kind = RECORD_OPAQUE;
        else if (IsolationIsSerializable())
            record.kind = RECORD_SERIALIZABLE_READ;
        else
            continue;
        observer_log(record, nullptr, 0);
    }
}

static void intercept_executor_run(QueryDesc *query, ScanDirection direction,
                                   uint64 count EXECUTE_ONCE_PARAMETER)
{
    if (is_observing()) {
        apply_logical_clock();
        log_immediate_reads(query->estate);
    }
    IN_CONTEXT(get_query_context(), next_executor_run(query, direction, count EXECUTE_ONCE_ARGUMENT));
    if (count == 0 && !query->plannedstmt->hasModifyingCTE)
        log_unused_row_orders(query);
}

static void intercept_executor_finish(QueryDesc *query)
{
    IN_CONTEXT(get_query_context(), next_executor_finish(query));
    if (query->plannedstmt->hasModifyingCTE)
        log_unused_row_orders(query);
}

static bool is_temporary_relation(const RangeVar *name)
{
    Oid relation = name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

    return OidIsValid(relation) && get_rel_persistence(relation) == RELPERSISTENCE_TEMP;
}

/* `names` has the relations of a TRUNCATE, a VACUUM or a DROP TABLE. */
static bool are_temporary_relations(const List *names)
{
    ListCell *cell;

    foreach (cell, names) {
        Node *name = lfirst(cell);

        if (!is_temporary_relation(IsA(name, VacuumRelation) ? ((VacuumRelation *)name)->relation
                                   : IsA(name, List)         ? makeRangeVarFromNameList((List *)name)
                                                             : (RangeVar *)name))
            return false;
    }
    return names != NIL;
}

static bool is_temporary_ddl(const Node *statement)
{
    switch (nodeTag(statement)) {
    case T_CreateStmt:
        return ((const CreateStmt *)statement)->relation->relpersistence == RELPERSISTENCE_TEMP &&
               !((const CreateStmt *)statement)->inhRelations;
    case T_CreateTableAsStmt:
        return ((const CreateTableAsStmt *)statement)->into->rel->relpersistence == RELPERSISTENCE_TEMP;
    case T_IndexStmt:
        return is_temporary_relation(((const IndexStmt *)statement)->relation);
    case T_TruncateStmt:
        return are_temporary_relations(((const TruncateStmt *)statement)->relations);
    case T_VacuumStmt:
        return are_temporary_relations(((const VacuumStmt *)statement)->rels);
    case T_DropStmt:
        return ((const DropStmt *)statement)->removeType == OBJECT_TABLE &&
               are_temporary_relations(((const DropStmt *)statement)->objects);
    case T_DiscardStmt:
        return true;
    default:
        return false;
    }
}

/* The concurrent forms of DDL wait for other transactions' locks and snapshots without requesting a
 * conflicting lock, right after each of their commits. A prepared transaction's locks and writes belong to no
 * connection. */
static bool is_opaque_statement(const Node *statement)
{
    switch (nodeTag(statement)) {
    case T_IndexStmt:
        return ((const IndexStmt *)statement)->concurrent;
    case T_DropStmt:
        return ((const DropStmt *)statement)->concurrent;
    case T_ReindexStmt:
        return true;
    case T_AlterTableStmt:
        const AlterTableCmd *command = linitial(((const AlterTableStmt *)statement)->cmds);

        return command->subtype == AT_DetachPartitionFinalize ||
               (command->subtype == AT_DetachPartition && ((const PartitionCmd *)command->def)->concurrent);
    case T_TransactionStmt:
        return ((const TransactionStmt *)statement)->kind == TRANS_STMT_COMMIT_PREPARED ||
               ((const TransactionStmt *)statement)->kind == TRANS_STMT_ROLLBACK_PREPARED;
    default:
        return false;
    }
}

static ExecutionContext get_utility_context(const Node *statement, ProcessUtilityContext context)
{
    if (context == PROCESS_UTILITY_SUBCOMMAND || !is_observing())
        return execution_context;
    return (ExecutionContext){.is_in_utility = true,
                              .is_temporary_ddl = IsTransactionState() && is_temporary_ddl(statement),
                              .is_opaque = is_opaque_statement(statement),
                              .uses_conditional_locks =
                                  IsA(statement, VacuumStmt) ||
                                  (IsA(statement, LockStmt) && ((const LockStmt *)statement)->nowait)};
}

static void observe_utility(const Node *statement)
{
    restore_routine_plugin();
    note_utility_session_state(statement);
    is_listener |= IsA(statement, ListenStmt);
    if (IsA(statement, ListenStmt))
        observer_log((Record){.kind = RECORD_LISTEN}, nullptr, 0);
    if (IsA(statement, NotifyStmt))
        log_notification(((const NotifyStmt *)statement)->conditionname,
                         ((const NotifyStmt *)statement)->payload);
    if (IsA(statement, CopyStmt) && ((const CopyStmt *)statement)->is_from &&
        !is_temporary_relation(((const CopyStmt *)statement)->relation))
        observer_log((Record){.kind = RECORD_WRITE_QUERY}, nullptr, 0);
    if (IsTransactionState()) {
        apply_logical_clock();
        log_origin();
    }
}

static void intercept_utility(PlannedStmt *plan, const char *text, bool is_tree_read_only,
                              ProcessUtilityContext context, ParamListInfo parameters,
                              QueryEnvironment *environment, DestReceiver *receiver,
                              QueryCompletion *completion)
{
    const Node *statement = plan->utilityStmt;
    ExecutionContext utility_context = get_utility_context(statement, context);

    if (observer_slot && IsA(statement, VariableSetStmt) && ((const VariableSetStmt *)statement)->name &&
        strchr(((const VariableSetStmt *)statement)->name, '.'))
        observer_slot->has_custom_setting = true;
    if (is_observing())
        observe_utility(statement);
    IN_CONTEXT(utility_context, next_process_utility(plan, text, is_tree_read_only, context, parameters,
                                                     environment, receiver, completion));
    if (IsA(statement, AlterSeqStmt) && is_observing())
        note_sequence_altered((const AlterSeqStmt *)statement);
    if (IsA(statement, TruncateStmt) && is_observing())
        note_sequences_restarted((const TruncateStmt *)statement);
    if (utility_context.is_opaque && IsA(statement, TransactionStmt) && is_observing())
        observer_log((Record){.kind = RECORD_OPAQUE}, nullptr, 0);
}

/* An error may have left the module's own work, or an intercepted call, without returning. */
static void recover_from_error(void)
{
    observer_internal_depth = 0;
    lock_context = (LockContext){};
}

static void end_transaction(TransactionEvent event)
{
    /* The commit of a LISTEN takes a snapshot if the queue has entries, which may be from an earlier run. */
    if (is_listener && is_committing)
        observer_discard_snapshots();
    if (is_observing()) {
        observer_flush_segment();
        if (execution_context.is_opaque && !is_in_uncontended_ddl())
            observer_log((Record){.kind = RECORD_OPAQUE}, nullptr, 0);
        observer_log((Record){.kind = RECORD_TRANSACTION, .mode = event}, nullptr, 0);
    }
    last_ended_message_time = SPI_inside_nonatomic_context() ? 0 : GetCurrentStatementStartTimestamp();
    logical_clock_end_transaction();
    observer_slot->holds_locks = is_committing = false;
}

/* Raises the serialization failure of a rollback fault (docs/faults.md), at the commit that the controller
 * chose. */
static void inject_commit_failure(void)
{
    /* An idle backend commits transactions of its own, as when it processes invalidations. */
    if (!debug_query_string || !observer_slot->is_observed || observer_slot->commits_until_failure == 0)
        return;
    if (--observer_slot->commits_until_failure > 0)
        return;
    if (!SPI_inside_nonatomic_context() || TransactionIdIsValid(GetTopTransactionIdIfAny()))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg_internal(OBSERVER_FAULT_MESSAGE));
    /* A procedure's transaction that wrote nothing has nothing to roll back. */
    observer_slot->commits_until_failure = PG_UINT32_MAX;
}

/* A listener reads its notifications in a transaction of its own, at a moment that no schedule determines. No
 * message of the client has then arrived since the last transaction. */
static bool is_reading_notifications(void)
{
    return is_listener && !debug_query_string &&
           GetCurrentStatementStartTimestamp() == last_ended_message_time;
}

static void observe_transaction(XactEvent event, [[maybe_unused]] void *argument)
{
    if (!observer_slot)
        return;
    if (is_reading_notifications()) {
        observer_discard_snapshots();
        return;
    }
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
        observer_reach_point(POINT_COMMIT);
        inject_commit_failure();
        if (is_listener && is_observing())
            observer_flush_segment();
        is_committing = true;
    } else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE) {
        end_transaction(event == XACT_EVENT_COMMIT ? TRANSACTION_COMMITTED : TRANSACTION_PREPARED);
        if (event == XACT_EVENT_COMMIT)
            register_release_point();
    } else if (event == XACT_EVENT_ABORT) {
        recover_from_error();
        end_transaction(TRANSACTION_ABORTED);
    }
}

static void observe_subtransaction(SubXactEvent event, [[maybe_unused]] SubTransactionId id,
                                   [[maybe_unused]] SubTransactionId parent_id,
                                   [[maybe_unused]] void *argument)
{
    if (event == SUBXACT_EVENT_ABORT_SUB)
        recover_from_error();
    if (event != SUBXACT_EVENT_PRE_COMMIT_SUB && is_observing())
        observer_log((Record){.kind = RECORD_SUBTRANSACTION,
                              .mode = event == SUBXACT_EVENT_START_SUB    ? TRANSACTION_BEGAN
                                      : event == SUBXACT_EVENT_COMMIT_SUB ? TRANSACTION_COMMITTED
                                                                          : TRANSACTION_ABORTED,
                              .number = TransactionIdIsValid(GetCurrentTransactionIdIfAny())},
                     nullptr, 0);
}

void executor_interception_init(void)
{
    next_planner = planner_hook ? planner_hook : standard_planner;
    next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
    next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
    next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
    next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
    planner_hook = intercept_planner;
    ExecutorStart_hook = intercept_executor_start;
    ExecutorRun_hook = intercept_executor_run;
    ExecutorFinish_hook = intercept_executor_finish;
    ProcessUtility_hook = intercept_utility;
    RegisterXactCallback(observe_transaction, nullptr);
    RegisterSubXactCallback(observe_subtransaction, nullptr);
}
