/* Renders the result of `pgtangle fix`. */
#pragma once

#include "engine/fix/fix_search.h"
#include "render/cycle_text.h"

/* The throughput and latency of a fixed scenario, measured as by `pgtangle stress`. */
typedef struct {
    double rounds_per_second; /* a round is one concurrent execution of all actors */
    double p99_ms;            /* of one actor's script */
    double mean_attempts;
} FixCost;

typedef struct {
    const Verdict *verdict;  /* of the unchanged scenario */
    const FixResult *result; /* nullptr if it has no failing finding */
    const GArray *costs;     /* FixCost, one for each fix; empty if they were not measured */
} FixReport;

/* Appends the findings, the fixes and the rejected candidates, without any scenario's text. */
void fix_report_append_summary(GString *out, const FixReport *report, const TextLayout *layout);

/* Appends the report as one line of JSON. */
void fix_report_append_json(GString *out, const FixReport *report);
