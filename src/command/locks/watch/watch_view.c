#include "command/locks/watch/watch_view.h"

#include <curses.h>
#include <string.h>

#include "base/text.h"
#include "command/locks/report/locks_format.h"
#include "command/locks/report/locks_report.h"
#include "command/locks/watch/history.h"
#include "command/locks/watch/screen.h"

constexpr int GUTTER_COLUMNS = 2;
constexpr int MIN_ROWS_FOR_CHARTS = 16;
constexpr int ENTRY_ROWS = 3;

struct WatchView {
    LockAnalysis *analysis; /* nullptr before the first result and after a failed refresh */
    GError *error;
    History history;
    bool is_paused;
    bool is_expanded;
    char *message; /* status line: the outcome of the last key */

    GStrv lines;     /* the report */
    GArray *anchors; /* TreeAnchor, whose offset is an index into `lines` */
    guint selected_index;
    gint64 selected_backend_id; /* preserves the selection across refreshes */
    int top_line;

    char *details; /* a backend's details at the time they were opened; shown instead of the report */
    char *prompt;  /* confirmation prompt, shown below the details */
    int details_top_line;
};

void watch_view_free(WatchView *view)
{
    g_clear_pointer(&view->analysis, lock_analysis_free);
    g_clear_pointer(&view->anchors, g_array_unref);
    g_clear_error(&view->error);
    g_strfreev(view->lines);
    g_free(view->message);
    g_free(view->details);
    g_free(view->prompt);
    g_free(view);
}

static int get_body_top(const WatchView *view)
{
    return view->details ? 1 : LINES >= MIN_ROWS_FOR_CHARTS ? SCREEN_CHART_ROWS + 2 : 2;
}

/* The status line and the key help take the last two rows. */
static int get_body_height(const WatchView *view)
{
    return MAX(1, LINES - get_body_top(view) - 2);
}

const TreeAnchor *watch_view_get_selection(const WatchView *view)
{
    return view->anchors->len ? &g_array_index(view->anchors, TreeAnchor, view->selected_index) : nullptr;
}

static void append_error(GString *text, const GError *error, const TextLayout *layout)
{
    g_auto(GStrv) parts = g_strsplit(error->message, "\nHINT: ", 2);

    cycle_text_append_paragraph(text, "", parts[0], layout);
}

/* Returns a nonzero id. Prepared transactions have no pid, so their name is hashed. */
static gint64 get_backend_id(const Backend *backend)
{
    return backend->gid ? -1 - (gint64)g_str_hash(backend->gid) : backend->pid;
}

/* Must be called after `analysis`, `is_expanded` or the terminal's width has changed. */
static void update_layout(WatchView *view)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    LocksLayout layout = {{true, COLS - GUTTER_COLUMNS, 0}, .is_expanded = view->is_expanded};
    gsize offset = 0;
    gsize line = 0;

    g_clear_pointer(&view->anchors, g_array_unref);
    layout.anchors = view->anchors = g_array_new(FALSE, FALSE, sizeof(TreeAnchor));
    if (view->analysis)
        locks_report_append_text(text, view->analysis, &layout);
    else if (view->error)
        append_error(text, view->error, &layout.text);
    view->selected_index = 0;
    for (guint i = 0; i < view->anchors->len; i++) {
        TreeAnchor *anchor = &g_array_index(view->anchors, TreeAnchor, i);

        for (; offset < anchor->offset; offset++)
            line += text->str[offset] == '\n';
        anchor->offset = line;
        if (get_backend_id(anchor->node->backend) == view->selected_backend_id)
            view->selected_index = i;
    }
    g_strfreev(view->lines);
    view->lines = g_strsplit(g_strchomp(text->str), "\n", -1);
}

static void select_entry(WatchView *view, guint index)
{
    view->selected_index = index;
    view->selected_backend_id = get_backend_id(watch_view_get_selection(view)->node->backend);
}

/* Scrolls the minimum distance that makes the selection visible. */
static void scroll_to_selection(WatchView *view)
{
    const TreeAnchor *selection = watch_view_get_selection(view);
    int line = selection ? (int)selection->offset : 0;

    view->top_line = MIN(line, MAX(view->top_line, line + ENTRY_ROWS - get_body_height(view)));
}

