#include "render/timeline_svg.h"

#include "base/text.h"
#include "render/html.h"
#include "render/timeline_format.h"

/* In SVG user units. The text sizes must match data/html/check.css. */
constexpr int PAGE_WIDTH = 900;
constexpr int NUMBER_WIDTH = 34;
constexpr int LOCATION_WIDTH = 58;
constexpr int MIN_LANE_WIDTH = 230;
constexpr int LANE_GAP = 56;
constexpr int HEADING_HEIGHT = 40;
constexpr double CELL_WIDTH = 7.25;
constexpr int LINE_HEIGHT = 17;
constexpr int PADDING = 9;
constexpr int ROW_SPACING = 8;
constexpr int BAR_OFFSET = 16;
constexpr int ARROW_HEAD_LENGTH = 9;

constexpr int MAX_SQL_LINES = 4;
constexpr int MAX_NOTE_LINES = 3;
constexpr int MAX_LISTED_LOCKS = 3;

typedef struct {
    int top;
    int height;
    GString *markup; /* its lines of text */
    int line_count;
} StepBox;

typedef struct {
    const TimelineView *view;
    ActorSet actors;
    int lane_x[MAX_ACTORS];
    int lane_width;
    int columns; /* text columns in a step box */
    int width;
    StepBox *boxes; /* one for each row, then one that marks the end */
} Drawing;

static int get_row_actor(const Drawing *drawing, int row)
{
    return timeline_get_entry(drawing->view->timeline, row)->step->actor;
}

static void lay_out_lanes(Drawing *drawing)
{
    int count = __builtin_popcount(drawing->actors);
    int left = NUMBER_WIDTH;

    drawing->lane_width =
        MAX((PAGE_WIDTH - NUMBER_WIDTH - LOCATION_WIDTH + LANE_GAP) / count - LANE_GAP, MIN_LANE_WIDTH);
    drawing->columns = (int)((drawing->lane_width - 2 * PADDING) / CELL_WIDTH);
    for (int actor = -1; (actor = g_bit_nth_lsf(drawing->actors, actor)) >= 0;
         left += drawing->lane_width + LANE_GAP)
        drawing->lane_x[actor] = left;
    drawing->width = left - LANE_GAP + LOCATION_WIDTH;
}

static void add_text(const Drawing *drawing, StepBox *box, const char *class, const char *text, int max_lines)
{
    g_auto(GStrv) lines = timeline_wrap_text(text, drawing->columns, max_lines);

    for (char **line = lines; *line; line++)
        html_append(box->markup, "check", "box line",
                    TEMPLATE_VALUES("class", class, "y", HTML_NUMBER(++box->line_count * LINE_HEIGHT + 1),
                                    "text", *line));
}

static void add_locks(const Drawing *drawing, StepBox *box, int row)
{
    int lock_count = 0;
    const TimelineLock *locks = timeline_lock_state_get_acquired(&drawing->view->locks, row, &lock_count);

    for (int i = 0; i < MIN(lock_count, MAX_LISTED_LOCKS); i++) {
        g_autofree char *description =
            g_strconcat("locks ", locks[i].object, locks[i].mode ? " " : nullptr, locks[i].mode, nullptr);

        add_text(drawing, box, "lock", description, MAX_NOTE_LINES);
    }
    if (lock_count > MAX_LISTED_LOCKS)
        add_text(drawing, box, "lock", "and more", 1);
}

/* Returns true if a wait starts at `row`. */
static bool add_waits(const Drawing *drawing, StepBox *box, int row)
{
    const GArray *waits = drawing->view->locks.waits;
    int initial_line_count = box->line_count;

    for (guint i = 0; i < waits->len; i++) {
        const TimelineWait *wait = &g_array_index(waits, TimelineWait, i);

        if (wait->start_row == row)
            add_text(drawing, box, wait->is_in_cycle ? "bad" : "warn", wait->description, MAX_NOTE_LINES);
    }
    return box->line_count > initial_line_count;
}

