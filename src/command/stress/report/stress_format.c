#include "command/stress/report/stress_format.h"

#include "base/text.h"

static GPtrArray *string_array_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

char *stress_format_name(const StressResult *result)
{
    const char *path = result->scenario->path;

    return result->isolation ? g_strconcat(path, " at ", isolation_get_name(result->isolation), nullptr)
                             : g_strdup(path);
}

char *stress_format_count(gint64 count)
{
    GString *text = g_string_new(nullptr);

    g_string_printf(text, "%" G_GINT64_FORMAT, count);
    for (gssize offset = (gssize)text->len - 3; offset > 0; offset -= 3)
        g_string_insert_c(text, offset, ',');
    return g_string_free(text, FALSE);
}

char *stress_format_percentage(gint64 count, gint64 total)
{
    double percent = 100.0 * (double)count / (double)MAX(total, 1);

    if (count == 0 || count == total)
        return g_strdup(count ? "100%" : "0%");
    return percent < 0.1 ? g_strdup("<0.1%") : g_strdup_printf("%.1f%%", MIN(percent, 99.9));
}

char *stress_format_duration(gint64 microseconds)
{
    double ms = (double)microseconds / 1000;

    if (microseconds < 0)
        return g_strdup("-");
    return ms < 1000 ? g_strdup_printf("%.*f ms", (ms < 10) + (ms < 100), ms)
                     : g_strdup_printf("%.2f s", ms / 1000);
}

char *stress_format_headline(const StressResult *result)
{
    g_autofree char *round_count = stress_format_count(result->round_count);
    g_autofree char *failing_count = stress_format_count(result->failing_round_count);

    if (result->failing_round_count > 0)
        return g_strdup_printf("%s of %s round%s went wrong", failing_count, round_count,
                               text_get_plural_suffix(result->round_count));
    return g_strdup_printf("%s in %s round%s", result->findings->len ? "only notes" : "nothing seen",
                           round_count, text_get_plural_suffix(result->round_count));
}

char *stress_format_failing_statement(const StressResult *result, const FailingStatement *statement)
{
    g_autofree char *count = stress_format_count(statement->count);

    return g_strdup_printf("%s at %s, %s time%s", scenario_get_actor_name(result->scenario, statement->actor),
                           statement->location, count, text_get_plural_suffix(statement->count));
}

GPtrArray *stress_format_notes(const StressResult *result)
{
    GPtrArray *notes = string_array_new();

    if (result->interruption) {
        g_auto(GStrv) parts = g_strsplit(result->interruption, "\nHINT: ", -1);
        g_autofree char *reason = g_strjoinv("; ", parts);

        g_ptr_array_add(notes, g_strconcat("Stopped early: ", reason, ".", nullptr));
    }
    if (result->overlapping_round_count * 2 < result->round_count) {
        g_autofree char *percentage =
            stress_format_percentage(result->overlapping_round_count, result->round_count);

        g_ptr_array_add(notes,
                        g_strdup_printf("The actors overlapped in only %s of the rounds; --pause 1 makes "
                                        "overlap more likely.",
                                        percentage));
    }
    if (result->is_retry_added && result->total.attempt_count > result->total.transaction_count)
        g_ptr_array_add(notes, g_strdup("The scenario has no @retry, and was retried as libpgtangle would. "
                                        "Without a retry, as --retry 1 shows, those transactions fail."));
    if (result->scenario->max_attempts == 1 && result->total.outcome_counts[PGTANGLE_EXHAUSTED] > 0)
        g_ptr_array_add(notes,
                        g_strdup("The scenario has no @retry; --retry 100 shows what retrying costs."));
    if (result->total.deadlock_count > 0)
        g_ptr_array_add(notes,
                        g_strdup_printf("Each deadlock took the server's deadlock_timeout, %d ms, to be "
                                        "detected.",
                                        result->deadlock_timeout_ms));
    for (guint i = 0; i < result->notes->notes->len; i++)
        g_ptr_array_add(notes,
                        g_strconcat(((const Note *)result->notes->notes->pdata[i])->message, ".", nullptr));
    if (result->scenario->permutations->len > 0)
        g_ptr_array_add(notes, g_strdup("Each session ran all its steps; the permutations were not used."));
    return notes;
}

