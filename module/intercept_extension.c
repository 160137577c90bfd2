/* Observes the functions of extensions that are written in C. They call the server directly, which bypasses
 * the entries of fmgr_builtins. */
#include "observer.h"

#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

typedef enum : uint8 {
    FUNCTION_IS_UNOBSERVED,
    FUNCTION_IS_TRIGGER, /* it may read the transaction's start time, as moddatetime does */
    FUNCTION_IS_OPAQUE,  /* it is volatile, and may inspect anything, as pgrowlocks does */
} FunctionKind;

static needs_fmgr_hook_type next_needs_fmgr_hook;
static fmgr_hook_type next_fmgr_hook;
static List *patched_paths;

static void send_notification(const char *channel, const char *message)
{
    Async_Notify(channel, message);
    if (is_observing())
        log_notification(channel, message);
}

static void patch_library_once(const char *path)
{
    void *handle = nullptr;
    ListCell *cell;

    foreach (cell, patched_paths) {
        if (strcmp(lfirst(cell), path) == 0)
            return;
    }
    load_external_function(path, "Pg_magic_func", true, &handle);
    replace_import(handle, "Async_Notify", (void *)send_notification);
    replace_generator_imports(handle, path);

    MemoryContext previous_context = MemoryContextSwitchTo(TopMemoryContext);

    patched_paths = lappend(patched_paths, pstrdup(path));
    MemoryContextSwitchTo(previous_context);
}

/* Also patches the function's library. */
static FunctionKind classify_function(Oid function)
{
    HeapTuple tuple = observer_slot && function >= FirstNormalObjectId
                          ? SearchSysCache1(PROCOID, ObjectIdGetDatum(function))
                          : nullptr;

    if (!tuple)
        return FUNCTION_IS_UNOBSERVED;

    const FormData_pg_proc *row = (Form_pg_proc)GETSTRUCT(tuple);
    FunctionKind kind = FUNCTION_IS_UNOBSERVED;

    if (row->prolang == ClanguageId) {
        const char *path =
            TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_probin, &(bool){}));
        /* The server, and no query, calls a handler or a support function. */
        bool is_internal = row->prorettype == LANGUAGE_HANDLEROID || row->prorettype == INDEX_AM_HANDLEROID ||
                           row->prorettype == FDW_HANDLEROID ||
                           (row->pronargs > 0 && row->proargtypes.values[0] == INTERNALOID);

        patch_library_once(path);
        if (row->prorettype == TRIGGEROID)
            kind = FUNCTION_IS_TRIGGER;
        else if (row->provolatile == PROVOLATILE_VOLATILE && !is_internal && !is_generator_library(path))
            kind = FUNCTION_IS_OPAQUE;
    }
    ReleaseSysCache(tuple);
    return kind;
}

/* The server calls this when it looks up a function that is not built in. */
static bool needs_call_hook(Oid function)
{
    return classify_function(function) != FUNCTION_IS_UNOBSERVED ||
           (next_needs_fmgr_hook && next_needs_fmgr_hook(function));
}

static void observe_call(FmgrHookEventType event, FmgrInfo *function, Datum *argument)
{
    FunctionKind kind =
        event != FHET_ABORT && is_observing() ? classify_function(function->fn_oid) : FUNCTION_IS_UNOBSERVED;

    if (kind == FUNCTION_IS_TRIGGER && event == FHET_START) {
        apply_logical_clock();
        log_time_used(SOURCE_TRANSACTION_TIME);
    }
    if (kind == FUNCTION_IS_OPAQUE) {
        observer_reach_point(event == FHET_START ? POINT_VALUE : POINT_AFTER);
        if (event == FHET_START)
            observer_log((Record){.kind = RECORD_OPAQUE}, nullptr, 0);
    }
    if (next_fmgr_hook)
        next_fmgr_hook(event, function, argument);
}

void extension_interception_init(void)
{
    next_needs_fmgr_hook = needs_fmgr_hook;
    next_fmgr_hook = fmgr_hook;
    needs_fmgr_hook = needs_call_hook;
    fmgr_hook = observe_call;
}