/* The read in `stale_read_row` did not see the write in `missed_write_row`. Each is -1 if there is none. */
static void fill_step_box(const Drawing *drawing, int index, int stale_read_row, int missed_write_row)
{
    const TimelineRow *row = &g_array_index(drawing->view->timeline, TimelineRow, index);
    StepBox *box = &drawing->boxes[index];
    bool is_completed = row->kind == ENTRY_COMPLETED;
    g_autofree char *continuation = g_strdup_printf("step %d continues", row->number);
    g_autofree char *outcome =
        g_strconcat(is_completed && !row->is_failure ? "→ " : "", row->outcome, nullptr);

    box->markup = g_string_new(nullptr);
    add_text(drawing, box, row->is_continuation || row->sql != row->entry->step->sql ? "dim" : "sql",
             row->is_continuation ? continuation : row->label, MAX_SQL_LINES);
    add_locks(drawing, box, index);

    bool lists_waits = add_waits(drawing, box, index) && row->kind == ENTRY_WAITING;

    if (row->outcome && !lists_waits && strcmp(row->outcome, "done") != 0)
        add_text(drawing, box,
                 row->is_failure ? "bad strong"
                 : is_completed  ? "good"
                                 : "warn",
                 outcome, MAX_NOTE_LINES);
    if (index == stale_read_row && missed_write_row >= 0) {
        g_autofree char *description =
            g_strdup_printf("does not see the write of step %d",
                            g_array_index(drawing->view->timeline, TimelineRow, missed_write_row).number);

        add_text(drawing, box, "miss", description, MAX_NOTE_LINES);
    }
    box->height = box->line_count * LINE_HEIGHT + PADDING + 2;
    box[1].top = box->top + box->height + ROW_SPACING;
}

/* Only one actor runs in each row, so an arrow can cross the lanes in between. It curves in the last gap. */
static void append_arrow(GString *out, const Drawing *drawing, const char *class, int start_row, int end_row)
{
    int source = drawing->lane_x[get_row_actor(drawing, start_row)],
        target = drawing->lane_x[get_row_actor(drawing, end_row)];
    int direction = target > source ? 1 : -1;
    int tip = direction > 0 ? target : target + drawing->lane_width;
    const StepBox *start = &drawing->boxes[start_row], *end = &drawing->boxes[end_row];

    html_append(out, "check", "arrow",
                TEMPLATE_VALUES("class", class, "row", HTML_NUMBER(MAX(start_row, end_row)), "x",
                                HTML_NUMBER(direction > 0 ? source + drawing->lane_width : source), "y",
                                HTML_NUMBER(start->top + start->height - LINE_HEIGHT + 3), "curve_x",
                                HTML_NUMBER(tip - direction * LANE_GAP), "control1_x",
                                HTML_NUMBER(tip - direction * LANE_GAP / 3), "control2_x",
                                HTML_NUMBER(tip - direction * (LANE_GAP - 8)), "head_x",
                                HTML_NUMBER(tip - direction * ARROW_HEAD_LENGTH), "tip_x", HTML_NUMBER(tip),
                                "tip_y", HTML_NUMBER(end->top + LINE_HEIGHT - 3), "head_dx",
                                HTML_NUMBER(-direction * ARROW_HEAD_LENGTH)));
}

static void append_arrows(GString *out, const Drawing *drawing)
{
    const GArray *waits = drawing->view->locks.waits;

    for (guint i = 0; i < waits->len; i++) {
        const TimelineWait *wait = &g_array_index(waits, TimelineWait, i);

        if (wait->acquired_row >= 0 && wait->holder != wait->actor)
            append_arrow(out, drawing, wait->is_in_cycle ? "bad" : "warn", wait->start_row,
                         wait->acquired_row);
    }
}

/* Draws the bars that show whether `actor` holds locks and whether it waits, from the top of `row` to the top
 * of the next row. */
