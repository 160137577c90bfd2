#include "base/text.h"
#include "command/stress/report/stress_format.h"
#include "command/stress/report/stress_report.h"

constexpr int MAX_COLUMNS = 12;
constexpr int INDENT = 2;
constexpr int DETAIL_INDENT = 10;

static void append_line(GString *out, int indent, const char *text, const TextLayout *layout)
{
    g_autofree char *line = text_to_single_line(text, MAX(layout->columns - indent, 20));

    g_string_append_printf(out, "%*s%s\n", indent, "", line);
}

static void append_table(GString *out, const GPtrArray *table, guint label_column_count, int indent,
                         bool use_color)
{
    int widths[MAX_COLUMNS] = {0};

    for (guint i = 0; i < table->len; i++) {
        GPtrArray *row = table->pdata[i];

        g_assert(row->len <= MAX_COLUMNS);
        for (guint j = 0; j < row->len; j++) {
            g_autofree char *raw = row->pdata[j];

            row->pdata[j] = text_to_single_line(raw, 0);
            widths[j] = MAX(widths[j], text_get_width(row->pdata[j]));
        }
    }
    for (guint i = 0; i < table->len; i++) {
        const GPtrArray *row = table->pdata[i];
        g_autoptr(GString) line = g_string_new(nullptr);

        for (guint j = 0; j < row->len; j++) {
            g_string_append_printf(line, "%*s", j ? 2 : indent, "");
            if (j < label_column_count)
                text_append_padded(line, row->pdata[j], widths[j]);
            else
                g_string_append_printf(line, "%*s", widths[j], (const char *)row->pdata[j]);
        }
        text_append_styled(out, use_color && i == 0, STYLE_BOLD, line->str);
        g_string_append_c(out, '\n');
    }
}

static void append_percentage_line(GString *out, const StressResult *result, gint64 round_count,
                                   const char *text, TextStyle style, const TextLayout *layout)
{
    g_autofree char *percentage = stress_format_percentage(round_count, result->round_count);
    g_autofree char *padded = g_strdup_printf("%*s", DETAIL_INDENT - 2, percentage);
    g_autofree char *line = text_to_single_line(text, 0);

    text_append_styled(out, layout->use_color, style, padded);
    g_string_append_printf(out, "  %s\n", line);
}

static void append_finding(GString *out, const StressResult *result, const StressFinding *finding,
                           const TextLayout *layout)
{
    g_autofree char *text = g_strconcat(finding->is_allowed ? "allowed: "
                                        : finding->is_note  ? "note: "
                                                            : "",
                                        finding->title, nullptr);

    append_percentage_line(out, result, finding->round_count, text,
                           finding->is_note ? STYLE_YELLOW : STYLE_RED, layout);
    for (guint i = 0; i < finding->statements->len; i++) {
        const FailingStatement *statement = finding->statements->pdata[i];
        g_autofree char *description = stress_format_failing_statement(result, statement);

        append_line(out, DETAIL_INDENT, description, &(TextLayout){.columns = G_MAXINT});
        append_line(out, DETAIL_INDENT + INDENT, statement->sql, layout);
    }
}

static void append_sentences(GString *out, const GPtrArray *sentences, int indent, const TextLayout *layout)
{
    for (guint i = 0; i < sentences->len; i++)
        cycle_text_append_paragraph(out, "", sentences->pdata[i],
                                    &(TextLayout){layout->use_color, layout->columns, indent});
}

static void append_headline(GString *out, const StressResult *result, bool use_color)
{
    g_autofree char *raw_name = stress_format_name(result);
    g_autofree char *name = text_to_single_line(raw_name, 0);
    g_autofree char *headline = stress_format_headline(result);

    if (result->failing_round_count > 0)
        text_append_styled(out, use_color, STYLE_RED, "FAIL");
    else if (result->interruption)
        text_append_styled(out, use_color, STYLE_YELLOW, "INCOMPLETE");
    else
        text_append_styled(out, use_color, STYLE_GREEN, "OK  ");
    g_string_append_printf(out, "  %s: %s\n", name, headline);
}

static void append_result(GString *out, const StressResult *result, bool is_only_result,
                          const TextLayout *layout)
{
    g_autoptr(GPtrArray) notes = stress_format_notes(result);

    append_headline(out, result, layout->use_color);
    g_string_append(out, is_only_result && result->findings->len > 0 ? "\n" : "");
    for (guint i = 0; i < result->findings->len; i++)
        append_finding(out, result, result->findings->pdata[i], layout);
    if (is_only_result) {
        guint label_column_count;
        g_autoptr(GPtrArray) table = stress_format_actor_table(result, &label_column_count);

        g_string_append_c(out, '\n');
        append_table(out, table, label_column_count, INDENT, layout->use_color);
        g_string_append(out, notes->len > 0 ? "\n" : "");
    }
    append_sentences(out, notes, is_only_result ? INDENT : (int)strlen("FAIL  "), layout);
}

void stress_report_append_text(GString *out, const GPtrArray *results, const TextLayout *layout)
{
    g_autoptr(GPtrArray) caveats = stress_format_caveats(results);

    for (guint i = 0; i < results->len; i++)
        append_result(out, results->pdata[i], results->len == 1, layout);
    if (results->len > 1) {
        guint label_column_count;
        g_autoptr(GPtrArray) table = stress_format_comparison_table(results, &label_column_count);

        g_string_append_c(out, '\n');
        append_table(out, table, label_column_count, 0, layout->use_color);
    }
    g_string_append_c(out, '\n');
    append_sentences(out, caveats, 0, layout);
}
