#include "command/check/report/check_format.h"

#include "base/text.h"

const char *check_format_result(CheckResult result)
{
    static const char *const names[] = {"pass", "fail", "incomplete", "error"};

    return names[result];
}

char *check_format_title(const char *title, Isolation isolation)
{
    return g_strconcat(title ? title : "the programs", isolation ? " at " : nullptr,
                       isolation ? isolation_get_name(isolation) : nullptr, nullptr);
}

char *check_format_search_summary(const Verdict *verdict)
{
    g_autofree char *bound =
        verdict->preemption_bound == NO_PREEMPTION_BOUND
            ? g_strdup("")
            : g_strdup_printf(" All schedules with at most %d preemption%s were covered.",
                              verdict->preemption_bound, text_get_plural_suffix(verdict->preemption_bound));

    if (verdict->interruption)
        return g_strdup_printf("Stopped after %d run%s: %.*s.%s", verdict->run_count,
                               text_get_plural_suffix(verdict->run_count),
                               (int)strcspn(verdict->interruption, "\n"), verdict->interruption, bound);
    if (verdict->replayed)
        return g_strdup("Ran only this schedule.");
    return g_strdup_printf("Searched to the end in %d run%s.", verdict->run_count,
                           text_get_plural_suffix(verdict->run_count));
}

const char *check_get_hint(const Verdict *verdict)
{
    const char *hint = verdict->interruption ? strstr(verdict->interruption, "\nHINT: ") : nullptr;

    return hint ? hint + 1 : nullptr;
}

char *check_format_note(const Note *note, const Scenario *scenario)
{
    g_autofree char *file_prefix = g_strconcat(scenario->path, ":", nullptr);
    const char *suffix = file_prefix && g_str_has_prefix(note->message, file_prefix)
                             ? note->message + strlen(file_prefix)
                             : "";

    return g_ascii_isdigit(*suffix) ? g_strconcat("line ", suffix, nullptr) : g_strdup(note->message);
}

const char *check_format_fix_status(const Finding *finding)
{
    static const char *const sentences[] = {
        [FIX_UNTRIED] = "This fix is untried.",
        [FIX_VERIFIED] = "Verified: the check passes with this fix.",
        [FIX_NOT_FOUND] = "No fix that was tried passes. \"pgtangle fix\" tries more, and lists them."};

    return sentences[finding->fix_status];
}

char *check_format_replay_command(const CheckReport *report, const Finding *finding)
{
    g_autofree char *schedule = schedule_format(&finding->schedule, report->verdict->scenario);
    g_autofree char *quoted = text_quote_for_shell(schedule);

    return report->replay_command ? g_strconcat(report->replay_command, " --schedule ", quoted, nullptr)
                                  : nullptr;
}