WatchView *watch_view_new(bool is_expanded)
{
    WatchView *view = g_new0(WatchView, 1);

    view->is_expanded = is_expanded;
    update_layout(view);
    return view;
}

void watch_view_set_result(WatchView *view, LockAnalysis *analysis, GError *error)
{
    g_clear_pointer(&view->analysis, lock_analysis_free);
    g_clear_error(&view->error);
    view->analysis = analysis;
    view->error = error;
    history_add(&view->history, analysis);
    update_layout(view);
}

const GError *watch_view_get_error(const WatchView *view)
{
    return view->error;
}

bool watch_view_has_waiters(const WatchView *view)
{
    return view->analysis && lock_analysis_get_totals(view->analysis)->waiter_count;
}

WatchMode watch_view_get_mode(const WatchView *view)
{
    return view->prompt ? WATCH_PROMPT : view->details ? WATCH_DETAILS : WATCH_REPORT;
}

bool watch_view_is_paused(const WatchView *view)
{
    return view->is_paused;
}

void watch_view_toggle_paused(WatchView *view)
{
    view->is_paused = !view->is_paused;
}

void watch_view_resize(WatchView *view)
{
    update_layout(view);
    scroll_to_selection(view);
}

void watch_view_toggle_expanded(WatchView *view)
{
    view->is_expanded = !view->is_expanded;
    watch_view_resize(view);
}

void watch_view_set_message(WatchView *view, char *message)
{
    g_free(view->message);
    view->message = message;
}

void watch_view_move_selection(WatchView *view, int direction)
{
    guint next = view->selected_index + direction;

    if (view->details) {
        view->details_top_line += direction;
    } else if (next >= view->anchors->len) {
        view->top_line += direction;
    } else {
        select_entry(view, next);
        scroll_to_selection(view);
    }
}

void watch_view_scroll(WatchView *view, int pages)
{
    int max_top_line = MAX(0, (int)g_strv_length(view->lines) - get_body_height(view));

    if (view->details) {
        view->details_top_line += pages * get_body_height(view);
        return;
    }
    view->top_line = CLAMP(view->top_line + pages * get_body_height(view), 0, max_top_line);
    for (guint i = view->anchors->len; i-- > 0;) {
        if ((int)g_array_index(view->anchors, TreeAnchor, i).offset >= view->top_line)
            select_entry(view, i);
    }
}

void watch_view_close_details(WatchView *view)
{
    g_clear_pointer(&view->prompt, g_free);
    g_clear_pointer(&view->details, g_free);
}

void watch_view_open_details(WatchView *view, char *prompt)
{
    g_assert(watch_view_get_selection(view));

    const TreeAnchor *selection = watch_view_get_selection(view);
    const Backend *backend = selection->node->backend;
    g_autoptr(GPtrArray) single_node = g_ptr_array_new();
    g_autofree char *advice = locks_report_format_advice(selection->node);
    g_autofree char *query = backend_format_query(backend, lock_analysis_shows_values(view->analysis));
    GString *details = g_string_new(nullptr);
    TextLayout layout = {false, COLS - GUTTER_COLUMNS, 0};

    g_ptr_array_add(single_node, (gpointer)selection->node);

    g_autofree char *description = locks_format_backends(view->analysis, single_node);
    g_autofree char *lock = locks_format_lock(view->analysis, single_node);

    cycle_text_append_paragraph(details, "", description, &layout);
    cycle_text_append_paragraph(details, "", lock, &layout);
    if (backend->client)
        g_string_append_printf(details, "connected from %s\n", backend->client);
    if (selection->count > 1)
        g_string_append_printf(details, "the first of %u similar backends\n", selection->count);
    g_string_append_c(details, '\n');
    if (selection->node->blocked_count || selection->node->children || selection->node->is_in_cycle) {
        cycle_text_append_paragraph(details, "", advice, &layout);
        g_string_append_c(details, '\n');
    }
    g_string_append(details, query ? query : backend->is_activity_hidden ? "(query hidden)" : "");
    if (query && (int)strlen(backend->raw_query) >=
                     snapshot_get_info(lock_analysis_get_snapshot(view->analysis))->max_query_bytes)
        g_string_append(details, "\n\n(Truncated by the server: see track_activity_query_size.)");
    watch_view_close_details(view);
    view->prompt = prompt;
    view->details = g_string_free(details, FALSE);
    view->details_top_line = 0;
}

