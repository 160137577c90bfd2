#include "scenario/scenario.h"

#include <string.h>

#include "base/text.h"
#include "scenario/fault_kind.h"
#include "scenario/guard.h"
#include "scenario/migration.h"
#include "scenario/scenario_builder.h"
#include "scenario/script_items.h"
#include "scenario/spec_scenario.h"
#include "scenario/sql_scenario.h"
#include "scenario/variables.h"

static void actor_free(void *data)
{
    ScenarioActor *actor = data;

    g_free(actor->name);
    script_unref(actor->script);
    script_unref(actor->session_setup);
    g_hash_table_unref(actor->variables);
    g_free(actor->command);
    g_free(actor);
}

static void invariant_free(void *data)
{
    ScenarioInvariant *invariant = data;

    g_free(invariant->name);
    script_unref(invariant->script);
    g_free(invariant);
}

static Scenario *scenario_new(const char *path)
{
    Scenario *scenario = g_new0(Scenario, 1);

    scenario->path = g_strdup(path);
    scenario->setup = g_ptr_array_new_with_free_func((GDestroyNotify)script_unref);
    scenario->actors = g_ptr_array_new_with_free_func(actor_free);
    scenario->invariants = g_ptr_array_new_with_free_func(invariant_free);
    scenario->permutations = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    scenario->allowed = g_ptr_array_new_with_free_func(g_free);
    scenario->input_paths = g_ptr_array_new_with_free_func(g_free);
    scenario->strings = g_string_chunk_new(256);
    return scenario;
}

void scenario_free(Scenario *scenario)
{
    if (!scenario)
        return;
    g_free(scenario->path);
    g_free(scenario->title);
    g_ptr_array_unref(scenario->setup);
    g_ptr_array_unref(scenario->actors);
    g_ptr_array_unref(scenario->invariants);
    g_ptr_array_unref(scenario->permutations);
    g_ptr_array_unref(scenario->allowed);
    g_ptr_array_unref(scenario->input_paths);
    g_string_chunk_free(scenario->strings);
    g_free(scenario);
}

/* Returns all scripts of `scenario`, which owns them. The caller owns the array. */
static GPtrArray *list_scripts(const Scenario *scenario)
{
    GPtrArray *scripts = g_ptr_array_new();

    g_ptr_array_extend(scripts, scenario->setup, nullptr, nullptr);
    for (unsigned i = 0; i < scenario->actors->len; i++) {
        const ScenarioActor *actor = scenario->actors->pdata[i];

        if (actor->session_setup)
            g_ptr_array_add(scripts, actor->session_setup);
        if (actor->script)
            g_ptr_array_add(scripts, actor->script);
    }
    for (unsigned i = 0; i < scenario->invariants->len; i++)
        g_ptr_array_add(scripts, ((ScenarioInvariant *)scenario->invariants->pdata[i])->script);
    return scripts;
}

static bool read_file(Scenario *scenario, const char *text, GError **error)
{
    g_autofree char *lowercase_path = g_ascii_strdown(scenario->path, -1);

    return g_str_has_suffix(lowercase_path, ".spec")
               ? spec_scenario_read(scenario, scenario->path, text, error)
               : sql_scenario_read(scenario, scenario->path, text, false, error);
}

static bool has_actor(const Scenario *scenario, const char *name)
{
    for (unsigned i = 0; i < scenario->actors->len; i++) {
        if (strcmp(((ScenarioActor *)scenario->actors->pdata[i])->name, name) == 0)
            return true;
    }
    return false;
}

static bool add_program(Scenario *scenario, const char *command, GError **error)
{
    SourceLocation location = {"--actor", 0};
    char name[] = "a";

    if (!command[strspn(command, " \t\n")])
        return error_set_at_location(error, location, "give the shell command that runs the program",
                                     "the command is empty");
    while (has_actor(scenario, name))
        name[0]++;

    ScenarioActor *actor = scenario_add_actor(scenario, name, location, error);

    if (actor)
        actor->command = g_strdup(command);
    return actor;
}

