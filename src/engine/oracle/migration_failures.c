/* Finds the failures of traffic that the migration causes, and the failures of the migration itself. */
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/traceback.h"
#include "engine/oracle/migration.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/script_history.h"
#include "sql/normalize.h"

constexpr guint MAX_SHOWN_OUTPUT_LINES = 30;
constexpr int MAX_COMMAND_COLUMNS = 100;

/* How an actor failed in one run. */
typedef struct {
    int actor;
    const Step *step; /* or nullptr for a program that failed without an SQL error */
    int status;
} ActorFailure;

static bool is_unhandled_failure(const Step *step)
{
    return step_has_failed(step) && !step->is_failure_handled && !step->is_auxiliary &&
           !step_has_sqlstate(step, "25P02");
}

/* Returns the actor's last error, unless it committed a change afterwards. */
static const Step *find_error_after_last_commit(const Trace *trace, int actor)
{
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor != actor)
            continue;
        if (is_unhandled_failure(step))
            return step;
        if (step->is_committed && step->effects & (EFFECT_WRITES | EFFECT_CHANGES_CATALOG))
            break;
    }
    return nullptr;
}

static const Step *find_last_error(const Trace *trace, int actor)
{
    for (guint i = trace->steps->len; i-- > 0;) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == actor && is_unhandled_failure(step))
            return step;
    }
    return nullptr;
}

/* A program that fails may clean up after its error, and psql exits with 0 after one. */
static ActorFailure describe_exit(const Trace *trace, int actor)
{
    int status = trace->process_results[actor].status;

    return (ActorFailure){
        actor, status != 0 ? find_last_error(trace, actor) : find_error_after_last_commit(trace, actor),
        status};
}

static bool is_failure(ActorFailure failure)
{
    return failure.step || failure.status != 0;
}

static bool is_lock_failure(const Step *step)
{
    return step_has_sqlstate(step, "55P03") || step_has_sqlstate(step, "57014") || step->is_deadlock_victim;
}

/* Returns true for an invalid value or a violated constraint. `step` may be nullptr. */
static bool is_data_error(const Step *step)
{
    return step &&
           (g_str_has_prefix(step->failure.sqlstate, "22") || g_str_has_prefix(step->failure.sqlstate, "23"));
}

/* A routine may catch the error of a lock that it did not get, and raise one of its own. */
static bool has_ungranted_lock_request(const Trace *trace, int actor)
{
    for (guint i = 0; i < trace->operations->len; i++) {
        const Operation *operation = trace->operations->pdata[i];

        if (operation->step->actor == actor && operation->kind == OPERATION_LOCK &&
            operation->lock.target >= TARGET_RELATION && operation->lock.result != RESULT_GRANTED)
            return true;
    }
    return false;
}

static bool reject_migration(const Oracle *oracle, const Trace *trace, ActorFailure failure, GError **error)
{
    static const char hint[] = "the setup must leave the schema as it is just before this migration";
    const char *command = ((const ScenarioActor *)oracle->scenario->actors->pdata[failure.actor])->command;

    if (!command)
        return error_set_at_location(error, failure.step->location, hint,
                                     "the migration fails without any traffic: %s (%s)",
                                     failure.step->failure.message, failure.step->failure.sqlstate);

    const ProcessResult *result = &trace->process_results[failure.actor];
    const char *output =
        result->error_output && *result->error_output ? result->error_output : result->output;
    g_autofree char *tail = traceback_shorten(output ? output : "", MAX_SHOWN_OUTPUT_LINES);
    g_autofree char *line = text_to_single_line(command, MAX_COMMAND_COLUMNS);

    return error_set(error, TANGLE_ERROR_INPUT,
                     result->has_connected ? hint
                                           : "it must connect with PGHOST, PGPORT, PGUSER, PGPASSWORD and "
                                             "PGDATABASE, or with DATABASE_URL or JDBC_DATABASE_URL",
                     "--migration-command '%s' %s, and exits with status %d%s%s", line,
                     !result->has_connected ? "never connects to the database"
                     : is_failure(failure)  ? "fails without any traffic"
                                            : "changes nothing",
                     result->status, *tail ? ":\n" : "", tail);
}

static bool changes_catalog(const Trace *trace, int actor)
{
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->actor == actor && step->effects & EFFECT_CHANGES_CATALOG && step->is_committed)
            return true;
    }
    return false;
}

/* Fails unless the migration succeeds on the setup alone. */
static bool check_migration_alone(Oracle *oracle, int migration, GError **error)
{
    if (oracle->is_migration_checked)
        return true;

    const SerialRun *run =
        serial_runs_get(oracle->serial_runs, &(SerialOrder){{migration}, 1},
                        &(SerialConditions){.excluded_actors = ACTOR_BIT(migration) - 1}, error);

    if (!run)
        return false;

    ActorFailure failure = describe_exit(run->trace, migration);

    /* A migration tool may set and clear a flag in its own table even if no migration is pending. */
    bool is_noop_command = oracle_is_program(oracle, migration) && !changes_catalog(run->trace, migration) &&
                           run->trace->diff->tables->len == 0;

    oracle->is_migration_checked = true;
    return run->trace->stuck_actors || (!is_failure(failure) && !is_noop_command) ||
           reject_migration(oracle, run->trace, failure, error);
}

static guint64 get_failure_key(ActorFailure failure, MigrationCause cause)
{
    g_autofree char *fingerprint = failure.step ? sql_normalize(failure.step->sql) : nullptr;
    guint64 key = hash_mix(FINDING_ERROR, cause);

    return fingerprint ? hash_text(hash_mix(key, failure_hash_kind(&failure.step->failure)), fingerprint)
                       : hash_mix(hash_mix(key, failure.actor), failure.status);
}

