#include "command/common/scenario_flags.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "command/common/command.h"
#include "confinement/allow_list.h"
#include "pg/connection/deadline.h"
#include "pg/connection/environment.h"
#include "pg/server/user_server.h"

constexpr double DEFAULT_LATE_WORK_SECONDS = 5;
constexpr double MIN_TIMEOUT_SECONDS = 0.001;

void scenario_flags_clear(ScenarioFlags *flags)
{
    g_strfreev(flags->setup_files);
    g_strfreev(flags->invariants);
    g_strfreev(flags->allowed);
    g_strfreev(flags->commands);
    g_free(flags->title);
    g_strfreev(flags->faults);
    g_free(flags->max_faults);
    g_strfreev(flags->migration_files);
    g_free(flags->migration_command);
}

void run_flags_clear(RunFlags *flags)
{
    g_free(flags->server.conninfo);
    g_free(flags->server.bindir);
    g_free(flags->source_conninfo);
    g_clear_pointer(&flags->source, source_free);
    scenario_flags_clear(&flags->scenario);
    g_strfreev(flags->programs.setup_commands);
    g_free(flags->programs.service);
    g_free(flags->programs.ready);
    g_strfreev(flags->programs.allowed_destinations);
    if (flags->programs.dump)
        g_string_free(flags->programs.dump, TRUE);
    g_free(flags->late_work);
    g_free(flags->save_path);
    g_free(flags->template_database);
    g_free(flags->role);
    g_free(flags->isolation);
}

static bool parse_isolation_levels(RunFlags *flags, GError **error)
{
    bool is_all = flags->isolation && g_ascii_strcasecmp(flags->isolation, "all") == 0;

    for (Isolation level = ISOLATION_READ_COMMITTED; is_all && level <= ISOLATION_SERIALIZABLE; level++)
        flags->levels[flags->level_count++] = level;
    if (!is_all)
        flags->levels[flags->level_count++] =
            flags->isolation ? isolation_parse(flags->isolation) : ISOLATION_UNSPECIFIED;
    return flags->levels[0] != ISOLATION_UNKNOWN ||
           error_set(error, TANGLE_ERROR_INPUT, "use read-committed, repeatable-read, serializable or all",
                     "--isolation: there is no level \"%s\"", flags->isolation);
}

static bool is_blank(const char *command)
{
    return command && !command[strspn(command, " \t\r\n")];
}

static bool check_programs(const RunFlags *flags, GError **error)
{
    const ProgramFlags *programs = &flags->programs;
    bool has_blank_command = is_blank(programs->service) || is_blank(programs->ready);

    for (char **command = programs->setup_commands; command && *command; command++)
        has_blank_command |= is_blank(*command);
    if (has_blank_command)
        return error_set(error, TANGLE_ERROR_INPUT, "is a shell variable unset?",
                         "the command of --setup-command, --service or --ready is empty");
    if (!programs->service != !programs->ready)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "as in --service 'node server.js' --ready 'curl -sf http://127.0.0.1:3000/health'",
                         "--service and --ready must be given together");
    if (flags->late_work && !programs->service)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it; a program's work ends when it exits",
                         "--late-work applies to a service, and there is no --service");
    return !programs->service || flags->scenario.commands ||
           error_set(error, TANGLE_ERROR_INPUT, "give --actor 'curl ...' for each request, at least twice",
                     "--service needs requests, and there is no --actor");
}

static bool check_title(const char *title, guint scenario_count, GError **error)
{
    if (is_blank(title))
        return error_set(error, TANGLE_ERROR_INPUT, "is a shell variable unset?", "--name is empty");
    return !title || scenario_count <= 1 ||
           error_set(error, TANGLE_ERROR_INPUT, "check one scenario, or omit it",
                     "--name is the title of one check, and there are %u scenarios", scenario_count);
}

