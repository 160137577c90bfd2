/* Observes built-in functions that lock, notify, sleep, measure durations, enforce foreign keys or inspect
 * other backends. */
#include "migration.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/fmgrtab.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

void patch_builtins(const BuiltinPatch *patches, size_t count)
{
    FmgrBuiltin *builtins = (FmgrBuiltin *)fmgr_builtins;

    make_writable(builtins, fmgr_nbuiltins * sizeof *builtins);
    for (FmgrBuiltin *builtin = builtins; builtin < builtins + fmgr_nbuiltins; builtin++) {
        for (const BuiltinPatch *patch = patches; patch < patches + count; patch++) {
            if (strcmp(builtin->funcName, patch->name) == 0) {
                *patch->original = builtin->func;
                builtin->func = patch->replacement;
            }
        }
    }
}

/* The request itself is logged by the lock table's interception. REQUEST_IS_TRY_LOCK marks a try-lock, and
 * RESULT_NOT_AVAILABLE one that failed. */
static Datum request_advisory_lock(FunctionCallInfo fcinfo, PGFunction original, RequestFlag flags)
{
    log_origin();
    lock_context.flags = flags;
    lock_context.is_request_pending = false;

    Datum result = original(fcinfo);

    lock_context.flags = 0;
    if (flags & REQUEST_IS_TRY_LOCK && lock_context.is_request_pending && !DatumGetBool(result)) {
        log_request_result(RESULT_NOT_AVAILABLE, 0, 0);
        polling_note_attempt(observer_hash(PG_GETARG_DATUM(0), PG_GETARG_DATUM(PG_NARGS() - 1)), 0);
    } else if (flags & REQUEST_IS_TRY_LOCK && !polling_is_active()) {
        polling_reset();
    }
    observer_reach_point(POINT_AFTER);
    return result;
}

static Datum lock_for_session(FunctionCallInfo fcinfo, PGFunction original)
{
    return request_advisory_lock(fcinfo, original, REQUEST_IS_FOR_SESSION);
}

static Datum lock_for_transaction(FunctionCallInfo fcinfo, PGFunction original)
{
    return request_advisory_lock(fcinfo, original, 0);
}

static Datum try_lock_for_session(FunctionCallInfo fcinfo, PGFunction original)
{
    return request_advisory_lock(fcinfo, original,
                                 REQUEST_IS_FOR_SESSION | REQUEST_IS_TRY_LOCK | REQUEST_MAY_NOT_WAIT);
}

static Datum try_lock_for_transaction(FunctionCallInfo fcinfo, PGFunction original)
{
    return request_advisory_lock(fcinfo, original, REQUEST_IS_TRY_LOCK | REQUEST_MAY_NOT_WAIT);
}

static Datum release_advisory_lock(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_slot->holds_locks = true;
    observer_reach_point(POINT_LOCK);

    Datum result = original(fcinfo);

    observer_reach_point(POINT_AFTER);
    return result;
}

void log_notification(const char *channel, const char *message)
{
    StringInfoData payload;

    initStringInfo(&payload);
    appendStringInfo(&payload, "%s%c%s", channel, '\0', message ? message : "");
    observer_log((Record){.kind = RECORD_NOTIFICATION}, payload.data, payload.len + 1);
}

static Datum send_notification(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = original(fcinfo);

    log_notification(text_to_cstring(PG_GETARG_TEXT_PP(0)),
                     PG_ARGISNULL(1) ? nullptr : text_to_cstring(PG_GETARG_TEXT_PP(1)));
    return result;
}

/* Inside a polling loop or a migration only the logical clock advances, since no other actor runs meanwhile.
 */
static Datum intercept_sleep(FunctionCallInfo fcinfo, PGFunction original)
{
    constexpr double MAX_SLEEP_SECONDS = 1e9;
    double seconds = Min(PG_GETARG_FLOAT8(0), MAX_SLEEP_SECONDS);
    uint64 invocation = get_routine_invocation();
    bool is_repeated = polling_has_waited() && !has_option(OBSERVE_REAL_CLOCK);

    polling_note_wait();
    if (polling_is_in_loop())
        polling_note_attempt(invocation, 1);
    if (!polling_has_attempts() && !is_repeated && !is_migration())
        original(fcinfo);
    if (seconds > 0) {
        observer_reach_point(POINT_VALUE);
        observer_memory->clock += (int64)(seconds * USECS_PER_SEC);
        observer_log((Record){.kind = RECORD_SLEEP}, nullptr, 0);
        if (polling_has_single_attempt() && !is_migration())
            charge_sleep_to_timeouts((int64)(seconds * USECS_PER_SEC));
    }
    PG_RETURN_VOID();
}

