#include "engine/oracle/trace_checker.h"

#include "base/hash.h"
#include "engine/oracle/blocking.h"
#include "engine/oracle/explain.h"
#include "engine/oracle/migration.h"
#include "engine/oracle/outcome.h"
#include "engine/oracle/shrink.h"

constexpr int MAX_SHRINK_RUNS = 100;
constexpr int MAX_SHRINK_RUNS_OF_PROGRAMS = 8;
constexpr int MAX_CONFIRM_ATTEMPTS = 3;
constexpr int MAX_CONFIRM_ATTEMPTS_WITH_SEEDS = 8;

/* A finding that is made just before the deadline still gets its replay. */
constexpr gint64 CONFIRM_GRACE_US = 5 * G_TIME_SPAN_SECOND;

typedef struct {
    const TraceChecker *checker;
    guint64 key; /* of the violation to reproduce */
    FaultSet faults;
    bool records_details;
} Reproduction;

/* A ShrinkTest. */
static bool reproduce_violation(void *context, const GArray *moves, Trace **failing_trace,
                                Violation *violation, GError **error)
{
    const Reproduction *reproduction = context;
    Oracle *oracle = reproduction->checker->oracle;
    g_auto(ScheduleReplayer) replayer = {};
    RunOptions options = schedule_replayer_init(
        &replayer,
        &(Schedule){(GArray *)moves, reproduction->checker->permutation, .faults = reproduction->faults},
        oracle->scenario);

    options.records_details = reproduction->records_details;

    g_autoptr(Trace) trace = runner_run(oracle->runner, &options, error);

    if (!trace ||
        !oracle_examine(oracle, trace, reproduction->checker->checks_only_waits ? EXAMINE_WAITS : EXAMINE_ALL,
                        error))
        return false;

    const Violation *same_violation = oracle_find_violation(oracle, reproduction->key);

    if (same_violation) {
        *violation = *same_violation;
        *failing_trace = g_steal_pointer(&trace);
    }
    return true;
}

static void update_schedule(Finding *finding, const Scenario *scenario)
{
    schedule_clear(&finding->schedule);
    finding->last_move = finding->violation.kind == FINDING_BLOCKING
                             ? blocking_get_last_move(finding->trace, scenario, finding->violation.key)
                             : shrink_get_last_move(finding->trace, &finding->violation);
    finding->schedule.moves = g_array_copy(finding->trace->moves);
    finding->schedule.faults = finding->trace->faults;
    if (finding->violation.kind == FINDING_DEADLOCK)
        g_array_set_size(finding->schedule.moves, finding->last_move + 1);
}

static bool confirm_finding(const TraceChecker *checker, Finding *finding, GError **error)
{
    Reproduction reproduction = {checker, finding->violation.key, finding->schedule.faults,
                                 .records_details = true};
    ValueSettings *values = &runner_get_sandbox(checker->oracle->runner)->options.values;
    /* The run's own hash seeds were random, so each attempt has other fixed ones. */
    bool varies_seed =
        checker->shrinks && values->hash_seed == 0 && scenario_has_programs(checker->oracle->scenario);
    int attempt_count = varies_seed ? MAX_CONFIRM_ATTEMPTS_WITH_SEEDS : MAX_CONFIRM_ATTEMPTS;
    int original_seed = values->hash_seed;
    int seed = original_seed;
    Trace *trace = nullptr;

    for (int attempt = 0; attempt < attempt_count && !trace; attempt++) {
        values->hash_seed = seed = varies_seed ? attempt : original_seed;

        bool has_run =
            reproduce_violation(&reproduction, finding->schedule.moves, &trace, &finding->violation, error);

        values->hash_seed = original_seed;
        if (!has_run)
            return false;
    }
    if (trace) {
        finding->schedule.values.hash_seed = seed;
        trace_unref(finding->trace);
        finding->trace = trace;
        finding->is_confirmed = true;
        update_schedule(finding, checker->oracle->scenario);
    }
    return true;
}

static bool shrink_and_confirm(const TraceChecker *checker, Finding *finding, GError **error)
{
    SandboxOptions *options = &runner_get_sandbox(checker->oracle->runner)->options;
    bool has_programs = scenario_has_programs(checker->oracle->scenario);
    /* Shrinking a note would delay the search of programs by several real runs. */
    bool is_program_note = has_programs && finding->violation.is_results_only && !checker->oracle->is_strict;
    /* The schedule of a FINDING_BLOCKING is short already, and shows all the statements that are blocked. */
    bool shrinks = checker->shrinks && !checker->skips_shrinking && !checker->skips_confirmation &&
                   checker->permutation < 0 && finding->violation.kind != FINDING_BLOCKING &&
                   !finding->violation.occurs_serially && !is_program_note;
    int max_runs = has_programs ? MAX_SHRINK_RUNS_OF_PROGRAMS : MAX_SHRINK_RUNS;
    gint64 deadline = options->deadline;

    options->deadline = MAX(deadline, g_get_monotonic_time() + CONFIRM_GRACE_US);

    bool has_succeeded = !shrinks || shrink_finding(finding, max_runs, reproduce_violation,
                                                    &(Reproduction){checker, .key = finding->violation.key,
                                                                    .faults = finding->trace->faults},
                                                    error);

    update_schedule(finding, checker->oracle->scenario);
    /* The server itself has reported the deadlock, and scripts repeat their runs exactly. */
    finding->is_confirmed = checker->checks_only_waits && !has_programs && finding->trace->has_details &&
                            finding->violation.kind == FINDING_DEADLOCK;
    if (!finding->is_confirmed &&
        (!checker->skips_confirmation || finding->violation.kind == FINDING_ANOMALY))
        has_succeeded = has_succeeded && confirm_finding(checker, finding, error);
    options->deadline = deadline;
    return has_succeeded;
}

