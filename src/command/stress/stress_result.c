#include "command/stress/stress_result.h"

#include "base/hash.h"
#include "engine/oracle/outcome.h"

static void failing_statement_free(gpointer data)
{
    FailingStatement *statement = data;

    g_free(statement->location);
    g_free(statement->sql);
    g_free(statement);
}

static void stress_finding_free(gpointer data)
{
    StressFinding *finding = data;

    g_free(finding->sqlstate);
    g_free(finding->title);
    g_ptr_array_unref(finding->statements);
    g_free(finding);
}

static void outcome_free(gpointer outcome)
{
    g_ptr_array_unref(((Outcome *)outcome)->steps);
    g_free(outcome);
}

StressResult *stress_result_new(const Scenario *scenario, Isolation isolation, bool lists_outcomes)
{
    StressResult *result = g_new(StressResult, 1);

    *result = (StressResult){.scenario = scenario,
                             .isolation = isolation,
                             .total = transaction_stats_new(),
                             .findings = g_ptr_array_new_with_free_func(stress_finding_free),
                             .notes = findings_new(),
                             .outcomes = lists_outcomes
                                             ? g_hash_table_new_full(nullptr, nullptr, nullptr, outcome_free)
                                             : nullptr};
    for (int i = 0; i < MAX_ACTORS; i++)
        result->actors[i] = transaction_stats_new();
    return result;
}

void stress_result_free(StressResult *result)
{
    transaction_stats_clear(&result->total);
    for (int i = 0; i < MAX_ACTORS; i++)
        transaction_stats_clear(&result->actors[i]);
    g_ptr_array_unref(result->findings);
    findings_free(result->notes);
    g_clear_pointer(&result->outcomes, g_hash_table_unref);
    g_free(result->interruption);
    g_free(result);
}

static char *format_title(const Violation *violation, const char *invariant)
{
    switch (violation->kind) {
    case FINDING_DEADLOCK:
        return g_strdup("deadlock");
    case FINDING_INVARIANT:
        return g_strdup_printf("invariant \"%s\" is broken%s", invariant,
                               violation->occurs_serially ? ", as it is in a serial order" : "");
    case FINDING_ERROR:
        return g_strdup_printf("error %s, %s", violation->step->failure.sqlstate,
                               violation->step->failure.message);
    case FINDING_ANOMALY:
        return g_strdup(violation->is_results_only ? "results that no serial order gives"
                                                   : "anomaly, data that no serial order leaves");
    default:
        return g_strdup("stuck, an actor waits forever");
    }
}

static StressFinding *stress_finding_new(const Scenario *scenario, const Violation *violation, guint64 key,
                                         bool is_strict)
{
    StressFinding *stress_finding = g_new(StressFinding, 1);
    /* A round cannot be replayed, so its findings count as confirmed. */
    Finding finding = {.violation = *violation, .is_confirmed = true};

    if (violation->kind == FINDING_INVARIANT)
        finding.invariant =
            ((const ScenarioInvariant *)scenario->invariants->pdata[violation->invariant])->name;
    finding.sqlstate = violation->kind == FINDING_DEADLOCK ? "40P01"
                       : violation->kind == FINDING_ERROR  ? violation->step->failure.sqlstate
                                                           : nullptr;
    finding_set_severity(&finding, scenario, is_strict);
    *stress_finding = (StressFinding){.kind = violation->kind,
                                      .key = key,
                                      .invariant = finding.invariant,
                                      .sqlstate = g_strdup(finding.sqlstate),
                                      .title = format_title(violation, finding.invariant),
                                      .is_note = finding.is_note,
                                      .is_allowed = finding.is_allowed,
                                      .statements = g_ptr_array_new_with_free_func(failing_statement_free)};
    return stress_finding;
}

/* The other members of a deadlock cannot be identified reliably afterwards, so all deadlocks form one
 * finding, which lists the victims' statements. */
static StressFinding *find_or_add_finding(StressResult *result, const Violation *violation, bool is_strict)
{
    bool has_own_key = violation->kind == FINDING_ERROR || violation->kind == FINDING_INVARIANT;
    guint64 key = has_own_key ? violation->key : hash_mix(violation->kind, violation->is_results_only);

    for (guint i = 0; i < result->findings->len; i++) {
        StressFinding *existing = result->findings->pdata[i];

        if (existing->kind == violation->kind && existing->key == key)
            return existing;
    }
    g_ptr_array_add(result->findings, stress_finding_new(result->scenario, violation, key, is_strict));
    return result->findings->pdata[result->findings->len - 1];
}

