/* A trial is the test of one candidate fix: it compares its serial orders with the original's, and searches
 * it. */
#pragma once

#include "engine/fix/candidate.h"
#include "engine/fix/serial_baseline.h"
#include "engine/search/search.h"

/* What all trials of one scenario share. */
typedef struct {
    SearchOptions search; /* of the original scenario */
    const ScenarioFlags *flags;
    SerialBaseline *baseline;
    Runner *runner; /* nullptr while no server is running */
    int search_run_count;
} Verifier;

/* Returns the runner, after starting a server if there is none, with `deadline` for its runs. The verifier
 * owns it. */
[[nodiscard]] Runner *verifier_get_runner(Verifier *verifier, gint64 deadline, GError **error);

/* Selects the original scenario again, or stops the server if a run has failed. */
void verifier_reset(Verifier *verifier);

/* Returns the runs of all trials and serial orders so far. */
int verifier_count_runs(const Verifier *verifier);

typedef enum : guint8 {
    TRIAL_PASSED,
    TRIAL_FAILED,     /* it has a finding, or changes a serial order's result */
    TRIAL_INCOMPLETE, /* a limit was reached first */
} TrialResult;

typedef struct {
    char *text;         /* of the scenario file; nullptr if the scenario has no editable file */
    Scenario *scenario; /* nullptr if the text is unchanged */
    GArray *patch;      /* PatchEntry; nullptr if no program is changed */
    Variant variant;
    bool changes_setup;

    /* trial_run() sets these. */
    TrialResult result;
    const char *reason; /* a kind of finding, "serial_result" or "incomplete"; nullptr for a pass */
    Search *search;     /* nullptr if it was rejected before its search */
} Trial;

/* Applies `candidate`, which must outlive the trial, to the workload's scenario and `base_patch`, which may
 * be nullptr. Returns nullptr if the changed text is not a valid scenario. */
[[nodiscard]] Trial *trial_new(const Verifier *verifier, const Workload *workload, const GArray *base_patch,
                               const Candidate *candidate);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

typedef struct {
    gint64 deadline;
    int max_runs;            /* of its search; 0 for no limit */
    bool needs_confirmation; /* its finding will be the basis of further candidates */
} TrialLimits;

/* Fails only if no server can be started. */
[[nodiscard]] bool trial_run(Trial *trial, Verifier *verifier, TrialLimits limits, GError **error);

/* Returns the finding that made the trial fail, or nullptr. */
const Finding *trial_get_finding(const Trial *trial);
