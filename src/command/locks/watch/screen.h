/* The terminal of `locks --watch`. Text is printable UTF-8, perhaps styled by text_append_styled(). */
#pragma once

#include "command/locks/watch/history.h"

constexpr int SCREEN_CHART_ROWS = 4;

/* Starts curses. Returns false and sets `error` if the terminal has no cursor addressing. */
[[nodiscard]] bool screen_open(GError **error);
void screen_close(void);

/* Draws one line, truncated at the right edge. */
void screen_draw(int row, int column, const char *text, bool is_reversed);

/* Draws a full-width line in reverse video. */
void screen_draw_bar(int row, const char *left, const char *right);

/* Draws a title and a bar chart, with the newest sample on the right. */
void screen_draw_chart(int row, int column, int width, const char *title, const History *history,
                       Series series);

/* Appends `text` to `lines`, with control characters replaced, split at newlines and at `width` columns.
 * `lines` must free its elements with g_free(). */
void screen_wrap_lines(GPtrArray *lines, const char *text, int width);
