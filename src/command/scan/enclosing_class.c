#include "command/scan/enclosing_class.h"

#include <string.h>

#include "scenario/source_file.h"

char *source_frame_qualify_function(const SourceFrame *frame)
{
    g_autoptr(GRegex) class_regex = g_regex_new(
        "^(?:export |default |abstract )*class ([A-Za-z_][\\w:]*\\w|\\w)", G_REGEX_RAW, 0, nullptr);
    g_autofree char *text =
        g_file_test(frame->file, G_FILE_TEST_IS_REGULAR) ? source_file_read(frame->file, nullptr) : nullptr;
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    gsize indentation = G_MAXSIZE;

    for (int i = MIN(frame->line, (int)g_strv_length(lines)) - 1; i >= 0 && indentation > 0; i--) {
        gsize line_indentation = strspn(lines[i], " \t");
        const char *code = lines[i] + line_indentation;
        g_autoptr(GMatchInfo) match = nullptr;

        if (line_indentation >= indentation || !g_ascii_isalpha(*code))
            continue;
        indentation = line_indentation;
        if (g_regex_match(class_regex, code, 0, &match)) {
            g_autofree char *class_name = g_match_info_fetch(match, 1);

            return g_strconcat(class_name, ".", frame->function, nullptr);
        }
    }
    return g_strdup(frame->function);
}
