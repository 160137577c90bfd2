#include "render/timeline_text.h"

#include "base/text.h"
#include "render/timeline_format.h"
#include "render/timeline_locks.h"

constexpr int NUMBER_COLUMNS = 5;
constexpr int MIN_LANE_COLUMNS = 6;
constexpr int MAX_LANE_COLUMNS = 24;
constexpr int MAX_PAGE_COLUMNS = 140;
constexpr int MAX_LOCATION_COLUMNS = 30;
constexpr int HANGING_INDENT = 2;

/* Limits for one statement or outcome. */
constexpr int MAX_LINES_IN_FINDING = 3;
constexpr int MAX_LINES_IN_REPLAY = 12;

constexpr int MAX_UNFOLDED_ROWS = 30;
constexpr int MIN_FOLDED_ROWS = 3;

/* Each actor has a lane (a column). Only one actor runs in each row, so its text may extend into the lanes to
 * its right. */
typedef struct {
    GString *out;
    const TextLayout *layout;
    const Scenario *scenario;
    const GArray *timeline;
    TimelineLockState locks;
    ActorSet actors;
    int lane_width;
    int text_end; /* the column at which statements end and locations begin */
    int columns;
    int max_lines;
} TimelineWriter;

static int get_lane_column(const TimelineWriter *writer, int actor)
{
    return NUMBER_COLUMNS + writer->lane_width * __builtin_popcount(writer->actors & (ACTOR_BIT(actor) - 1));
}

static void start_line(const TimelineWriter *writer, const char *number, int actor)
{
    g_string_append_printf(writer->out, "%*s%s", NUMBER_COLUMNS - 2, number, strlen(number) < 4 ? "  " : " ");
    for (int other = -1; (other = g_bit_nth_lsf(writer->actors, other)) < actor;) {
        text_append_styled(writer->out, writer->layout->use_color, STYLE_DIM, ":");
        g_string_append_printf(writer->out, "%*s", writer->lane_width - 1, "");
    }
}

static void append_heading(const TimelineWriter *writer)
{
    start_line(writer, "#", g_bit_nth_lsf(writer->actors, -1));
    for (int actor = -1, padding = 0; (actor = g_bit_nth_lsf(writer->actors, actor)) >= 0;) {
        bool is_last = g_bit_nth_lsf(writer->actors, actor) < 0;
        g_autofree char *name = text_to_single_line(scenario_get_actor_name(writer->scenario, actor),
                                                    is_last ? MAX_LANE_COLUMNS : writer->lane_width - 1);

        g_string_append_printf(writer->out, "%*s", padding, "");
        text_append_styled(writer->out, writer->layout->use_color, STYLE_BOLD, name);
        padding = writer->lane_width - text_get_width(name);
    }
    g_string_append_c(writer->out, '\n');
}

static char *format_row_location(const TimelineWriter *writer, const TimelineRow *row)
{
    g_autofree char *location = timeline_shorten_location(row->location, writer->scenario);

    return text_to_single_line(location ? location : "", MAX_LOCATION_COLUMNS);
}

static void append_statement(const TimelineWriter *writer, const TimelineRow *row)
{
    int actor = row->entry->step->actor;
    int available_columns = writer->text_end - get_lane_column(writer, actor);
    g_autofree char *number = g_strdup_printf("%d", row->number);
    g_autofree char *location = format_row_location(writer, row);
    g_auto(GStrv) lines =
        timeline_wrap_text(row->label, available_columns - HANGING_INDENT, writer->max_lines);

    for (int i = 0; lines[i]; i++) {
        start_line(writer, i ? "" : number, actor);
        g_string_append_printf(writer->out, "%*s", i ? HANGING_INDENT : 0, "");
        text_append_padded(writer->out, lines[i], i == 0 && *location ? available_columns : 0);
        if (i == 0 && *location)
            text_append_styled(writer->out, writer->layout->use_color, STYLE_DIM, location);
        g_string_append_c(writer->out, '\n');
    }
}

/* Adds the awaited lock, unless the deadlock cycle below the timeline names it. */
static char *format_outcome(const TimelineWriter *writer, int index)
{
    const TimelineRow *row = timeline_get_row(writer->timeline, index);
    const TimelineWait *wait = timeline_lock_state_get_wait(&writer->locks, index);
    const char *lock = row->kind == ENTRY_WAITING && wait && !wait->is_in_cycle ? wait->lock : nullptr;

    return g_strconcat(row->outcome, lock ? ": " : nullptr, lock, nullptr);
}

static void append_outcome(const TimelineWriter *writer, int index)
{
    const TimelineRow *row = timeline_get_row(writer->timeline, index);
    g_autofree char *outcome = format_outcome(writer, index);
    int actor = row->entry->step->actor;
    TextStyle style = row->is_failure ? STYLE_RED : row->kind == ENTRY_COMPLETED ? STYLE_GREEN : STYLE_YELLOW;
    g_autofree char *text = row->is_continuation
                                ? g_strdup_printf("step %d continues -> %s", row->number, outcome)
                                : g_strconcat("-> ", outcome, nullptr);
    g_auto(GStrv) lines = timeline_wrap_text(
        text, writer->columns - get_lane_column(writer, actor) - HANGING_INDENT - 1, writer->max_lines);

    for (int i = 0; lines[i]; i++) {
        start_line(writer, "", actor);
        g_string_append_printf(writer->out, "%*s", i ? HANGING_INDENT + 1 : 0, "");
        text_append_styled(writer->out, writer->layout->use_color, style, lines[i]);
        g_string_append_c(writer->out, '\n');
    }
}

