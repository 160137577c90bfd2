/* The file of --baseline: the ids of the accepted findings, one on each line. */
#pragma once

#include "command/scan/scan_result.h"

/* Returns the set of ids, which the caller owns. A missing file is empty if `may_be_missing`. */
[[nodiscard]] GHashTable *baseline_read(const char *path, bool may_be_missing, GError **error);

/* Accepts every finding of `result`, and writes their ids. After an incomplete scan, the previous ids stay
 * too. */
[[nodiscard]] bool baseline_update(const char *path, ScanResult *result, GError **error);

/* Adds a note that names the accepted ids which a complete scan has not found. */
void baseline_report_unused_ids(ScanResult *result);
