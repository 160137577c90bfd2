/* A schedule as text, and its replay. docs/findings.md describes the syntax. */
#pragma once

#include "engine/scheduler/runner.h"

/* The stop of a move written as @rN or @cN, which says only that the step pauses near its Nth row or routine
 * statement. The search resolves it before a replay. */
constexpr PointKind POINT_UNRESOLVED = POINT_KIND_COUNT;

typedef struct {
    GArray *moves;
    int permutation; /* the index of a .spec file's listed permutation, or -1 */
    FaultSet faults;
    ValueSettings values;
} Schedule;

void schedule_clear(Schedule *schedule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Schedule, schedule_clear)

/* The caller must clear *schedule, also after an error. */
[[nodiscard]] bool schedule_parse(const char *text, const Scenario *scenario, Schedule *schedule,
                                  GError **error);

/* The caller owns the text. */
[[nodiscard]] char *schedule_format(const Schedule *schedule, const Scenario *scenario);

bool schedule_has_pauses(const Schedule *schedule);

/* Returns a name such as "day". `period` must be a second or longer. */
const char *get_period_name(Period period);

/* Follows a schedule as far as possible: a move whose actor is not enabled is deferred. After the last move,
 * each actor in turn runs to its end. */
typedef struct {
    GArray *remaining_moves;  /* the next one last */
    int first_deferred_index; /* or -1 */
    int executed_count;
    GArray *all_moves; /* in the order of `remaining_moves` */
} ScheduleReplayer;

/* Returns options for one run, which borrow the replayer. */
RunOptions schedule_replayer_init(ScheduleReplayer *replayer, const Schedule *schedule,
                                  const Scenario *scenario);
void schedule_replayer_clear(ScheduleReplayer *replayer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScheduleReplayer, schedule_replayer_clear)
