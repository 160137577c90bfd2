#include "engine/fix/fix_search.h"

#include "base/error.h"
#include "engine/fix/description.h"
#include "engine/fix/strategies.h"
#include "engine/fix/trial.h"
#include "scenario/source_file.h"

/* `check` spends BASE_RUN_BUDGET + RUN_BUDGET_FACTOR * its own runs on fixes, and at most MAX_RUN_BUDGET. */
constexpr int BASE_RUN_BUDGET = 100;
constexpr int RUN_BUDGET_FACTOR = 3;
constexpr int MAX_RUN_BUDGET = 500;

/* That budget is divided by the relative cost of a run, to which each of these adds. */
constexpr int OPERATIONS_PER_COST_UNIT = 400;
constexpr int SCHEMA_CHANGE_COST = 2;
constexpr int PROGRAM_COST = 2;

/* As a safeguard against slow runs, `check` spends at most this part of its remaining time, or as long as its
 * search took. */
constexpr int CHECK_TIME_DIVISOR = 6;

/* A further fix gets BASE_ALTERNATIVE_RUNS + ALTERNATIVE_RUNS_FACTOR * the runs that the first fix needed. */
constexpr int BASE_ALTERNATIVE_RUNS = 100;
constexpr int ALTERNATIVE_RUNS_FACTOR = 2;

/* One trial takes at most this part of the remaining time, so that a long search leaves time for the next
 * trial. */
constexpr int TIME_SHARE_DIVISOR = 3;

/* How many changes one fix may combine, and how many partial fixes are continued at each step. */
constexpr int MAX_COMBINED_CHANGES = 3;
constexpr guint MAX_PARTIAL_FIXES = 2;

typedef struct {
    Verifier verifier;
    char *text; /* of the scenario file; nullptr if it cannot be edited */
    FixResult *result;
    GHashTable *tried_changes;
    guint max_fixes;
    int run_budget; /* 0 for no limit, as in `pgtangle fix` */
    Fix *untried;   /* the candidate at which the budget ended */
} FixSearch;

/* The original scenario, or one with a partial fix, and its findings. */
typedef struct {
    Variant variant;
    const char *text;
    const Findings *findings;
    const Fix *partial_fix; /* nullptr for the original */
    int change_count;
} BaseScenario;

static void fix_free(gpointer data)
{
    Fix *fix = data;

    g_free(fix->strategy);
    g_free(fix->summary);
    g_free(fix->sql);
    g_free(fix->scenario_text);
    g_free(fix);
}

void fix_result_free(FixResult *result)
{
    g_ptr_array_unref(result->fixes);
    g_array_unref(result->rejected);
    g_free(result);
}

static Fix *build_fix(const FixSearch *search, const BaseScenario *base, const Workload *workload,
                      const Candidate *candidate, const Trial *trial)
{
    const Fix *partial = base->partial_fix;
    g_autofree char *summary = description_summarize(candidate, workload);
    g_autofree char *sql = description_list_edits(candidate, workload);
    Fix *fix = g_new(Fix, 1);

    *fix = (Fix){.strategy = partial ? g_strjoin("+", partial->strategy, candidate->strategy, nullptr)
                                     : g_strdup(candidate->strategy),
                 .summary = partial ? g_strjoin(" ", partial->summary, summary, nullptr) : g_strdup(summary),
                 .sql = partial ? g_strjoin("\n", partial->sql, sql, nullptr) : g_strdup(sql),
                 .scenario_text = g_strcmp0(trial->text, search->text) != 0 ? g_strdup(trial->text) : nullptr,
                 .run_count = trial->search ? search_get_verdict(trial->search)->run_count : 0};
    return fix;
}

static bool is_global_lock(const Candidate *candidate)
{
    return g_str_equal(candidate->strategy, GLOBAL_LOCK_STRATEGY);
}

static bool is_finished(const FixSearch *search)
{
    return search->result->fixes->len >= search->max_fixes || search->untried ||
           (search->run_budget == 0 && g_get_monotonic_time() >= search->verifier.search.sandbox.deadline);
}

