#include <math.h>

#include "command/stress/report/stress_format.h"
#include "command/stress/report/stress_report.h"
#include "render/html.h"

#define APPEND_SECTION(out, section, ...) html_append(out, "stress", section, TEMPLATE_VALUES(__VA_ARGS__))
#define FORMAT_PERCENT(fraction) g_ascii_formatd((char[16]){0}, 16, "%.2f", 100 * (fraction))

static void append_table(GString *out, const GPtrArray *table, guint label_column_count, const char *caption)
{
    g_autoptr(GString) rows = g_string_new(nullptr);

    for (guint i = 0; i < table->len; i++) {
        const GPtrArray *row = table->pdata[i];
        g_autoptr(GString) cells = g_string_new(nullptr);

        for (guint j = 0; j < row->len; j++)
            APPEND_SECTION(cells, i ? "cell" : "heading", "text", row->pdata[j], "number",
                           j < label_column_count ? nullptr : "yes");
        APPEND_SECTION(rows, "row", "cells", cells->str);
    }
    APPEND_SECTION(out, "table", "caption", caption, "rows", rows->str);
}

static void append_sentences(GString *out, const GPtrArray *sentences)
{
    for (guint i = 0; i < sentences->len; i++)
        APPEND_SECTION(out, "sentence", "text", sentences->pdata[i]);
}

static const char *get_status_class(const StressResult *result)
{
    return result->failing_round_count > 0 ? "bad" : result->interruption ? "warn" : "good";
}

static void append_rate_chart(GString *out, const GPtrArray *results)
{
    g_autoptr(GString) bars = g_string_new(nullptr);
    double max_rate = 1;

    for (guint i = 0; i < results->len; i++)
        max_rate = fmax(max_rate, stress_result_get_commit_rate(
                                      results->pdata[i], &((const StressResult *)results->pdata[i])->total));
    for (guint i = 0; i < results->len; i++) {
        const StressResult *result = results->pdata[i];
        double rate = stress_result_get_commit_rate(result, &result->total);
        g_autofree char *name = stress_format_name(result);
        g_autofree char *value = stress_format_count(llround(rate));

        APPEND_SECTION(bars, "rate", "index", HTML_NUMBER(i), "name", name, "status_class",
                       get_status_class(result), "width", FORMAT_PERCENT(rate / max_rate), "value", value,
                       "has_failed", template_format_flag(result->failing_round_count));
    }
    APPEND_SECTION(out, "rates", "bars", bars->str);
}

/* The bounds of a logarithmic axis, as powers of ten of microseconds. */
typedef struct {
    int min_exponent, max_exponent;
} AxisScale;

static double get_axis_position(AxisScale scale, gint64 duration_us)
{
    return (log10((double)MAX(duration_us, 1)) - scale.min_exponent) /
           (scale.max_exponent - scale.min_exponent);
}

static AxisScale compute_axis_scale(const GPtrArray *results)
{
    AxisScale scale = {2, 3};

    for (guint i = 0; i < results->len; i++) {
        const StressResult *result = results->pdata[i];

        for (guint j = 0; j < result->scenario->actors->len; j++) {
            const GArray *durations_us = result->actors[j].durations_us;

            if (durations_us->len == 0)
                continue;
            scale.min_exponent =
                MIN(scale.min_exponent,
                    (int)log10((double)MAX(transaction_stats_get_percentile(&result->actors[j], 50), 1)));
            scale.max_exponent = MAX(
                scale.max_exponent,
                (int)log10((double)MAX(transaction_stats_get_percentile(&result->actors[j], 100), 1)) + 1);
        }
    }
    return scale;
}

static void append_span(GString *out, AxisScale scale, const char *name, const TransactionStats *stats)
{
    double p50_position = get_axis_position(scale, transaction_stats_get_percentile(stats, 50));
    double p99_position = get_axis_position(scale, transaction_stats_get_percentile(stats, 99));
    g_autofree char *p50 = stress_format_duration(transaction_stats_get_percentile(stats, 50));
    g_autofree char *p99 = stress_format_duration(transaction_stats_get_percentile(stats, 99));

    if (stats->durations_us->len > 0)
        APPEND_SECTION(out, "span", "name", name, "from", FORMAT_PERCENT(p50_position), "width",
                       FORMAT_PERCENT(p99_position - p50_position), "to",
                       FORMAT_PERCENT(get_axis_position(scale, transaction_stats_get_percentile(stats, 100))),
                       "p50", p50, "p99", p99);
}

