/* Converts a trace to the numbered rows that all reports show. A client driver's internal queries are
 * omitted. */
#pragma once

#include "engine/oracle/finding.h"
#include "engine/oracle/race.h"

/* A commit that pauses after its deferred triggers is shown as two steps: the checks, then the commit. The
 * members `kind` and `is_continuation` describe those steps, and so may differ from the entry's. */
typedef struct {
    const TimelineEntry *entry;
    TimelineEntryKind kind;
    int number;           /* the step's number, starting at 1 */
    bool is_continuation; /* an earlier row began the step */
    bool is_deferred_checks;
    bool is_failure;
    const char *sql; /* the statement, or a description in parentheses if the step has no SQL */
    char *label;     /* `sql`, after the number of its connection if the step has one */
    char *location;  /* "file:line", or nullptr */
    char *outcome;   /* the result rows, the error, the pause or the blocking actors; or nullptr */
} TimelineRow;

/* Returns the TimelineRow array for the moves up to and including `last_move`. The caller owns the array;
 * `trace` must outlive it. */
[[nodiscard]] GArray *timeline_build(const Trace *trace, const Scenario *scenario, int last_move);

static inline const TimelineRow *timeline_get_row(const GArray *timeline, int row)
{
    return &g_array_index(timeline, TimelineRow, row);
}

static inline const TimelineEntry *timeline_get_entry(const GArray *timeline, int row)
{
    return timeline_get_row(timeline, row)->entry;
}

/* Returns the index of the last row of `step`, or -1 if it has none. */
int timeline_find_last_row(const GArray *timeline, const Step *step);

/* Returns the index of the row in which `operation` happened, or -1 if it is nullptr or has no row. */
int timeline_find_operation_row(const GArray *timeline, const Operation *operation);

/* Returns the actors that have at least one row. */
ActorSet timeline_get_actors(const GArray *timeline);

/* Returns the operations that the explanation of `finding` refers to. All are nullptr for a deadlock, or if
 * `finding` is nullptr. */
Race timeline_find_race(const Finding *finding);
