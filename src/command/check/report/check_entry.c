#include "command/check/report/check_entry.h"

#include "command/check/report/check_format.h"

static void clear_entry(gpointer entry)
{
    g_free(((CheckEntry *)entry)->summary);
    g_string_free(((CheckEntry *)entry)->body, TRUE);
}

GArray *check_entries_new(void)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(CheckEntry));

    g_array_set_clear_func(entries, clear_entry);
    return entries;
}

int check_entries_count(const GArray *entries, CheckResult result)
{
    int count = 0;

    for (guint i = 0; i < entries->len; i++)
        count += g_array_index(entries, CheckEntry, i).result == result;
    return count;
}

char *check_entries_format_totals(const GArray *entries)
{
    static const char *const labels[] = {"passed", "failed", "incomplete", "not checked"};
    GString *text = g_string_new(nullptr);

    for (CheckResult result = RESULT_PASS; result <= RESULT_ERROR; result++) {
        int count = check_entries_count(entries, result);

        if (count > 0 || result <= RESULT_FAIL)
            g_string_append_printf(text, "%s%d %s", text->len ? ", " : "", count, labels[result]);
    }
    return g_string_free(text, FALSE);
}

char *check_entries_format_weakest_level(const CheckEntry *entries, guint count)
{
    bool has_undecided_level = false;

    for (guint i = 0; i < count; i++) {
        if (entries[i].result == RESULT_PASS)
            return g_strdup_printf("The weakest level that %s is %s.",
                                   has_undecided_level ? "is known to pass" : "passes",
                                   isolation_get_name(entries[i].isolation));
        has_undecided_level |= entries[i].result != RESULT_FAIL;
    }
    return g_strdup(has_undecided_level ? "No level is known to pass." : "No level passes.");
}

CheckResult check_get_result(const Verdict *verdict)
{
    return findings_count_failing(verdict->findings) > 0 ? RESULT_FAIL
           : verdict->interruption                       ? RESULT_INCOMPLETE
                                                         : RESULT_PASS;
}

void check_entry_set_verdict(CheckEntry *entry, const Verdict *verdict)
{
    const GPtrArray *findings = verdict->findings->findings;
    g_autoptr(GString) titles = g_string_new(nullptr);

    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];

        if (finding->is_note)
            continue;
        g_string_append_printf(titles, "%s%s", entry->kind ? "; " : "", finding->title);
        entry->kind = entry->kind ? entry->kind : finding_get_kind_name(finding->violation.kind);
    }
    entry->result = check_get_result(verdict);
    entry->summary = entry->kind ? g_strdup(titles->str) : check_format_search_summary(verdict);
    entry->elapsed_us = verdict->duration_us;
}

void check_entry_set_error(CheckEntry *entry, const GError *error)
{
    entry->result = RESULT_ERROR;
    entry->summary = g_strdup(error->message);
}