/* Draws one line for each result, or for each actor if there is only one result. */
static void append_time_chart(GString *out, const GPtrArray *results)
{
    const StressResult *first = results->pdata[0];
    AxisScale scale = compute_axis_scale(results);
    g_autoptr(GString) spans = g_string_new(nullptr);
    g_autoptr(GString) ticks = g_string_new(nullptr);

    for (guint i = 0; results->len > 1 && i < results->len; i++) {
        const StressResult *result = results->pdata[i];
        g_autofree char *name = stress_format_name(result);

        append_span(spans, scale, name, &result->total);
    }
    for (guint i = 0; results->len == 1 && i < first->scenario->actors->len; i++)
        append_span(spans, scale, scenario_get_actor_name(first->scenario, (int)i), &first->actors[i]);
    for (int power = scale.min_exponent; power <= scale.max_exponent; power++) {
        g_autofree char *label = power < 6 ? g_strdup_printf("%g ms", pow(10, power - 3))
                                           : g_strdup_printf("%g s", pow(10, power - 6));

        APPEND_SECTION(ticks, "tick", "position",
                       FORMAT_PERCENT(get_axis_position(scale, llround(pow(10, power)))), "label", label);
    }
    APPEND_SECTION(out, "times", "spans", spans->str, "ticks", ticks->str);
}

static void append_finding(GString *out, const StressResult *result, const StressFinding *finding)
{
    g_autoptr(GString) statements = g_string_new(nullptr);
    g_autofree char *percentage = stress_format_percentage(finding->round_count, result->round_count);

    for (guint i = 0; i < finding->statements->len; i++) {
        const FailingStatement *statement = finding->statements->pdata[i];
        g_autofree char *description = stress_format_failing_statement(result, statement);

        APPEND_SECTION(statements, "statement", "description", description, "sql", statement->sql);
    }
    APPEND_SECTION(out, "finding", "status_class", finding->is_note ? "warn" : "bad", "percentage",
                   percentage, "width",
                   FORMAT_PERCENT((double)finding->round_count / (double)result->round_count), "label",
                   finding->is_allowed ? "allowed"
                   : finding->is_note  ? "note"
                                       : nullptr,
                   "title", finding->title, "statements", statements->str);
}

static void append_card(GString *out, const StressResult *result, guint index)
{
    guint label_column_count;
    g_autoptr(GPtrArray) table = stress_format_actor_table(result, &label_column_count);
    g_autoptr(GPtrArray) notes = stress_format_notes(result);
    g_autoptr(GString) body = g_string_new(nullptr);
    g_autofree char *name = stress_format_name(result);
    g_autofree char *headline = stress_format_headline(result);

    for (guint i = 0; i < result->findings->len; i++)
        append_finding(body, result, result->findings->pdata[i]);
    append_table(body, table, label_column_count, "Actors");
    append_sentences(body, notes);
    APPEND_SECTION(out, "card", "index", HTML_NUMBER(index), "name", name, "status_class",
                   get_status_class(result), "headline", headline, "body", body->str);
}

void stress_report_append_html(GString *out, const GPtrArray *results)
{
    g_autoptr(GString) body = g_string_new(nullptr);
    g_autoptr(GPtrArray) caveats = stress_format_caveats(results);

    if (results->len > 1) {
        guint label_column_count;
        g_autoptr(GPtrArray) table = stress_format_comparison_table(results, &label_column_count);

        append_table(body, table, label_column_count, "Comparison");
        append_rate_chart(body, results);
        append_time_chart(body, results);
    }
    for (guint i = 0; i < results->len; i++)
        append_card(body, results->pdata[i], i);
    if (results->len == 1)
        append_time_chart(body, results);
    append_sentences(body, caveats);
    html_append_page(out, "pgtangle stress", body, "stress.css", nullptr);
}
