/* Observes and pauses the backends of actors. See README.md, which also defines points and segments. These
 * declarations are shared by the observer's files. */
#pragma once

#include "postgres.h"

#include "access/transam.h"
#include "executor/execdesc.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "storage/lock.h"
#include "utils/rel.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "observer_protocol.h"

/* observer.c */

extern ObserverMemory *observer_memory;
extern ObserverSlot *observer_slot; /* nullptr in a process that is no client backend */

/* Above 0 while the module does work of its own, which is not observed. An abort resets it. */
extern int observer_internal_depth;

/* Maps the shared memory and installs all interception. Call it once, in the postmaster. */
void observer_init(void);

static inline bool is_observing(void)
{
    return observer_slot && observer_slot->is_observed && observer_internal_depth == 0;
}

static inline bool has_option(ObserverOption option)
{
    return observer_memory->options & option;
}

/* Returns true if operations on `relation` are observed now: it is a user's table or index, and not
 * temporary. */
bool is_observing_relation(Relation relation);

/* Resets the per-run and per-step state if the controller has started a new run or step. Raises no error. */
void observer_synchronize(void);

/* Returns true if the current step has read, locked or written. */
bool observer_has_step_access(void);

/* Appends to the backend's log, and waits for the controller if that is full. Raises no error. */
void observer_log(Record record, const void *payload, size_t payload_size);
void observer_log_text(RecordKind kind, Oid relation, const char *text);

/* Ends the current segment, and pauses if the controller asked for this point. Raises no error. */
void observer_reach_point(PointKind kind);

/* Counts a point that is not logged, and ends no segment, unless the backend pauses there. */
void observer_pass_unlogged_point(PointKind kind);

/* Logs the snapshots and releases that have not been logged yet. */
void observer_flush_segment(void);

/* Sleeps until the controller sends a command, which is returned. */
SlotCommand observer_suspend(SlotState state);

/* Returns the stamp, or serial number, of the segment that took `snapshot`, or 0 if it is no MVCC snapshot.
 */
uint32 observer_get_snapshot_stamp(Snapshot snapshot);

/* Makes read-only data of the server's executable writable. */
void make_writable(const void *address, size_t size);

/* The snapshots that were taken so far will not be logged. */
void observer_discard_snapshots(void);

/* polling.c */

void polling_begin_step(void);
void polling_reset(void);

/* Ends any polling if the step reaches `object` for the first time: a lock or the key of a scan. Call it
 * before the operation's pause point. */
void polling_note_request(uint64 object);

/* Hashes of a query's text and its parameters' values. */
typedef struct {
    uint64 exact;
    uint64 relative_to_clock; /* each timestamp counts as its distance from the logical clock */
} QueryHashes;

/* Likewise for a query in a loop, if both hashes are new or the routines' variables show progress. */
void polling_note_query(QueryHashes hashes);

/* Likewise for a statement of a routine. */
void polling_note_statement(uint64 statement);

/* Notes the assignment of a setting, which any later query may read. `hash` covers its name and its value. */
void polling_note_setting(uint64 hash);

void polling_note_temporary_table_write(void);
void polling_note_temporary_table_read(void);

/* Returns how often the step has assigned a setting or written a temporary table. */
uint64 polling_get_session_write_count(void);

/* Notes a sleep or a failed try-lock. */
void polling_note_wait(void);

/* Returns true inside a loop that has slept or failed a try-lock. */
bool polling_has_waited(void);

/* Call these around each PL/pgSQL loop that does not iterate over rows or array elements. */
void polling_enter_loop(void);
void polling_leave_loop(void);
bool polling_is_in_loop(void);

/* Notes an attempt that changed nothing, identified by the hash `attempt`. Its first `tolerated_repeats`
 * occurrences are not counted. Suspends the backend if a loop continues for long. */
void polling_note_attempt(uint64 attempt, int tolerated_repeats);

/* Returns true if an attempt has been noted more than its `tolerated_repeats` times since the last progress.
 */
bool polling_has_attempts(void);

/* Returns true if the statement repeats at most one attempt. A loop that only sleeps waits for no actor. */
bool polling_has_single_attempt(void);

/* Returns true once an attempt has repeated so often that further iterations have no pause points. */
bool polling_is_active(void);

/* intercept_lock.c */

typedef struct {
    RequestFlag flags;        /* of the heavyweight requests that follow */
    bool is_request_pending;  /* a wait belongs to the latest RECORD_REQUEST */
    bool is_row_request;      /* that request is for a row or a key */
    bool is_in_access_method; /* a row or key operation is in progress, and locks that it takes are its own */
    bool has_waited;          /* since the latest point */
    const LockTupleMode *tuple_mode; /* where an update stores its lock mode; or nullptr */
} LockContext;