/* Returns true if more lines follow the visible ones. */
static bool draw_body(const WatchView *view, char **lines, int count, int *top_line, int selected_line)
{
    int height = get_body_height(view);

    *top_line = CLAMP(*top_line, 0, MAX(0, count - height));
    for (int i = *top_line; i < MIN(count, *top_line + height); i++) {
        screen_draw(get_body_top(view) + i - *top_line, 0, i == selected_line ? ">" : "", false);
        screen_draw(get_body_top(view) + i - *top_line, GUTTER_COLUMNS, lines[i], i == selected_line);
    }
    return *top_line + height < count;
}

static bool draw_details(WatchView *view)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);

    screen_wrap_lines(lines, view->details, COLS - GUTTER_COLUMNS);
    return draw_body(view, (char **)lines->pdata, lines->len, &view->details_top_line, -1);
}

static void draw_styled(int row, TextStyle style, const char *text)
{
    g_autofree char *line = text_to_single_line(text, COLS - 1);
    g_autoptr(GString) styled = g_string_new(nullptr);

    text_append_styled(styled, true, style, line);
    screen_draw(row, 1, styled->str, false);
}

static bool draw_report(WatchView *view)
{
    const TreeAnchor *selection = watch_view_get_selection(view);
    g_autofree char *headline = view->analysis ? locks_report_format_headline(view->analysis) : nullptr;
    int half_width = COLS / 2;

    if (LINES >= MIN_ROWS_FOR_CHARTS) {
        screen_draw_chart(1, 1, half_width - 3, "Waiters", &view->history, SERIES_WAITERS);
        screen_draw_chart(1, half_width + 1, half_width - 3, "Deadlocks/min", &view->history,
                          SERIES_DEADLOCKS_PER_MINUTE);
    }
    if (headline)
        draw_styled(get_body_top(view) - 1, watch_view_has_waiters(view) ? STYLE_BOLD : STYLE_GREEN,
                    headline);
    else if (view->error)
        draw_styled(get_body_top(view) - 1, STYLE_RED, "No answer from the server; trying again.");
    return draw_body(view, view->lines, g_strv_length(view->lines), &view->top_line,
                     selection ? (int)selection->offset : -1);
}

static void draw_title(const WatchView *view)
{
    const Snapshot *snapshot = view->analysis ? lock_analysis_get_snapshot(view->analysis) : nullptr;
    g_autoptr(GDateTime) time =
        snapshot ? g_date_time_new_from_unix_local((gint64)snapshot_get_info(snapshot)->now) : nullptr;
    g_autofree char *clock =
        time ? g_date_time_format(time, view->is_paused ? "PAUSED at %T" : "%T") : nullptr;
    g_autofree char *title = snapshot
                                 ? g_strdup_printf("pgtangle locks: %s@%s", snapshot_get_info(snapshot)->role,
                                                   snapshot_get_info(snapshot)->database)
                                 : g_strdup("pgtangle locks");

    screen_draw_bar(0, title, clock ? clock : view->is_paused ? "PAUSED" : "");
}

void watch_view_draw(WatchView *view)
{
    const char *key_help = view->prompt ? "y yes | any other key no"
                           : view->details
                               ? "arrows scroll | enter back | q back"
                               : "enter query | c cancel | t terminate | a all | p pause | q quit";

    erase();
    draw_title(view);

    bool has_more_below = view->details ? draw_details(view) : draw_report(view);

    if (view->prompt || view->message)
        draw_styled(LINES - 2, view->prompt ? STYLE_RED : STYLE_BOLD, view->prompt ?: view->message);
    screen_draw_bar(LINES - 1, key_help, has_more_below ? "more below" : "");
    refresh();
}
