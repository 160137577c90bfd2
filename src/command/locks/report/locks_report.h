/* The text and JSON reports of `pgtangle locks`. */
#pragma once

#include "command/locks/analysis/actions.h"
#include "command/locks/report/locks_tree.h"

/* Returns one line, such as "21 backends wait for locks, the longest for 12s." The caller owns the string. */
[[nodiscard]] char *locks_report_format_headline(const LockAnalysis *analysis);

/* Appends each wait component with its recommended actions, then notes on what the role could not see. */
void locks_report_append_text(GString *out, const LockAnalysis *analysis, const LocksLayout *layout);

void locks_report_append_json(GString *out, const LockAnalysis *analysis);

/* Returns the advice for ending this backend's transaction, as one line. The caller owns the string. */
[[nodiscard]] char *locks_report_format_advice(const BlockingTreeNode *node);
