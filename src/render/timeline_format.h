/* Shortens and wraps the text of a timeline to fit a narrow column. The caller owns every result. */
#pragma once

#include "scenario/scenario.h"
#include "waitgraph/wait_graph.h"

/* Shortens "file:12" to "line 12" if the file is the scenario itself, and otherwise removes the directory.
 * Returns nullptr if `location` is nullptr. */
[[nodiscard]] char *timeline_shorten_location(const char *location, const Scenario *scenario);

/* Returns a copy of `cycle` with shortened locations. `graph` owns the copied edges. */
[[nodiscard]] GPtrArray *timeline_copy_cycle_for_display(WaitGraph *graph, const GPtrArray *cycle,
                                                         const Scenario *scenario);

/* Returns `text` as at most `max_lines` sanitized lines of at most `columns` cells, broken at spaces where
 * possible. The last line is truncated if necessary. */
[[nodiscard]] GStrv timeline_wrap_text(const char *text, int columns, int max_lines);
