#include "command/check/batch.h"

#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "command/check/report/saved_scenario.h"
#include "command/common/progress.h"
#include "engine/fix/fix_search.h"
#include "pg/server/source_copy.h"

typedef struct {
    const CheckBatch *batch;
    CheckJob *jobs;
    bool *is_finished;
    GString **pending_texts; /* for each job, the text of findings not yet printed; or nullptr */
    int job_count;
    int next_job_index;
    int idle_jobs; /* the unused threads of --jobs, which a search may use for parallel runs */
    GMutex lock;
    GCond changed;
    GError *source_error; /* why the server of -d could not be read */
} JobPool;

/* A job's search in progress. */
typedef struct {
    JobPool *pool;
    const CheckJob *job;
    const Scenario *scenario;
    CheckReport report;
} RunningJob;

static void show_progress(void *running_job, SearchProgress progress)
{
    char detail[64];

    g_snprintf(detail, sizeof detail, "%.0f runs/s, at %d preemption%s",
               progress.run_count * (double)G_USEC_PER_SEC / (double)MAX(progress.duration_us, 1),
               progress.preemption_count, text_get_plural_suffix(progress.preemption_count));
    progress_show(((const RunningJob *)running_job)->scenario->title, progress.run_count,
                  progress.finding_count, detail);
}

static void report_finding(void *data, const Verdict *verdict, Finding *finding)
{
    RunningJob *running_job = data;
    JobPool *pool = running_job->pool;
    [[maybe_unused]] g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    GString **text = &pool->pending_texts[running_job->job - pool->jobs];

    *text = *text ? *text : g_string_new(nullptr);
    running_job->report.verdict = verdict;
    pool->batch->render_finding(*text, &running_job->report, finding);
    finding->is_already_printed = true;
    g_cond_broadcast(&pool->changed);
}

/* Loads the scenario, and rejects it if --save would overwrite one of the files that it was read from. */
static Scenario *load_scenario(const RunFlags *flags, const char *path, GError **error)
{
    g_autoptr(Scenario) scenario = run_flags_load(flags, path, error);

    for (guint i = 0; scenario && flags->save_path && i < scenario->input_paths->len; i++) {
        if (!output_file_check_not_input(flags->save_path, scenario->input_paths->pdata[i], error)) {
            g_prefix_error(error, "--save: ");
            return nullptr;
        }
    }
    return g_steal_pointer(&scenario);
}

/* Writes the first failing finding of `verdict` to the --save path, if there are both. */
static bool save_first_failure(const RunFlags *flags, const char *scenario_path, const Verdict *verdict,
                               GError **error)
{
    CheckInputs inputs = {.dump = flags->programs.dump ? flags->programs.dump->str : nullptr,
                          .flags = &flags->scenario,
                          .path = scenario_path,
                          .role = flags->role,
                          .server_options = &flags->server,
                          .timeout_us = (gint64)(flags->timeout_seconds * G_USEC_PER_SEC)};

    for (guint i = 0; flags->save_path && i < verdict->findings->findings->len; i++) {
        const Finding *finding = verdict->findings->findings->pdata[i];

        if (!finding->is_note)
            return saved_scenario_write(flags->save_path, &inputs, verdict, finding, error);
    }
    return true;
}

static bool is_undefined_object(const char *sqlstate)
{
    static const char *const sqlstates[] = {"42883", "42704", "42P01", "3F000", nullptr};

    return sqlstate && g_strv_contains(sqlstates, sqlstate);
}

/* Fails if a finding may exist only because the temporary server lacks an extension of `source`, the server
 * of -d. If `verdict` is nullptr, the search has failed; a "does not exist" error in *error is then replaced
 * by one that names the missing extensions. */
static bool check_missing_extensions(const Source *source, const Verdict *verdict, GError **error)
{
    if (!source || !source->missing_extensions)
        return true;
    if (!verdict && (*error)->code != TANGLE_ERROR_TIMEOUT) {
        g_auto(GStrv) parts = g_strsplit((*error)->message, "\nHINT: ", 2);

        if (!strstr(parts[0], "does not exist"))
            return false;
        g_clear_error(error);
        return source_set_missing_extensions_error(source, parts[0], error);
    }
    for (guint i = 0; verdict && i < verdict->findings->findings->len; i++) {
        const Finding *finding = verdict->findings->findings->pdata[i];

        if (is_undefined_object(finding->sqlstate))
            return source_set_missing_extensions_error(source, finding->title, error);
    }
    return verdict != nullptr;
}

