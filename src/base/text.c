#include "base/text.h"

bool text_is_terminal_control(gunichar c)
{
    bool reorders_text = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

    return (g_unichar_iscntrl(c) && c != '\n' && c != '\t') || reorders_text;
}

static int get_cell_width(gunichar c)
{
    return g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
}

char *text_sanitize(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(nullptr);

    for (const char *position = valid; *position; position = g_utf8_next_char(position)) {
        gunichar c = g_utf8_get_char(position);

        if (c != '\r')
            g_string_append_unichar(out, text_is_terminal_control(c) ? 0xfffd : c);
    }
    return g_string_free(out, FALSE);
}

char *text_to_single_line(const char *text, int columns)
{
    g_autofree char *printable = text_sanitize(text);
    GString *out = g_string_new(nullptr);
    gsize truncated_length = 0;
    int width = 0;

    for (const char *position = g_strstrip(printable); *position; position = g_utf8_next_char(position)) {
        bool is_space = g_ascii_isspace(*position);
        gunichar c = is_space ? ' ' : g_utf8_get_char(position);

        if (is_space && g_ascii_isspace(position[1]))
            continue;
        width += get_cell_width(c);
        if (columns > 0 && width > columns) {
            g_string_append_len(g_string_truncate(out, truncated_length), "...", MIN(columns, 3));
            break;
        }
        g_string_append_unichar(out, c);
        if (width + 3 <= columns)
            truncated_length = out->len;
    }
    return g_string_free(out, FALSE);
}

int text_get_width(const char *text)
{
    int width = 0;

    for (const char *position = text; *position; position = g_utf8_next_char(position))
        width += get_cell_width(g_utf8_get_char(position));
    return width;
}

void text_append_padded(GString *out, const char *text, int columns)
{
    g_string_append_printf(out, "%s%*s", text, MAX(0, columns - text_get_width(text)), "");
}

char *text_quote_for_shell(const char *word)
{
    static const char safe_characters[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-+=.,:/@%";

    return *word && word[strspn(word, safe_characters)] == '\0' ? g_strdup(word) : g_shell_quote(word);
}

const char *text_get_plural_suffix(gint64 count)
{
    return count == 1 ? "" : "s";
}

const char *text_get_bar_cell(int eighths)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii_blocks[] = {" ", ".", ".", ".", ":", ":", ":", "#", "#"};

    return (g_get_charset(nullptr) ? blocks : ascii_blocks)[CLAMP(eighths, 0, 8)];
}

void text_append_styled(GString *out, bool use_color, TextStyle style, const char *text)
{
    g_autofree char *printable = text_sanitize(text);

    if (use_color)
        g_string_append_printf(out, "\033[%dm%s\033[0m", style, printable);
    else
        g_string_append(out, printable);
}

gsize text_match_digit_pattern(const char *text, const char *pattern)
{
    gsize length = 0;

    for (; pattern[length]; length++) {
        char c = text[length];
        bool is_match = pattern[length] == '9' ? g_ascii_isdigit(c)
                        : pattern[length] == 'f'
                            ? g_ascii_isxdigit(c)
                            : c == pattern[length] || (pattern[length] == 'T' && c == ' ');

        if (!is_match)
            return 0;
    }
    return length;
}
