#include "command/logs/report/logs_report.h"

#include "base/text.h"
#include "command/logs/report/logs_format.h"

constexpr int INDENT = 4;
constexpr int LABEL_COLUMNS = 14;
constexpr int MAX_STATEMENTS = 14;

static TextLayout add_indent(const TextLayout *layout, int increment)
{
    return (TextLayout){layout->use_color, layout->columns, layout->indent + increment};
}

static void append_lines(GString *out, const GArray *lines, const TextLayout *layout)
{
    for (guint i = 0; i < lines->len; i++) {
        const ReportLine *report_line = &g_array_index(lines, ReportLine, i);
        TextLayout line_layout = add_indent(layout, (int)strspn(report_line->text, " "));

        cycle_text_append_line(out, &line_layout, "", report_line->text, report_line->sql,
                               report_line->location);
    }
}

static void append_chart(GString *out, const Summary *summary, const Histogram *counts,
                         const TextLayout *layout)
{
    Histogram histogram = histogram_rebucket(counts, &summary_get_counts(summary)->axis);
    guint32 peak = histogram_get_peak(&histogram);
    g_autofree char *width = histogram_format_width(&histogram);

    if (!peak || histogram.bucket_count < 2)
        return;
    g_string_append_printf(out, "%*s", layout->indent, "");
    text_append_styled(out, layout->use_color, STYLE_BOLD, "Over time");
    g_string_append_printf(out, "%*s|", LABEL_COLUMNS - (int)strlen("Over time"), "");
    for (int i = 0; i < histogram.bucket_count; i++)
        g_string_append(out, text_get_bar_cell((int)(((gint64)histogram.counts[i] * 8 + peak - 1) / peak)));
    g_string_append_printf(out, "| up to %u per %s\n", peak, width);
}

static void append_attributes(GString *out, const Summary *summary, const Group *group,
                              const TextLayout *layout)
{
    g_auto(GStrv) attributes = logs_list_attributes(group);

    for (int i = 0; attributes[i]; i += 2) {
        g_autofree char *label = g_strdup_printf("%-*s", LABEL_COLUMNS, attributes[i]);

        cycle_text_append_paragraph(out, label, attributes[i + 1], layout);
        if (strcmp(attributes[i], "When") == 0)
            append_chart(out, summary, &group->histogram, layout);
    }
}

static void append_transactions(GString *out, const IncidentSample *sample, const TextLayout *layout)
{
    TextLayout inner_layout = add_indent(layout, 2);

    for (guint i = 0; i < sample->transactions->len; i++) {
        const Transaction *transaction = sample->transactions->pdata[i];
        g_autoptr(GArray) statements = logs_describe_transaction(transaction, MAX_STATEMENTS);

        if (transaction->statements->len < 2)
            continue;
        g_string_append_printf(out, "%*sThe transaction of process %d:\n", layout->indent, "",
                               transaction->pid);
        append_lines(out, statements, &inner_layout);
    }
}

static void append_headline(GString *out, Group *group, const char *label, const TextLayout *layout)
{
    g_autofree char *title = logs_format_title(group);
    g_autofree char *line =
        g_strdup_printf("%-*s%" G_GINT64_FORMAT " %s%s: %s", INDENT, label, group->count,
                        logs_get_kind_labels(group->kind)->noun, text_get_plural_suffix(group->count), title);

    text_append_styled(out, layout->use_color,
                       group->kind <= INCIDENT_CAUGHT_DEADLOCK ? STYLE_RED : STYLE_YELLOW, line);
    group_mark_reported(group);
}

static void append_group(GString *out, const Summary *summary, Group *group, const char *label,
                         const TextLayout *layout)
{
    TextLayout inner_layout = add_indent(layout, INDENT);
    g_auto(Advice) advice = logs_get_advice(group);
    g_autoptr(GArray) description =
        group->sample->advice_section ? logs_describe_sample(group->sample) : nullptr;

    g_string_append_c(out, '\n');
    append_headline(out, group, label, layout);
    g_string_append_c(out, '\n');
    append_attributes(out, summary, group, &inner_layout);
    g_string_append_c(out, '\n');
    if (description)
        append_lines(out, description, &inner_layout);
    else
        cycle_text_append(out, group->sample->edges, &inner_layout);
    if (!description || description->len)
        g_string_append_c(out, '\n');

    gsize previous_length = out->len;
    append_transactions(out, group->sample, &inner_layout);
    if (out->len > previous_length)
        g_string_append_c(out, '\n');
    cycle_text_append_advice(out, &advice, &inner_layout);
}

