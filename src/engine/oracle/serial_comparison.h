/* How a finding's run differs from the serial run that resembles it most. */
#pragma once

#include "engine/trace/trace.h"

typedef struct {
    const Trace *trace;                /* the serial run, without result rows or row descriptions */
    const char *order_text;            /* its actors in order, as "ana, bo" */
    const GPtrArray *differing_tables; /* interned names */
    const Step *differing_result;      /* of the finding's trace, or nullptr */
} SerialComparison;
