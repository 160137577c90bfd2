/* Renders a timeline as SVG, with one lane (a column) for each actor. */
#pragma once

#include "render/timeline_locks.h"

/* Everything that is shown of one schedule. */
typedef struct {
    const Scenario *scenario;
    const GArray *timeline; /* TimelineRow; must not be empty */
    TimelineLockState locks;
    Race race;
} TimelineView;

void timeline_svg_append(GString *out, const TimelineView *view);