extern LockContext lock_context;

void lock_interception_init(void);
void lock_interception_attach(void);
void lock_interception_reset(void);
void lock_interception_begin_step(void);

/* Logs the heavyweight locks that were released since the last call. */
void log_released_locks(void);

/* Makes the transaction pass POINT_RELEASE before it releases its locks. Call it in XACT_EVENT_COMMIT. */
void register_release_point(void);

/* Marks the waiting backends whose lock has been granted. Returns true if there is a new one. */
bool publish_granted_waits(void);

/* Counts a sleep of this backend against the timeouts of the backends that wait for it, and against its own
 * statement_timeout, whose error it may raise. */
void charge_sleep_to_timeouts(int64 duration_us);

/* Logs a request for a row or key. The caller logs its result with log_request_result. */
void log_request(LockTarget target, Oid relation, uint64 identity, LOCKMODE mode, RequestFlag flags);
void log_request_result(RequestResult result, LOCKMODE mode, uint64 tid);

/* Call this while an error propagates. After a failed NOWAIT, another actor may conflict with the locks that
 * the abort is about to release. */
void reach_point_after_failed_try_lock(void);

LOCKMODE get_tuple_lock_mode(LockTupleMode mode);

/* intercept_heap.c */

void heap_interception_init(void);
void heap_interception_begin_step(void);

/* intercept_index.c */

void index_interception_init(void);

/* Logs the keys of a row version that was just updated or deleted, for which insertions now wait. */
void log_implied_keys(Relation relation, TupleTableSlot *slot, bool is_update);

/* Clears the keys of the latest update. */
void clear_implied_keys(void);

/* intercept_executor.c */

typedef struct {
    int depth;                   /* of nested queries and utility statements */
    bool is_in_utility;          /* the innermost one is a utility statement */
    bool is_temporary_ddl;       /* its catalog writes concern only this session's temporary objects */
    bool is_opaque;              /* its effects cannot be described: it examines other transactions */
    bool uses_conditional_locks; /* it may skip a table whose lock is held */
    const char *foreign_key;     /* the constraint whose trigger executes */
    uint64 planner_caller; /* 1 + get_routine_invocation() at the start of planning; 0 outside the planner */
} ExecutionContext;

extern ExecutionContext execution_context;
extern bool is_committing;

#if PG_VERSION_NUM >= 180000
#define EXECUTE_ONCE_PARAMETER
#define EXECUTE_ONCE_ARGUMENT
#else
#define EXECUTE_ONCE_PARAMETER , bool execute_once
#define EXECUTE_ONCE_ARGUMENT , execute_once
#endif

void executor_interception_init(void);

/* Returns true in a function that the planner calls itself, and not through a query or a PL/pgSQL routine. */
bool is_called_by_planner(void);

/* Makes plan caching behave as in a new session, once in each run. */
void reset_plan_cache_once(void);

/* intercept_routine.c */

void routine_interception_init(void);

/* Installs the PL/pgSQL plugin again, in case a library that was loaded since has replaced it. */
void restore_routine_plugin(void);

/* Notes that the current statement of the innermost routine, if there is one, starts a write query. */
void note_routine_write(void);

/* Returns a number that identifies the innermost call of a PL/pgSQL routine, or 0 outside any. */
uint64 get_routine_invocation(void);

/* Returns a hash of the running routines' variables, without times and without the counters of a loop that
 * has waited. It allocates in the current memory context. */
uint64 hash_loop_variables(void);

/* Returns true if that element of a query's `parameters` is such a counter. */
bool is_wait_counter_parameter(ParamListInfo parameters, int index);

/* Returns a hash of what the running routines retain across the query `query_text`, which starts: their
 * positions, the variables that it does not assign, and the number of writes to session data. */
uint64 hash_procedure_state(const char *query_text);

/* Returns true if the outermost routine is a procedure or DO block that may commit. */
bool is_in_nonatomic_routine(void);

/* With OBSERVE_REPORT_TEXT, logs the foreign key, trigger or function that now executes. */
void log_origin(void);

/* intercept_builtin.c */

void builtin_interception_init(void);

typedef struct {
    const char *name; /* of the C function; a name that this version lacks is ignored */
    PGFunction replacement;
    PGFunction *original;
} BuiltinPatch;

void patch_builtins(const BuiltinPatch *patches, size_t count);

/* A list of X(name, handler) expands, with these, to the replacement functions and their BuiltinPatch
 * entries. A handler is `Datum handler(FunctionCallInfo, PGFunction original)`, and is called only in an
 * observed backend. */
