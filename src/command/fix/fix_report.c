#include "command/fix/fix_report.h"

#include "base/json.h"
#include "base/text.h"
#include "command/check/report/check_format.h"

constexpr int INDENT = 2;

static void append_headline(GString *out, const FixReport *report, const TextLayout *layout,
                            const char *label, TextStyle style, const char *message)
{
    g_autofree char *text = g_strconcat(report->verdict->scenario->title, ": ", message, nullptr);
    g_autofree char *line = text_to_single_line(text, 0);

    text_append_styled(out, layout->use_color, style, label);
    g_string_append_printf(out, "  %s\n", line);
}

static void append_fix(GString *out, const FixReport *report, guint index, const TextLayout *layout)
{
    const Fix *fix = report->result->fixes->pdata[index];
    g_autofree char *text =
        g_strdup_printf("%s (%s): %s", index == 0 ? "Fix" : "Alternative", fix->strategy, fix->summary);
    g_autoptr(GString) evidence = g_string_new(nullptr);

    g_string_append_c(out, '\n');
    cycle_text_append_paragraph(out, "", text, layout);
    cycle_text_append_example(out, fix->sql, layout);
    g_string_printf(evidence, "Verified in %d run%s.", fix->run_count,
                    text_get_plural_suffix(fix->run_count));
    if (index < report->costs->len) {
        const FixCost *cost = &g_array_index(report->costs, FixCost, index);

        g_string_append_printf(evidence,
                               " Under load: %.0f rounds/s, p99 %.1f ms, %.2f attempts per transaction.",
                               cost->rounds_per_second, cost->p99_ms, cost->mean_attempts);
    }
    cycle_text_append_paragraph(out, "", evidence->str, layout);
}

static void append_rejections(GString *out, const GArray *rejected, const TextLayout *layout)
{
    g_autoptr(GString) list = g_string_new(nullptr);

    for (guint i = 0; i < rejected->len; i++) {
        const Rejection *rejection = &g_array_index(rejected, Rejection, i);
        g_autofree char *item = g_strdup_printf("%s (%s)", rejection->strategy, rejection->kind);

        if (!strstr(list->str, item))
            g_string_append_printf(list, "%s%s", i > 0 ? ", " : "", item);
    }
    if (list->len > 0) {
        g_string_append_c(out, '\n');
        cycle_text_append_paragraph(out, "Rejected: ", list->str, layout);
    }
}

static const char *explain_missing_fix(const FixReport *report, const Finding *finding)
{
    if (!fix_search_applies_to(finding, report->verdict->scenario))
        return "\"pgtangle check\" shows the finding, with advice that cannot be tried automatically.";
    if (report->result->rejected->len == 0)
        return "No candidate could be tried. The statements must be in the scenario file itself, and its "
               "files must be regular files.";
    return "No candidate passes within --timeout. \"pgtangle check\" shows the finding.";
}

void fix_report_append_summary(GString *out, const FixReport *report, const TextLayout *layout)
{
    const GPtrArray *findings = report->verdict->findings->findings;
    TextLayout indented = {layout->use_color, layout->columns, INDENT};
    const Finding *finding = nullptr;

    if (!report->result) {
        g_autofree char *summary = check_format_search_summary(report->verdict);
        g_autofree char *message = g_strconcat("nothing to fix. ", summary, nullptr);
        bool is_complete = !report->verdict->interruption;

        append_headline(out, report, layout, is_complete ? "PASS" : "INCOMPLETE",
                        is_complete ? STYLE_GREEN : STYLE_YELLOW, is_complete ? message : summary);
        return;
    }
    for (guint i = 0; !finding || finding->is_note; i++)
        finding = findings->pdata[i];

    const GPtrArray *fixes = report->result->fixes;

    append_headline(out, report, layout, fixes->len > 0 ? "FIXED" : "NO FIX",
                    fixes->len > 0 ? STYLE_GREEN : STYLE_RED, finding->title);
    for (guint i = 0; i < fixes->len; i++)
        append_fix(out, report, i, &indented);
    if (fixes->len == 0)
        cycle_text_append_paragraph(out, "", explain_missing_fix(report, finding), &indented);
    append_rejections(out, report->result->rejected, &indented);
}

static void set_number(json_object *object, const char *key, double value)
{
    g_autofree char *text = g_strdup_printf("%.2f", value);

    json_object_object_add(object, key, json_object_new_double_s(value, text));
}

static void add_fix(json_object *array, const FixReport *report, guint index)
{
    const Fix *fix = report->result->fixes->pdata[index];
    json_object *object = json_append_object(array);
    json_object *cost = index < report->costs->len ? json_object_new_object() : nullptr;

    json_set_text(object, "strategy", fix->strategy);
    json_set_text(object, "scenario", fix->scenario_text);
    json_set_int(object, "runs", fix->run_count);
    json_set_text(object, "fix", fix->summary);
    json_set_text(object, "fix_sql", fix->sql);
    json_object_object_add(object, "cost", cost);
    if (cost) {
        set_number(cost, "rounds_per_second", g_array_index(report->costs, FixCost, index).rounds_per_second);
        set_number(cost, "p99_ms", g_array_index(report->costs, FixCost, index).p99_ms);
        set_number(cost, "attempts", g_array_index(report->costs, FixCost, index).mean_attempts);
    }
}

void fix_report_append_json(GString *out, const FixReport *report)
{
    const FixResult *result = report->result;
    const GPtrArray *findings = report->verdict->findings->findings;
    g_autoptr(json_object) object = json_object_new_object();

    json_set_text(object, "scenario", report->verdict->scenario->title);
    json_set_text(object, "verdict", check_format_result(check_get_result(report->verdict)));

    json_object *finding_array = json_add_array(object, "findings");
    json_object *fixes = json_add_array(object, "fixes");
    json_object *rejected = json_add_array(object, "rejected");

    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        json_object *item = finding->is_note ? nullptr : json_append_object(finding_array);

        if (item) {
            json_set_text(item, "kind", finding_get_kind_name(finding->violation.kind));
            json_set_text(item, "cause", finding->cause);
            json_set_text(item, "title", finding->title);
        }
    }
    for (guint i = 0; result && i < result->fixes->len; i++)
        add_fix(fixes, report, i);
    for (guint i = 0; result && i < result->rejected->len; i++) {
        json_object *item = json_append_object(rejected);

        json_set_text(item, "strategy", g_array_index(result->rejected, Rejection, i).strategy);
        json_set_text(item, "kind", g_array_index(result->rejected, Rejection, i).kind);
    }
    json_append_line(out, object);
}
