#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/output_file.h"
#include "base/template.h"
#include "base/text.h"
#include "command/commands.h"
#include "command/common/connection_flags.h"
#include "command/logs/follow.h"
#include "command/logs/report/logs_report.h"
#include "scenario/scenario_writer.h"

constexpr int DEFAULT_MAX_GROUPS = 20;
constexpr int POLL_INTERVAL_MS = 100;
constexpr int NAME_LOOKUP_TIMEOUT_S = 5;

typedef struct {
    char *format_name, *since, *until, *save_path, *encoding;
    ConnectionParameters connection_parameters;
    gboolean is_following, show_values;
    int max_groups, group_number; /* --top and --group */
    Format format;
} Options;

static void options_clear(Options *options)
{
    g_free(options->format_name);
    g_free(options->since);
    g_free(options->until);
    g_free(options->save_path);
    g_free(options->encoding);
    connection_parameters_clear(&options->connection_parameters);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static bool parse_flags(GStrv *arguments, Options *options, GError **error)
{
    const GOptionEntry entries[] = {
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &options->since, "Count only from this time on", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_FILENAME, &options->until, "Count only before this time", "TIME"},
        {"follow", 'f', 0, G_OPTION_ARG_NONE, &options->is_following,
         "Keep reading as the log grows and rotates", nullptr},
        {"values", 0, 0, G_OPTION_ARG_NONE, &options->show_values, "Show the values in statements", nullptr},
        {"dbname", 'd', 0, G_OPTION_ARG_FILENAME, &options->connection_parameters.database,
         "Look up the names of tables in this database", "CONNINFO"},
        {"save", 0, 0, G_OPTION_ARG_FILENAME, &options->save_path,
         "Write a deadlock's transactions as a scenario", "FILE"},
        {"group", 0, 0, G_OPTION_ARG_INT, &options->group_number,
         "Save this group (default: the first that can be saved)", "N"},
        {"top", 0, 0, G_OPTION_ARG_INT, &options->max_groups,
         "Groups shown of each kind; 0 for all (default 20)", "N"},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &options->format_name, "text, json or html", "FORMAT"},
        {"encoding", 0, 0, G_OPTION_ARG_FILENAME, &options->encoding,
         "The input's encoding, if it is not UTF-8", "NAME"},
        G_OPTION_ENTRY_NULL,
    };

    return command_parse("logs", "[FILE|DIRECTORY...]", entries, arguments, error) &&
           command_parse_format(options->format_name, FORMAT_TEXT | FORMAT_JSON | FORMAT_HTML,
                                &options->format, error);
}

static bool check_flags(const Options *options, SummaryOptions *summary_options, GError **error)
{
    g_autofree char *converted =
        options->encoding ? g_convert("", 0, "UTF-8", options->encoding, nullptr, nullptr, nullptr) : nullptr;

    if (options->encoding && !converted)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "use a name from \"iconv -l\", such as LATIN1, CP1251 or UTF-16",
                         "--encoding: \"%s\" is not a known encoding", options->encoding);
    if (options->max_groups < 0 || options->group_number < 0)
        return error_set(error, TANGLE_ERROR_INPUT, nullptr, "%s cannot be negative: %d",
                         options->max_groups < 0 ? "--top" : "--group",
                         options->max_groups < 0 ? options->max_groups : options->group_number);
    if (options->group_number && !options->save_path)
        return error_set(error, TANGLE_ERROR_INPUT, "add --save FILE", "--group %d requires --save",
                         options->group_number);
    if ((options->since &&
         !log_time_parse_option("--since", options->since, &summary_options->since, error)) ||
        (options->until && !log_time_parse_option("--until", options->until, &summary_options->until, error)))
        return false;
    if (options->since && options->until &&
        log_time_subtract(&summary_options->since, &summary_options->until) >= 0)
        return error_set(error, TANGLE_ERROR_INPUT, "a date alone means the start of that day",
                         "--until \"%s\" is not after --since \"%s\"", options->until, options->since);
    return true;
}

