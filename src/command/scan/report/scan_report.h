/* Renders the result of a scan in each output format. */
#pragma once

#include "command/check/report/check_report.h"
#include "command/scan/scan_result.h"

void scan_text_append(GString *out, const ScanResult *result, const TextLayout *layout, bool wraps_headlines);
void scan_json_append(GString *out, const ScanResult *result);
void scan_sarif_append(GString *out, const ScanResult *result);
void scan_junit_append(GString *out, const ScanResult *result);
void scan_html_append(GString *out, const ScanResult *result);

/* The text that the formats share. The caller owns each result. */

/* Returns sentences such as "Found 2 bugs. Searched 31 pairs of 14 operations ...". */
[[nodiscard]] char *scan_format_summary(const ScanResult *result);

/* Returns the `display_name` and the title of a finding. */
[[nodiscard]] char *scan_format_headline(const ScanFinding *entry);

/* Returns why a finding is not confirmed, as a static sentence. */
const char *scan_get_unconfirmed_reason(const ScanFinding *entry);

/* Returns the SourceFrames that take part in a finding. */
[[nodiscard]] GArray *scan_list_locations(const ScanFinding *entry);