static bool check_allowed_destinations(const RunFlags *flags, GError **error)
{
    const char *const *destinations = (const char *const *)flags->programs.allowed_destinations;

    if (destinations && !flags->scenario.commands && !flags->scenario.migration_command &&
        !flags->programs.setup_commands)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it; SQL cannot connect to another server",
                         "--allow-connect applies to programs, and there is no --actor or --setup-command");

    g_autoptr(AllowList) allow_list = allow_list_new(destinations, error);

    return allow_list != nullptr;
}

/* Validates --save now, so that a mistake is not reported only after the search. */
static bool prepare_saving(RunFlags *flags, char **paths, GError **error)
{
    if (!flags->scenario.commands)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it: the scenario is SQL already",
                         "--save is for the findings of programs");
    if (g_strv_length(paths) > 1 || flags->level_count > 1)
        return error_set(error, TANGLE_ERROR_INPUT, "check one scenario, at one level",
                         "--save writes one finding");
    if (!command_check_save_path(flags->save_path, error))
        return false;
    flags->programs.dump =
        flags->programs.setup_commands || flags->template_database ? g_string_new(nullptr) : nullptr;
    flags->programs.bindir = flags->server.bindir;
    return true;
}

static bool check_values(RunFlags *flags, GError **error)
{
    if (flags->template_database && !flags->server.conninfo && !flags->source_conninfo)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "name its server with -d, or load the schema with --setup FILE",
                         "--template: a temporary server has no database \"%s\"", flags->template_database);
    return check_programs(flags, error) && check_allowed_destinations(flags, error) &&
           parse_isolation_levels(flags, error) && server_check_options(&flags->server, error) &&
           user_server_check_conninfo(flags->source_conninfo, error);
}

