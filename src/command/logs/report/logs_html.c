#include "command/logs/report/logs_report.h"

#include "base/text.h"
#include "command/logs/report/logs_format.h"
#include "render/cycle_html.h"
#include "render/html.h"

/* These must match the viewBox in data/html/logs.html. */
constexpr int CHART_WIDTH = 1200;
constexpr int CHART_HEIGHT = 100;
constexpr int MIN_BAR_HEIGHT = 6;
constexpr int MAX_STATEMENTS = 200;

static void append_bars(GString *out, const Summary *summary, const Histogram *histogram)
{
    guint32 peak = histogram_get_peak(histogram);
    int bar_width = CHART_WIDTH / histogram->bucket_count;

    for (int i = 0; i < histogram->bucket_count; i++) {
        if (!histogram->counts[i])
            continue;

        LogTime time = summary_get_bucket_time(summary, i);
        g_autofree char *start_time = log_time_format(&time);
        gint64 height = MAX((gint64)histogram->counts[i] * CHART_HEIGHT / peak, MIN_BAR_HEIGHT);
        html_append(out, "logs", "bar",
                    TEMPLATE_VALUES("x", HTML_NUMBER(i * CHART_WIDTH / histogram->bucket_count), "y",
                                    HTML_NUMBER(CHART_HEIGHT - height), "width", HTML_NUMBER(bar_width - 3),
                                    "height", HTML_NUMBER(height), "count", HTML_NUMBER(histogram->counts[i]),
                                    "when", start_time));
    }
}

/* Returns the chart's HTML, or nullptr if the counts span fewer than two buckets. The caller owns it. */
static char *render_chart(const Summary *summary, IncidentKind kind, const Histogram *counts,
                          const char *part)
{
    Histogram histogram = histogram_rebucket(counts, &summary_get_counts(summary)->axis);

    if (!histogram_get_peak(&histogram) || histogram.bucket_count < 2)
        return nullptr;

    LogTime start = summary_get_bucket_time(summary, 0),
            end = summary_get_bucket_time(summary, histogram.bucket_count);
    g_autofree char *from = log_time_format(&start), *to = log_time_format(&end);
    g_autofree char *width = histogram_format_width(&histogram);
    g_autoptr(GString) bars = g_string_new(nullptr);
    GString *out = g_string_new(nullptr);
    append_bars(bars, summary, &histogram);

    const char *const *values = TEMPLATE_VALUES("kind", logs_get_kind_labels(kind)->key, "heading",
                                                logs_get_kind_labels(kind)->heading, "peak",
                                                HTML_NUMBER(histogram_get_peak(&histogram)), "width", width,
                                                "from", from, "to", to, "bars", bars->str);
    html_append(out, "logs", part, values);
    return g_string_free(out, FALSE);
}

static void append_lines(GString *out, const GArray *lines)
{
    for (guint i = 0; i < lines->len; i++) {
        const ReportLine *report_line = &g_array_index(lines, ReportLine, i);

        html_append(out, "logs", "line",
                    TEMPLATE_VALUES("text", report_line->text, "sql", report_line->sql, "location",
                                    report_line->location));
    }
}

static void append_sample(GString *out, const IncidentSample *sample)
{
    g_autoptr(GArray) description = sample->advice_section ? logs_describe_sample(sample) : nullptr;
    g_autoptr(GString) transactions = g_string_new(nullptr);

    if (description)
        append_lines(out, description);
    else
        cycle_html_append(out, sample->edges);
    for (guint i = 0; i < sample->transactions->len; i++) {
        const Transaction *transaction = sample->transactions->pdata[i];
        g_autoptr(GArray) statements = logs_describe_transaction(transaction, MAX_STATEMENTS);
        g_autoptr(GString) list = g_string_new(nullptr);

        append_lines(list, statements);
        html_append(transactions, "logs", "transaction",
                    TEMPLATE_VALUES("pid", HTML_NUMBER(transaction->pid), "statements", list->str));
    }
    if (transactions->len)
        html_append(out, "logs", "transactions", TEMPLATE_VALUES("transactions", transactions->str));
}

