#include "render/timeline_html.h"

#include "render/html.h"
#include "render/timeline_format.h"
#include "render/timeline_svg.h"

/* Returns true if `actor` holds any lock at `row`. */
static bool append_held_locks(GString *out, const TimelineView *view, int actor, int row)
{
    const TimelineActorState *state = timeline_lock_state_get_actor(&view->locks, row, actor);

    for (int i = 0; i < state->listed_count; i++) {
        const TimelineLock *lock = state->listed_locks[i];

        html_append(out, "check", "held",
                    TEMPLATE_VALUES("object", lock->object, "mode", lock->mode, "number",
                                    HTML_NUMBER(timeline_get_row(view->timeline, lock->start_row)->number)));
    }
    if (state->lock_count > state->listed_count)
        html_append(out, "check", "state line", TEMPLATE_VALUES("class", "dim", "text", "and earlier locks"));
    return state->lock_count > 0;
}

static void append_actor_state(GString *out, const TimelineView *view, int actor, int row)
{
    g_autoptr(GString) lines = g_string_new(nullptr);

    if (!append_held_locks(lines, view, actor, row))
        html_append(lines, "check", "state line", TEMPLATE_VALUES("class", "dim", "text", "no lock to show"));
    for (guint i = 0; i < view->locks.waits->len; i++) {
        const TimelineWait *wait = &g_array_index(view->locks.waits, TimelineWait, i);

        if (wait->actor == actor &&
            (row == wait->start_row || (wait->start_row < row && row < wait->end_row)))
            html_append(
                lines, "check", "state line",
                TEMPLATE_VALUES("class", wait->is_in_cycle ? "bad" : "warn", "text", wait->description));
    }
    html_append(out, "check", "state",
                TEMPLATE_VALUES("index", HTML_NUMBER(actor), "actor",
                                scenario_get_actor_name(view->scenario, actor), "lines", lines->str));
}

static void append_step_detail(GString *out, const TimelineView *view, ActorSet actors, int index,
                               bool is_initial_row)
{
    const TimelineRow *row = &g_array_index(view->timeline, TimelineRow, index);
    const Step *step = row->entry->step;
    g_autofree char *location = timeline_shorten_location(row->location, view->scenario);
    g_autoptr(GString) states = g_string_new(nullptr);
    bool is_completed = row->kind == ENTRY_COMPLETED;
    const char *tag =
        step->tag && g_ascii_isdigit(step->tag[MAX(strlen(step->tag), 1) - 1]) ? step->tag : nullptr;

    for (int actor = -1; (actor = g_bit_nth_lsf(actors, actor)) >= 0;)
        append_actor_state(states, view, actor, index);
    html_append(out, "check", "step detail",
                TEMPLATE_VALUES(
                    "shown", template_format_flag(is_initial_row), "number", HTML_NUMBER(row->number),
                    "actor", scenario_get_actor_name(view->scenario, step->actor), "continues",
                    template_format_flag(row->is_continuation), "location", location, "sql", row->label,
                    "outcome", row->outcome ? row->outcome : tag, "class",
                    row->is_failure ? "bad"
                    : is_completed  ? "good"
                                    : "warn",
                    "detail", row->is_failure && !step->is_deadlock_victim ? step->failure.detail : nullptr,
                    "failed", template_format_flag(row->is_failure), "states", states->str));
}

/* Returns the row at which `finding` occurs, or else the first row. */
static int find_initial_row(const TimelineView *view, const Finding *finding)
{
    const Step *step = finding ? finding->violation.step : nullptr;
    const Operation *operation =
        view->race.dependent_operation ? view->race.dependent_operation : view->race.read;
    int row = step ? timeline_find_last_row(view->timeline, step)
                   : timeline_find_operation_row(view->timeline, operation);

    return MAX(row, 0);
}

void timeline_html_append(GString *out, const GArray *timeline, const Trace *trace, const Scenario *scenario,
                          const Finding *finding)
{
    if (timeline->len == 0)
        return;

    TimelineView view = {scenario, timeline, timeline_lock_state_build(timeline, trace, scenario, finding),
                         timeline_find_race(finding)};
    g_autoptr(GString) drawing = g_string_new(nullptr), step_details = g_string_new(nullptr);
    ActorSet actors = timeline_get_actors(timeline);
    int initial_row = find_initial_row(&view, finding);

    timeline_svg_append(drawing, &view);
    for (int row = 0; row < (int)timeline->len; row++)
        append_step_detail(step_details, &view, actors, row, row == initial_row);
    html_append(out, "check", "timeline",
                TEMPLATE_VALUES("lanes", drawing->str, "step_details", step_details->str, "start",
                                HTML_NUMBER(initial_row), "last", HTML_NUMBER(timeline->len - 1), "race",
                                template_format_flag(view.race.read)));
    timeline_lock_state_clear(&view.locks);
}