static void count_failing_statement(StressFinding *finding, const Step *step)
{
    for (guint i = 0; i < finding->statements->len; i++) {
        FailingStatement *existing = finding->statements->pdata[i];

        if (existing->statement_id == step->statement_id) {
            existing->count++;
            return;
        }
    }

    FailingStatement statement = {step->actor, step->statement_id, source_location_format(step->location),
                                  g_strdup(step->sql), 1};

    g_ptr_array_add(finding->statements, g_memdup2(&statement, sizeof statement));
}

static Outcome *outcome_new(const Scenario *scenario, const Trace *trace, guint64 digest)
{
    Outcome outcome = {.digest = digest,
                       .final_state = outcome_hash_data(trace->diff),
                       .steps = g_ptr_array_new_with_free_func(g_free)};

    for (guint i = 0; i < trace->steps->len; i++) {
        const Step *step = trace->steps->pdata[i];

        outcome.has_deadlock |= step->is_deadlock_victim;
        g_ptr_array_add(outcome.steps, g_strdup_printf("%d-%d %s: %s => %s%s %s", step->first_move,
                                                       step->is_completed ? step->last_move : 0,
                                                       scenario_get_actor_name(scenario, step->actor),
                                                       step->sql, step->failure.sqlstate,
                                                       step->tag ? step->tag : "", step->rows_text->str));
    }
    return g_memdup2(&outcome, sizeof outcome);
}

static void add_outcome(StressResult *result, const Trace *trace)
{
    guint64 digest = outcome_hash(trace, &NO_SYMMETRY);
    Outcome *outcome = g_hash_table_lookup(result->outcomes, HASH_KEY(digest));

    if (!outcome) {
        outcome = outcome_new(result->scenario, trace, digest);
        g_hash_table_insert(result->outcomes, HASH_KEY(digest), outcome);
    }
    outcome->round_count++;
}

void stress_result_add_round(StressResult *result, const Trace *trace, const GArray *violations,
                             bool is_strict)
{
    bool is_failing = false;

    result->round_count++;
    for (guint i = 0; i < violations->len; i++) {
        const Violation *violation = &g_array_index(violations, Violation, i);
        StressFinding *finding = find_or_add_finding(result, violation, is_strict);

        finding->round_count += finding->last_round != result->round_count;
        finding->last_round = result->round_count;
        is_failing |= !finding->is_note;
        if (violation->step)
            count_failing_statement(finding, violation->step);
    }
    result->failing_round_count += is_failing;
    if (result->outcomes)
        add_outcome(result, trace);
}

static gint compare_findings(gconstpointer a, gconstpointer b)
{
    const StressFinding *first = *(const StressFinding *const *)a;
    const StressFinding *second = *(const StressFinding *const *)b;

    if (first->is_note != second->is_note)
        return first->is_note - second->is_note;
    return (first->round_count < second->round_count) - (first->round_count > second->round_count);
}

static gint compare_statements(gconstpointer a, gconstpointer b)
{
    return (*(const FailingStatement *const *)a)->actor - (*(const FailingStatement *const *)b)->actor;
}

void stress_result_sort(StressResult *result)
{
    g_ptr_array_sort(result->findings, compare_findings);
    for (guint i = 0; i < result->findings->len; i++)
        g_ptr_array_sort(((StressFinding *)result->findings->pdata[i])->statements, compare_statements);
    transaction_stats_sort(&result->total);
    for (int i = 0; i < MAX_ACTORS; i++)
        transaction_stats_sort(&result->actors[i]);
}

double stress_result_get_commit_rate(const StressResult *result, const TransactionStats *stats)
{
    return (double)stats->outcome_counts[PGTANGLE_COMMITTED] * G_USEC_PER_SEC /
           (double)MAX(result->run_time_us, 1);
}

const char *stress_result_get_verdict(const StressResult *result)
{
    return result->failing_round_count > 0 ? "fail" : result->interruption ? "incomplete" : "pass";
}
