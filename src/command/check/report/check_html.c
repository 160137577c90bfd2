#include "command/check/report/check_format.h"
#include "command/check/report/check_report.h"
#include "render/cycle_html.h"
#include "render/html.h"
#include "render/timeline_format.h"
#include "render/timeline_html.h"

static void append_evidence(GString *out, const GPtrArray *evidence)
{
    for (guint i = 0; i < evidence->len; i++) {
        const char *line = evidence->pdata[i];
        const char *class = g_str_has_prefix(line, "  + ")   ? "good"
                            : g_str_has_prefix(line, "  - ") ? "bad"
                                                             : nullptr;

        html_append(out, "check", "evidence", TEMPLATE_VALUES("class", class, "text", line));
    }
}

void check_html_append_finding(GString *out, const CheckReport *report, const Finding *finding)
{
    const Scenario *scenario = report->verdict->scenario;
    g_autoptr(GArray) timeline = timeline_build(finding->trace, scenario, finding->last_move);
    g_autoptr(GString) timeline_markup = g_string_new(nullptr), cycle = g_string_new(nullptr),
                       evidence = g_string_new(nullptr);
    g_autofree char *replay = check_format_replay_command(report, finding);

    timeline_html_append(timeline_markup, timeline, finding->trace, scenario, finding);
    if (finding->cycle) {
        g_autoptr(WaitGraph) graph = wait_graph_new();
        g_autoptr(GPtrArray) edges = timeline_copy_cycle_for_display(graph, finding->cycle, scenario);

        cycle_html_append(cycle, edges);
    }
    append_evidence(evidence, finding->evidence);
    html_append(out, "check", "finding",
                TEMPLATE_VALUES("note", finding->is_note ? "yes" : nullptr, "allowed",
                                finding->is_allowed ? "yes" : nullptr, "title", finding->title, "explanation",
                                finding->advice.explanation, "timeline", timeline_markup->str, "cycle",
                                cycle->str, "evidence", evidence->str, "fix", finding->advice.fix, "example",
                                finding->advice.example, "confirmed", finding->is_confirmed ? "yes" : nullptr,
                                "replay", replay, "fix_status", check_format_fix_status(finding)));
}

static void append_notes(GString *out, const char *label, const GPtrArray *notes, const Scenario *scenario)
{
    for (guint i = 0; i < notes->len; i++) {
        g_autofree char *text = check_format_note(notes->pdata[i], scenario);

        html_append(out, "check", "note", TEMPLATE_VALUES("label", label, "text", text));
    }
}

void check_html_append(GString *out, const CheckReport *report)
{
    const Verdict *verdict = report->verdict;
    const GPtrArray *findings = verdict->findings->findings;
    g_autoptr(GString) notes = g_string_new(nullptr), schedule_markup = g_string_new(nullptr),
                       findings_markup = g_string_new(nullptr);
    g_autofree char *search_summary = check_format_search_summary(verdict);

    for (guint i = 0; i < findings->len; i++)
        check_html_append_finding(findings_markup, report, findings->pdata[i]);
    if (verdict->replayed) {
        g_autoptr(GArray) timeline = timeline_build(verdict->replayed, verdict->scenario, G_MAXINT);

        timeline_html_append(schedule_markup, timeline, verdict->replayed, verdict->scenario, nullptr);
    }
    append_notes(notes, "Note", verdict->findings->notes, verdict->scenario);
    append_notes(notes, "Scope", verdict->scope, verdict->scenario);
    html_append(out, "check", "verdict",
                TEMPLATE_VALUES("result", check_format_result(check_get_result(verdict)), "search_summary",
                                search_summary, "hint", check_get_hint(verdict), "version",
                                HTML_NUMBER(verdict->server_version / 10000), "findings",
                                findings_markup->str, "schedule", schedule_markup->str, "notes", notes->str));
}

void check_html_append_page(GString *out, const GArray *entries, int level_count)
{
    g_autoptr(GString) rows = g_string_new(nullptr), sections = g_string_new(nullptr),
                       body = g_string_new(nullptr);
    g_autofree char *title = nullptr;

    for (guint i = 0; i < entries->len; i++) {
        const CheckEntry *entry = &g_array_index(entries, CheckEntry, i);
        g_autofree char *entry_title = check_format_title(entry->title, entry->isolation);
        g_autofree char *weakest_level_text =
            level_count > 1 && (i + 1) % level_count == 0
                ? check_entries_format_weakest_level(entry + 1 - level_count, level_count)
                : nullptr;
        const char *const *values = TEMPLATE_VALUES(
            "index", HTML_NUMBER(i + 1), "subject", entry_title, "result", check_format_result(entry->result),
            "summary", entry->summary, "weakest", weakest_level_text, "several",
            entries->len > 1 ? "yes" : nullptr, "body", entry->body->str);

        html_append(rows, "check", "summary row", values);
        html_append(sections, "check", "scenario", values);
        if (entries->len == 1)
            title = g_steal_pointer(&entry_title);
    }
    title = title ? title : check_entries_format_totals(entries);
    html_append(body, "check", "report",
                TEMPLATE_VALUES("rows", entries->len > 1 ? rows->str : nullptr, "sections", sections->str));
    html_append_page(out, title, body, "check.css", "check.js");
}