static TrialLimits get_limits(const FixSearch *search, bool is_last_resort)
{
    const GPtrArray *fixes = search->result->fixes;
    gint64 deadline = search->verifier.search.sandbox.deadline;
    gint64 now = g_get_monotonic_time();
    TrialLimits limits = {.deadline = is_last_resort ? deadline : now + (deadline - now) / TIME_SHARE_DIVISOR,
                          .max_runs = search->verifier.search.max_runs};

    if (search->run_budget > 0)
        return (TrialLimits){deadline, MAX(search->run_budget - verifier_count_runs(&search->verifier), 1),
                             false};
    if (fixes->len > 0)
        limits.max_runs =
            BASE_ALTERNATIVE_RUNS + ALTERNATIVE_RUNS_FACTOR * ((const Fix *)fixes->pdata[0])->run_count;
    limits.needs_confirmation = fixes->len == 0;
    return limits;
}

/* Removes the edits of each script without which the candidate passes too. A program keeps its edits, since
 * the other programs may share its code. */
static bool minimize_fix(FixSearch *search, const BaseScenario *base, const Workload *workload,
                         const Candidate *candidate, Fix **fix, GError **error)
{
    g_autoptr(Candidate) minimal = candidate_copy_without(candidate, nullptr);

    for (guint i = 0; i < workload->actor_codes->len; i++) {
        const ActorCode *code = workload->actor_codes->pdata[i];
        g_autoptr(Candidate) smaller = candidate_copy_without(minimal, code);
        bool is_smaller = smaller->edits->len > 0 && smaller->edits->len < minimal->edits->len;
        g_autoptr(Trial) trial = is_smaller && !code->is_program && !smaller->setup_sql
                                     ? trial_new(&search->verifier, workload, base->variant.patch, smaller)
                                     : nullptr;
        TrialLimits limits = {get_limits(search, false).deadline,
                              BASE_ALTERNATIVE_RUNS + ALTERNATIVE_RUNS_FACTOR * (*fix)->run_count, false};

        if (trial && !trial_run(trial, &search->verifier, limits, error))
            return false;
        if (!trial || trial->result != TRIAL_PASSED)
            continue;
        fix_free(*fix);
        *fix = build_fix(search, base, workload, smaller, trial);
        g_clear_pointer(&minimal, candidate_free);
        minimal = g_steal_pointer(&smaller);
    }
    return true;
}

static bool is_redundant(const FixSearch *search, const Candidate *candidate)
{
    const GPtrArray *fixes = search->result->fixes;

    for (guint i = 0; i < fixes->len; i++) {
        if (is_global_lock(candidate) ||
            g_str_equal(((const Fix *)fixes->pdata[i])->strategy, candidate->strategy))
            return true;
    }
    return false;
}

/* Returns true if the trial fails in a way that `base` does not, so that another change may complete it. */
static bool is_partial_fix(const Trial *trial, const BaseScenario *base)
{
    const Finding *finding = trial_get_finding(trial);

    for (guint i = 0; finding && i < base->findings->findings->len; i++) {
        if (((const Finding *)base->findings->findings->pdata[i])->violation.key == finding->violation.key)
            return false;
    }
    return finding && !trial->changes_setup;
}

typedef struct {
    Trial *trial;
    Fix *fix;
} PartialFix;

static void partial_fix_clear(gpointer data)
{
    trial_free(((PartialFix *)data)->trial);
    fix_free(((PartialFix *)data)->fix);
}

/* A request that returns before the end of an added transaction leaves it open, and the service is then
 * restarted for the next run. */
static bool may_leave_service_in_transaction(const Candidate *candidate, const Workload *workload)
{
    const GPtrArray *steps = ((const Trace *)workload->traces->pdata[0])->steps;
    bool has_service = false;

    for (guint i = 0; i < steps->len; i++)
        has_service |= ((const Step *)steps->pdata[i])->kind == STEP_START;
    return has_service && candidate_inserts_statement(candidate, "BEGIN");
}