static bool apply_flags(Scenario *scenario, const ScenarioFlags *flags, GError **error)
{
    scenario->title = g_strdup(flags->title ? flags->title : scenario->path);
    for (char **command = flags->commands; command && *command; command++) {
        if (!add_program(scenario, *command, error))
            return false;
    }
    if (!scenario_add_migration(scenario, flags, error))
        return false;
    for (char **sql = flags->invariants; sql && *sql; sql++) {
        if (!scenario_add_invariant_sql(scenario, *sql, (SourceLocation){"--invariant", 0}, error))
            return false;
    }
    for (char **list = flags->allowed; list && *list; list++) {
        if (!scenario_add_allowed_findings(scenario, *list, (SourceLocation){"--allow", 0}, error))
            return false;
    }
    if (flags->max_attempts < 0 || flags->max_attempts > SCENARIO_MAX_ATTEMPTS)
        return error_set_at_location(
            error, (SourceLocation){"--retry", 0}, "give the total number of attempts, as in --retry 3",
            "%d is not a number from 1 to %d", flags->max_attempts, SCENARIO_MAX_ATTEMPTS);
    scenario->max_attempts = flags->max_attempts ? flags->max_attempts : MAX(scenario->max_attempts, 1);
    return scenario_apply_fault_flags(scenario, flags, error);
}

/* Rejects invalid UTF-8. The server would reject the statement in every schedule, and an actor that does
 * nothing would pass the check. */
static bool check_encoding(const Script *script, GError **error)
{
    for (int i = 0; script && i < script_get_statement_count(script); i++) {
        const char *source = script_get_source(script, i), *invalid;

        if (!g_utf8_validate(source, -1, &invalid))
            return error_set_at_location(
                error, source_location_advance(script_get_location(script, i), source, invalid),
                "save the file as UTF-8", "the byte 0x%02X is not UTF-8", (guchar)*invalid);
    }
    return true;
}

static bool check_actors(const Scenario *scenario, bool is_from_file, GError **error)
{
    const char *hint = is_from_file
                           ? "start each connection's SQL with a line -- @actor NAME (in a .spec file, "
                             "session NAME); two @actor lines in a row share the SQL below them"
                           : "give --actor COMMAND for each program; the same command may be given twice";

    if (scenario->actors->len == 0)
        return error_set_at_location(error, (SourceLocation){scenario->path, 0}, hint, "there is no actor");
    for (unsigned i = 0; i < scenario->actors->len; i++) {
        const ScenarioActor *actor = scenario->actors->pdata[i];

        if (actor->script && script_get_statement_count(actor->script) == 0)
            return error_set_at_location(error, actor->location, "write its statements below this line",
                                         "the actor \"%s\" has no SQL", actor->name);
        if (!check_encoding(actor->script, error))
            return false;
        if (scenario->actors->len < SCENARIO_MIN_ACTORS)
            return error_set_at_location(error, actor->location, hint,
                                         "there is only one actor, and a race needs two");
    }
    return true;
}

static bool check_invariants(const Scenario *scenario, GError **error)
{
    for (unsigned i = 0; i < scenario->invariants->len; i++) {
        ScenarioInvariant *invariant = scenario->invariants->pdata[i];
        const Script *script = invariant->script;

        if (script_get_statement_count(script) == 0)
            return error_set_at_location(
                error, invariant->location,
                "give it a query that returns one boolean; after @invariant NAME, on the next line",
                "this invariant has no query");
        if (script_get_statement_count(script) > 1)
            return error_set_at_location(
                error, script_get_location(script, 1),
                "join them with AND, or give each its own invariant; the setup comes before the "
                "first directive",
                "an invariant is one query, and this is a second");
        if (!*invariant->name) {
            g_free(invariant->name);
            invariant->name = text_to_single_line(script_get_source(script, 0), 0);
        }
    }
    return true;
}

typedef const char *StatementMatcher(const char *sql);

/* Returns the first non-nullptr result of `match` over all statements and sets `location`, or returns
 * nullptr. */
