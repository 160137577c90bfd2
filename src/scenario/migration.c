#include "scenario/migration.h"

#include <string.h>

#include "scenario/scenario_builder.h"
#include "scenario/script_reader.h"

#define ACTOR_NAME "migration"

/* A migration file belongs to another tool, so none of its comments is a directive. */
static bool ignore_comment(ScriptReader *, const ScriptComment *, GError **)
{
    return true;
}

static bool read_migration_file(Scenario *scenario, Script *script, const char *path, GError **error)
{
    int previous_count = script_get_statement_count(script);
    ScriptReader reader = {.builder = script_builder_new(script),
                           .file_names = scenario->strings,
                           .input_paths = scenario->input_paths,
                           .on_comment = ignore_comment};
    bool is_read = script_reader_read_file(&reader, path, nullptr, error);

    script_builder_clear(&reader.builder);
    return is_read && (script_get_statement_count(script) > previous_count ||
                       error_set_at_location(error, (SourceLocation){path, 0},
                                             "give the file with the migration's statements",
                                             "the migration has no SQL"));
}

static bool check_migration(const Scenario *scenario, const ScenarioFlags *flags, SourceLocation location,
                            GError **error)
{
    const char *command = flags->migration_command;

    if (command && flags->migration_files)
        return error_set_at_location(error, location, "leave out one of them",
                                     "--migration is given too, and a check has one migration");
    if (command && !command[strspn(command, " \t\r\n")])
        return error_set_at_location(error, location, "is a shell variable unset?", "the command is empty");
    if (scenario->actors->len == 0)
        return error_set_at_location(
            error, location, "give a scenario whose actors send the application's statements, or --actor CMD",
            "there is no traffic to check the migration against");
    if (scenario->permutations->len > 0)
        return error_set_at_location(error, location, "remove the permutation lines",
                                     "%s lists permutations, which have no step of the migration",
                                     scenario->path);
    for (unsigned i = 0; i < scenario->actors->len; i++) {
        const ScenarioActor *actor = scenario->actors->pdata[i];

        if (strcmp(actor->name, ACTOR_NAME) == 0)
            return error_set_at_location(error, actor->location, "rename or remove this actor",
                                         "%s adds the actor \"" ACTOR_NAME "\", and this one has that name",
                                         location.file);
    }
    return true;
}

bool scenario_add_migration(Scenario *scenario, const ScenarioFlags *flags, GError **error)
{
    SourceLocation location = {flags->migration_command ? "--migration-command" : "--migration", 0};

    if (!flags->migration_command && !flags->migration_files)
        return true;

    ScenarioActor *actor = check_migration(scenario, flags, location, error)
                               ? scenario_add_actor(scenario, ACTOR_NAME, location, error)
                               : nullptr;

    if (!actor)
        return false;
    actor->is_migration = true;
    actor->command = g_strdup(flags->migration_command);
    actor->script = actor->command ? nullptr : script_new();
    for (char **path = flags->migration_files; path && *path; path++) {
        if (!read_migration_file(scenario, actor->script, *path, error))
            return false;
    }
    return true;
}
