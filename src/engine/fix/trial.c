#include "engine/fix/trial.h"

#include "base/error.h"
#include "engine/fix/scenario_edit.h"

Runner *verifier_get_runner(Verifier *verifier, gint64 deadline, GError **error)
{
    if (!verifier->runner)
        verifier->runner = search_open_runner(&verifier->search, error);
    if (verifier->runner)
        runner_get_sandbox(verifier->runner)->options.deadline = deadline;
    return verifier->runner;
}

void verifier_reset(Verifier *verifier)
{
    if (verifier->runner && !runner_is_usable(verifier->runner))
        g_clear_pointer(&verifier->runner, search_close_runner);
    if (verifier->runner)
        variant_select(verifier->runner, (Variant){.scenario = verifier->search.sandbox.scenario});
}

int verifier_count_runs(const Verifier *verifier)
{
    return verifier->search_run_count + serial_baseline_get_run_count(verifier->baseline);
}

Trial *trial_new(const Verifier *verifier, const Workload *workload, const GArray *base_patch,
                 const Candidate *candidate)
{
    g_autoptr(Trial) trial = g_new0(Trial, 1);

    trial->patch =
        base_patch ? g_array_copy((GArray *)base_patch) : g_array_new(FALSE, FALSE, sizeof(PatchEntry));
    candidate_add_patch_entries(candidate, trial->patch);
    if (trial->patch->len == 0)
        g_clear_pointer(&trial->patch, g_array_unref);
    trial->text = workload->text ? scenario_edit_apply(workload, candidate) : nullptr;
    trial->changes_setup = candidate->setup_sql != nullptr;
    if (g_strcmp0(trial->text, workload->text) != 0) {
        trial->scenario = scenario_load_text(workload->scenario->path, trial->text, verifier->flags, nullptr);
        if (!trial->scenario)
            return nullptr;
    }
    trial->variant = (Variant){trial->scenario ? trial->scenario : workload->scenario, trial->patch};
    return g_steal_pointer(&trial);
}

void trial_free(Trial *trial)
{
    g_clear_pointer(&trial->search, search_free);
    g_clear_pointer(&trial->patch, g_array_unref);
    scenario_free(trial->scenario);
    g_free(trial->text);
    g_free(trial);
}

const Finding *trial_get_finding(const Trial *trial)
{
    const GPtrArray *findings =
        trial->search ? search_get_verdict(trial->search)->findings->findings : nullptr;

    for (guint i = 0; findings && i < findings->len; i++) {
        if (!((const Finding *)findings->pdata[i])->is_note)
            return findings->pdata[i];
    }
    return nullptr;
}

static bool reject_trial(Trial *trial, TrialResult result, const char *reason)
{
    trial->result = result;
    trial->reason = reason;
    return false;
}

/* A statement that the server rejects is a defect of the candidate. Any other error says nothing about it. */
static bool reject_for_error(Trial *trial, const GError *error)
{
    return g_error_matches(error, TANGLE_ERROR, TANGLE_ERROR_INPUT)
               ? reject_trial(trial, TRIAL_FAILED, "error")
               : reject_trial(trial, TRIAL_INCOMPLETE, "incomplete");
}

/* These two return true if the trial continues. `*runner` runs the variant. */

static bool compare_serial_orders(Trial *trial, Verifier *verifier, Runner **runner, bool is_complete)
{
    g_autoptr(GError) error = nullptr;
    bool is_equal = false;

    if (!*runner || !serial_baseline_compare(verifier->baseline, verifier->runner, *runner, trial->variant,
                                             is_complete, &is_equal, &error))
        return reject_for_error(trial, error);
    return is_equal || reject_trial(trial, TRIAL_FAILED, "serial_result");
}

static bool search_variant(Trial *trial, Verifier *verifier, Runner **runner, SearchOptions options)
{
    g_autoptr(GError) error = nullptr;

    variant_select(*runner, trial->variant);
    options.runner = g_steal_pointer(runner);
    trial->search = search_run(&options, &error);
    if (!trial->search)
        return reject_for_error(trial, error);
    *runner = search_take_runner(trial->search);

    const Verdict *verdict = search_get_verdict(trial->search);
    const Finding *finding = trial_get_finding(trial);

    verifier->search_run_count += verdict->run_count;
    if (finding)
        return reject_trial(trial, TRIAL_FAILED, finding_get_kind_name(finding->violation.kind));
    return !verdict->interruption || reject_trial(trial, TRIAL_INCOMPLETE, "incomplete");
}

bool trial_run(Trial *trial, Verifier *verifier, TrialLimits limits, GError **error)
{
    SearchOptions options = verifier->search;
    g_autoptr(GError) setup_error = nullptr;

    if (!verifier_get_runner(verifier, limits.deadline, error))
        return false;
    options.sandbox.scenario = trial->variant.scenario;
    options.sandbox.deadline = limits.deadline;
    options.max_runs = limits.max_runs;
    options.is_fix_trial = true;
    options.skips_confirmation = !limits.needs_confirmation;

    Runner *own_runner = trial->changes_setup ? search_open_runner(&options, &setup_error) : nullptr;
    Runner **runner = trial->changes_setup ? &own_runner : &verifier->runner;

    /* One serial order rejects a statement that cannot work; the others matter only if the search passes. */
    if (setup_error)
        reject_for_error(trial, setup_error);
    else if (compare_serial_orders(trial, verifier, runner, false) &&
             search_variant(trial, verifier, runner, options))
        compare_serial_orders(trial, verifier, runner, true);
    g_clear_pointer(&own_runner, search_close_runner);
    verifier_reset(verifier);
    return true;
}