static void add_violation(Oracle *oracle, ActorFailure failure, MigrationCause cause)
{
    Violation violation = {.kind = FINDING_ERROR,
                           .key = get_failure_key(failure, cause),
                           .step = failure.step,
                           .actor = failure.actor,
                           .migration_cause = cause};

    if (!oracle_find_violation(oracle, violation.key))
        g_array_append_val(oracle->violations, violation);
}

static bool examine_migration_failure(Oracle *oracle, const Trace *trace, int migration,
                                      MigrationVerdict *verdict, GError **error)
{
    ActorFailure failure = describe_exit(trace, migration);
    bool has_failed = is_failure(failure);
    bool is_interrupted = (trace->faulted_actors | trace->stuck_actors) & ACTOR_BIT(migration);

    verdict->examined_actors |= ACTOR_BIT(migration);
    verdict->skips_invariants |= has_failed || is_interrupted;
    if ((has_failed || (oracle_is_program(oracle, migration) && !changes_catalog(trace, migration))) &&
        !check_migration_alone(oracle, migration, error))
        return false;
    if (has_failed && !is_interrupted && !(failure.step && is_lock_failure(failure.step)) &&
        (is_data_error(failure.step) || !has_ungranted_lock_request(trace, migration)))
        add_violation(oracle, failure, MIGRATION_FAILURE);
    return true;
}

static bool has_failure(const Trace *trace, const ActorFailure *failure)
{
    if (!failure->step)
        return trace->process_results[failure->actor].status == failure->status;
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        if (step->statement_id == failure->step->statement_id && step_has_failed(step) &&
            failure_hash_kind(&step->failure) == failure_hash_kind(&failure->step->failure))
            return true;
    }
    return false;
}

static bool has_serial_failure(SerialRun *run, void *failure)
{
    return has_failure(run->trace, failure);
}

/* Sets *is_found if the traffic alone has the failure: in a serial order, or in the schedule of `trace`. */
static bool find_failure_without_migration(Oracle *oracle, const Trace *trace, ActorFailure failure,
                                           bool *is_found, GError **error)
{
    ActorSet migration = ACTOR_BIT(scenario_get_migration_actor(oracle->scenario));
    Iterations actors = serial_order_get_unsplit_actors((int)oracle->scenario->actors->len);
    SerialOrder order = serial_order_from_trace(trace, &actors, migration, ORDER_BY_COMMIT);
    SerialRun *match = nullptr;

    if (!serial_runs_find(oracle->serial_runs, &order, &(SerialConditions){.excluded_actors = migration},
                          &(SerialQuery){has_serial_failure, &failure, .accepts_prefix = true}, &match,
                          error))
        return false;
    *is_found = match != nullptr;
    if (match || order.count == 1)
        return true;

    g_auto(ScheduleReplayer) replayer = {};
    RunOptions options = schedule_replayer_init(
        &replayer, &(Schedule){.moves = trace->moves, .permutation = -1}, oracle->scenario);

    options.selection.excluded_actors = migration;
    options.faults = trace->faults;

    g_autoptr(Trace) replay = runner_run(oracle->runner, &options, error);

    *is_found = replay && has_failure(replay, &failure);
    return replay != nullptr;
}

static bool examine_traffic_failure(Oracle *oracle, const Trace *trace, ActorFailure failure,
                                    MigrationVerdict *verdict, GError **error)
{
    /* The oracle's other rules explain serialization failures, deadlocks and lock timeouts. */
    if (failure.step && (step_has_sqlstate(failure.step, "40") || is_lock_failure(failure.step)))
        return true;

    gpointer key = HASH_KEY(hash_mix(get_failure_key(failure, MIGRATION_SCHEMA_CHANGE), failure.actor));
    gpointer is_schema_change = nullptr;
    bool is_found = false;

    if (!g_hash_table_lookup_extended(oracle->schema_change_verdicts, key, nullptr, &is_schema_change)) {
        if (!find_failure_without_migration(oracle, trace, failure, &is_found, error))
            return false;
        is_schema_change = GINT_TO_POINTER(!is_found);
        g_hash_table_insert(oracle->schema_change_verdicts, key, is_schema_change);
    }
    if (is_schema_change) {
        add_violation(oracle, failure, MIGRATION_SCHEMA_CHANGE);
        verdict->examined_actors |= ACTOR_BIT(failure.actor);
        verdict->skips_invariants = true;
    }
    return true;
}

bool oracle_examine_migration_failures(Oracle *oracle, const Trace *trace, MigrationVerdict *verdict,
                                       GError **error)
{
    int migration = scenario_get_migration_actor(oracle->scenario);
    ActorSet actors = (ACTOR_BIT(migration) - 1) & ~trace->faulted_actors;

    if (!examine_migration_failure(oracle, trace, migration, verdict, error))
        return false;
    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        /* A deadlock victim's later statements may fail as a consequence. */
        if (step->is_deadlock_victim && !step->is_failure_handled)
            actors &= ~ACTOR_BIT(step->actor);
        if (actors & ~verdict->examined_actors & ACTOR_BIT(step->actor) && is_unhandled_failure(step) &&
            !oracle_is_program(oracle, step->actor) &&
            !examine_traffic_failure(oracle, trace, (ActorFailure){step->actor, .step = step}, verdict,
                                     error))
            return false;
    }
    for (int actor = -1; !trace->stuck_actors && (actor = g_bit_nth_lsf(actors, actor)) >= 0;) {
        ActorFailure failure = describe_exit(trace, actor);

        if (oracle_is_program(oracle, actor) && is_failure(failure) &&
            !examine_traffic_failure(oracle, trace, failure, verdict, error))
            return false;
    }
    return true;
}