static const Group *choose_group(const GPtrArray *groups, int number, GError **error)
{
    for (guint i = 0; i < groups->len && !number; i++)
        number = ((const Group *)groups->pdata[i])->sample->scenario ? (int)i + 1 : 0;
    number = MAX(number, 1);
    if ((guint)number > groups->len) {
        error_set(error, TANGLE_ERROR_INPUT, nullptr,
                  groups->len ? "--save: there is no deadlock group %d"
                              : "--save: there is no deadlock to save",
                  number);
        return nullptr;
    }

    const Group *group = groups->pdata[number - 1];
    if (group->sample->scenario)
        return group;

    g_autofree char *part = g_strconcat("unsaveable ", group->sample->rejection_reason, nullptr);
    g_autofree char *reason = template_get_part("advice/logs.txt", part);
    error_set(error, TANGLE_ERROR_INPUT, nullptr, "--save: deadlock group %d cannot be saved: %s", number,
              reason);
    return nullptr;
}

static bool check_save_path_not_input(const char *save_path, const GArray *files, GError **error)
{
    for (guint i = 0; save_path && i < files->len; i++) {
        if (!output_file_check_not_input(save_path, g_array_index(files, LogFile, i).path, error)) {
            g_prefix_error(error, "--save: ");
            return false;
        }
    }
    return true;
}

static bool save_scenario(const Options *options, const Summary *summary, GError **error)
{
    g_autoptr(GPtrArray) groups = summary_list_groups(summary, INCIDENT_DEADLOCK);
    const Group *group = choose_group(groups, options->group_number, error);
    guint index = 0;

    if (!group || !scenario_writer_save(options->save_path, group->sample->scenario, error))
        return false;

    g_autofree char *quoted = g_shell_quote(options->save_path), *path = text_sanitize(quoted);
    g_ptr_array_find(groups, group, &index);
    fprintf(stderr, "Saved deadlock group %u. Reproduce it with: pgtangle check --setup schema.sql %s\n",
            index + 1, path);
    if (group->sample->placeholder_count)
        fprintf(stderr,
                "Its %d distinct values were replaced by placeholders (1, 2, ... and 'v1', 'v2', ...). "
                "Add --values to keep the real values.\n",
                group->sample->placeholder_count);
    return true;
}

static void print_errors(LogScan *scan)
{
    for (guint i = 0; i < scan->errors->len; i++)
        command_fail(scan->errors->pdata[i]);
    g_ptr_array_set_size(scan->errors, 0);
}

static void print_report(const Options *options, const Summary *summary)
{
    g_autoptr(GString) out = g_string_new(nullptr);

    if (options->format == FORMAT_JSON)
        logs_json_append(out, summary);
    else if (options->format == FORMAT_HTML)
        logs_html_append(out, summary, options->max_groups);
    else
        logs_text_append(out, summary, options->max_groups,
                         &(TextLayout){command_should_use_color(), command_get_terminal_width(), 0});
    command_print(out);
}

static void print_updates(const Options *options, LogScan *scan)
{
    g_autoptr(GPtrArray) waits = correlator_describe_new_waits(scan->correlator);
    g_autoptr(GString) out = g_string_new(nullptr);

    if (options->format != FORMAT_TEXT)
        return;
    logs_text_append_updates(out, scan->analyzer.summary, waits,
                             &(TextLayout){command_should_use_color(), command_get_terminal_width(), 0});
    command_print(out);
}

/* Returns false once a stop signal arrives. The signals are blocked, so they interrupt nothing but this
 * wait. */
static bool wait_for_next_poll(const sigset_t *stop_signals, bool is_busy)
{
    return sigtimedwait(stop_signals, nullptr,
                        &(struct timespec){.tv_nsec = is_busy ? 0 : POLL_INTERVAL_MS * 1000000L}) < 0;
}