static void append_kind(GString *out, const Summary *summary, IncidentKind kind, int max_groups,
                        const TextLayout *layout)
{
    g_autoptr(GPtrArray) groups = summary_list_groups(summary, kind);
    guint shown_count = logs_count_shown_groups(groups, max_groups);
    g_autofree char *note = logs_format_kind_note(summary, kind, groups, shown_count);
    g_autofree char *heading = g_strdup_printf("== %s ==", logs_get_kind_labels(kind)->heading);

    if (!summary_get_counts(summary)->totals[kind])
        return;
    g_string_append_c(out, '\n');
    text_append_styled(out, layout->use_color, STYLE_BOLD, heading);
    g_string_append_c(out, '\n');
    if (note)
        cycle_text_append_paragraph(out, "", note, layout);
    for (guint i = 0; i < groups->len; i++) {
        Group *group = groups->pdata[i];
        g_autofree char *label = g_strdup_printf("%s%u ", logs_get_kind_labels(kind)->label_prefix, i + 1);

        if (i < shown_count)
            append_group(out, summary, group, label, layout);
        group_mark_reported(group);
    }
}

static void append_totals(GString *out, const Summary *summary, const TextLayout *layout)
{
    g_autofree char *totals = logs_format_totals(summary);

    text_append_styled(out, layout->use_color, STYLE_BOLD, totals);
    g_string_append_c(out, '\n');
}

void logs_text_append(GString *out, const Summary *summary, int max_groups, const TextLayout *layout)
{
    g_autofree char *input_range = logs_format_input_range(summary);
    g_auto(GStrv) hints = logs_list_hints(summary);

    append_totals(out, summary, layout);
    cycle_text_append_paragraph(out, "", input_range, layout);
    for (guint i = 0; i < summary_get_notes(summary)->len; i++)
        cycle_text_append_paragraph(out, "Note: ", summary_get_notes(summary)->pdata[i], layout);
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        append_kind(out, summary, kind, max_groups, layout);
    if (*hints) {
        g_string_append_c(out, '\n');
        text_append_styled(out, layout->use_color, STYLE_BOLD, "== To learn more ==");
        g_string_append_c(out, '\n');
    }
    for (int i = 0; hints[i]; i++)
        cycle_text_append_paragraph(out, "- ", hints[i], layout);

    /* Repeat the totals, because the first line of a long report has scrolled off the screen. */
    if (summary_get_all_groups(summary)->len > 1) {
        g_string_append_c(out, '\n');
        append_totals(out, summary, layout);
    }
}

void logs_text_append_updates(GString *out, const Summary *summary, const GPtrArray *waits,
                              const TextLayout *layout)
{
    TextLayout inner_layout = add_indent(layout, INDENT);

    for (guint i = 0; i < summary_get_all_groups(summary)->len; i++) {
        Group *group = summary_get_all_groups(summary)->pdata[i];
        gint64 increment = group->count - group->reported_count;

        if (!group->reported_count) {
            append_group(out, summary, group, "new ", layout);
        } else if (increment) {
            g_autofree char *last = log_time_format(&group->span.last),
                            *label = g_strdup_printf("+%d ", (int)increment);
            g_autofree char *table =
                text_to_single_line(group->relations->len ? group->relations->pdata[0] : "", 0);

            append_headline(out, group, label, layout);
            g_string_append_printf(out, "%s%s%s%s\n", *table ? ", in " : "", table, last ? ", at " : "",
                                   last ? last : "");
        }
    }
    for (guint i = 0; i < waits->len; i++) {
        g_autoptr(GArray) description = logs_describe_sample(waits->pdata[i]);

        text_append_styled(out, layout->use_color, STYLE_YELLOW, "\nA lock wait is in progress:");
        g_string_append_c(out, '\n');
        append_lines(out, description, &inner_layout);
    }
}
