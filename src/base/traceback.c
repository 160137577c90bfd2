#include "base/traceback.h"

#include <string.h>

#include "base/text.h"

/* The end of a longer line is omitted. */
constexpr int MAX_LINE_BYTES = 2000;

#define LIBRARY_PATH                                                                                         \
    "(/(site|dist)-packages/|/lib/python\\d|/node_modules/|/gems/|/lib/ruby/|/hooks-[0-9a-f]{16}/|\\bnode:|" \
    "<frozen |<internal:)"
#define LIBRARY_PACKAGE                                                                                      \
    "([\\w.]+/"                                                                                              \
    ")?(java|javax|jdk|sun|com\\.zaxxer|org\\.(postgresql|hibernate|springframework|apache|jooq))\\."

/* The text that is deleted, one alternative for each line of this pattern. */
static const char library_frame_pattern[] =
    /* Python: a frame, and its source lines, which are indented further */
    "^([ |]*)File \"[^\"\\n]*" LIBRARY_PATH ".*\\n(\\1  .*\\n)*"
    /* Python: the markers below a source line */
    "|^ +[~^]*\\^[~^]*\\n(?!\\n)"
    /* Node.js: a frame; the brace opens the error's properties */
    "|\\n +at .*" LIBRARY_PATH ".*?(?=( \\{)?$)"
    /* Node.js: the library source line that threw, a property without a value, and the version */
    "|^[^ \\n]*" LIBRARY_PATH "[^ \\n]*:\\d+\\n.*\\n *\\^\\n+|^ +\\w+: undefined,?\\n|^Node\\.js v[\\d.]+\\n"
    /* Ruby: a frame, and the frame before the message */
    "|^\\tfrom [^ \\n]*" LIBRARY_PATH ".*\\n|^[^ \\n]*" LIBRARY_PATH "[^ \\n]*:\\d+:in [`'].*?': "
    /* Java: a frame */
    "|^\\tat " LIBRARY_PACKAGE ".*\\n";

/* Returns `output` sanitized, with a newline after each line. */
static GString *truncate_lines(const char *output)
{
    GString *text = g_string_new(nullptr);

    while (*output) {
        gsize length = strcspn(output, "\n");
        g_autofree char *line = g_strndup(output, MIN(length, MAX_LINE_BYTES));
        g_autofree char *printable_line = text_sanitize(line);

        g_string_append_printf(text, "%s%s\n", printable_line, length > MAX_LINE_BYTES ? "..." : "");
        output += length + (output[length] == '\n');
    }
    return text;
}

char *traceback_shorten(const char *output, guint max_lines)
{
    g_autoptr(GRegex) regex = g_regex_new(library_frame_pattern, G_REGEX_MULTILINE | G_REGEX_RAW,
                                          G_REGEX_MATCH_NEWLINE_LF, nullptr);
    g_autoptr(GString) text = truncate_lines(output);
    g_autofree char *filtered_text = g_regex_replace_literal(regex, text->str, -1, 0, "", 0, nullptr);
    g_auto(GStrv) lines = g_strsplit(filtered_text ? filtered_text : text->str, "\n", -1);
    g_autoptr(GPtrArray) kept_lines = g_ptr_array_new();

    g_assert(max_lines >= 3);
    for (char **line = lines; *line; line++) {
        if (*g_strchomp(*line))
            g_ptr_array_add(kept_lines, *line);
    }

    guint omitted_count = kept_lines->len > max_lines ? kept_lines->len - max_lines + 1 : 0;
    g_autofree char *omission = g_strdup_printf("... %u more lines", omitted_count);

    if (omitted_count > 0) {
        g_ptr_array_remove_range(kept_lines, max_lines / 2, omitted_count);
        g_ptr_array_insert(kept_lines, (int)max_lines / 2, omission);
    }
    g_ptr_array_add(kept_lines, nullptr);
    return g_strjoinv("\n", (char **)kept_lines->pdata);
}
