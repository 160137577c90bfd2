#include "base/error.h"
#include "command/check/output.h"
#include "command/commands.h"
#include "engine/trace/event.h"

constexpr int DEFAULT_TIMEOUT_S = 60;
constexpr int MAX_JOBS = 256;

static bool parse_disabled_rule(const char *name, unsigned *disabled_rules, GError **error)
{
    g_autofree char *hint = g_strjoinv(" ", (char **)dependence_rule_names);

    for (int i = 0; name && dependence_rule_names[i]; i++)
        *disabled_rules |= strcmp(name, dependence_rule_names[i]) == 0 ? 1U << i : 0;
    return !name || *disabled_rules ||
           error_set(error, TANGLE_ERROR_INPUT, hint, "--without-rule: there is no rule \"%s\"", name);
}

/* For `text` "I/N", keeps every Nth element of `paths`, starting with the Ith. With fewer paths than shards
 * it keeps all, and sets *shard so that each search is divided. */
static bool select_shard(const char *text, GPtrArray *paths, Shard *shard, GError **error)
{
    guint selected_count = 0;

    if (!command_parse_shard(text, &shard->index, &shard->count, error))
        return false;
    if (paths->len < shard->count)
        return true;
    for (guint i = shard->index; i < paths->len; i += shard->count)
        paths->pdata[selected_count++] = paths->pdata[i];
    g_ptr_array_set_size(paths, (int)selected_count);
    *shard = (Shard){};
    return true;
}

static bool check_limits(const CheckBatch *batch, GError **error)
{
    if (batch->max_threads < 1 || batch->max_threads > MAX_JOBS)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it to use every core",
                         "--jobs must be from 1 to %d, and is %d", MAX_JOBS, batch->max_threads);
    if (batch->search.max_pauses < 0)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it for no limit",
                         "--max-pauses must not be negative, and is %d", batch->search.max_pauses);
    if (batch->search.limits_preemptions &&
        (batch->search.max_preemptions < 0 || batch->search.is_exhaustive))
        return error_set(error, TANGLE_ERROR_INPUT, "omit it for no limit", "--max-preemptions %d %s",
                         batch->search.max_preemptions,
                         batch->search.is_exhaustive ? "cannot be combined with --exhaustive"
                                                     : "must not be negative");
    return batch->search.max_runs > 0 ||
           error_set(error, TANGLE_ERROR_INPUT, "omit it for no limit",
                     "--max-runs must be at least 1, and is %d", batch->search.max_runs);
}

ExitStatus check_main(GStrv *arguments)
{
    g_auto(RunFlags) flags = {.timeout_seconds = DEFAULT_TIMEOUT_S};
    g_autoptr(GPtrArray) paths = nullptr;
    g_autoptr(GError) error = nullptr;
    g_auto(OutputFlags) output = {};
    g_autofree char *shard = nullptr;
    g_autofree char *disabled_rule_name = nullptr;
    gboolean is_exhaustive = FALSE;
    gboolean has_pauses = TRUE;
    gboolean fails_fast = FALSE;
    gboolean lists_outcomes = FALSE;
    gboolean lists_classes = FALSE;
    gboolean keeps_equal_states = FALSE;
    CheckBatch batch = {.flags = &flags,
                        .tries_fixes = TRUE,
                        .search = {.max_runs = G_MAXINT, .max_preemptions = G_MININT, .reports_bound = true},
                        .max_threads = (int)MIN(g_get_num_processors(), MAX_JOBS)};
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &output.format, "text, json, junit or html", "FORMAT"},
        EXPORT_OPTION(output),
        {"max-runs", 0, 0, G_OPTION_ARG_INT, &batch.search.max_runs, "Stop a search after N runs", "N"},
        {"fail-fast", 0, 0, G_OPTION_ARG_NONE, &fails_fast, "Stop a search at its first finding", nullptr},
        {"max-preemptions", 0, 0, G_OPTION_ARG_INT, &batch.search.max_preemptions,
         "Search only schedules with at most N preemptions", "N"},
        {"exhaustive", 0, 0, G_OPTION_ARG_NONE, &is_exhaustive,
         "Run every schedule, including equivalent ones", nullptr},
        {"no-pauses", 0, G_OPTION_FLAG_REVERSE, G_OPTION_ARG_NONE, &has_pauses,
         "Treat each statement as one step", nullptr},
        {"no-fixes", 0, G_OPTION_FLAG_REVERSE, G_OPTION_ARG_NONE, &batch.tries_fixes,
         "Give general advice, and try no fix", nullptr},
        {"jobs", 'j', 0, G_OPTION_ARG_INT, &batch.max_threads,
         "Run this many schedules at once (default: one per core)", "N"},
        {"shard", 0, 0, G_OPTION_ARG_FILENAME, &shard, "Do only the Ith of N parts of the work", "I/N"},
        {"list-outcomes", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &lists_outcomes, nullptr, nullptr},
        {"list-classes", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &lists_classes, nullptr, nullptr},
        {"keep-equal-states", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &keeps_equal_states, nullptr,
         nullptr},
        {"max-pauses", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_INT, &batch.search.max_pauses, nullptr, nullptr},
        {"without-rule", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &disabled_rule_name, nullptr,
         nullptr},
        G_OPTION_ENTRY_NULL,
    };

    if (!run_flags_parse(&flags, "check", "SCENARIO...", entries, arguments, &paths, &error))
        return command_fail(error);
    batch.search.is_exhaustive = is_exhaustive;
    batch.search.has_pauses = has_pauses;
    batch.search.fails_fast = fails_fast;
    batch.search.limits_preemptions = batch.search.max_preemptions != G_MININT;
    batch.search.lists_outcomes = lists_outcomes || lists_classes;
    batch.search.lists_classes = lists_classes;
    batch.search.keeps_equal_states = keeps_equal_states;
    if (!check_limits(&batch, &error) ||
        !parse_disabled_rule(disabled_rule_name, &batch.search.disabled_rules, &error) ||
        !select_shard(shard, paths, &batch.search.shard, &error))
        return command_fail(error);
    return check_output_run(&batch, paths, &output, FORMAT_TEXT | FORMAT_JSON | FORMAT_JUNIT | FORMAT_HTML);
}
