/* Finds the failures of scripts that no serial order has, and the SQL that is invalid in every serial order.
 */
#include "base/hash.h"
#include "engine/oracle/exclusions.h"
#include "engine/oracle/history.h"
#include "engine/oracle/oracle_private.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/script_history.h"

/* A ROLLBACK TO handles a failure only if the actor then commits something. After an unavailable lock (55P03)
 * or a duplicate key (23505), it need not commit anything. */
static bool is_handled(const Trace *trace, const Step *failure)
{
    if (!failure->is_failure_handled || failure->is_committed ||
        trace->retrying_actors & ACTOR_BIT(failure->actor) || step_has_sqlstate(failure, "55P03") ||
        step_has_sqlstate(failure, "23505"))
        return failure->is_failure_handled;
    for (guint i = trace->steps->len; trace->steps->pdata[--i] != failure;) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == failure->actor && step->is_committed && !step_is_session_local(step))
            return true;
    }
    return false;
}

static bool has_same_recovered_failure(SerialRun *serial_run, void *context)
{
    const Step *failure = context;

    for (guint i = 0; i < serial_run->trace->steps->len; i++) {
        const Step *step = serial_run->trace->steps->pdata[i];

        if (step->statement_id == failure->statement_id && step_has_failed(step) &&
            !is_handled(serial_run->trace, step) &&
            failure_hash_kind(&step->failure) == failure_hash_kind(&failure->failure))
            return true;
    }
    return false;
}

static bool has_same_failure(SerialRun *serial_run, void *step)
{
    return ((const Step *)step)->is_failure_handled ? has_same_recovered_failure(serial_run, step)
                                                    : serial_run_has_unhandled_failure(serial_run, step);
}

static bool lacks_invalid_sql(SerialRun *serial_run, void *step)
{
    return !trace_has_invalid_sql_at(serial_run->trace, ((const Step *)step)->location);
}

/* Fails if `step` has its syntax error or unknown name in every serial order. */
static bool reject_invalid_sql(Oracle *oracle, const Trace *trace, const Step *step,
                               const ScriptHistory *history, GError **error)
{
    SerialQuery query = {.is_match = lacks_invalid_sql, .context = (void *)step};
    SerialRun *match = nullptr;

    return serial_runs_find_unmodified(oracle->serial_runs, trace, query, &match, error) &&
           (match || oracle_attribute_failure_to_rollover(oracle, step->location) ||
            script_history_reject_invalid_sql(history, step, error));
}

static bool executes_statement(SerialRun *serial_run, void *statement_id)
{
    return trace_has_statement(serial_run->trace, *(const StepId *)statement_id);
}

/* Returns the steps that use a table which `failure`, an autocommit statement, failed to write. */
static GHashTable *find_fallback_steps(const Trace *trace, const Step *failure)
{
    GHashTable *steps = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) relations = g_hash_table_new(nullptr, nullptr);

    if (failure->first_in_transaction != failure || !step_has_sqlstate(failure, "23"))
        return steps;
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];
        gpointer relation = GUINT_TO_POINTER(operation->relation);

        if (operation->step == failure &&
            (operation->kind == OPERATION_WRITE_QUERY || operation->kind == OPERATION_WRITE))
            g_hash_table_add(relations, relation);
        else if (g_hash_table_contains(relations, relation))
            g_hash_table_add(steps, (gpointer)operation->step);
    }
    return steps;
}

/* A script handles a failure by itself if, on a branch that no serial order takes, it commits the failed
 * transaction's first statement after all, or a fallback as in "insert, or else read the row". */
static bool find_own_retry(Oracle *oracle, const Trace *trace, const Step *failure, bool *is_retried,
                           GError **error)
{
    g_autoptr(GHashTable) fallback_steps = find_fallback_steps(trace, failure);
    const Step *first = nullptr;
    bool is_after_failure = false;

    *is_retried = false;
    for (guint i = 0; i < trace->steps->len && !*is_retried; i++) {
        Step *step = trace->steps->pdata[i];
        SerialQuery query = {executes_statement, &step->statement_id, .accepts_prefix = true};
        SerialRun *match = nullptr;

        if (!first && step->first_in_transaction == failure->first_in_transaction &&
            !step_is_session_local(step))
            first = step;
        is_after_failure |= step == failure;
        if (!first || !is_after_failure || step->actor != failure->actor || !step->is_committed ||
            step_has_failed(step) ||
            !(g_hash_table_contains(fallback_steps, step) || g_strcmp0(step->sql, first->sql) == 0))
            continue;
        if (!serial_runs_find_unmodified(oracle->serial_runs, trace, query, &match, error))
            return false;
        *is_retried = !match;
    }
    return true;
}

/* The failure may follow from another actor's abort, which is reported by itself. */
static bool find_failure_after_aborts(Oracle *oracle, const Trace *trace, const Step *step, SerialRun **match,
                                      GError **error)
{
    Iterations actors = serial_order_get_unsplit_actors((int)oracle->scenario->actors->len);
    g_auto(ExclusionSet) exclusions =
        exclusions_find(trace, runner_get_sandbox(oracle->runner), &actors, ACTOR_BIT(step->actor));
    g_autoptr(GArray) aborts =
        exclusions_list_aborts(trace, ~(exclusions.excluded_actors | ACTOR_BIT(step->actor)));
    SerialConditions conditions = {.excluded_actors = exclusions.excluded_actors,
                                   .injected_failures = aborts};
    SerialOrder order = serial_order_from_trace(trace, &actors, exclusions.excluded_actors, ORDER_BY_COMMIT);
    SerialQuery query = {has_same_failure, (void *)step, .accepts_prefix = true};

    return step_has_sqlstate(step, "40") || (!exclusions.excluded_actors && !aborts) ||
           serial_runs_find(oracle->serial_runs, &order, &conditions, &query, match, error);
}

