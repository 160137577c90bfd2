/* Finds the failures of programs. A program's exit status decides whether it failed. */
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/traceback.h"
#include "engine/oracle/oracle_private.h"
#include "engine/oracle/outcome.h"

constexpr guint MAX_SHOWN_OUTPUT_LINES = 30;

/* How a program ended in one run. */
typedef struct {
    int actor;
    const ProcessResult *result;
    const Step *failure;   /* its last SQL error, or nullptr */
    bool has_recovered;    /* it then repeated that transaction, or committed more work after a ROLLBACK TO */
    bool has_later_commit; /* it committed a statement on shared data after the failure */
} ProgramExit;

static bool is_own_failure(const Step *step, int actor)
{
    return step->actor == actor && step_has_failed(step) && !step->is_auxiliary &&
           strcmp(step->failure.sqlstate, "25P02") != 0;
}

static ProgramExit describe_exit(const Trace *trace, int actor)
{
    ProgramExit exit = {.actor = actor, .result = &trace->process_results[actor]};
    const Step *first = nullptr; /* the failed transaction's first statement on shared data */
    bool is_after_failure = false;

    for (guint i = trace->steps->len; i-- > 0 && !exit.failure;)
        exit.failure = is_own_failure(trace->steps->pdata[i], actor) ? trace->steps->pdata[i] : nullptr;
    for (guint i = 0; exit.failure && i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        bool is_shared = step->actor == actor && !step->is_auxiliary && !step_is_session_local(step);
        bool is_same_transaction = step->first_in_transaction == exit.failure->first_in_transaction;

        if (!first && is_shared && is_same_transaction)
            first = step;
        if (is_after_failure && is_shared) {
            exit.has_later_commit |= step->is_committed;
            exit.has_recovered |=
                is_same_transaction ? step->is_committed : first && step->statement_id == first->statement_id;
        }
        is_after_failure |= step == exit.failure;
    }
    return exit;
}

/* Returns true for a syntax error, an unknown name or a missing privilege, with no work after it. "curl -s"
 * and psql still exit with 0. */
static bool ends_with_invalid_sql(const ProgramExit *exit)
{
    return exit->failure && g_str_has_prefix(exit->failure->failure.sqlstate, "42") && !exit->has_recovered &&
           !exit->has_later_commit && !exit->failure->is_failure_handled;
}

static bool is_empty(const char *text)
{
    return !text || !*text;
}

static bool has_successful_exit(SerialRun *serial_run, void *actor)
{
    ProgramExit exit = describe_exit(serial_run->trace, *(const int *)actor);

    return (exit.result->status == 0 || serial_run->trace->stuck_actors) && exit.result->has_connected &&
           !ends_with_invalid_sql(&exit);
}

/* Numbers may differ, and a retry may have logged its error before the rest. */
static bool has_same_output(const ProcessResult *result, const ProcessResult *serial_result)
{
    bool has_logged_more = !is_empty(result->error_output) && !is_empty(serial_result->error_output) &&
                           g_str_has_suffix(result->error_output, serial_result->error_output);

    return outcome_hash_message(result->output) == outcome_hash_message(serial_result->output) &&
           (has_logged_more ||
            outcome_hash_message(result->error_output) == outcome_hash_message(serial_result->error_output));
}

/* Most programs have one status for all failures, so after an SQL error the status is not enough. The serial
 * run must end in the same error; or the program recovered from the error, and then printed the same. */
static bool has_same_exit(SerialRun *serial_run, void *context)
{
    const ProgramExit *exit = context;
    ProgramExit serial_exit = describe_exit(serial_run->trace, exit->actor);

    if (serial_exit.result->status != exit->result->status)
        return false;
    if (!exit->failure)
        return true;

    bool has_same_failure =
        serial_exit.failure && serial_exit.failure->statement_id == exit->failure->statement_id &&
        failure_hash_kind(&serial_exit.failure->failure) == failure_hash_kind(&exit->failure->failure);

    if (has_same_failure && !serial_exit.has_recovered && !serial_exit.has_later_commit)
        return true;
    return (exit->has_recovered || (has_same_failure && exit->has_later_commit)) &&
           has_same_output(exit->result, serial_exit.result);
}

static bool is_request(const Trace *trace, int actor)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == actor && step->kind == STEP_START)
            return true;
    }
    return false;
}

static void note_handled_error(Oracle *oracle, const Trace *trace, const ProgramExit *exit)
{
    const Failure *failure = &exit->failure->failure;
    g_autofree char *message = text_to_single_line(failure->message, 0);

    findings_add_note(
        oracle->findings, "handled_error", failure_hash_kind(failure),
        g_strdup_printf(
            "in some schedule %s gets the error %s (%s) and exits with 0, so it counts as handled%s",
            scenario_get_actor_name(oracle->scenario, exit->actor), failure->sqlstate, message,
            is_request(trace, exit->actor) ? "; use curl -f to treat HTTP status 500 as a failure" : ""));
}

