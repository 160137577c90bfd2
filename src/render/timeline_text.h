/* Renders a timeline as text, with one column for each actor. */
#pragma once

#include "render/cycle_text.h"
#include "render/timeline.h"

/* `timeline` was built from `trace`. If `finding` is not nullptr, a long timeline omits consecutive steps
 * that are irrelevant to it. */
void timeline_text_append(GString *out, const GArray *timeline, const Trace *trace, const Scenario *scenario,
                          const Finding *finding, const TextLayout *layout);
