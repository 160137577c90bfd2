#include "command/fix/fixed_file.h"

#include <gio/gio.h>

#include "base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* As in source_file_read(), the first line determines the line ending. */
static GString *restore_bom_and_line_endings(const char *text, const char *original)
{
    GString *result = g_string_new(text);
    const char *line_end = original + strcspn(original, "\r\n");

    if (*line_end == '\r')
        g_string_replace(result, "\n", strchr(line_end, '\n') ? "\r\n" : "\r", 0);
    return g_str_has_prefix(original, BYTE_ORDER_MARK) ? g_string_prepend(result, BYTE_ORDER_MARK) : result;
}

static bool append_diff(GString *out, const char *path, const GString *text, GError **error)
{
    g_autoptr(GError) process_error = nullptr;
    g_autoptr(GBytes) input = g_bytes_new_static(text->str, text->len);
    g_autoptr(GBytes) output = nullptr;
    g_autoptr(GSubprocess) process =
        g_subprocess_new(G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE, &process_error,
                         "diff", "-u", "--label", path, "--label", path, "--", path, "-", nullptr);

    /* diff exits with 1 if the files differ. */
    if (!process || !g_subprocess_communicate(process, input, nullptr, &output, nullptr, &process_error) ||
        !g_subprocess_get_if_exited(process) || g_subprocess_get_exit_status(process) > 1)
        return error_set(error, TANGLE_ERROR_INPUT, "install diffutils, or omit --diff", "--diff: %s",
                         process_error ? process_error->message : "the program diff failed");
    if (g_bytes_get_size(output) > 0)
        g_string_append_len(out, g_bytes_get_data(output, nullptr), (gssize)g_bytes_get_size(output));
    return true;
}

bool fixed_file_append(GString *out, const char *path, const char *text, bool is_diff, GError **error)
{
    g_autofree char *original = nullptr;

    if (!g_file_get_contents(path, &original, nullptr, error))
        return false;

    g_autoptr(GString) result = text ? restore_bom_and_line_endings(text, original) : g_string_new(original);

    if (is_diff)
        return append_diff(out, path, result, error);
    g_string_append_len(out, result->str, (gssize)result->len);
    return true;
}