bool run_flags_parse(RunFlags *flags, const char *name, const char *operands,
                     const GOptionEntry *command_entries, GStrv *arguments, GPtrArray **paths, GError **error)
{
    bool is_stress = strcmp(name, "stress") == 0;
    g_autofree char *timeout = nullptr;
    g_autofree char *timeout_help =
        g_strdup_printf("Time limit for each scenario (default %g)", flags->timeout_seconds);
    g_autofree char *hint = g_strdup_printf("see \"pgtangle %s --help\"", name);
    const GOptionEntry scheduler_entries[] = {
        {"actor", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->scenario.commands,
         "A program, or a request to the service, as an actor", "CMD"},
        MIGRATION_AND_FAULT_ENTRIES(&flags->scenario),
        {"service", 0, 0, G_OPTION_ARG_FILENAME, &flags->programs.service,
         "Keep this server running for the actors", "CMD"},
        {"ready", 0, 0, G_OPTION_ARG_FILENAME, &flags->programs.ready, "Succeeds once the service answers",
         "CMD"},
        {"late-work", 0, 0, G_OPTION_ARG_FILENAME, &flags->late_work,
         "Wait this long for the service's work after a response (default 5)", "SECONDS"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &flags->scenario.title, "The title of the check in its report",
         "TITLE"},
        {"save", 0, 0, G_OPTION_ARG_FILENAME, &flags->save_path,
         "Write the programs' first finding as a scenario in SQL", "FILE"},
        {"no-recordings", 0, 0, G_OPTION_ARG_NONE, &flags->programs.no_recordings,
         "Start the programs for every run", nullptr},
    };
    const GOptionEntry shared_entries[] = {
        {"setup", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->scenario.setup_files,
         "Run this SQL file before the scenario's own setup", "FILE"},
        {"setup-command", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->programs.setup_commands,
         "Run this command before the setup, as for migrations", "CMD"},
        {"allow-connect", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->programs.allowed_destinations,
         "Let programs connect to this address or Unix socket", "HOST:PORT"},
        {"invariant", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->scenario.invariants,
         "A query that must return true at the end", "SQL"},
        {"retry", 0, 0, G_OPTION_ARG_INT, &flags->scenario.max_attempts,
         "Run a transaction up to N times, on 40001 or 40P01", "N"},
        {"allow", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->scenario.allowed,
         "Accept findings of this kind or SQLSTATE", "X"},
        {"isolation", 0, 0, G_OPTION_ARG_FILENAME, &flags->isolation,
         "For every transaction: read-committed, repeatable-read, serializable or all", "LEVEL"},
        {"strict", 0, 0, G_OPTION_ARG_NONE, &flags->is_strict,
         "Fail also for results that no serial order gives", nullptr},
        {"role", 0, 0, G_OPTION_ARG_FILENAME, &flags->role, "Run the actors as this role", "NAME"},
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout, timeout_help, "SECONDS"},
        {"dbname", 'd', 0, G_OPTION_ARG_FILENAME,
         is_stress ? &flags->server.conninfo : &flags->source_conninfo,
         is_stress ? "Use a scratch database on this server"
                   : "Read this server, and run on a temporary one like it",
         "CONNINFO"},
        {"template", 0, 0, G_OPTION_ARG_FILENAME, &flags->template_database,
         "With -d, start from a copy of this database", "DB"},
        {"pg-bindir", 0, 0, G_OPTION_ARG_FILENAME, &flags->server.bindir,
         "Start the temporary server from these programs", "DIR"},
    };
    g_autoptr(GArray) entries = g_array_new(TRUE, FALSE, sizeof(GOptionEntry));

    for (; command_entries->long_name; command_entries++)
        g_array_append_vals(entries, command_entries, 1);
    /* Program actors and fault injection need the scheduler, which stress does not use. */
    if (!is_stress)
        g_array_append_vals(entries, scheduler_entries, G_N_ELEMENTS(scheduler_entries));
    g_array_append_vals(entries, shared_entries, G_N_ELEMENTS(shared_entries));
    flags->programs.late_work_seconds = DEFAULT_LATE_WORK_SECONDS;
    if (!command_parse(name, operands, (const GOptionEntry *)(void *)entries->data, arguments, error) ||
        !command_parse_seconds("--timeout", timeout, MIN_TIMEOUT_SECONDS, &flags->timeout_seconds, error) ||
        !command_parse_seconds("--late-work", flags->late_work, 0, &flags->programs.late_work_seconds,
                               error) ||
        !check_values(flags, error) || (flags->save_path && !prepare_saving(flags, *arguments + 1, error)))
        return false;
    deadline_set_timeout_flag(flags->timeout_seconds);
    pg_environment_isolate();
    *paths = g_ptr_array_new();
    for (char **path = *arguments + 1; *path; path++) {
        if (strcmp(*path, "--") != 0)
            g_ptr_array_add(*paths, *path);
    }
    if ((*paths)->len == 0 && flags->scenario.commands)
        g_ptr_array_add(*paths, nullptr);
    if ((*paths)->len == 0)
        return error_set(error, TANGLE_ERROR_INPUT, hint, "%s needs a scenario", name);
    return check_title(flags->scenario.title, (*paths)->len, error);
}

static bool check_program_actors(const RunFlags *flags, const Scenario *scenario, GError **error)
{
    bool has_scripts = false;

    for (guint i = 0; i < scenario->actors->len; i++)
        has_scripts |= ((const ScenarioActor *)scenario->actors->pdata[i])->script != nullptr;
    if (flags->scenario.max_attempts && !has_scripts)
        return error_set(error, TANGLE_ERROR_INPUT, "omit it; a program's own retries are followed",
                         "--retry cannot run a program's transaction again");
    return !scenario_has_programs(scenario) || scenario->permutations->len == 0 ||
           error_set_at_location(error, (SourceLocation){scenario->path, 0},
                                 "remove its permutation lines, so that all schedules are searched",
                                 "a permutation cannot list the steps of a program");
}

Scenario *run_flags_load(const RunFlags *flags, const char *path, GError **error)
{
    g_autoptr(Scenario) scenario = scenario_load(path, &flags->scenario, error);
    const char *description = nullptr;
    SourceLocation location;

    if (scenario && !check_program_actors(flags, scenario, error))
        return nullptr;
    if (scenario && flags->server.conninfo &&
        scenario_find_cluster_change(scenario, &location, &description)) {
        error_set_at_location(error, location, "leave out -d to run it on a temporary server",
                              "%s would outlive the scratch database", description);
        return nullptr;
    }
    return g_steal_pointer(&scenario);
}