static void run_job(JobPool *pool, CheckJob *job)
{
    const CheckBatch *batch = pool->batch;
    g_autoptr(Scenario) scenario = load_scenario(batch->flags, job->entry.path, &job->error);

    if (!scenario)
        return;
    if (pool->source_error) {
        job->error = g_error_copy(pool->source_error);
        return;
    }

    SearchOptions options = batch->search;
    SearchOptions flag_options = run_flags_get_search_options(batch->flags, scenario, job->entry.isolation);

    options.sandbox = flag_options.sandbox;
    options.create_driver = flag_options.create_driver;
    options.is_strict = flag_options.is_strict;
    options.idle_jobs = &pool->idle_jobs;
    options.progress = show_progress;
    /* A missing extension turns some findings into errors, after the search. A scenario that is saved to
     * stdout precedes the report. */
    if (batch->render_finding && !options.schedule && !output_file_is_stdout(batch->flags->save_path) &&
        !(batch->flags->source && batch->flags->source->missing_extensions))
        options.report = report_finding;

    g_autofree char *replay_command =
        run_flags_format_replay_command(batch->flags, job->entry.path, job->entry.isolation);
    CheckReport report = {nullptr,
                          replay_command,
                          {command_should_use_color(), command_get_terminal_width(), 0},
                          isatty(STDOUT_FILENO),
                          .defers_fixes = batch->tries_fixes && scenario_get_migration_actor(scenario) < 0};

    options.listener = &(RunningJob){pool, job, scenario, report};
    options.keeps_runner = batch->tries_fixes;

    g_autoptr(Search) search = search_run(&options, &job->error);
    Runner *runner = search ? search_take_runner(search) : nullptr;

    if (runner)
        fix_search_update_findings(search_get_verdict(search), &runner, &options, job->entry.path,
                                   &batch->flags->scenario);
    g_clear_pointer(&runner, search_close_runner);
    report.verdict = search ? search_get_verdict(search) : nullptr;

    if (check_missing_extensions(batch->flags->source, report.verdict, &job->error) && search &&
        batch->render_report(job, &report, batch->context, &job->error) &&
        save_first_failure(batch->flags, job->entry.path, report.verdict, &job->error))
        check_entry_set_verdict(&job->entry, report.verdict);
}

static gpointer run_worker(gpointer data)
{
    JobPool *pool = data;

    for (int index = 0; (index = g_atomic_int_add(&pool->next_job_index, 1)) < pool->job_count;) {
        run_job(pool, &pool->jobs[index]);
        g_mutex_lock(&pool->lock);
        pool->is_finished[index] = true;
        g_cond_broadcast(&pool->changed);
        g_mutex_unlock(&pool->lock);
    }
    g_atomic_int_inc(&pool->idle_jobs);
    return nullptr;
}

/* Returns the next findings of the job, which the caller owns, or nullptr once the job has finished. */
static GString *wait_for_pending_text(JobPool *pool, int index)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);

    while (!pool->is_finished[index] && !pool->pending_texts[index])
        g_cond_wait(&pool->changed, &pool->lock);
    return g_steal_pointer(&pool->pending_texts[index]);
}

static void deliver_in_order(JobPool *pool)
{
    for (int i = 0; i < pool->job_count; i++) {
        CheckJob *job = &pool->jobs[i];

        for (GString *text = nullptr; (text = wait_for_pending_text(pool, i)); g_string_free(text, TRUE)) {
            progress_suspend();
            pool->batch->show_findings_text(text, pool->batch->context);
            progress_resume();
        }
        if (job->error)
            check_entry_set_error(&job->entry, job->error);
        if (!job->entry.path && pool->batch->flags->scenario.setup_files)
            job->entry.path = pool->batch->flags->scenario.setup_files[0];
        job->entry.title =
            pool->batch->flags->scenario.title ? pool->batch->flags->scenario.title : job->entry.path;
        progress_suspend();
        pool->batch->deliver_result(job, pool->batch->context);
        progress_resume();
        g_clear_error(&job->error);
    }
}

static void warn_of_missing_extensions(const Source *source)
{
    if (source && source->missing_extensions)
        fprintf(stderr, "pgtangle: warning: the temporary server lacks these extensions of -d: %s\n",
                source->missing_extensions);
}

void check_batch_run(const CheckBatch *batch, const GPtrArray *paths)
{
    int level_count = batch->flags->level_count;
    int job_count = (int)paths->len * level_count;
    /* Programs run one scenario at a time, because they may share a port or a file. */
    int thread_count = batch->flags->scenario.commands ? 1 : MIN(batch->max_threads, job_count);
    g_autofree CheckJob *jobs = g_new(CheckJob, job_count);
    g_autofree bool *is_finished = g_new0(bool, job_count);
    g_autofree GString **pending_texts = g_new0(GString *, job_count);
    g_autofree GThread **threads = g_new(GThread *, thread_count);
    JobPool pool = {.batch = batch,
                    .jobs = jobs,
                    .is_finished = is_finished,
                    .pending_texts = pending_texts,
                    .job_count = job_count,
                    .idle_jobs = batch->max_threads - thread_count};

    if (job_count > 0 && run_flags_read_source(batch->flags, &pool.source_error))
        warn_of_missing_extensions(batch->flags->source);
    for (int i = 0; i < job_count; i++)
        jobs[i] = (CheckJob){.entry = {.path = paths->pdata[i / level_count],
                                       .isolation = batch->flags->levels[i % level_count],
                                       .body = g_string_new(nullptr)}};
    for (int i = 0; i < thread_count; i++)
        threads[i] = g_thread_new("check", run_worker, &pool);
    deliver_in_order(&pool);
    for (int i = 0; i < thread_count; i++)
        g_thread_join(threads[i]);
    g_clear_error(&pool.source_error);
}