static void append_group(GString *rows, GString *cards, const Summary *summary, const Group *group,
                         guint number)
{
    const KindLabels *labels = logs_get_kind_labels(group->kind);
    g_autofree char *title = logs_format_title(group), *last = log_time_format(&group->span.last);
    g_autofree char *sparkline = render_chart(summary, group->kind, &group->histogram, "sparkline");
    bool has_own_chart = group->count > 1 && group->count < summary_get_counts(summary)->totals[group->kind];
    g_autofree char *group_chart =
        has_own_chart ? render_chart(summary, group->kind, &group->histogram, "chart") : nullptr;
    g_autoptr(GString) attributes = g_string_new(nullptr), body = g_string_new(nullptr);
    g_auto(GStrv) attribute_pairs = logs_list_attributes(group);
    g_auto(Advice) advice = logs_get_advice(group);
    const char *tables = nullptr;

    for (int i = 0; attribute_pairs[i]; i += 2) {
        html_append(attributes, "logs", "attribute",
                    TEMPLATE_VALUES("label", attribute_pairs[i], "value", attribute_pairs[i + 1]));
        tables = strcmp(attribute_pairs[i], "Tables") == 0 ? attribute_pairs[i + 1] : tables;
    }
    append_sample(body, group->sample);
    cycle_html_append_advice(body, &advice);

    const char *const *values = TEMPLATE_VALUES(
        "kind", labels->key, "label_prefix", labels->label_prefix, "number", HTML_NUMBER(number), "count",
        HTML_NUMBER(group->count), "noun", labels->noun, "plural", text_get_plural_suffix(group->count),
        "title", title, "tables", tables, "last", last, "sparkline", sparkline, "chart", group_chart,
        "attributes", attributes->str, "body", body->str);
    html_append(rows, "logs", "row", values);
    html_append(cards, "logs", "group", values);
}

static void append_kind(GString *out, GString *tiles, const Summary *summary, IncidentKind kind,
                        int max_groups)
{
    g_autoptr(GPtrArray) groups = summary_list_groups(summary, kind);
    guint shown_count = logs_count_shown_groups(groups, max_groups);
    g_autofree char *note = logs_format_kind_note(summary, kind, groups, shown_count);
    g_autofree char *kind_chart =
        render_chart(summary, kind, &summary_get_counts(summary)->histograms[kind], "chart");
    g_autoptr(GString) rows = g_string_new(nullptr), cards = g_string_new(nullptr);
    const KindLabels *labels = logs_get_kind_labels(kind);

    for (guint i = 0; i < shown_count; i++)
        append_group(rows, cards, summary, groups->pdata[i], i + 1);

    const char *const *values = TEMPLATE_VALUES(
        "kind", labels->key, "heading", labels->heading, "noun", labels->noun, "plural",
        text_get_plural_suffix(summary_get_counts(summary)->totals[kind]), "count",
        HTML_NUMBER(summary_get_counts(summary)->totals[kind]), "any",
        template_format_flag(summary_get_counts(summary)->totals[kind]), "note", note, "chart", kind_chart,
        "rows", shown_count > 1 ? rows->str : nullptr, "cards", cards->str);
    if (summary_get_counts(summary)->totals[kind] || kind != INCIDENT_CAUGHT_DEADLOCK)
        html_append(tiles, "logs", "tile", values);
    if (summary_get_counts(summary)->totals[kind])
        html_append(out, "logs", "kind", values);
}

void logs_html_append(GString *out, const Summary *summary, int max_groups)
{
    g_autoptr(GString) body = g_string_new(nullptr), tiles = g_string_new(nullptr),
                       kinds = g_string_new(nullptr);
    g_autoptr(GString) notes = g_string_new(nullptr), hints = g_string_new(nullptr);
    g_autofree char *input_range = logs_format_input_range(summary);
    g_auto(GStrv) hint_texts = logs_list_hints(summary);

    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        append_kind(kinds, tiles, summary, kind, max_groups);
    for (guint i = 0; i < summary_get_notes(summary)->len; i++)
        html_append(notes, "logs", "item", TEMPLATE_VALUES("text", summary_get_notes(summary)->pdata[i]));
    for (int i = 0; hint_texts[i]; i++)
        html_append(hints, "logs", "item", TEMPLATE_VALUES("text", hint_texts[i]));
    html_append(body, "logs", "report",
                TEMPLATE_VALUES("scope", input_range, "tiles", tiles->str, "notes", notes->str, "kinds",
                                kinds->str, "hints", hints->str));
    html_append_page(out, "Lock incidents in the PostgreSQL log", body, "logs.css", nullptr);
}