static gint64 compute_deadline(const RunFlags *flags)
{
    return g_get_monotonic_time() + (gint64)(flags->timeout_seconds * G_USEC_PER_SEC);
}

bool run_flags_read_source(RunFlags *flags, GError **error)
{
    g_assert(!flags->source);
    if (!flags->source_conninfo)
        return true;
    /* Migrations expect an empty database, and may create the extensions without IF NOT EXISTS. */
    flags->source =
        source_read(&(SourceOptions){.conninfo = flags->source_conninfo,
                                     .template_database = flags->template_database,
                                     .bindir = flags->server.bindir,
                                     .actor_role = flags->role,
                                     .omits_extensions = flags->programs.setup_commands != nullptr,
                                     .deadline = compute_deadline(flags)},
                    error);
    if (!flags->source)
        return false;
    flags->server.source = flags->source;
    flags->programs.bindir = flags->source->installation->bindir;
    /* A saved scenario must create the extensions itself. */
    if (flags->save_path && !flags->programs.dump && flags->source->extensions->len > 0)
        flags->programs.dump = g_string_new(nullptr);
    return true;
}

SearchOptions run_flags_get_search_options(const RunFlags *flags, const Scenario *scenario,
                                           Isolation isolation)
{
    return (SearchOptions){
        .sandbox = {.server_options = &flags->server,
                    .scenario = scenario,
                    .template_database = flags->server.conninfo ? flags->template_database : nullptr,
                    .role = flags->role,
                    .isolation = isolation,
                    .deadline = compute_deadline(flags),
                    .prepare =
                        flags->programs.setup_commands || flags->programs.dump ? programs_set_up : nullptr,
                    .context = (void *)&flags->programs},
        .create_driver = scenario_has_programs(scenario) ? program_driver_new : nullptr,
        .is_strict = flags->is_strict};
}

static void append_flag(GString *command, const char *flag, const char *value)
{
    g_autofree char *quoted = value ? text_quote_for_shell(value) : nullptr;

    if (value)
        g_string_append_printf(command, " %s%s%s", flag, *flag ? " " : "", quoted);
}

static void append_flags(GString *command, const char *flag, char **values)
{
    for (; values && *values; values++)
        append_flag(command, flag, *values);
}

char *run_flags_format_replay_command(const RunFlags *flags, const char *path, Isolation isolation)
{
    GString *command = g_string_new("pgtangle replay");
    g_autofree char *level =
        isolation ? g_strdelimit(g_strdup(isolation_get_name(isolation)), " ", '-') : nullptr;

    append_flag(command, "", path);
    append_flags(command, "--setup-command", flags->programs.setup_commands);
    append_flags(command, "--setup", flags->scenario.setup_files);
    append_flag(command, "--service", flags->programs.service);
    append_flag(command, "--ready", flags->programs.ready);
    append_flag(command, "--late-work", flags->late_work);
    append_flags(command, "--actor", flags->scenario.commands);
    append_flags(command, "--migration", flags->scenario.migration_files);
    append_flag(command, "--migration-command", flags->scenario.migration_command);
    append_flags(command, "--allow-connect", flags->programs.allowed_destinations);
    append_flags(command, "--invariant", flags->scenario.invariants);
    if (flags->scenario.max_attempts)
        g_string_append_printf(command, " --retry %d", flags->scenario.max_attempts);
    append_flag(command, "--isolation", level);
    g_string_append(command, flags->is_strict ? " --strict" : "");
    append_flag(command, "--role", flags->role);
    /* The real connection string may contain a password. */
    append_flag(command, "-d", flags->source_conninfo ? "CONNINFO" : nullptr);
    append_flag(command, "--template", flags->template_database);
    append_flag(command, "--pg-bindir", flags->server.bindir);
    return g_string_free(command, FALSE);
}