static void follow_files(const Options *options, LogScan *scan, char **operands)
{
    g_autoptr(Follower) follower = follower_new(scan, operands);
    const Summary *summary = scan->analyzer.summary;
    FollowState state = follower_poll(follower);
    gint64 reported_change_count = -1;
    sigset_t stop_signals;

    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop_signals, nullptr);
    for (bool is_running = true; is_running && state != FOLLOW_ENDED && !ferror(stdout);
         state = follower_poll(follower)) {
        print_errors(scan);
        if (summary_get_counts(summary)->file_count &&
            summary_get_counts(summary)->change_count != reported_change_count && state != FOLLOW_BUSY &&
            (options->format == FORMAT_JSON ||
             (options->format == FORMAT_TEXT && reported_change_count < 0))) {
            print_report(options, summary);
            reported_change_count = summary_get_counts(summary)->change_count;
        }
        if (reported_change_count >= 0)
            print_updates(options, scan);
        is_running = wait_for_next_poll(&stop_signals, state == FOLLOW_BUSY);
    }
    if (options->format == FORMAT_TEXT && reported_change_count >= 0)
        putchar('\n');
}

static ExitStatus finish_report(const Options *options, LogScan *scan)
{
    const Summary *summary = scan->analyzer.summary;
    g_autoptr(GError) error = nullptr;

    log_scan_finish(scan);
    if (summary_get_counts(summary)->file_count)
        print_report(options, summary);
    else if (!scan->has_rejected_input)
        error_set(&error, TANGLE_ERROR_INPUT, NO_LOG_HINT, "the input has no PostgreSQL log or error%s",
                  summary_get_notes(summary)->len ? "" : ": it is empty");
    print_errors(scan);
    if (error || (summary_get_counts(summary)->file_count && options->save_path &&
                  !save_scenario(options, summary, &error)))
        return command_fail(error);
    if (scan->has_rejected_input)
        return EXIT_BAD_INPUT;
    return summary_has_incidents(summary) ? EXIT_FOUND
           : scan->is_incomplete          ? EXIT_INCOMPLETE
                                          : EXIT_NOTHING_FOUND;
}

ExitStatus logs_main(GStrv *arguments)
{
    g_auto(Options) options = {.max_groups = DEFAULT_MAX_GROUPS,
                               .connection_parameters.timeout_seconds = NAME_LOOKUP_TIMEOUT_S};
    SummaryOptions summary_options = {0};
    g_autoptr(GError) error = nullptr;

    if (!parse_flags(arguments, &options, &error) || !check_flags(&options, &summary_options, &error) ||
        !command_check_save_path(options.save_path, &error))
        return command_fail(error);

    char **operands = *arguments + 1, *standard_input[] = {"-", nullptr};
    operands += g_strcmp0(*operands, "--") == 0;
    if (!*operands && isatty(STDIN_FILENO))
        fputs("Paste a log or an error, then press Ctrl-D.\n", stderr);
    operands = *operands ? operands : standard_input;

    g_autoptr(GArray) files = files_list(operands, &error);
    if (!files || !check_save_path_not_input(options.save_path, files, &error))
        return command_fail(error);

    g_autoptr(MonitorConnection) connection =
        options.connection_parameters.database
            ? connection_flags_connect(&options.connection_parameters, &error)
            : nullptr;
    g_autoptr(RelationNames) names = connection ? relation_names_new(connection, &error) : nullptr;
    if (error)
        return command_fail(error);

    summary_options.is_masked = !options.show_values;

    g_autoptr(Summary) summary = summary_new(&summary_options);
    g_autoptr(LogScan) scan = log_scan_new(summary, names, options.encoding);
    scan->analyzer.writes_scenarios = options.save_path;
    if (options.is_following)
        follow_files(&options, scan, operands);
    for (guint i = 0; i < files->len && !options.is_following; i++)
        log_scan_read_file(scan, &g_array_index(files, LogFile, i));
    return finish_report(&options, scan);
}