static const char *find_statement(const Scenario *scenario, StatementMatcher *match, SourceLocation *location)
{
    g_autoptr(GPtrArray) scripts = list_scripts(scenario);

    for (unsigned i = 0; i < scripts->len; i++) {
        for (int index = 0; index < script_get_statement_count(scripts->pdata[i]); index++) {
            const char *description = match(script_get_source(scripts->pdata[i], index));

            *location = script_get_location(scripts->pdata[i], index);
            if (description)
                return description;
        }
    }
    return nullptr;
}

static const char *match_shell_command(const char *sql)
{
    return guard_starts_shell(sql) ? "a scenario may not start a shell command" : nullptr;
}

static bool check_no_shell(const Scenario *scenario, GError **error)
{
    SourceLocation location;
    const char *description = find_statement(scenario, match_shell_command, &location);

    return !description || error_set_at_location(error, location, GUARD_SHELL_HINT, "%s", description);
}

Scenario *scenario_load(const char *path, const ScenarioFlags *flags, GError **error)
{
    return scenario_load_text(path, nullptr, flags, error);
}

Scenario *scenario_load_text(const char *path, const char *text, const ScenarioFlags *flags, GError **error)
{
    static const ScenarioFlags no_flags;

    flags = flags ? flags : &no_flags;

    const char *first_setup_path = flags->setup_files ? flags->setup_files[0] : nullptr;
    g_autoptr(Scenario) scenario = scenario_new(path               ? path
                                                : first_setup_path ? first_setup_path
                                                                   : "command line");

    for (char **file = flags->setup_files; file && *file; file++) {
        if (!sql_scenario_read(scenario, *file, nullptr, true, error))
            return nullptr;
    }
    if ((path && !read_file(scenario, text, error)) || !apply_flags(scenario, flags, error) ||
        !check_no_shell(scenario, error) || !check_actors(scenario, path, error) ||
        !check_invariants(scenario, error))
        return nullptr;
    return g_steal_pointer(&scenario);
}

/* Steps through `script` without a server, so that text from \set and @actor variables is checked too.
 * Returns the first result of guard_find_cluster_change(), or nullptr. A setup script (`variables` is
 * nullptr) adds its variables to `inherited`. */
static const char *find_expanded_cluster_change(const Script *script, GHashTable *inherited,
                                                GHashTable *variables, SourceLocation *location)
{
    g_autoptr(ScriptCursor) cursor = script_cursor_new(script, inherited, variables);

    for (const Statement *statement; (statement = script_cursor_next(cursor));) {
        bool is_expanded = strcmp(statement->sql, script_get_source(script, statement->index)) != 0;
        const char *description = is_expanded ? guard_find_cluster_change(statement->sql) : nullptr;

        *location = statement->location;
        if (description)
            return description;
    }
    if (!variables)
        variables_copy_into(inherited, script_cursor_get_variables(cursor));
    return nullptr;
}

bool scenario_find_cluster_change(const Scenario *scenario, SourceLocation *location,
                                  const char **description)
{
    g_autoptr(GHashTable) inherited = variables_new();

    *description = find_statement(scenario, guard_find_cluster_change, location);
    for (unsigned i = 0; i < scenario->setup->len && !*description; i++)
        *description = find_expanded_cluster_change(scenario->setup->pdata[i], inherited, nullptr, location);
    for (unsigned i = 0; i < scenario->actors->len && !*description; i++) {
        const ScenarioActor *actor = scenario->actors->pdata[i];

        if (actor->script)
            *description = find_expanded_cluster_change(actor->script, inherited, actor->variables, location);
    }
    return *description;
}

const char *scenario_get_actor_name(const Scenario *scenario, int actor)
{
    g_assert(actor >= 0 && (guint)actor < scenario->actors->len);
    return ((const ScenarioActor *)scenario->actors->pdata[actor])->name;
}

int scenario_get_migration_actor(const Scenario *scenario)
{
    int last_actor = (int)scenario->actors->len - 1;

    return ((const ScenarioActor *)scenario->actors->pdata[last_actor])->is_migration ? last_actor : -1;
}

bool scenario_has_programs(const Scenario *scenario)
{
    for (guint i = 0; i < scenario->actors->len; i++) {
        if (((const ScenarioActor *)scenario->actors->pdata[i])->command)
            return true;
    }
    return false;
}
