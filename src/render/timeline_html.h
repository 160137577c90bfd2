/* Renders a timeline as HTML: an SVG drawing, and a detail panel that data/html/check.js steps through. */
#pragma once

#include "render/timeline.h"

/* Appends nothing for an empty `timeline`. `finding` belongs to the timeline's trace, or is nullptr. */
void timeline_html_append(GString *out, const GArray *timeline, const Trace *trace, const Scenario *scenario,
                          const Finding *finding);