/* Logs that the step computes a duration, once in each step. */
static Datum log_duration_use(FunctionCallInfo fcinfo, PGFunction original)
{
    static uint64 logged_step;
    uint64 step = (uint64)observer_memory->run_number << 32 | observer_slot->step_number;

    if (step != logged_step)
        observer_log((Record){.kind = RECORD_DURATION_USED}, nullptr, 0);
    logged_step = step;
    return original(fcinfo);
}

static Datum shift_time(FunctionCallInfo fcinfo, PGFunction original)
{
    int64 shift_us = llabs(PG_GETARG_INTERVAL_P(1)->time);
    /* The sub-second part of a long random delay does not count as a duration. */
    bool is_long_jitter = shift_us >= USECS_PER_MINUTE && shift_us % (USECS_PER_SEC / 1000) != 0;

    return shift_us % USECS_PER_SEC != 0 && !is_long_jitter ? log_duration_use(fcinfo, original)
                                                            : original(fcinfo);
}

Datum call_as_operation(FunctionCallInfo fcinfo, PGFunction original, Record record)
{
    observer_reach_point(POINT_VALUE);
    observer_log(record, nullptr, 0);

    Datum result = original(fcinfo);

    observer_reach_point(POINT_AFTER);
    return result;
}

static Datum inspect_backends(FunctionCallInfo fcinfo, PGFunction original)
{
    return call_as_operation(fcinfo, original, (Record){.kind = RECORD_OPAQUE, .mode = 1});
}

/* A signal ends the target's lock wait. */
static Datum signal_backend(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = inspect_backends(fcinfo, original);

    for (uint32 i = 0; i < observer_memory->slot_limit; i++) {
        if (observer_memory->slots[i].pid == PG_GETARG_INT32(0) && DatumGetBool(result))
            observer_memory->slots[i].is_granted = true;
    }
    return result;
}

