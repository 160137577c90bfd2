#include "command/common/command.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/error.h"
#include "base/output_file.h"
#include "base/resource.h"
#include "base/text.h"

constexpr int PIPE_COLUMNS = 120;
constexpr int MAX_DURATION_SECONDS = (7 * 86400);

/* Rewrites "-j4" as "--jobs=4", because GLib accepts only "-j 4". */
static void expand_jobs_flag(GStrv arguments)
{
    for (char **argument = arguments; *argument && strcmp(*argument, "--") != 0; argument++) {
        if (g_str_has_prefix(*argument, "-j") && g_ascii_isdigit((*argument)[2])) {
            g_autofree char *original = *argument;

            *argument = g_strconcat("--jobs=", original + 2, nullptr);
        }
    }
}

bool command_parse(const char *name, const char *operands, const GOptionEntry *entries, GStrv *arguments,
                   GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(operands);
    g_autofree char *program = g_strconcat("pgtangle ", name, nullptr);
    g_autofree char *help_name = g_strdup_printf("help/%s.txt", name);
    g_auto(GStrv) help = g_strsplit(resource_get_text(help_name), "\n\n", 2);
    g_autoptr(GError) cause = nullptr;

    g_set_prgname(program);
    g_option_context_set_summary(context, help[0]);
    g_option_context_set_description(context, help[1]);
    g_option_context_add_main_entries(context, entries, nullptr);
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        if (entry->short_name == 'j')
            expand_jobs_flag(*arguments);
    }
    if (g_option_context_parse_strv(context, arguments, &cause))
        return true;

    g_autofree char *hint = g_strdup_printf("see \"%s --help\"", program);
    return error_set(error, TANGLE_ERROR_INPUT, hint, "%s", cause->message);
}

bool command_parse_format(const char *value, unsigned supported_formats, Format *format, GError **error)
{
    static const char *const names[] = {"text", "json", "junit", "html", "sarif"};
    g_autoptr(GString) hint = g_string_new("use one of:");

    for (unsigned i = 0; i < G_N_ELEMENTS(names); i++) {
        if (!(supported_formats & 1U << i))
            continue;
        if (g_ascii_strcasecmp(value ? value : "text", names[i]) == 0) {
            *format = 1U << i;
            return true;
        }
        g_string_append_printf(hint, " %s", names[i]);
    }
    return error_set(error, TANGLE_ERROR_INPUT, hint->str, "--format: this command has no format \"%s\"",
                     value);
}

bool command_parse_seconds(const char *flag, const char *value, double min_seconds, double *seconds,
                           GError **error)
{
    if (value)
        *seconds = duration_parse(value, 1);
    if (*seconds >= min_seconds && *seconds <= MAX_DURATION_SECONDS)
        return true;
    return error_set(error, TANGLE_ERROR_INPUT,
                     "give seconds, or a number with its unit, such as 2, 90s or 5min",
                     "%s: \"%s\" is not a time interval between %gs and 7d", flag, value, min_seconds);
}

bool command_parse_shard(const char *value, guint *index, guint *count, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(value ? value : "1/1", "/", -1);
    guint64 number = 0;
    guint64 total = 0;

    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXINT, &total, nullptr) ||
        !g_ascii_string_to_unsigned(parts[0], 10, 1, total, &number, nullptr))
        return error_set(error, TANGLE_ERROR_INPUT, "give I/N with I from 1 to N, as in --shard 2/4",
                         "--shard: invalid value \"%s\"", value);
    *index = number - 1;
    *count = total;
    return true;
}

bool command_check_save_path(const char *path, GError **error)
{
    struct stat status;
    char line[64];

    if (!path)
        return true;
    if (!output_file_check_writable(path, error)) {
        g_prefix_error(error, "--save: ");
        return false;
    }
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return true;

    FILE *file = fopen(path, "re");
    bool is_saved_scenario =
        file && fgets(line, sizeof line, file) && g_str_has_prefix(line, "-- Saved by pgtangle");
    if (file)
        fclose(file);
    return is_saved_scenario ||
           error_set(error, TANGLE_ERROR_INPUT, "name a new file, as in --save found.sql",
                     "--save would overwrite %s, which pgtangle did not write", path);
}

ExitStatus command_fail(const GError *error)
{
    g_autofree char *message = text_sanitize(error->message);

    fprintf(stderr, "pgtangle: %s\n", message);
    return EXIT_BAD_INPUT;
}

void command_print(const GString *text)
{
    fwrite(text->str, 1, text->len, stdout);
    fflush(stdout);
}

bool command_should_use_color(void)
{
    const char *no_color = g_getenv("NO_COLOR");

    return isatty(STDOUT_FILENO) && !(no_color && *no_color) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

int command_get_terminal_width(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : PIPE_COLUMNS;
}
