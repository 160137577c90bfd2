/* Checks several scenarios in parallel, and delivers the results in input order. */
#pragma once

#include "command/check/report/check_report.h"
#include "command/common/command.h"
#include "command/common/scenario_flags.h"

typedef struct {
    CheckEntry entry;
    GError *error; /* set if the result is RESULT_ERROR */
} CheckJob;

typedef struct {
    RunFlags *flags;
    SearchOptions search; /* the search options that `flags` does not determine */
    int max_threads;      /* --jobs */
    gboolean tries_fixes; /* search for a verified fix; false with --no-fixes */

    /* Fills job->entry.body. Called on a worker thread. If it fails, the job's result is RESULT_ERROR. */
    bool (*render_report)(CheckJob *job, const CheckReport *report, void *context, GError **error);

    /* Appends the text of a finding while its search is still running. Called on a worker thread; may be
     * nullptr. */
    void (*render_finding)(GString *out, const CheckReport *report, const Finding *finding);

    /* Prints the text from `render_finding`, on the thread of check_batch_run, once all earlier jobs are
     * delivered. */
    void (*show_findings_text)(const GString *text, void *context);

    /* Called for each job in input order, on the thread of check_batch_run. Takes ownership of job->entry. */
    void (*deliver_result)(CheckJob *job, void *context);
    void *context;
} CheckBatch;

/* Reads the server of -d, checks each of `paths` at each isolation level of batch->flags, and returns when
 * all are delivered. */
void check_batch_run(const CheckBatch *batch, const GPtrArray *paths);