/* The rows that one step writes. */
typedef struct {
    const Step *step;
    bool only_overwrites; /* it inserts no row, and writes only the table of the failed statement */
    guint32 relation;     /* into which it inserts a row, or 0 */
    int insertion_count;  /* of all actors, into `relation` */
} StepWrites;

static bool writes_relation(const Trace *trace, const Step *step, guint32 relation)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step == step && operation->kind == OPERATION_WRITE_QUERY &&
            operation->relation == relation)
            return true;
    }
    return false;
}

static bool is_committed_insertion(const Operation *operation)
{
    return operation->kind == OPERATION_WRITE && write_is_committed(operation) &&
           !operation->write.change->has_version[VERSION_OLD];
}

static int count_insertions(const Trace *trace, guint32 relation)
{
    int count = 0;

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        count += operation->relation == relation && is_committed_insertion(operation);
    }
    return count;
}

static StepWrites summarize_writes(const Trace *trace, const Step *step, const Step *failure)
{
    StepWrites writes = {step, .only_overwrites = step->effects & EFFECT_WRITES};

    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *write = trace->operations->pdata[i];

        if (write->step != step || write->kind != OPERATION_WRITE)
            continue;
        writes.relation = is_committed_insertion(write) ? write->relation : writes.relation;
        writes.only_overwrites &= !writes.relation && writes_relation(trace, failure, write->relation);
    }
    writes.insertion_count = count_insertions(trace, writes.relation);
    return writes;
}

/* Returns true if the serial run has the same statement, or shows that its row is one too many. */
static bool has_equivalent_write(SerialRun *serial_run, void *context)
{
    const StepWrites *writes = context;
    int insertion_count = count_insertions(serial_run->trace, writes->relation);

    for (guint i = 0; i < serial_run->trace->steps->len; i++) {
        const Step *other = serial_run->trace->steps->pdata[i];

        if (other->actor == writes->step->actor && g_strcmp0(other->sql, writes->step->sql) == 0)
            return true;
    }
    return serial_run->is_complete && insertion_count > 0 && insertion_count < writes->insertion_count;
}

/* A script that handles `failure` must leave the data of a serial order without that failure, unless it goes
 * on to a write that no such order has, such as one that logs the failure or uses another key. */
static bool add_handled_failure(Oracle *oracle, const Trace *trace, const Step *failure, GError **error)
{
    for (guint i = trace->steps->len; trace->steps->pdata[--i] != failure;) {
        Step *step = trace->steps->pdata[i];
        SerialRun *match = nullptr;

        if (step->actor != failure->actor || !step->is_committed || !step_may_write(step))
            continue;

        StepWrites writes = summarize_writes(trace, step, failure);

        if (writes.only_overwrites)
            continue;
        if (!serial_runs_find_unmodified(oracle->serial_runs, trace,
                                         (SerialQuery){has_equivalent_write, &writes, .accepts_prefix = true},
                                         &match, error))
            return false;
        if (!match)
            return true;
    }
    g_ptr_array_add(oracle->serial_failures, (gpointer)failure);
    return true;
}

static bool examine_failure(Oracle *oracle, const Trace *trace, const Step *step, GError **error)
{
    SerialQuery query = {has_same_failure, (void *)step, .accepts_prefix = true};
    Violation violation = {.kind = FINDING_ERROR,
                           .key = hash_mix(FINDING_ERROR, failure_hash_kind(&step->failure)),
                           .step = step,
                           .actor = step->actor};
    SerialRun *match = nullptr;
    bool is_retried = false;

    if (oracle_find_violation(oracle, violation.key))
        return true;
    if (!serial_runs_find_unmodified(oracle->serial_runs, trace, query, &match, error))
        return false;
    if (match) {
        if (!step_has_sqlstate(step, "42") || !oracle_attribute_failure_to_rollover(oracle, step->location))
            findings_add_serial_failure(oracle->findings, step);
        if (!finding_name_is_allowed(oracle->scenario, step->failure.sqlstate) &&
            !finding_name_is_allowed(oracle->scenario, "error"))
            g_ptr_array_add(oracle->serial_failures, (gpointer)step);
        return true;
    }
    if (!find_failure_after_aborts(oracle, trace, step, &match, error) ||
        (!match && !find_own_retry(oracle, trace, step, &is_retried, error)))
        return false;
    if (is_retried)
        return add_handled_failure(oracle, trace, step, error);
    if (!match)
        g_array_append_val(oracle->violations, violation);
    return true;
}

bool oracle_examine_scripts(Oracle *oracle, const Trace *trace, ActorSet skipped_actors, GError **error)
{
    ScriptHistory histories[MAX_ACTORS] = {};

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];
        ScriptHistory *history = &histories[step->actor];

        /* Any later failure may be due to the fault. */
        skipped_actors |= step->fault ? ACTOR_BIT(step->actor) : 0;
        if (oracle_is_program(oracle, step->actor) || skipped_actors & ACTOR_BIT(step->actor))
            continue;
        if (script_history_is_new_failure(history, step)) {
            if (step_has_sqlstate(step, "42") && !reject_invalid_sql(oracle, trace, step, history, error))
                return false;
            if (!is_handled(trace, step) && !(step->is_deadlock_victim && step_has_sqlstate(step, "40P01")) &&
                !examine_failure(oracle, trace, step, error))
                return false;
        }
        script_history_add_step(history, step, oracle->findings);
    }
    return true;
}