GPtrArray *stress_format_caveats(const GPtrArray *results)
{
    GPtrArray *sentences = string_array_new();
    bool has_failed = false;

    for (guint i = 0; i < results->len; i++)
        has_failed |= ((const StressResult *)results->pdata[i])->failing_round_count > 0;
    g_ptr_array_add(sentences, g_strdup("Times are of an actor's whole script, with its waits and retries."));
    g_ptr_array_add(
        sentences,
        g_strconcat("Stress testing can miss a rare interleaving: \"pgtangle check\" tries every one",
                    has_failed ? ", and shows each finding's cause and fix." : ".", nullptr));
    return sentences;
}

static GPtrArray *add_row(GPtrArray *table, const char *const *cells)
{
    GPtrArray *row = string_array_new();

    for (; *cells; cells++)
        g_ptr_array_add(row, g_strdup(*cells));
    g_ptr_array_add(table, row);
    return row;
}

#define CELLS(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define STATS_HEADINGS "Commits/s", "40001", "40P01", "Attempts", "Exhausted", "p50", "p99"

static void add_stats_cells(GPtrArray *row, const StressResult *result, const TransactionStats *stats)
{
    double rate = stress_result_get_commit_rate(result, stats);

    g_ptr_array_add(row, rate > 0 && rate < 100 ? g_strdup_printf("%.1f", rate)
                                                : stress_format_count((gint64)(rate + 0.5)));
    g_ptr_array_add(row, stress_format_count(stats->serialization_failure_count));
    g_ptr_array_add(row, stress_format_count(stats->deadlock_count));
    g_ptr_array_add(row, g_strdup_printf("%.2f", transaction_stats_get_mean_attempts(stats)));
    g_ptr_array_add(row, stress_format_count(stats->outcome_counts[PGTANGLE_EXHAUSTED]));
    g_ptr_array_add(row, stress_format_duration(transaction_stats_get_percentile(stats, 50)));
    g_ptr_array_add(row, stress_format_duration(transaction_stats_get_percentile(stats, 99)));
}

GPtrArray *stress_format_actor_table(const StressResult *result, guint *label_column_count)
{
    GPtrArray *table = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    int count = (int)result->scenario->actors->len;

    *label_column_count = 1;
    add_row(table, CELLS("Actor", STATS_HEADINGS, "Slowest"));
    for (int i = 0; i <= count; i++) {
        const TransactionStats *stats = i < count ? &result->actors[i] : &result->total;
        GPtrArray *row =
            add_row(table, CELLS(i < count ? scenario_get_actor_name(result->scenario, i) : "(all)"));

        add_stats_cells(row, result, stats);
        g_ptr_array_add(row, stress_format_duration(transaction_stats_get_percentile(stats, 100)));
    }
    return table;
}

/* Returns the length of the directory prefix that all scenario paths share, including its slash. */
static gsize get_common_directory_length(const GPtrArray *results)
{
    const char *first = ((const StressResult *)results->pdata[0])->scenario->path;
    gsize length = strlen(first);

    for (guint i = 0; i < results->len; i++) {
        const char *path = ((const StressResult *)results->pdata[i])->scenario->path;

        while (length > 0 && (first[length - 1] != '/' || strncmp(first, path, length) != 0))
            length--;
    }
    return length;
}

GPtrArray *stress_format_comparison_table(const GPtrArray *results, guint *label_column_count)
{
    GPtrArray *table = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    gsize directory_length = get_common_directory_length(results);

    *label_column_count = ((const StressResult *)results->pdata[0])->isolation ? 2 : 1;
    add_row(table, *label_column_count == 2 ? CELLS("Scenario", "Level", "Rounds", "Wrong", STATS_HEADINGS)
                                            : CELLS("Scenario", "Rounds", "Wrong", STATS_HEADINGS));
    for (guint i = 0; i < results->len; i++) {
        const StressResult *result = results->pdata[i];
        GPtrArray *row =
            add_row(table, CELLS(result->scenario->path + directory_length,
                                 result->isolation ? isolation_get_name(result->isolation) : nullptr));

        g_ptr_array_add(row, stress_format_count(result->round_count));
        g_ptr_array_add(row, stress_format_percentage(result->failing_round_count, result->round_count));
        add_stats_cells(row, result, &result->total);
    }
    return table;
}
