#include "scenario/spelling.h"

#include <glib.h>

static bool is_same_letter(char a, char b)
{
    return a && g_ascii_tolower(a) == g_ascii_tolower(b);
}

bool spelling_is_within_distance(const char *actual, const char *expected, int max_distance)
{
    while (is_same_letter(*actual, *expected))
        actual++, expected++;
    if (!*actual && !*expected)
        return true;
    if (max_distance-- == 0)
        return false;

    bool both_remain = *actual && *expected;
    bool is_transposed =
        both_remain && is_same_letter(actual[0], expected[1]) && is_same_letter(actual[1], expected[0]);

    return (*actual && spelling_is_within_distance(actual + 1, expected, max_distance)) ||
           (*expected && spelling_is_within_distance(actual, expected + 1, max_distance)) ||
           (both_remain && spelling_is_within_distance(actual + 1, expected + 1, max_distance)) ||
           (is_transposed && spelling_is_within_distance(actual + 2, expected + 2, max_distance));
}

char *spelling_replace_no_break_spaces(const char *text, size_t length)
{
    GString *result = g_string_new_len(text, (gssize)length);

    g_string_replace(result, "\u00a0", " ", 0);
    return g_string_free(result, FALSE);
}
