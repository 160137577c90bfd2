/* The text that the report formats share. The caller owns every returned string that is not const. */
#pragma once

#include "command/check/report/check_report.h"

/* Returns "pass", "fail", "incomplete" or "error". */
const char *check_format_result(CheckResult result);

/* Returns `title` (nullptr for programs without one), with the isolation level if --isolation set one. */
[[nodiscard]] char *check_format_title(const char *title, Isolation isolation);

/* Returns a sentence such as "Searched to the end in 12 runs." */
[[nodiscard]] char *check_format_search_summary(const Verdict *verdict);

/* Returns the "HINT: ..." line of an interrupted search, which `verdict` owns, or nullptr. */
const char *check_get_hint(const Verdict *verdict);

/* Returns the message of `note`, with a leading location in the scenario file shortened to "line 12". */
[[nodiscard]] char *check_format_note(const Note *note, const Scenario *scenario);

/* Returns a sentence that says whether the finding's fix was verified. */
const char *check_format_fix_status(const Finding *finding);

/* Returns the complete shell command that replays `finding`, or nullptr if the report has none. */
[[nodiscard]] char *check_format_replay_command(const CheckReport *report, const Finding *finding);