static void explain_with_serial_run(const Oracle *oracle, Finding *finding)
{
    const SerialRun *serial_run = g_steal_pointer(&finding->violation.serial);

    if (!serial_run) {
        explain_finding(finding, oracle->scenario, nullptr);
        return;
    }

    g_autofree char *order_text = serial_order_format(&serial_run->order, oracle->scenario);
    g_autoptr(GPtrArray) tables = oracle_find_differing_tables(oracle, finding->trace, serial_run);
    SerialComparison comparison = {serial_run->trace, order_text, tables, nullptr};

    g_ptr_array_remove(tables, (gpointer)g_intern_static_string(NOTIFICATION_TABLE_NAME));
    if (finding->violation.is_results_only)
        comparison.differing_result = outcome_find_differing_result(finding->trace, serial_run->trace,
                                                                    ~serial_run->conditions.excluded_actors,
                                                                    oracle->nondeterministic_statements);
    explain_finding(finding, oracle->scenario, &comparison);
}

/* The caller owns the string. */
static char *describe_rollover(ClockRollover rollover, const Scenario *scenario)
{
    if (rollover.period == PERIOD_MILLISECOND)
        return g_strdup("In this run all statements start within one millisecond.");
    if (rollover.period == PERIOD_SETUP_EXPIRY)
        return g_strdup_printf(
            "In this run a deadline that the setup has set passes just before %s reads the clock.",
            scenario_get_actor_name(scenario, rollover.actor));

    g_autoptr(GDateTime) offset = g_date_time_new_from_unix_utc(rollover.offset_ms / 1000);
    g_autofree char *time_of_day =
        rollover.period >= PERIOD_DAY ? g_date_time_format(offset, " at %R UTC") : g_strdup("");

    return g_strdup_printf("In this run nearly a second passes before %s reads the clock, and %s%s%s.",
                           scenario_get_actor_name(scenario, rollover.actor),
                           rollover.offset_ms ? "a rounded time changes" : "a new ",
                           rollover.offset_ms ? time_of_day : get_period_name(rollover.period),
                           rollover.offset_ms ? "" : " begins");
}

static bool add_finding(const TraceChecker *checker, Trace *trace, const Violation *violation, GError **error)
{
    Oracle *oracle = checker->oracle;
    Finding *finding = g_new(Finding, 1);

    *finding = (Finding){
        .violation = *violation,
        .trace = trace_ref(violation->occurs_serially && checker->shrinks ? violation->serial->trace : trace),
        .schedule = {.permutation = checker->permutation,
                     .values = runner_get_sandbox(oracle->runner)->options.values},
        .evidence = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(oracle->findings->findings, finding);

    bool has_succeeded = shrink_and_confirm(checker, finding, error);

    explain_with_serial_run(oracle, finding);
    if (finding->schedule.values.tick_ms > 0)
        g_ptr_array_add(finding->evidence, g_strdup_printf("In this run each statement takes %d ms.",
                                                           finding->schedule.values.tick_ms));
    if (finding->schedule.values.rollover.period)
        g_ptr_array_add(finding->evidence,
                        describe_rollover(finding->schedule.values.rollover, oracle->scenario));
    finding_set_severity(finding, oracle->scenario, oracle->is_strict);
    /* All differing results have one key, and comparing them costs serial runs. */
    oracle->compares_results &= !finding->violation.is_results_only;
    return has_succeeded;
}

static bool check_trace(const TraceChecker *checker, Trace *trace, GError **error)
{
    Oracle *oracle = checker->oracle;

    oracle_trim_caches(oracle);
    if (!oracle_examine(oracle, trace, checker->checks_only_waits ? EXAMINE_WAITS : EXAMINE_NEW, error))
        return false;

    /* Each replay replaces oracle->violations. */
    g_autoptr(GArray) violations = g_array_copy(oracle->violations);

    for (guint i = 0; i < violations->len; i++) {
        const Violation *violation = &g_array_index(violations, Violation, i);

        /* oracle_attribute_failure_to_rollover() has added it to the scope. */
        if (violation->occurs_serially && runner_get_sandbox(oracle->runner)->options.values.rollover.period)
            continue;
        if (g_hash_table_add(oracle->findings->keys, HASH_KEY(violation->key)) &&
            !add_finding(checker, trace, violation, error))
            return false;
    }
    return true;
}

bool trace_checker_check(const TraceChecker *checker, Trace *trace, GError **error)
{
    while (checker->shrinks) {
        g_autoptr(Trace) hazard_trace = nullptr;

        if (!oracle_run_hazard_test(checker->oracle, trace, &hazard_trace, error))
            return false;
        if (!hazard_trace)
            break;
        if (!check_trace(checker, hazard_trace, error))
            return false;
    }
    return check_trace(checker, trace, error);
}

bool trace_checker_check_long_deadlock(const TraceChecker *checker, Trace *trace, GError **error)
{
    TraceChecker wait_checker = *checker;
    bool has_victim = false;

    for (guint i = 0; i < trace->steps->len; i++)
        has_victim |= ((const Step *)trace->steps->pdata[i])->is_deadlock_victim;
    wait_checker.checks_only_waits = true;
    return !trace_has_effect(trace, EFFECT_OMITS_OPERATIONS) || !has_victim ||
           scenario_get_migration_actor(checker->oracle->scenario) >= 0 ||
           check_trace(&wait_checker, trace, error);
}