/* A pool may release an injected session lock whenever it gets its connection back, as asyncpg's does. */
static bool may_lose_session_lock(const Candidate *candidate, const Workload *workload)
{
    const GPtrArray *steps = ((const Trace *)workload->traces->pdata[0])->steps;
    ActorSet reset_actors = 0;

    for (guint i = 0; i < steps->len; i++) {
        const Step *step = steps->pdata[i];

        if (step->kind != STEP_STATEMENT)
            continue;
        if (reset_actors & ACTOR_BIT(step->actor) && step->effects & EFFECT_ATTEMPTS_WRITE)
            return candidate_inserts_statement(candidate, "SELECT pg_advisory_lock(");
        if (step->is_auxiliary &&
            (strcasestr(step->sql, "pg_advisory_unlock_all") || strcasestr(step->sql, "discard all")))
            reset_actors |= ACTOR_BIT(step->actor);
    }
    return false;
}

static bool try_candidate(FixSearch *search, const BaseScenario *base, const Workload *workload,
                          const Candidate *candidate, GArray *partial_fixes, GError **error)
{
    g_autoptr(Trial) trial = trial_new(&search->verifier, workload, base->variant.patch, candidate);
    g_autofree char *edits = description_list_edits(candidate, workload);
    bool is_bounded = search->run_budget > 0;
    bool is_within_budget = !is_bounded || (search->verifier.runner &&
                                            verifier_count_runs(&search->verifier) < search->run_budget &&
                                            !may_leave_service_in_transaction(candidate, workload) &&
                                            !may_lose_session_lock(candidate, workload));

    /* Starting another server would take longer than the whole check of a small scenario. */
    if (!trial || (is_bounded && trial->changes_setup) ||
        !g_hash_table_add(search->tried_changes,
                          g_strconcat(base->partial_fix ? base->partial_fix->sql : "", edits, nullptr)))
        return true;
    trial->result = is_within_budget ? TRIAL_PASSED : TRIAL_INCOMPLETE;
    if (is_within_budget &&
        !trial_run(trial, &search->verifier, get_limits(search, is_global_lock(candidate)), error))
        return false;

    Fix *fix = build_fix(search, base, workload, candidate, trial);

    if (trial->result == TRIAL_PASSED) {
        bool is_successful = is_bounded || minimize_fix(search, base, workload, candidate, &fix, error);

        g_ptr_array_add(search->result->fixes, fix);
        return is_successful;
    }
    if (trial->result == TRIAL_INCOMPLETE && is_bounded) {
        search->untried = fix;
        return true;
    }
    g_array_append_vals(search->result->rejected, &(Rejection){candidate->strategy, trial->reason}, 1);
    /* Every later change adds the transaction that it needs. */
    if (!is_bounded && partial_fixes->len < MAX_PARTIAL_FIXES && is_partial_fix(trial, base) &&
        !g_str_equal(candidate->strategy, "one_transaction"))
        g_array_append_vals(partial_fixes, &(PartialFix){g_steal_pointer(&trial), fix}, 1);
    else
        fix_free(fix);
    return true;
}

static Workload *observe_base_scenario(FixSearch *search, const BaseScenario *base, GError **error)
{
    Verifier *verifier = &search->verifier;
    Runner *runner = verifier_get_runner(verifier, verifier->search.sandbox.deadline, error);
    g_autoptr(GPtrArray) traces =
        runner ? serial_baseline_observe(verifier->baseline, runner, base->variant, error) : nullptr;
    Workload *workload = traces ? workload_new(runner_get_sandbox(runner), base->variant.scenario, base->text,
                                               base->findings, traces, error)
                                : nullptr;

    verifier_reset(verifier);
    return workload;
}

static bool search_base_scenario(FixSearch *search, const BaseScenario *base, GError **error);

static bool complete_partial_fixes(FixSearch *search, const BaseScenario *base, const GArray *partial_fixes,
                                   GError **error)
{
    for (guint i = 0; i < partial_fixes->len && base->change_count + 1 < MAX_COMBINED_CHANGES; i++) {
        const PartialFix *partial = &g_array_index(partial_fixes, PartialFix, i);
        BaseScenario next = {partial->trial->variant, partial->trial->text,
                             search_get_verdict(partial->trial->search)->findings, partial->fix,
                             base->change_count + 1};

        if (search->result->fixes->len == 0 && !is_finished(search) &&
            !search_base_scenario(search, &next, error))
            return false;
    }
    return true;
}

