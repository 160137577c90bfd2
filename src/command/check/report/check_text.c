#include "base/text.h"
#include "command/check/report/check_format.h"
#include "command/check/report/check_report.h"
#include "render/timeline_format.h"
#include "render/timeline_text.h"

constexpr int INDENT = 2;
constexpr int MAX_EVIDENCE_LINES = 3;
constexpr int LEVEL_COLUMNS = 17;

static TextLayout get_indented_layout(const CheckReport *report)
{
    return (TextLayout){report->layout.use_color, report->layout.columns, INDENT};
}

static void append_headline(GString *out, const CheckReport *report, const char *label, TextStyle style,
                            const char *message)
{
    g_autofree char *scenario_title =
        check_format_title(report->verdict->scenario->title, report->verdict->isolation);
    g_autofree char *text = g_strconcat(scenario_title, ": ", message, nullptr);
    g_autofree char *line = text_to_single_line(text, 0);
    g_autofree char *title_line = text_to_single_line(scenario_title, 0);

    text_append_styled(out, report->layout.use_color, style, label);
    if (!report->wraps_headlines || style == STYLE_GREEN ||
        (int)strlen(label) + 2 + text_get_width(line) <= report->layout.columns) {
        g_string_append_printf(out, "  %s\n", line);
        return;
    }
    g_string_append_printf(out, "  %s:\n", title_line);
    cycle_text_append_paragraph(out, "", message,
                                &(TextLayout){false, report->layout.columns, (int)strlen(label) + 2});
}

static void append_timeline(GString *out, const CheckReport *report, const Finding *finding)
{
    const Verdict *verdict = report->verdict;
    const Trace *trace = finding ? finding->trace : verdict->replayed;
    g_autoptr(GArray) timeline =
        timeline_build(trace, verdict->scenario, finding ? finding->last_move : G_MAXINT);

    timeline_text_append(out, timeline, trace, verdict->scenario, finding, &report->layout);
    g_string_append(out, timeline->len > 0 ? "\n" : "");
}

static void append_evidence(GString *out, const GPtrArray *evidence, const TextLayout *layout)
{
    for (guint i = 0; i < evidence->len; i++) {
        const char *text = evidence->pdata[i];
        int indent = layout->indent + (int)MIN(strspn(text, " "), 2 * INDENT);
        g_auto(GStrv) lines = timeline_wrap_text(text, layout->columns - indent - INDENT, MAX_EVIDENCE_LINES);

        for (int j = 0; lines[j]; j++)
            g_string_append_printf(out, "%*s%s\n", indent + (j ? INDENT : 0), "", lines[j]);
    }
    g_string_append(out, evidence->len > 0 ? "\n" : "");
}

static void append_fix(GString *out, const Finding *finding, const TextLayout *layout)
{
    if (finding->advice.fix)
        cycle_text_append_paragraph(out, "Fix: ", finding->advice.fix, layout);
    cycle_text_append_example(out, finding->advice.example, layout);
    cycle_text_append_paragraph(out, finding->advice.fix ? "     " : "", check_format_fix_status(finding),
                                layout);
}

void check_text_append_finding(GString *out, const CheckReport *report, const Finding *finding)
{
    TextLayout layout = get_indented_layout(report);
    g_autofree char *title = g_strconcat(finding->is_allowed ? "allowed: " : "", finding->title, nullptr);
    g_autofree char *command = check_format_replay_command(report, finding);
    g_autofree char *replay = command ? text_sanitize(command) : nullptr;

    append_headline(out, report, finding->is_note ? "NOTE" : "FAIL",
                    finding->is_note ? STYLE_YELLOW : STYLE_RED, title);
    if (!finding->is_note) {
        g_string_append_c(out, '\n');
        if (!report->verdict->replayed)
            append_timeline(out, report, finding);
        if (finding->cycle) {
            g_autoptr(WaitGraph) graph = wait_graph_new();
            g_autoptr(GPtrArray) cycle =
                timeline_copy_cycle_for_display(graph, finding->cycle, report->verdict->scenario);

            cycle_text_append(out, cycle, &layout);
            g_string_append_c(out, '\n');
        }
        append_evidence(out, finding->evidence, &layout);
        cycle_text_append_paragraph(out, "", finding->advice.explanation, &layout);
        if (!report->defers_fixes)
            append_fix(out, finding, &layout);
    } else {
        cycle_text_append_paragraph(out, "", finding->advice.explanation, &layout);
        if (finding->violation.is_results_only)
            append_evidence(out, finding->evidence, &layout);
    }
    if (!finding->is_confirmed)
        cycle_text_append_paragraph(out, "", "This happened in one run, and no replay has shown it again.",
                                    &layout);
    if (replay && !report->verdict->replayed)
        g_string_append_printf(out, "%*sReplay: %s\n", INDENT, "", replay);
    g_string_append_c(out, '\n');
}

