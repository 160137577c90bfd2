#include "command/locks/watch/screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"
#include "command/common/command.h"

constexpr int ESCAPE_DELAY_MS = 50;
constexpr int FIRST_COLOR_STYLE =
    30; /* styles are numbered as in ANSI, where red is 31, and COLOR_RED is 1 */

bool screen_open(GError **error)
{
    if (!newterm(nullptr, stdout, stdin) || !tigetstr("cup")) {
        endwin();
        return error_set(error, TANGLE_ERROR_INPUT, "set TERM, as in TERM=xterm, or omit --watch",
                         "--watch cannot draw on a terminal of type \"%s\"", g_getenv("TERM") ?: "");
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    if (command_should_use_color() && has_colors()) {
        start_color();
        use_default_colors();
        for (short color = COLOR_RED; color <= COLOR_YELLOW; color++)
            init_pair(color, color, -1);
    }
    return true;
}

void screen_close(void)
{
    endwin();
}

static attr_t get_style_attribute(long style)
{
    if (style > FIRST_COLOR_STYLE)
        return COLOR_PAIR(style - FIRST_COLOR_STYLE);
    return style == STYLE_BOLD ? A_BOLD : style == STYLE_DIM ? A_DIM : A_NORMAL;
}

void screen_draw(int row, int column, const char *text, bool is_reversed)
{
    attr_t base = is_reversed ? A_REVERSE : A_NORMAL;

    if (move(row, column) == ERR)
        return;
    attrset(base);
    for (const char *cursor = text; *cursor; cursor = g_utf8_next_char(cursor)) {
        if (*cursor == '\033') {
            attr_t style = get_style_attribute(strtol(cursor + 2, (char **)&cursor, 10));

            attrset(base | style);
            continue;
        }

        wchar_t character = g_utf8_get_char(cursor);

        if (wcwidth(character) < 0)
            character = '?';
        column += wcwidth(character);
        if (column > COLS)
            break;
        addnwstr(&character, 1);
    }
    attrset(A_NORMAL);
}

void screen_draw_bar(int row, const char *left, const char *right)
{
    g_autoptr(GString) bar = g_string_new(" ");
    int available_columns = COLS - text_get_width(right) - 3;
    g_autofree char *truncated = text_to_single_line(left, MAX(available_columns, 1));

    text_append_padded(bar, truncated, available_columns);
    g_string_append_printf(bar, " %s ", right);
    screen_draw(row, 0, bar->str, true);
}

void screen_draw_chart(int row, int column, int width, const char *title, const History *history,
                       Series series)
{
    const int height = SCREEN_CHART_ROWS - 1;
    int current = history_get_value(history, series, 0);
    int peak = 0;

    for (int samples_ago = 0; samples_ago < width; samples_ago++)
        peak = MAX(peak, history_get_value(history, series, samples_ago));

    g_autofree char *heading = current < 0 ? g_strdup_printf("%s: unknown, peak %d", title, peak)
                                           : g_strdup_printf("%s: %d, peak %d", title, current, peak);

    screen_draw(row, column, heading, false);
    for (int level = 0; level < height; level++) {
        g_autoptr(GString) line = g_string_new(nullptr);

        for (int samples_ago = width - 1; samples_ago >= 0; samples_ago--) {
            int value = history_get_value(history, series, samples_ago);

            if (value > 0)
                text_append_styled(line, true, series == SERIES_WAITERS ? STYLE_YELLOW : STYLE_RED,
                                   text_get_bar_cell((value * height * 8 + peak - 1) / peak - level * 8));
            else
                text_append_styled(line, true, STYLE_DIM, value == 0 && level == 0 ? "_" : " ");
        }
        screen_draw(row + height - level, column, line->str, false);
    }
}

void screen_wrap_lines(GPtrArray *lines, const char *text, int width)
{
    g_autofree char *printable = text_sanitize(text);
    const char *start = g_strdelimit(printable, "\t", ' ');
    int used_columns = 0;

    for (const char *cursor = start;; cursor = g_utf8_next_char(cursor)) {
        int cells = g_unichar_iswide(g_utf8_get_char(cursor)) ? 2 : 1;
        bool is_line_end = !*cursor || *cursor == '\n';

        if (is_line_end || (used_columns && used_columns + cells > width)) {
            g_ptr_array_add(lines, g_strndup(start, cursor - start));
            start = cursor + is_line_end;
            used_columns = 0;
        }
        if (!*cursor)
            break;
        used_columns += is_line_end ? 0 : cells;
    }
}