static bool search_base_scenario(FixSearch *search, const BaseScenario *base, GError **error)
{
    g_autoptr(Workload) workload = observe_base_scenario(search, base, error);

    if (!workload)
        return false;

    g_autoptr(GPtrArray) candidates = strategies_list_candidates(
        workload, search->verifier.search.sandbox.isolation != ISOLATION_UNSPECIFIED);
    g_autoptr(GArray) partial_fixes = g_array_new(FALSE, FALSE, sizeof(PartialFix));

    g_array_set_clear_func(partial_fixes, partial_fix_clear);
    /* A combination of narrow changes precedes the global lock, which needs no other change. */
    for (int pass = 0; pass < (base->partial_fix ? 1 : 2); pass++) {
        for (guint i = 0; i < candidates->len && !is_finished(search); i++) {
            const Candidate *candidate = candidates->pdata[i];

            if (is_global_lock(candidate) == (pass == 1) && !is_redundant(search, candidate) &&
                !try_candidate(search, base, workload, candidate, partial_fixes, error))
                return false;
        }
        if (pass == 0 && !complete_partial_fixes(search, base, partial_fixes, error))
            return false;
    }
    return true;
}

/* Each candidate is loaded with all the scenario's files, and a pipe can be read only once. */
static char *read_editable_text(const Scenario *scenario, const char *path)
{
    for (guint i = 0; i < scenario->input_paths->len; i++) {
        if (!g_file_test(scenario->input_paths->pdata[i], G_FILE_TEST_IS_REGULAR))
            return nullptr;
    }
    return path ? source_file_read(path, nullptr) : nullptr;
}

static void fix_search_clear(FixSearch *search)
{
    g_clear_pointer(&search->verifier.runner, search_close_runner);
    g_clear_pointer(&search->verifier.baseline, serial_baseline_free);
    g_clear_pointer(&search->result, fix_result_free);
    g_clear_pointer(&search->tried_changes, g_hash_table_unref);
    g_clear_pointer(&search->untried, fix_free);
    g_free(search->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FixSearch, fix_search_clear)

static bool has_serial_violation(const Findings *findings)
{
    for (guint i = 0; i < findings->findings->len; i++) {
        const Finding *finding = findings->findings->pdata[i];

        if (!finding->is_note && finding->violation.occurs_serially)
            return true;
    }
    return false;
}

static bool run_fix_search(FixSearch *search, const Verdict *verdict, const SearchOptions *options,
                           const char *path, GError **error)
{
    SearchOptions *trial_options = &search->verifier.search;

    *trial_options = *options;
    trial_options->runner = nullptr;
    trial_options->keeps_runner = trial_options->fails_fast = true;
    trial_options->reports_bound = trial_options->lists_outcomes = false;
    trial_options->shard = (Shard){};
    trial_options->progress = nullptr;
    trial_options->report = nullptr;
    search->verifier.baseline = serial_baseline_new(verdict->scenario);
    search->text = read_editable_text(verdict->scenario, path);
    search->tried_changes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    search->result = g_new(FixResult, 1);
    *search->result =
        (FixResult){g_ptr_array_new_with_free_func(fix_free), g_array_new(FALSE, FALSE, sizeof(Rejection))};
    /* A fix preserves the results of the serial orders, so it cannot repair an invariant that one of them
     * breaks. */
    return has_serial_violation(verdict->findings) ||
           search_base_scenario(
               search,
               &(BaseScenario){{.scenario = verdict->scenario}, search->text, .findings = verdict->findings},
               error);
}

FixResult *fix_search_run(Search *search, const SearchOptions *options, const char *path,
                          const ScenarioFlags *flags, int max_fixes, GError **error)
{
    const Verdict *verdict = search_get_verdict(search);
    g_auto(FixSearch) fix_search = {.verifier = {.flags = flags, .runner = search_take_runner(search)},
                                    .max_fixes = max_fixes};
    g_autoptr(GError) search_error = nullptr;

    g_assert(findings_count_failing(verdict->findings) > 0 && max_fixes > 0);
    if (run_fix_search(&fix_search, verdict, options, path, &search_error) ||
        search_error->domain == RUN_ERROR ||
        g_error_matches(search_error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT))
        return g_steal_pointer(&fix_search.result);
    g_propagate_error(error, g_steal_pointer(&search_error));
    return nullptr;
}

bool fix_search_applies_to(const Finding *finding, const Scenario *scenario)
{
    const Trace *trace = finding->trace;

    if (finding->violation.occurs_serially || trace->faulted_actors ||
        trace_get_unattributed_requests(trace) || scenario_get_migration_actor(scenario) >= 0)
        return false;
    return finding->violation.kind != FINDING_STUCK || g_str_equal(finding->cause, "advisory_lock");
}

static int estimate_run_cost(const Trace *trace, const Scenario *scenario)
{
    guint16 effects = 0;

    for (guint i = 0; i < trace->steps->len; i++)
        effects |= ((const Step *)trace->steps->pdata[i])->effects;
    return 1 + (int)trace->operations->len / OPERATIONS_PER_COST_UNIT +
           (effects & EFFECT_CHANGES_CATALOG ? SCHEMA_CHANGE_COST : 0) +
           (scenario_has_programs(scenario) ? PROGRAM_COST : 0);
}

/* Counts runs rather than time, so that the report does not depend on the machine's load. Returns 0 if no fix
 * can be verified within the budget. */
static int compute_run_budget(const Verdict *verdict)
{
    const GPtrArray *findings = verdict->findings->findings;
    int run_cost = 0;

    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];

        if (!finding->is_note && !fix_search_applies_to(finding, verdict->scenario))
            return 0;
        if (!finding->is_note)
            run_cost = MAX(run_cost, estimate_run_cost(finding->trace, verdict->scenario));
    }

    int budget = run_cost ? (int)MIN(BASE_RUN_BUDGET + RUN_BUDGET_FACTOR * (gint64)verdict->run_count,
                                     MAX_RUN_BUDGET) /
                                run_cost
                          : 0;

    /* The serial orders alone take twice the number of actors. */
    return budget > 3 * (int)verdict->scenario->actors->len ? budget : 0;
}

