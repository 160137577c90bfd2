#include "base/text.h"
#include "command/check/report/check_format.h"
#include "command/check/report/check_report.h"
#include "render/html.h"

static void xml_escape(GString *out, const char *text)
{
    g_autoptr(GString) escaped = g_string_new(nullptr);

    html_escape(escaped, text);
    /* U+FFFE and U+FFFF are valid UTF-8, but not allowed in XML. */
    g_string_replace(escaped, "\xef\xbf\xbe", "\ufffd", 0);
    g_string_replace(escaped, "\xef\xbf\xbf", "\ufffd", 0);
    g_string_append(out, escaped->str);
}

static void append_part(GString *out, const char *part, const char *const *values)
{
    g_autofree char *markup = template_get_part("junit.xml", part);

    template_append(out, markup, xml_escape, values);
    g_string_append_c(out, '\n');
}

static const char *format_seconds(char buffer[G_ASCII_DTOSTR_BUF_SIZE], gint64 elapsed_us)
{
    return g_ascii_formatd(buffer, G_ASCII_DTOSTR_BUF_SIZE, "%.3f", (double)elapsed_us / G_USEC_PER_SEC);
}

/* Many CI systems show only the first failure of a test case, so all findings go into one. */
static void append_case(GString *out, const CheckEntry *entry)
{
    static const char *const elements[] = {[RESULT_PASS] = "system-out",
                                           [RESULT_FAIL] = "failure",
                                           [RESULT_INCOMPLETE] = "error",
                                           [RESULT_ERROR] = "error"};
    g_autofree char *name = check_format_title(entry->title, entry->isolation);
    g_autofree char *message = text_to_single_line(entry->summary, 0);
    const char *type = entry->result == RESULT_INCOMPLETE ? "incomplete"
                       : entry->result == RESULT_ERROR    ? "not_checked"
                                                          : entry->kind;
    char seconds[G_ASCII_DTOSTR_BUF_SIZE];

    append_part(out, "case",
                TEMPLATE_VALUES("name", name, "file", entry->path, "seconds",
                                format_seconds(seconds, entry->elapsed_us), "element",
                                elements[entry->result], "type", type, "message", message, "text",
                                entry->result == RESULT_ERROR ? entry->summary : entry->body->str));
}

void check_junit_append(GString *out, const GArray *entries)
{
    g_autoptr(GString) cases = g_string_new(nullptr);
    int errors = check_entries_count(entries, RESULT_INCOMPLETE) + check_entries_count(entries, RESULT_ERROR);
    gint64 elapsed_us = 0;
    char seconds[G_ASCII_DTOSTR_BUF_SIZE];

    for (guint i = 0; i < entries->len; i++) {
        append_case(cases, &g_array_index(entries, CheckEntry, i));
        elapsed_us += g_array_index(entries, CheckEntry, i).elapsed_us;
    }
    append_part(out, "document",
                TEMPLATE_VALUES("tests", HTML_NUMBER(entries->len), "failures",
                                HTML_NUMBER(check_entries_count(entries, RESULT_FAIL)), "errors",
                                HTML_NUMBER(errors), "seconds", format_seconds(seconds, elapsed_us), "cases",
                                cases->str));
}
