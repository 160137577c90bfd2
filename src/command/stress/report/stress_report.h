/* The reports of `pgtangle stress`. Each function appends to `out`; `results` is a non-empty array of
 * StressResult. */
#pragma once

#include "render/cycle_text.h"

void stress_report_append_text(GString *out, const GPtrArray *results, const TextLayout *layout);
void stress_report_append_json(GString *out, const GPtrArray *results);
void stress_report_append_html(GString *out, const GPtrArray *results);