/* Sets `error` for a program that fails in every serial order. Always returns false. */
static bool reject_program(const Oracle *oracle, const Trace *trace, const ProgramExit *exit, GError **error)
{
    const ProcessResult *result = exit->result;
    const char *output = !is_empty(result->error_output) ? result->error_output
                         : result->output                ? result->output
                                                         : "";
    g_autofree char *tail = traceback_shorten(output, MAX_SHOWN_OUTPUT_LINES);
    g_autofree char *command = text_to_single_line(
        ((const ScenarioActor *)oracle->scenario->actors->pdata[exit->actor])->command, 100);

    if (!result->has_connected && is_request(trace, exit->actor))
        return error_set(error, TANGLE_ERROR_INPUT,
                         "it must reach the service, which must connect with DATABASE_URL, JDBC_DATABASE_URL "
                         "or the PG variables, and must not answer from a cache",
                         "--actor '%s' led to no statement of the service, and exited with status %d%s%s",
                         command, result->status, *tail ? ":\n" : "", tail);
    if (ends_with_invalid_sql(exit) && result->status == 0) {
        g_autofree char *message = text_to_single_line(exit->failure->failure.message, 0);

        return error_set(error, TANGLE_ERROR_INPUT,
                         "does the setup give it the tables and privileges that it needs?",
                         "--actor '%s' fails in every serial order: %s (%s)%s%s", command, message,
                         exit->failure->failure.sqlstate, *tail ? "\n" : "", tail);
    }
    if (!result->has_connected)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "it must connect with PGHOST, PGPORT, PGUSER, PGPASSWORD and PGDATABASE, or with "
                         "DATABASE_URL or JDBC_DATABASE_URL",
                         "--actor '%s' never connected to the database, and exited with status %d%s%s",
                         command, result->status, *tail ? ":\n" : "", tail);
    return error_set(error, TANGLE_ERROR_INPUT,
                     "make it succeed alone first; does the setup give it the tables and rows that it needs?",
                     "--actor '%s' fails in every serial order, with status %d%s%s", command, result->status,
                     *tail ? ":\n" : "", tail);
}

/* Returns true if a deadlock that fails the check precedes `failure`, or the exit if that is nullptr. The
 * error may then be its consequence, and an independent one also occurs once the deadlock is fixed. */
static bool follows_deadlock(const Oracle *oracle, const Trace *trace, const Step *failure)
{
    if (finding_name_is_allowed(oracle->scenario, "deadlock") ||
        finding_name_is_allowed(oracle->scenario, "40P01"))
        return false;
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->is_deadlock_victim && (!failure || step->deadlock_move <= failure->last_move))
            return true;
    }
    return false;
}

bool oracle_examine_program(Oracle *oracle, const Trace *trace, int actor, GError **error)
{
    ProgramExit exit = describe_exit(trace, actor);
    const Step *failure = exit.failure;
    int status = exit.result->status;
    bool has_failed =
        status != 0 || (failure && !exit.has_recovered && process_result_has_crashed(exit.result));
    SerialRun *match = nullptr;

    if (trace->stuck_actors || trace->faulted_actors & ACTOR_BIT(actor))
        return true;
    if (!has_failed && failure && !failure->is_deadlock_victim && !failure->is_failure_handled &&
        !exit.has_recovered)
        note_handled_error(oracle, trace, &exit);
    if (!has_failed && exit.result->has_connected && !ends_with_invalid_sql(&exit))
        return true;
    if (!serial_runs_find_unmodified(oracle->serial_runs, trace,
                                     (SerialQuery){.is_match = has_successful_exit, .context = &actor},
                                     &match, error))
        return false;
    if (!match)
        return reject_program(oracle, trace, &exit, error);
    if (!has_failed || (failure && failure->is_deadlock_victim) ||
        follows_deadlock(oracle, trace, exit.has_recovered ? nullptr : failure))
        return true;
    if (!serial_runs_find_unmodified(oracle->serial_runs, trace,
                                     (SerialQuery){.is_match = has_same_exit, .context = &exit}, &match,
                                     error))
        return false;
    if (match)
        return true;

    const Step *cause = exit.has_recovered ? nullptr : failure;
    Violation violation = {
        .kind = FINDING_ERROR,
        .key = hash_mix(FINDING_ERROR, cause ? failure_hash_kind(&cause->failure) : (guint64)status),
        .step = cause,
        .actor = actor};

    g_array_append_val(oracle->violations, violation);
    return true;
}
