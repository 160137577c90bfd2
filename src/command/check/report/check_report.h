/* Renders the verdicts of check and replay in each output format. */
#pragma once

#include "base/json.h"
#include "command/check/report/check_entry.h"
#include "render/cycle_text.h"

typedef struct {
    const Verdict *verdict;
    const char *replay_command; /* the command that replays a finding, without --schedule; or nullptr */
    TextLayout layout;
    bool wraps_headlines; /* true for a terminal, which would wrap a long headline mid-word */
    bool defers_fixes;    /* print the fixes after all findings, which are printed before fixes are tried */
} CheckReport;

/* Appends the report as text, without the findings whose `is_already_printed` is set. */
void check_text_append(GString *out, const CheckReport *report);

/* Each renders one finding of the report's verdict. The caller owns the JSON object. */
void check_text_append_finding(GString *out, const CheckReport *report, const Finding *finding);
void check_html_append_finding(GString *out, const CheckReport *report, const Finding *finding);
[[nodiscard]] json_object *check_json_build_finding(const CheckReport *report, const Finding *finding);

/* Appends a table of one scenario's `entries`, which are ordered from the weakest isolation level. */
void check_text_append_levels(GString *out, const CheckEntry *entries, guint count, const TextLayout *layout);

/* Appends the report as one line of JSON. */
void check_json_append(GString *out, const CheckReport *report);

/* The first appends the body of one entry. The second appends the page around `entries`, which has
 * `level_count` entries for each scenario. */
void check_html_append(GString *out, const CheckReport *report);
void check_html_append_page(GString *out, const GArray *entries, int level_count);

/* Appends a complete JUnit document. The bodies of `entries` must be text reports. */
void check_junit_append(GString *out, const GArray *entries);
