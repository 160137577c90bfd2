#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "command/commands.h"
#include "command/common/connection_flags.h"
#include "command/locks/report/locks_report.h"
#include "command/locks/watch/watch.h"

constexpr double MIN_INTERVAL_SECONDS = 0.1;

static void print_report(const LockAnalysis *analysis, Format format, bool show_all)
{
    g_autoptr(GString) out = g_string_new(nullptr);
    LocksLayout layout = {{command_should_use_color(), command_get_terminal_width(), 0},
                          .is_expanded = show_all,
                          .show_full_queries = show_all};

    if (format == FORMAT_JSON) {
        locks_report_append_json(out, analysis);
    } else {
        g_autofree char *headline = locks_report_format_headline(analysis);

        text_append_styled(out, layout.text.use_color,
                           lock_analysis_get_totals(analysis)->waiter_count ? STYLE_BOLD : STYLE_GREEN,
                           headline);
        g_string_append(out, lock_analysis_get_totals(analysis)->waiter_count ? "\n\n" : "\n");
        locks_report_append_text(out, analysis, &layout);
    }
    command_print(out);
}

static bool validate_watch_options(bool is_watching, const char *interval, Format format, GError **error)
{
    if (!is_watching)
        return !interval || error_set(error, TANGLE_ERROR_INPUT, "add --watch",
                                      "--interval has no effect without --watch");
    if (format == FORMAT_TEXT && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return true;
    return error_set(error, TANGLE_ERROR_INPUT, "for a script or a file, omit --watch",
                     "--watch needs a terminal, and shows only text");
}

ExitStatus locks_main(GStrv *arguments)
{
    g_auto(ConnectionParameters) connection_parameters = {0};
    g_autoptr(GError) error = nullptr;
    g_autofree char *format_name = nullptr;
    g_autofree char *interval = nullptr;
    gboolean is_watching = FALSE;
    gboolean show_all = FALSE;
    gboolean show_values = FALSE;
    double interval_seconds = 1;
    Format format;
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &format_name, "text or json", "FORMAT"},
        {"all", 'a', 0, G_OPTION_ARG_NONE, &show_all, "List each backend separately, with its full query",
         nullptr},
        {"watch", 0, 0, G_OPTION_ARG_NONE, &is_watching, "Keep refreshing, with charts, in the terminal",
         nullptr},
        {"interval", 0, 0, G_OPTION_ARG_FILENAME, &interval, "Refresh interval of --watch (1s)", "TIME"},
        {"values", 0, 0, G_OPTION_ARG_NONE, &show_values, "Show the values in statements, except passwords",
         nullptr},
        G_OPTION_ENTRY_NULL,
    };

    if (!connection_flags_parse("locks", entries, &connection_parameters, arguments, &error) ||
        !command_parse_format(format_name, FORMAT_TEXT | FORMAT_JSON, &format, &error) ||
        !command_parse_seconds("--interval", interval, MIN_INTERVAL_SECONDS, &interval_seconds, &error) ||
        !validate_watch_options(is_watching, interval, format, &error))
        return command_fail(error);

    g_autoptr(MonitorConnection) connection = connection_flags_connect(&connection_parameters, &error);

    if (connection && is_watching)
        return watch_run(connection, interval_seconds, show_all, show_values);

    g_autoptr(LockAnalysis) analysis =
        connection ? lock_analysis_run(connection, show_values, &error) : nullptr;

    if (!analysis)
        return command_fail(error);
    print_report(analysis, format, show_all);
    return lock_analysis_get_totals(analysis)->waiter_count ? EXIT_FOUND : EXIT_NOTHING_FOUND;
}