static Datum set_configuration(FunctionCallInfo fcinfo, PGFunction original)
{
    if (!PG_ARGISNULL(0))
        note_setting_name(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    if (!PG_ARGISNULL(0) && !PG_ARGISNULL(1))
        note_setting_value(text_to_cstring(PG_GETARG_TEXT_PP(0)), text_to_cstring(PG_GETARG_TEXT_PP(1)));
    if (!PG_ARGISNULL(0) && (PG_ARGISNULL(2) || !PG_GETARG_BOOL(2)))
        note_setting_stored(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    return original(fcinfo);
}

static Datum show_configuration(FunctionCallInfo fcinfo, PGFunction original)
{
    log_setting_read(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    return original(fcinfo);
}

static Datum use_session_state(FunctionCallInfo fcinfo, PGFunction original)
{
    note_session_state();
    return original(fcinfo);
}

static Datum get_backend_pid(FunctionCallInfo fcinfo, PGFunction original)
{
    observer_slot->pid_read_run_number = observer_memory->run_number;
    return original(fcinfo);
}

static Datum enforce_foreign_key(FunctionCallInfo fcinfo, PGFunction original)
{
    if (!has_option(OBSERVE_REPORT_TEXT) || !CALLED_AS_TRIGGER(fcinfo))
        return original(fcinfo);

    const char *previous_name = execution_context.foreign_key;
    volatile Datum result = 0;

    execution_context.foreign_key =
        get_constraint_name(((TriggerData *)fcinfo->context)->tg_trigger->tgconstraint);
    PG_TRY();
    result = original(fcinfo);
    PG_FINALLY();
    execution_context.foreign_key = previous_name;
    PG_END_TRY();
    return result;
}

#define OBSERVED_BUILTINS(X)                                                                                 \
    X(pg_advisory_lock_int4, lock_for_session)                                                               \
    X(pg_advisory_lock_int8, lock_for_session)                                                               \
    X(pg_advisory_lock_shared_int4, lock_for_session)                                                        \
    X(pg_advisory_lock_shared_int8, lock_for_session)                                                        \
    X(pg_advisory_xact_lock_int4, lock_for_transaction)                                                      \
    X(pg_advisory_xact_lock_int8, lock_for_transaction)                                                      \
    X(pg_advisory_xact_lock_shared_int4, lock_for_transaction)                                               \
    X(pg_advisory_xact_lock_shared_int8, lock_for_transaction)                                               \
    X(pg_try_advisory_lock_int4, try_lock_for_session)                                                       \
    X(pg_try_advisory_lock_int8, try_lock_for_session)                                                       \
    X(pg_try_advisory_lock_shared_int4, try_lock_for_session)                                                \
    X(pg_try_advisory_lock_shared_int8, try_lock_for_session)                                                \
    X(pg_try_advisory_xact_lock_int4, try_lock_for_transaction)                                              \
    X(pg_try_advisory_xact_lock_int8, try_lock_for_transaction)                                              \
    X(pg_try_advisory_xact_lock_shared_int4, try_lock_for_transaction)                                       \
    X(pg_try_advisory_xact_lock_shared_int8, try_lock_for_transaction)                                       \
    X(pg_advisory_unlock_all, release_advisory_lock)                                                         \
    X(pg_advisory_unlock_int4, release_advisory_lock)                                                        \
    X(pg_advisory_unlock_int8, release_advisory_lock)                                                        \
    X(pg_advisory_unlock_shared_int4, release_advisory_lock)                                                 \
    X(pg_advisory_unlock_shared_int8, release_advisory_lock)                                                 \
    X(pg_notify, send_notification)                                                                          \
    X(pg_sleep, intercept_sleep)                                                                             \
    X(pg_lock_status, inspect_backends)                                                                      \
    X(pg_blocking_pids, inspect_backends)                                                                    \
    X(pg_safe_snapshot_blocking_pids, inspect_backends)                                                      \
    X(pg_isolation_test_session_is_blocked, inspect_backends)                                                \
    X(pg_stat_get_activity, inspect_backends)                                                                \
    X(pg_stat_get_backend_idset, inspect_backends)                                                           \
    X(pg_prepared_xact, inspect_backends)                                                                    \
    X(pg_export_snapshot, inspect_backends)                                                                  \
    X(pg_relation_size, inspect_backends)                                                                    \
    X(pg_table_size, inspect_backends)                                                                       \
    X(pg_total_relation_size, inspect_backends)                                                              \
    X(pg_indexes_size, inspect_backends)                                                                     \
    X(pg_database_size_oid, inspect_backends)                                                                \
    X(pg_database_size_name, inspect_backends)                                                               \
    X(pg_current_wal_lsn, inspect_backends)                                                                  \
    X(pg_current_wal_insert_lsn, inspect_backends)                                                           \
    X(pg_current_wal_flush_lsn, inspect_backends)                                                            \
    X(pg_cancel_backend, signal_backend)                                                                     \
    X(pg_terminate_backend, signal_backend)                                                                  \
    X(pg_backend_pid, get_backend_pid)                                                                       \
    X(current_query, use_session_state)                                                                      \
    X(set_config_by_name, set_configuration)                                                                 \
    X(show_config_by_name, show_configuration)                                                               \
    X(show_config_by_name_missing_ok, show_configuration)                                                    \
    X(timestamp_mi, log_duration_use)                                                                        \
    X(timestamp_age, log_duration_use)                                                                       \
    X(timestamptz_age, log_duration_use)                                                                     \
    X(timestamp_part, log_duration_use)                                                                      \
    X(timestamptz_part, log_duration_use)                                                                    \
    X(extract_timestamp, log_duration_use)                                                                   \
    X(extract_timestamptz, log_duration_use)                                                                 \
    X(timestamp_pl_interval, shift_time)                                                                     \
    X(timestamp_mi_interval, shift_time)                                                                     \
    X(timestamptz_pl_interval, shift_time)                                                                   \
    X(timestamptz_mi_interval, shift_time)                                                                   \
    X(RI_FKey_check_ins, enforce_foreign_key)                                                                \
    X(RI_FKey_check_upd, enforce_foreign_key)                                                                \
    X(RI_FKey_noaction_del, enforce_foreign_key)                                                             \
    X(RI_FKey_noaction_upd, enforce_foreign_key)                                                             \
    X(RI_FKey_restrict_del, enforce_foreign_key)                                                             \
    X(RI_FKey_restrict_upd, enforce_foreign_key)                                                             \
    X(RI_FKey_cascade_del, enforce_foreign_key)                                                              \
    X(RI_FKey_cascade_upd, enforce_foreign_key)                                                              \
    X(RI_FKey_setnull_del, enforce_foreign_key)                                                              \
    X(RI_FKey_setnull_upd, enforce_foreign_key)                                                              \
    X(RI_FKey_setdefault_del, enforce_foreign_key)                                                           \
    X(RI_FKey_setdefault_upd, enforce_foreign_key)

OBSERVED_BUILTINS(DEFINE_REPLACEMENT)

void builtin_interception_init(void)
{
    static const BuiltinPatch patches[] = {OBSERVED_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
