/* The flags of the commands that run a scenario: additions to the scenario, and the server that it runs on.
 */
#pragma once

#include "engine/proxy/programs.h"
#include "engine/search/search.h"

/* The GOptionEntry elements that set the migration and the faults of a ScenarioFlags. */
/* clang-format off */
#define MIGRATION_AND_FAULT_ENTRIES(flags) \
    {"migration", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &(flags)->migration_files, \
     "Check this migration, with the application as its traffic", "FILE"}, \
    {"migration-command", 0, 0, G_OPTION_ARG_FILENAME, &(flags)->migration_command, \
     "Check the migration that this command runs", "CMD"}, \
    {"fault", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &(flags)->faults, \
     "Also inject faults: rollback, disconnect, lost-commit or all", "KIND"}, \
    {"max-faults", 0, 0, G_OPTION_ARG_FILENAME, &(flags)->max_faults, \
     "Inject up to N faults in one run (default 1)", "N"}
/* clang-format on */

void scenario_flags_clear(ScenarioFlags *flags);

typedef struct {
    ServerOptions server;  /* only stress has a conninfo here */
    char *source_conninfo; /* -d of check and replay, which only read that server */
    Source *source;        /* see run_flags_read_source() */
    ScenarioFlags scenario;
    ProgramFlags programs;
    char *late_work; /* --late-work, unparsed: the timeout for a service's statements after its response */
    char *save_path;
    char *template_database;
    char *role;
    char *isolation;
    double timeout_seconds;
    gboolean is_strict;

    /* From --isolation: ISOLATION_UNSPECIFIED alone, one level, or all three from the weakest. */
    Isolation levels[3];
    int level_count;
} RunFlags;

void run_flags_clear(RunFlags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RunFlags, run_flags_clear)

/* As command_parse, with these flags after `command_entries`. *flags must be zero except for its default
 * timeout. Afterwards *paths has the scenario files, or a single nullptr if the flags are the whole scenario;
 * it borrows its strings from *arguments. */
[[nodiscard]] bool run_flags_parse(RunFlags *flags, const char *name, const char *operands,
                                   const GOptionEntry *command_entries, GStrv *arguments, GPtrArray **paths,
                                   GError **error);

/* Loads the scenario, which the caller owns. With -d, rejects a scenario that changes anything outside its
 * scratch database. */
[[nodiscard]] Scenario *run_flags_load(const RunFlags *flags, const char *path, GError **error);

/* With -d of check or replay, reads that server, and makes flags->server describe a temporary server with the
 * same configuration. Call it at most once, before run_flags_get_search_options(). */
[[nodiscard]] bool run_flags_read_source(RunFlags *flags, GError **error);

/* Returns options whose deadline starts now. They borrow all the arguments. */
SearchOptions run_flags_get_search_options(const RunFlags *flags, const Scenario *scenario,
                                           Isolation isolation);

/* Returns the command line that replays the scenario with these flags, without --schedule. The caller owns
 * it. */
[[nodiscard]] char *run_flags_format_replay_command(const RunFlags *flags, const char *path,
                                                    Isolation isolation);