static void append_fold(const TimelineWriter *writer, const TimelineRow *first, int count)
{
    g_autofree char *description = g_strdup_printf("... %d steps, shown by replay", count);

    start_line(writer, "", first->entry->step->actor);
    text_append_styled(writer->out, writer->layout->use_color, STYLE_DIM, description);
    g_string_append_c(writer->out, '\n');
}

/* Returns a flag for each row, which is true if the row may be omitted: both neighbors belong to the same
 * actor, and it is not part of a wait, a failure or the race. The caller owns the array. */
static bool *find_foldable_rows(const TimelineWriter *writer, const Finding *finding)
{
    const GArray *timeline = writer->timeline;
    const GArray *waits = writer->locks.waits;
    bool *is_foldable = g_new0(bool, timeline->len + 1);
    Race race = timeline->len > MAX_UNFOLDED_ROWS ? timeline_find_race(finding) : (Race){};

    /* If the cause is unknown, any step may be relevant. */
    if (!finding || timeline->len <= MAX_UNFOLDED_ROWS || (!finding->cycle && !race.read))
        return is_foldable;

    const Operation *race_operations[] = {race.read, race.write, race.dependent_operation};

    for (int i = 1; i + 1 < (int)timeline->len; i++) {
        const TimelineRow *row = &g_array_index(timeline, TimelineRow, i);
        const Step *step = row->entry->step;

        is_foldable[i] = row->kind == ENTRY_COMPLETED && !row->is_continuation && !row->is_failure &&
                         row[-1].entry->step->actor == step->actor &&
                         row[1].entry->step->actor == step->actor && step != finding->violation.step;
    }
    for (guint i = 0; i < waits->len; i++)
        is_foldable[MAX(g_array_index(waits, TimelineWait, i).acquired_row, 0)] = false;
    for (size_t i = 0; i < G_N_ELEMENTS(race_operations); i++)
        is_foldable[MAX(timeline_find_operation_row(timeline, race_operations[i]), 0)] = false;
    return is_foldable;
}

static void compute_layout(TimelineWriter *writer, const GArray *timeline)
{
    int count = __builtin_popcount(writer->actors);
    int max_name_width = 0;
    int max_location_width = 0;

    for (int actor = -1; (actor = g_bit_nth_lsf(writer->actors, actor)) >= 0;)
        max_name_width = MAX(max_name_width, (int)strlen(scenario_get_actor_name(writer->scenario, actor)));
    writer->lane_width =
        MAX(writer->columns / 3 / count, MIN(max_name_width + 2, writer->columns / 2 / count));
    writer->lane_width = CLAMP(writer->lane_width, MIN_LANE_COLUMNS, MAX_LANE_COLUMNS);
    for (guint i = 0; i < timeline->len; i++) {
        const TimelineRow *row = &g_array_index(timeline, TimelineRow, i);
        g_autofree char *location = format_row_location(writer, row);
        g_autofree char *sql = text_to_single_line(row->label, writer->columns);

        max_location_width = MAX(max_location_width, text_get_width(location));
        writer->text_end = MAX(writer->text_end, get_lane_column(writer, row->entry->step->actor) +
                                                     text_get_width(sql) + HANGING_INDENT);
    }
    writer->text_end = MIN(writer->text_end, writer->columns - max_location_width);
}

void timeline_text_append(GString *out, const GArray *timeline, const Trace *trace, const Scenario *scenario,
                          const Finding *finding, const TextLayout *layout)
{
    if (timeline->len == 0)
        return;

    g_auto(TimelineLockState) locks = timeline_lock_state_build(timeline, trace, scenario, finding);
    TimelineWriter writer = {.out = out,
                             .layout = layout,
                             .scenario = scenario,
                             .timeline = timeline,
                             .locks = locks,
                             .actors = timeline_get_actors(timeline),
                             .columns = MIN(layout->columns, MAX_PAGE_COLUMNS),
                             .max_lines = finding ? MAX_LINES_IN_FINDING : MAX_LINES_IN_REPLAY};
    g_autofree bool *is_foldable = find_foldable_rows(&writer, finding);

    compute_layout(&writer, timeline);
    append_heading(&writer);
    for (guint i = 0; i < timeline->len; i++) {
        const TimelineRow *row = &g_array_index(timeline, TimelineRow, i);
        int count = 0;

        while (is_foldable[i + count])
            count++;
        if (count >= MIN_FOLDED_ROWS) {
            append_fold(&writer, row, count);
            i += count - 1;
            continue;
        }
        if (!row->is_continuation)
            append_statement(&writer, row);
        if (row->outcome)
            append_outcome(&writer, (int)i);
    }
}
