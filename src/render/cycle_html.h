/* Renders a deadlock as HTML for a page of render/html.h. `cycle` is defined in waitgraph/cause.h. */
#pragma once

#include "waitgraph/advice.h"

/* Appends an SVG drawing of `cycle`, and a list of its waits with their complete statements. */
void cycle_html_append(GString *out, const GPtrArray *cycle);

/* Appends the explanation, the fix and its SQL. */
void cycle_html_append_advice(GString *out, const Advice *advice);