/* Appends each distinct fix once. A verified fix is the same for all findings. */
static void append_deferred_fixes(GString *out, const CheckReport *report)
{
    const GPtrArray *findings = report->verdict->findings->findings;
    g_autoptr(GPtrArray) distinct_findings = g_ptr_array_new();
    TextLayout layout = get_indented_layout(report);

    for (guint i = 0; i < findings->len; i++) {
        Finding *finding = findings->pdata[i];
        bool is_new = !finding->is_note;

        for (guint j = 0; j < distinct_findings->len; j++) {
            const Advice *other = &((const Finding *)distinct_findings->pdata[j])->advice;

            is_new &= g_strcmp0(other->fix, finding->advice.fix) != 0 ||
                      g_strcmp0(other->example, finding->advice.example) != 0;
        }
        if (is_new)
            g_ptr_array_add(distinct_findings, finding);
    }
    for (guint i = 0; i < distinct_findings->len; i++) {
        const Finding *finding = distinct_findings->pdata[i];

        if (distinct_findings->len > 1)
            cycle_text_append_paragraph(out, "For: ", finding->title, &layout);
        append_fix(out, finding, &layout);
        g_string_append_c(out, '\n');
    }
}

static void append_notes(GString *out, const CheckReport *report, const char *label, const GPtrArray *notes)
{
    TextLayout layout = get_indented_layout(report);

    for (guint i = 0; i < notes->len; i++) {
        g_autofree char *text = check_format_note(notes->pdata[i], report->verdict->scenario);

        cycle_text_append_paragraph(out, label, text, &layout);
    }
}

void check_text_append(GString *out, const CheckReport *report)
{
    const Verdict *verdict = report->verdict;
    const GPtrArray *findings = verdict->findings->findings;
    const char *hint = check_get_hint(verdict);
    g_autofree char *search_summary = check_format_search_summary(verdict);
    TextLayout layout = get_indented_layout(report);

    if (verdict->replayed)
        append_timeline(out, report, nullptr);
    for (guint i = 0; i < findings->len; i++) {
        if (!((const Finding *)findings->pdata[i])->is_already_printed)
            check_text_append_finding(out, report, findings->pdata[i]);
    }
    if (report->defers_fixes)
        append_deferred_fixes(out, report);
    if (findings_count_failing(verdict->findings) > 0)
        cycle_text_append_paragraph(out, "", search_summary, &report->layout);
    else if (verdict->interruption)
        append_headline(out, report, "INCOMPLETE", STYLE_YELLOW, search_summary);
    else
        append_headline(out, report, "PASS", STYLE_GREEN, search_summary);
    if (hint)
        cycle_text_append_paragraph(out, "", hint, &layout);
    append_notes(out, report, "Note: ", verdict->findings->notes);
    append_notes(out, report, "Scope: ", verdict->scope);
}

void check_text_append_levels(GString *out, const CheckEntry *entries, guint count, const TextLayout *layout)
{
    static const TextStyle styles[] = {STYLE_GREEN, STYLE_RED, STYLE_YELLOW, STYLE_RED};
    g_autofree char *weakest_level_text = check_entries_format_weakest_level(entries, count);
    bool has_verdict = false;

    for (guint i = 0; i < count; i++)
        has_verdict |= entries[i].result != RESULT_ERROR;
    if (!has_verdict)
        return;
    g_string_append_c(out, '\n');
    for (guint i = 0; i < count; i++) {
        const char *result = check_format_result(entries[i].result);
        g_autofree char *summary = text_to_single_line(
            entries[i].summary, MAX(layout->columns - LEVEL_COLUMNS - INDENT - (int)strlen(result) - 2, 1));

        g_string_append_printf(out, "%*s%-*s", INDENT, "", LEVEL_COLUMNS,
                               isolation_get_name(entries[i].isolation));
        text_append_styled(out, layout->use_color, styles[entries[i].result], result);
        g_string_append_printf(out, "%s%s\n", entries[i].kind ? ": " : "", entries[i].kind ? summary : "");
    }
    cycle_text_append_paragraph(out, "", weakest_level_text, layout);
}
