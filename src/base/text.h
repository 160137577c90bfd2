/* Makes untrusted text safe to print on a terminal. The caller owns every returned `char *`. */
#pragma once

#include <glib.h>

/* Returns true for a control character other than newline and tab, and for a bidirectional override. */
bool text_is_terminal_control(gunichar c);

/* Returns `text` as valid UTF-8, without carriage returns, and with U+FFFD in place of each character for
 * which text_is_terminal_control is true. */
[[nodiscard]] char *text_sanitize(const char *text);

/* Returns `text` sanitized and joined into one line, truncated with "..." to at most `columns` terminal cells
 * (0 for no limit). */
[[nodiscard]] char *text_to_single_line(const char *text, int columns);

/* Returns the number of terminal cells that `text` occupies. It must be one line of valid UTF-8. */
int text_get_width(const char *text);

/* Appends `text`, which must be valid UTF-8, padded with spaces to `columns` cells. */
void text_append_padded(GString *out, const char *text, int columns);

/* Returns `word` as one shell word, quoted only if necessary. */
[[nodiscard]] char *text_quote_for_shell(const char *word);

/* Returns the length of `pattern` if `text` starts with a match of it, and otherwise 0. In `pattern`, 9
 * stands for a digit, f for a hexadecimal digit, and T for itself or a space. */
gsize text_match_digit_pattern(const char *text, const char *pattern);

/* Returns "" if `count` is 1, else "s". */
const char *text_get_plural_suffix(gint64 count);

/* Returns one static cell of a bar chart, filled to `eighths` (0 to 8). It is ASCII unless the locale is
 * UTF-8. */
const char *text_get_bar_cell(int eighths);

/* The values are ANSI SGR codes. */
typedef enum {
    STYLE_BOLD = 1,
    STYLE_DIM = 2,
    STYLE_RED = 31,
    STYLE_GREEN = 32,
    STYLE_YELLOW = 33,
} TextStyle;

/* Appends `text` sanitized, in `style` if `use_color` is true. */
void text_append_styled(GString *out, bool use_color, TextStyle style, const char *text);