#define DEFINE_REPLACEMENT(name, handler)                                                                    \
    static PGFunction original_##name;                                                                       \
    static Datum replace_##name(PG_FUNCTION_ARGS)                                                            \
    {                                                                                                        \
        return is_observing() ? handler(fcinfo, original_##name) : original_##name(fcinfo);                  \
    }
#define LIST_REPLACEMENT(name, handler) {#name, replace_##name, &original_##name},

/* Logs `record` and calls the function, between two points. */
Datum call_as_operation(FunctionCallInfo fcinfo, PGFunction original, Record record);

void log_notification(const char *channel, const char *message);

/* intercept_extension.c */

void extension_interception_init(void);

/* import_table.c */

/* Makes the library or executable with this dlopen() handle call `replacement` in place of the function
 * `name`, if it imports that. */
void replace_import(void *handle, const char *name, void *replacement);

/* extension_generators.c */

/* Returns true for the path of a library whose volatile functions only generate values. */
bool is_generator_library(const char *path);

/* Makes those values repeatable. Does nothing for any other library. */
void replace_generator_imports(void *handle, const char *path);

/* generated_values.c */

void generated_values_init(void);
void generated_values_reset(void);
void generated_values_begin_step(void);

/* logical_clock.c */

void logical_clock_end_transaction(void);

/* Gives the transaction and the statement their logical start times. Call it before anything may read them.
 */
void apply_logical_clock(void);
void log_time_used(ValueSource source);

/* setup_expiry_times.c */

/* Call it for each new row version. It does nothing in an observed backend. */
void record_stored_expiry_times(TupleTableSlot *slot);

/* table_samples.c */

/* Makes a TABLESAMPLE without REPEATABLE depend on a generated random value. Call it before the scan starts.
 */
void control_table_sample(SampleScanState *scan);

/* clock_plans.c */

/* Call these before and after planning. The second passes a pause point between the statement's start time
 * and its snapshot, if the statement may compare that time with what it reads. */
void note_query_clock_use(Query *query);
void note_planned_clock_use(PlannedStmt *plan);

/* A cached plan would skip those two calls. So they mark a top-level plan that may use a start time, and this
 * invalidates it. Call it when the plan's execution starts. */
void invalidate_clock_plan(const PlannedStmt *plan);

/* Returns true if a serialized expression reads the transaction's start time without calling a function. */
bool has_time_keyword(const char *serialized_expression);

/* sequence_values.c */

/* Returns `query`, with identity defaults replaced by observable calls. */
Query *expose_identity_defaults(Query *query);

/* Logs, or replaces, the identity values that COPY generated for `slot`. */
void observe_copied_identities(Relation relation, TupleTableSlot *slot);

/* relation_info.c */

typedef struct {
    AttrNumber column_number; /* 0 for an expression */
    Expr *expression;
    FmgrInfo *hash_function; /* nullptr if equality under the index cannot be hashed */
    Oid collation;
} KeyColumn;

/* A unique index or an exclusion constraint. */
typedef struct {
    Oid index;
    bool is_exact;       /* equal hashes mean equal keys, and a holder of the key blocks its insertion */
    bool identifies_row; /* a snapshot sees at most one row for each value of `columns` */
    bool is_nullable;
    bool has_distinct_nulls;
    Expr *predicate;
    int column_count;
    KeyColumn columns[INDEX_MAX_KEYS];
} KeyInfo;

typedef struct {
    Oid relation;
    bool is_valid;
    MemoryContext context;
    List *keys;                /* KeyInfo, the primary key first */
    FmgrInfo **hash_functions; /* for each column; nullptr for one that cannot be hashed */
    bool has_clock_constraint; /* a CHECK constraint satisfies has_time_keyword() */
    bool has_clock_default;    /* a column default does */
    uint32 named_run_number;   /* the run in which RECORD_RELATION_NAME was logged */
} RelationInfo;

void relation_info_init(void);

/* The result is valid until the next call for the same relation. */
RelationInfo *get_relation_info(Relation relation);

/* Returns true if the table has a trigger other than those of its constraints. */
bool has_user_trigger(Relation relation);

/* Returns the hash of a value, which is never VALUE_HASH_UNKNOWN or VALUE_HASH_NULL. */
uint32 hash_column_value(FmgrInfo *hash_function, Oid collation, Datum value);

/* Returns the value as a SQL literal; numbers are not quoted. */
char *format_literal(Oid type, Datum value);

/* With OBSERVE_REPORT_TEXT, logs the row's key as a label for reports, as in "id=1". */
void log_row_label(Relation relation, TupleTableSlot *slot);

/* scan_predicate.c */

/* The two forms of the conditions that a scan applies before its filter. Each has its own copy of a function
 * call. */
typedef struct {
    List *on_rows;       /* can be evaluated on a row, as the scan does if its index is lossy */
    List *on_index_keys; /* the scan evaluates their right operands, and passes those to the index */
} AccessConditions;

AccessConditions get_access_conditions(const Plan *plan);

/* Returns true if the expression calls a user's function that is not written in C. `context` is unused. */
bool calls_routine(Node *node, void *context);

/* The command match_predicate; see MatchRequest. */
void predicate_match(StringInfo argument, StringInfo result);

/* scan_reads.c */

bool is_table_scan(const PlanState *state);

/* Logs a read for each scan of a query that has just been started. */
void log_query_reads(QueryDesc *query);

/* Logs a read, under the active snapshot, of the rows that have these values of the key's columns. */
void log_key_read(Relation relation, const KeyInfo *key, const Datum *values, const bool *is_null);

/* Logs a read of the whole relation. */
void log_unconditional_read(Relation relation, Snapshot snapshot);

/* scan_recheck.c */

/* Returns true if `parent` locks each row of the scan, and continues with its latest version. Then appends
 * what must hold of a row that passes the scan's filter, for no error to precede that lock. */
bool find_lock_conditions(const ScanState *scan, const PlanState *parent, List **conditions);

/* session_state.c */

void session_state_init(void);

/* Notes that the backend may have stored something that outlasts its transaction. */
void note_session_state(void);

/* Call this when a function sets `name`. A custom setting stays defined even after a local assignment. */
void note_setting_name(const char *name);

/* Call this when a routine or a function assigns a setting. */
void note_setting_value(const char *name, const char *value);

/* The first is for set_config() beyond the transaction, and the second for current_setting(). */
void note_setting_stored(const char *name);
void log_setting_read(const char *name);

/* `replaces_rows` is true for a deletion, and for the first row of an empty table. */
void note_temporary_table_write(Oid table, bool replaces_rows);
void log_temporary_table_read(Oid table);
void note_utility_session_state(const Node *statement);

/* scan_order.c */

/* Returns true if the order in which `child` returns its rows can affect the query. `is_parent_ordered` is
 * the same for `parent`. */
bool is_child_order_relevant(PlanState *parent, PlanState *child, bool is_parent_ordered);

/* Returns true if the node calls a volatile function, or a subquery that locks, for each of its rows. */
bool has_row_effects(PlanState *state);

/* Returns true if the scan's rows come in an order that their values determine. `sort` is the plan's parent
 * if that is a Sort, and `equal_columns` are the columns that the scan's condition fixes. */
bool is_scan_order_determined(ScanState *scan, const Sort *sort, const Bitmapset *equal_columns);

/* row_counter.c */

/* Counts the rows that `node` returns. Call it before the query runs. Returns the counter's number within the
 * step, or 0 if there is no counter. */
uint8 attach_row_counter(PlanState *node);

/* `row_source` is the child of the nearest node that depends on the order of the scan's rows, or nullptr. */
void note_cte_scan(CteScanState *scan, PlanState *row_source);

/* Call it when all nodes of the query have finished without an error. */
void log_unused_row_orders(const QueryDesc *query);

/* column_uses.c */

/* Logs the columns whose values a query uses, and calls find_internal_time_calls() for each of its nodes. */
void analyze_column_uses(QueryDesc *query);

/* `relation` is InvalidOid for every table. */
void log_used_columns(Oid relation, uint64 columns);

/* Returns the mask of the columns whose values a write can use through a constraint, an index's expression,
 * a trigger or a policy. */
uint64 find_constrained_columns(Relation relation);

/* Returns the table that the node writes, or nullptr unless that is one table without partitions. */
Relation get_single_write_target(const ModifyTableState *state);

/* time_calls.c */

/* Registers the node's internal calls of now() and statement_timestamp(), until its query ends. A call is
 * internal if its result is only tested in a condition, or only stored in one column. */
void find_internal_time_calls(const PlanState *state);

/* Returns false, and logs nothing, unless the call is internal. */
bool log_internal_time_call(FunctionCallInfo fcinfo, ValueSource source);

/* value_tests.c */

/* Returns the conjuncts that hold only for particular values of their columns. */
List *select_value_tests(const List *conjuncts);

/* Returns true if a row's values can make the conjunct raise an error. */
bool may_fail_for_some_row(Node *conjunct);

/* self_test.c */

/* The command test_interception. It raises an error that names the first operation that was not observed. */
void observer_test_interception(StringInfo argument, StringInfo result);
