/* The contents, selection and scroll position of `locks --watch`. */
#pragma once

#include "command/locks/report/locks_tree.h"

typedef struct WatchView WatchView;

typedef enum : guint8 {
    WATCH_REPORT,
    WATCH_DETAILS, /* of one backend, instead of the report */
    WATCH_PROMPT,  /* those details, with a question that the next key answers */
} WatchMode;

/* The screen must be open. */
[[nodiscard]] WatchView *watch_view_new(bool is_expanded);
void watch_view_free(WatchView *view);

/* Shows the result of a refresh, and takes ownership of it. One of `analysis` and `error` is nullptr. */
void watch_view_set_result(WatchView *view, LockAnalysis *analysis, GError *error);

/* Returns the error of the latest refresh, which `view` owns, or nullptr. */
const GError *watch_view_get_error(const WatchView *view);
bool watch_view_has_waiters(const WatchView *view);
WatchMode watch_view_get_mode(const WatchView *view);
bool watch_view_is_paused(const WatchView *view);

void watch_view_toggle_paused(WatchView *view);
void watch_view_toggle_expanded(WatchView *view);

/* Must be called after the terminal's size has changed. */
void watch_view_resize(WatchView *view);

/* Sets the status line, and takes ownership of `message`, which may be nullptr. */
void watch_view_set_message(WatchView *view, char *message);

void watch_view_draw(WatchView *view);

/* Moves the selection by one entry (`direction` is -1 or 1), or scrolls one line if there is no such entry.
 */
void watch_view_move_selection(WatchView *view, int direction);
void watch_view_scroll(WatchView *view, int pages);

/* Returns nullptr if the report has no entries. */
const TreeAnchor *watch_view_get_selection(const WatchView *view);

/* Shows the details of the selected entry. There must be a selection. Takes ownership of `prompt`, which may
 * be nullptr. */
void watch_view_open_details(WatchView *view, char *prompt);
void watch_view_close_details(WatchView *view);
