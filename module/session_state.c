/* Notes when a backend may have stored something that outlasts its transaction, and that the controller does
 * not see in its responses. */
#include "observer.h"

#include "access/xact.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/proclang.h"
#include "common/hashfn.h"
#include "parser/scansup.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

/* The step that last wrote a setting of the session, or a temporary table. */
typedef struct {
    uint32 run_number; /* 0 if the value cannot depend on shared data */
    uint64 step_id;
} SessionWrite;

constexpr uint32 SESSION_WRITE_COUNT = 1024;

static SessionWrite setting_writes[SESSION_WRITE_COUNT]; /* indexed by the hash of the name */

/* Indexed by the oid. */
static struct {
    SessionWrite latest;
    SessionWrite previous;        /* in an earlier transaction, unless its rows have been deleted since */
    TimestampTz transaction_time; /* of `latest` */
} table_writes[SESSION_WRITE_COUNT];

static needs_fmgr_hook_type next_needs_fmgr_hook;
static fmgr_hook_type next_fmgr_hook;

void note_session_state(void)
{
    observer_slot->session_state_run_number = observer_memory->run_number;
}

void note_setting_value(const char *name, const char *value)
{
    polling_note_setting(hash_bytes_extended((const unsigned char *)value, (int)strlen(value),
                                             hash_bytes((const unsigned char *)name, (int)strlen(name))));
}

/* A client's own SET or PREPARE is not noted: its earlier responses determine what that stores. */
void note_utility_session_state(const Node *statement)
{
    switch (nodeTag(statement)) {
    case T_TransactionStmt:
    case T_LockStmt:
    case T_DoStmt:
    case T_CallStmt:
    case T_NotifyStmt:
    case T_CopyStmt:
    case T_ConstraintsSetStmt:
    case T_VariableShowStmt:
    case T_ExecuteStmt:
    case T_FetchStmt:
    case T_ClosePortalStmt:
        return;
    case T_DeclareCursorStmt:
        if (((const DeclareCursorStmt *)statement)->options & CURSOR_OPT_HOLD)
            note_session_state();
        return;
    case T_VariableSetStmt:
        const VariableSetStmt *assignment = (const VariableSetStmt *)statement;

        if (execution_context.depth > 0 && assignment->name && assignment->kind == VAR_SET_VALUE)
            note_setting_value(assignment->name, nodeToString(assignment->args));
        if (execution_context.depth > 0 && assignment->name && !assignment->is_local)
            note_setting_stored(assignment->name);
        [[fallthrough]];
    case T_PrepareStmt:
    case T_DeallocateStmt:
        if (execution_context.depth > 0)
            note_session_state();
        return;
    default:
        note_session_state();
    }
}

void note_setting_name(const char *name)
{
    if (!strchr(name, '.'))
        return;
    observer_slot->has_custom_setting = true;
    note_session_state();
}

static SessionWrite *find_setting_write(const char *name)
{
    int length = (int)strlen(name);

    return &setting_writes[hash_bytes((const unsigned char *)downcase_identifier(name, length, false, false),
                                      length) %
                           SESSION_WRITE_COUNT];
}

static void log_session_read(const SessionWrite *write)
{
    if (write->run_number == observer_memory->run_number && write->step_id != observer_slot->step_id)
        observer_log((Record){.kind = RECORD_SESSION_DATA_READ, .first = write->step_id}, nullptr, 0);
}

void note_setting_stored(const char *name)
{
    note_session_state();
    *find_setting_write(name) =
        (SessionWrite){observer_has_step_access() ? observer_memory->run_number : 0, observer_slot->step_id};
}

void log_setting_read(const char *name)
{
    log_session_read(find_setting_write(name));
}

void note_temporary_table_write(Oid table, bool replaces_rows)
{
    typeof(&table_writes[0]) writes = &table_writes[table % SESSION_WRITE_COUNT];

    polling_note_temporary_table_write();
    if (replaces_rows)
        writes->previous = (SessionWrite){};
    else if (writes->transaction_time != GetCurrentTransactionStartTimestamp())
        writes->previous = writes->latest;
    writes->latest = (SessionWrite){observer_memory->run_number, observer_slot->step_id};
    writes->transaction_time = GetCurrentTransactionStartTimestamp();
}

void log_temporary_table_read(Oid table)
{
    polling_note_temporary_table_read();
    log_session_read(&table_writes[table % SESSION_WRITE_COUNT].previous);
    log_session_read(&table_writes[table % SESSION_WRITE_COUNT].latest);
}

static void note_set_clauses(HeapTuple function)
{
    bool is_null = false;
    Datum clauses = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &is_null);
    Datum *assignments = nullptr;
    int count = 0;

    if (is_null)
        return;
    deconstruct_array(DatumGetArrayTypeP(clauses), TEXTOID, -1, false, TYPALIGN_INT, &assignments, nullptr,
                      &count);
    for (int i = 0; i < count; i++) {
        const char *assignment = TextDatumGetCString(assignments[i]);

        note_setting_name(pnstrdup(assignment, strcspn(assignment, "=")));
    }
}

/* Languages other than SQL and PL/pgSQL have global variables. */
static void note_function(Oid function)
{
    if (!is_observing() || function < FirstNormalObjectId)
        return;

    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

    if (!tuple)
        return;

    Form_pg_proc definition = (Form_pg_proc)GETSTRUCT(tuple);

    observer_internal_depth++;
    if (definition->provolatile != PROVOLATILE_IMMUTABLE && definition->prolang != SQLlanguageId &&
        definition->prolang != get_language_oid("plpgsql", true))
        note_session_state();
    note_set_clauses(tuple);
    observer_internal_depth--;
    ReleaseSysCache(tuple);
}

/* The server calls this when it looks up a function that is not built in, unless that has SECURITY DEFINER or
 * a SET clause. */
static bool observe_function_lookup(Oid function)
{
    note_function(function);
    return next_needs_fmgr_hook && next_needs_fmgr_hook(function);
}

/* The server calls this for each call of a function that has SECURITY DEFINER or a SET clause. */
static void observe_function_call(FmgrHookEventType event, FmgrInfo *function, Datum *private_data)
{
    if (event == FHET_START)
        note_function(function->fn_oid);
    if (next_fmgr_hook)
        next_fmgr_hook(event, function, private_data);
}

void session_state_init(void)
{
    next_needs_fmgr_hook = needs_fmgr_hook;
    next_fmgr_hook = fmgr_hook;
    needs_fmgr_hook = observe_function_lookup;
    fmgr_hook = observe_function_call;
}