static void set_fix(Finding *finding, const Fix *fix, FixStatus status)
{
    g_free(finding->advice.fix);
    g_free(finding->advice.example);
    finding->advice.fix = fix ? g_strdup(fix->summary) : nullptr;
    finding->advice.example = fix ? g_strdup(fix->sql) : nullptr;
    finding->fix_status = status;
}

void fix_search_update_findings(const Verdict *verdict, Runner **runner, const SearchOptions *options,
                                const char *path, const ScenarioFlags *flags)
{
    const GPtrArray *findings = verdict->findings->findings;
    g_auto(FixSearch)
        fix_search = {.verifier.flags = flags, .max_fixes = 1, .run_budget = compute_run_budget(verdict)};

    if (fix_search.run_budget == 0)
        return;
    fix_search.verifier.runner = *runner;

    SearchOptions bounded_options = *options;
    gint64 now = g_get_monotonic_time();
    gint64 remaining_us = options->sandbox.deadline - now;
    g_autoptr(GError) error = nullptr;

    bounded_options.sandbox.deadline =
        now + MIN(remaining_us, MAX(remaining_us / CHECK_TIME_DIVISOR, verdict->duration_us));
    /* An error ends the attempt, and the findings are reported without a verified fix. */
    run_fix_search(&fix_search, verdict, &bounded_options, path, &error);
    *runner = g_steal_pointer(&fix_search.verifier.runner);

    const FixResult *result = fix_search.result;
    const Fix *fix = result->fixes->len > 0 ? result->fixes->pdata[0] : fix_search.untried;

    /* The general advice may be a fix that has failed, so it stays only if nothing was tried. */
    for (guint i = 0; i < findings->len && (fix || result->rejected->len > 0); i++) {
        Finding *finding = findings->pdata[i];

        if (!finding->is_note)
            set_fix(finding, fix, result->fixes->len > 0 ? FIX_VERIFIED : fix ? FIX_UNTRIED : FIX_NOT_FOUND);
    }
}
