/* The text report, and the JUnit and HTML documents, which have one entry for each finding. */
#include "base/text.h"
#include "command/check/report/check_format.h"
#include "command/scan/report/scan_report.h"
#include "engine/oracle/finding_locations.h"
#include "render/html.h"

constexpr int INDENT = 2;
constexpr TextLayout DOCUMENT_LAYOUT = {false, 120, 0};

static void append_count(GString *out, const char *prefix, int count, const char *noun)
{
    g_string_append_printf(out, "%s%d %s%s", prefix, count, noun, text_get_plural_suffix(count));
}

char *scan_format_summary(const ScanResult *result)
{
    GString *text = g_string_new(nullptr);
    int finding_count = scan_result_count_findings(result, true);
    int candidate_count = scan_result_count_findings(result, false);
    int accepted_count = (int)result->findings->len - finding_count - candidate_count;

    append_count(text, "", finding_count, "finding");
    if (candidate_count > 0)
        append_count(text, ", ", candidate_count, "unconfirmed candidate");
    if (accepted_count > 0)
        g_string_append_printf(text, ", %d accepted by the baseline", accepted_count);
    append_count(text, ". Searched ", result->pair_count, "pair");
    append_count(text, " of ", result->operation_count, "operation");
    if (result->inventory)
        append_count(text, ", selected from ", result->inventory->call_count,
                     result->inventory->has_calls ? "call" : "transaction");
    if (result->unsearched_count > 0)
        append_count(text, ". Not searched: ", result->unsearched_count, "operation");
    if (result->interrupted_count > 0)
        append_count(text, ". Not searched to the end: ", result->interrupted_count, "pair");
    if (result->interruption)
        g_string_append_printf(text, ". Stopped: %s", result->interruption);
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}

char *scan_format_headline(const ScanFinding *entry)
{
    return g_strconcat(entry->display_name, ": ", entry->finding->title, nullptr);
}

const char *scan_get_unconfirmed_reason(const ScanFinding *entry)
{
    return entry->pair->runs_code
               ? "This happened in one run, and no replay has shown it again."
               : "Only the recorded SQL was run. The application may react to the results that "
                 "differ from its test's.";
}

GArray *scan_list_locations(const ScanFinding *entry)
{
    if (entry->pair->runs_code)
        return finding_list_locations(entry->finding);

    GArray *frames = g_array_new(FALSE, FALSE, sizeof(SourceFrame));
    const SourceFrame *first = &entry->pair->operations[0]->function;
    const SourceFrame *second = &entry->pair->operations[1]->function;

    if (first->file)
        g_array_append_vals(frames, first, 1);
    if (second->file && !source_frame_equal(first, second))
        g_array_append_vals(frames, second, 1);
    return frames;
}

static void append_label(GString *out, const TextLayout *layout, TextStyle style, const char *label,
                         const char *text)
{
    g_autofree char *line = text_to_single_line(text, 0);

    text_append_styled(out, layout->use_color, style, label);
    g_string_append_printf(out, "  %s\n", line);
}

static void append_finding(GString *out, const ScanFinding *entry, const TextLayout *layout,
                           bool wraps_headlines)
{
    TextLayout indented_layout = {layout->use_color, layout->columns, INDENT};
    g_autofree char *headline = scan_format_headline(entry);
    Scenario scenario = *entry->pair->scenario;
    Verdict verdict = *search_get_verdict(entry->pair->search);

    if (entry->is_confirmed) {
        scenario.title = entry->display_name;
        verdict.scenario = &scenario;
        check_text_append_finding(
            out, &(CheckReport){.verdict = &verdict, .layout = *layout, .wraps_headlines = wraps_headlines},
            entry->finding);
        return;
    }
    append_label(out, layout, STYLE_YELLOW, "UNCONFIRMED", headline);
    cycle_text_append_paragraph(out, "", entry->operations_description, &indented_layout);
    cycle_text_append_paragraph(out, "", scan_get_unconfirmed_reason(entry), &indented_layout);
    g_string_append_c(out, '\n');
}