static void append_bars(GString *out, const Drawing *drawing, int actor, int row)
{
    const TimelineLockState *lock_state = &drawing->view->locks;
    const StepBox *box = &drawing->boxes[row];
    const TimelineLock *labeled_lock = nullptr;
    const TimelineWait *active_wait = nullptr;
    const TimelineActorState *state = timeline_lock_state_get_actor(lock_state, row, actor);
    int count = state->lock_count;

    for (int i = 0; !labeled_lock && i < state->listed_count; i++)
        labeled_lock = row < state->listed_locks[i]->end_row ? state->listed_locks[i] : nullptr;
    for (guint i = 0; i < lock_state->waits->len; i++) {
        const TimelineWait *wait = &g_array_index(lock_state->waits, TimelineWait, i);

        active_wait =
            wait->actor == actor && wait->start_row <= row && row < wait->end_row ? wait : active_wait;
    }
    if (!labeled_lock && !active_wait)
        return;

    bool is_labeled = labeled_lock && row > 0 && get_row_actor(drawing, row - 1) == actor &&
                      get_row_actor(drawing, row) != actor;
    g_autofree char *object =
        is_labeled ? text_to_single_line(labeled_lock->object, drawing->columns - (count > 1 ? 11 : 8))
                   : nullptr;

    html_append(out, "check", "bars",
                TEMPLATE_VALUES("x", HTML_NUMBER(drawing->lane_x[actor] + BAR_OFFSET), "wait_x",
                                HTML_NUMBER(drawing->lane_width - 2 * BAR_OFFSET), "height",
                                HTML_NUMBER(box[1].top - box->top), "holds", labeled_lock ? "lock" : nullptr,
                                "object", object, "more", count > 1 ? HTML_NUMBER(count - 1) : nullptr,
                                "waits",
                                !active_wait               ? nullptr
                                : active_wait->is_in_cycle ? "bad"
                                                           : "warn"));
}

static void append_row(GString *out, const Drawing *drawing, int index)
{
    const TimelineRow *row = &g_array_index(drawing->view->timeline, TimelineRow, index);
    const StepBox *box = &drawing->boxes[index];
    g_autoptr(GString) bars = g_string_new(nullptr);
    g_autofree char *location = timeline_shorten_location(row->location, drawing->view->scenario);

    for (int actor = -1; (actor = g_bit_nth_lsf(drawing->actors, actor)) >= 0;)
        append_bars(bars, drawing, actor, index);
    html_append(
        out, "check", "row",
        TEMPLATE_VALUES(
            "y", HTML_NUMBER(box->top), "x", HTML_NUMBER(drawing->lane_x[get_row_actor(drawing, index)]),
            "width", HTML_NUMBER(drawing->lane_width), "height", HTML_NUMBER(box->height), "band_height",
            HTML_NUMBER(box->height + ROW_SPACING), "right", HTML_NUMBER(drawing->width - 4), "number",
            row->is_continuation ? nullptr : HTML_NUMBER(row->number), "location",
            location && !row->is_continuation && g_str_has_prefix(location, "line ") ? location : nullptr,
            "class",
            row->is_failure                ? "failed"
            : row->kind == ENTRY_COMPLETED ? "done"
                                           : "stopped",
            "bars", bars->str, "lines", box->markup->str));
}

static void append_headings(GString *out, const Drawing *drawing, int height)
{
    for (int actor = -1; (actor = g_bit_nth_lsf(drawing->actors, actor)) >= 0;) {
        g_autofree char *name = text_to_single_line(scenario_get_actor_name(drawing->view->scenario, actor),
                                                    drawing->columns * 2 / 3);

        html_append(out, "check", "lane",
                    TEMPLATE_VALUES("x", HTML_NUMBER(drawing->lane_x[actor]), "width",
                                    HTML_NUMBER(drawing->lane_width), "height", HTML_NUMBER(height), "index",
                                    HTML_NUMBER(actor), "actor", name));
    }
}

void timeline_svg_append(GString *out, const TimelineView *view)
{
    int count = (int)view->timeline->len;
    int stale_read_row = timeline_find_operation_row(view->timeline, view->race.read),
        missed_write_row = timeline_find_operation_row(view->timeline, view->race.write);
    g_autofree StepBox *boxes = g_new0(StepBox, count + 1);
    g_autoptr(GString) body = g_string_new(nullptr);
    Drawing drawing = {.view = view, .actors = timeline_get_actors(view->timeline), .boxes = boxes};

    lay_out_lanes(&drawing);
    boxes[0].top = HEADING_HEIGHT;
    for (int row = 0; row < count; row++)
        fill_step_box(&drawing, row, stale_read_row, missed_write_row);
    append_headings(body, &drawing, boxes[count].top);
    for (int row = 0; row < count; row++) {
        append_row(body, &drawing, row);
        g_string_free(boxes[row].markup, TRUE);
    }
    append_arrows(body, &drawing);
    if (stale_read_row >= 0 && missed_write_row >= 0)
        append_arrow(body, &drawing, "miss", stale_read_row, missed_write_row);
    html_append(out, "check", "lanes",
                TEMPLATE_VALUES("width", HTML_NUMBER(drawing.width), "height", HTML_NUMBER(boxes[count].top),
                                "min_width", HTML_NUMBER(drawing.width * 3 / 4), "body", body->str));
}
