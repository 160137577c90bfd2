#include "command/check/output.h"

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "command/check/export/spec_export.h"

/* A fixed width, so that a document does not depend on the terminal. */
constexpr int DOCUMENT_COLUMNS = 120;

typedef struct {
    const RunFlags *flags;
    Format format;           /* FORMAT_NONE with --export */
    GArray *entries;         /* CheckEntry: the results so far */
    bool needs_blank_line;   /* the previous result had several lines */
    bool has_shown_findings; /* of the result that is delivered next */
} Output;

void output_flags_clear(OutputFlags *flags)
{
    g_free(flags->format);
    g_free(flags->export);
}

static bool render_job(CheckJob *job, const CheckReport *report, void *context, GError **error)
{
    const Output *output = context;
    CheckReport document_report = {
        report->verdict, report->replay_command, {false, DOCUMENT_COLUMNS, 0}, false, false};

    if (output->format == FORMAT_NONE)
        return spec_export(job->entry.body, report->verdict,
                           &(ExportOptions){&output->flags->server, output->flags->role,
                                            (gint64)(output->flags->timeout_seconds * G_USEC_PER_SEC)},
                           error);
    if (output->format == FORMAT_JSON)
        check_json_append(job->entry.body, report);
    else if (output->format == FORMAT_HTML)
        check_html_append(job->entry.body, report);
    else
        check_text_append(job->entry.body, output->format == FORMAT_TEXT ? report : &document_report);
    return true;
}

static void show_findings(const GString *text, void *context)
{
    Output *output = context;

    fputs(output->entries->len > 0 && !output->has_shown_findings ? "\n" : "", stdout);
    command_print(text);
    output->has_shown_findings = true;
}

static void print_text(Output *output, const CheckEntry *entry)
{
    const GString *body = entry->body;
    bool is_multiline = body->len > 0 && strchr(body->str, '\n') != body->str + body->len - 1;

    if (body->len > 0) {
        fputs(output->entries->len > 1 && !output->has_shown_findings &&
                      (is_multiline || output->needs_blank_line)
                  ? "\n"
                  : "",
              stdout);
        command_print(body);
        output->needs_blank_line = is_multiline || output->has_shown_findings;
    }
    output->has_shown_findings = false;
}

static void print_level_summary(Output *output)
{
    guint count = (guint)output->flags->level_count;
    g_autoptr(GString) text = g_string_new(nullptr);

    if (count == 1 || output->entries->len % count != 0)
        return;
    check_text_append_levels(text, &g_array_index(output->entries, CheckEntry, output->entries->len - count),
                             count,
                             &(TextLayout){command_should_use_color(), command_get_terminal_width(), 0});
    command_print(text);
    output->needs_blank_line = true;
}

/* An unavailable server, or a mistake that occurs at every isolation level, is reported only once. */
static bool is_duplicate_error(const GArray *entries, const GError *error)
{
    for (guint i = 0; i < entries->len; i++) {
        if (strcmp(g_array_index(entries, CheckEntry, i).summary, error->message) == 0)
            return true;
    }
    return false;
}

static void deliver_job(CheckJob *job, void *context)
{
    Output *output = context;

    if (job->error && !is_duplicate_error(output->entries, job->error))
        command_fail(job->error);
    g_array_append_val(output->entries, job->entry);
    if (output->format == FORMAT_NONE && !job->error && job->entry.body->len == 0) {
        g_autofree char *summary = text_to_single_line(job->entry.summary, 0);

        fprintf(stderr, "pgtangle: no finding to export. %s\n", summary);
    }
    if (output->format == FORMAT_NONE || output->format == FORMAT_JSON)
        command_print(job->entry.body);
    if (output->format == FORMAT_TEXT) {
        print_text(output, &job->entry);
        print_level_summary(output);
    }
}

static ExitStatus print_summary(const Output *output, guint scenario_count)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    g_autofree char *totals = check_entries_format_totals(output->entries);

    if (output->format == FORMAT_JUNIT)
        check_junit_append(text, output->entries);
    else if (output->format == FORMAT_HTML)
        check_html_append_page(text, output->entries, output->flags->level_count);
    else if (output->format == FORMAT_TEXT && scenario_count != 1)
        g_string_append_printf(text, "%s%s\n", scenario_count ? "\n" : "", totals);
    command_print(text);
    return check_entries_count(output->entries, RESULT_ERROR)        ? EXIT_BAD_INPUT
           : check_entries_count(output->entries, RESULT_FAIL)       ? EXIT_FOUND
           : check_entries_count(output->entries, RESULT_INCOMPLETE) ? EXIT_INCOMPLETE
                                                                     : EXIT_NOTHING_FOUND;
}

static bool check_export_flags(const OutputFlags *flags, const RunFlags *run_flags, guint scenario_count,
                               GError **error)
{
    if (g_ascii_strcasecmp(flags->export, "spec") != 0)
        return error_set(error, TANGLE_ERROR_INPUT, "use --export spec", "--export: unknown format \"%s\"",
                         flags->export);
    if (flags->format || scenario_count != 1 || run_flags->level_count > 1)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "name one scenario, with no --format and no --isolation all",
                         "--export prints one finding, and nothing else");
    if (run_flags->scenario.commands)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "write their SQL to a scenario with --save FILE, and export from that",
                         "--export: isolationtester cannot run programs");
    return !run_flags->template_database ||
           error_set(error, TANGLE_ERROR_INPUT, "dump that database, and give the dump as --setup FILE",
                     "--export: a .spec file cannot start from a --template");
}

ExitStatus check_output_run(CheckBatch *batch, const GPtrArray *paths, const OutputFlags *flags,
                            unsigned supported_formats)
{
    g_autoptr(GArray) entries = check_entries_new();
    g_autoptr(GError) error = nullptr;
    Output output = {.flags = batch->flags, .entries = entries};

    if (flags->export ? !check_export_flags(flags, batch->flags, paths->len, &error)
                      : !command_parse_format(flags->format, supported_formats, &output.format, &error))
        return command_fail(error);
    batch->tries_fixes &= !flags->export;
    batch->render_report = render_job;
    batch->render_finding = output.format == FORMAT_TEXT ? check_text_append_finding : nullptr;
    batch->show_findings_text = show_findings;
    batch->deliver_result = deliver_job;
    batch->context = &output;
    check_batch_run(batch, paths);
    return print_summary(&output, paths->len);
}
