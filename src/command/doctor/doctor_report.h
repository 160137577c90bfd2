/* The text and JSON reports of `pgtangle doctor`. `results` is an array of HealthCheckResult. */
#pragma once

#include "command/doctor/health_check.h"
#include "render/cycle_text.h"

void doctor_report_append_text(GString *out, const GPtrArray *results, const TextLayout *layout);
void doctor_report_append_json(GString *out, const GPtrArray *results);