static void append_summary(GString *out, const ScanResult *result, const TextLayout *layout)
{
    static const TextStyle styles[] = {STYLE_GREEN, STYLE_RED, STYLE_YELLOW};
    CheckResult verdict = scan_result_get_verdict(result);
    g_autofree char *label = g_ascii_strup(check_format_result(verdict), -1);
    g_autofree char *summary = scan_format_summary(result);

    append_label(out, layout, styles[verdict], label, summary);
    for (guint i = 0; i < result->notes->len; i++) {
        g_autofree char *message = text_sanitize(((const Note *)result->notes->pdata[i])->message);
        g_auto(GStrv) lines = g_strsplit(message, "\n", -1);

        cycle_text_append_paragraph(out, "Note: ", lines[0],
                                    &(TextLayout){layout->use_color, layout->columns, INDENT});
        for (char **line = lines + 1; *line; line++)
            g_string_append_printf(out, "%*s%s\n", 2 * INDENT, "", *line);
    }
}

void scan_text_append(GString *out, const ScanResult *result, const TextLayout *layout, bool wraps_headlines)
{
    for (guint i = 0; i < result->findings->len; i++) {
        if (!((const ScanFinding *)result->findings->pdata[i])->is_accepted)
            append_finding(out, result->findings->pdata[i], layout, wraps_headlines);
    }
    append_summary(out, result, layout);
}

static void append_html_summary(GString *out, const ScanResult *result, const char *summary)
{
    html_append(out, "check", "evidence", TEMPLATE_VALUES("text", summary));
    for (guint i = 0; i < result->notes->len; i++)
        html_append(
            out, "check", "note",
            TEMPLATE_VALUES("label", "Note", "text", ((const Note *)result->notes->pdata[i])->message));
}

/* The last entry is the scan itself, which passes if it is complete. */
static GArray *build_entries(const ScanResult *result, bool is_html)
{
    GArray *entries = check_entries_new();

    for (guint i = 0; i < result->findings->len; i++) {
        const ScanFinding *finding = result->findings->pdata[i];

        if (finding->is_accepted)
            continue;

        CheckEntry entry = {.path = finding->location.file,
                            .title = finding->id,
                            .result = finding->is_confirmed ? RESULT_FAIL : RESULT_INCOMPLETE,
                            .summary = g_strdup(finding->finding->title),
                            .kind = finding_get_kind_name(finding->finding->violation.kind),
                            .body = g_string_new(nullptr)};

        if (is_html && !finding->is_confirmed)
            html_append(
                entry.body, "check", "note",
                TEMPLATE_VALUES("label", "Unconfirmed", "text", scan_get_unconfirmed_reason(finding)));
        if (is_html)
            check_html_append_finding(entry.body,
                                      &(CheckReport){.verdict = search_get_verdict(finding->pair->search)},
                                      finding->finding);
        else
            append_finding(entry.body, finding, &DOCUMENT_LAYOUT, false);
        g_array_append_val(entries, entry);
    }

    CheckEntry coverage = {.title = "coverage",
                           .result = scan_result_is_complete(result) ? RESULT_PASS : RESULT_INCOMPLETE,
                           .summary = scan_format_summary(result),
                           .elapsed_us = result->duration_us,
                           .body = g_string_new(nullptr)};

    if (is_html)
        append_html_summary(coverage.body, result, coverage.summary);
    else
        append_summary(coverage.body, result, &DOCUMENT_LAYOUT);
    return g_array_append_val(entries, coverage);
}

void scan_junit_append(GString *out, const ScanResult *result)
{
    g_autoptr(GArray) entries = build_entries(result, false);

    check_junit_append(out, entries);
}

void scan_html_append(GString *out, const ScanResult *result)
{
    g_autoptr(GArray) entries = build_entries(result, true);

    check_html_append_page(out, entries, 1);
}
