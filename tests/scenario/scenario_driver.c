/* Loads a scenario and prints it as JSON, for the Python tests. With -d it also runs the setup and then each
 * actor in turn. Without -d it steps through the scripts without reporting any result. */
#include <stdio.h>

#include "base/error.h"
#include "base/json.h"
#include "engine/sandbox/setup.h"
#include "pg/connection/deadline.h"
#include "pg/connection/query.h"

static void set_location(json_object *object, SourceLocation location)
{
    g_autofree char *text = source_location_format(location);

    json_set_text(object, "location", text);
}

static void run_statement(PGconn *connection, ScriptCursor *cursor, const Statement *statement)
{
    g_autoptr(PGresult) result = PQexec(connection, statement->sql);

    script_cursor_report_result(cursor, result);
}

/* `inherited` has the psql variables that the setup defined, and `variables` those of the actor. */
static void append_script(json_object *array, const Script *script, GHashTable *inherited,
                          GHashTable *variables, PGconn *connection)
{
    g_autoptr(ScriptCursor) cursor = script_cursor_new(script, inherited, variables);
    const Statement *statement;

    do {
        statement = script_cursor_next(cursor);

        g_autoptr(GError) warning = script_cursor_take_warning(cursor);

        if (warning)
            json_set_text(json_append_object(array), "warning", warning->message);
        if (statement) {
            json_object *object = json_append_object(array);

            json_set_text(object, "sql", statement->sql);
            set_location(object, statement->location);
            json_set_text(object, "step", statement->step);
            json_set_text(object, "copy_data", statement->copy_data);
            json_object_object_add(object, "joined",
                                   json_object_new_boolean(statement->shares_message_with_next));
            if (connection)
                run_statement(connection, cursor, statement);
        }
    } while (statement);
}

static void append_actors(json_object *array, const Scenario *scenario, GHashTable *inherited,
                          const char *conninfo)
{
    for (unsigned i = 0; i < scenario->actors->len; i++) {
        const ScenarioActor *actor = scenario->actors->pdata[i];
        json_object *object = json_append_object(array);
        g_autoptr(PGconn) connection = conninfo ? PQconnectdb(conninfo) : nullptr;

        json_set_text(object, "name", actor->name);
        json_set_text(object, "command", actor->command);
        if (actor->session_setup)
            append_script(json_add_array(object, "session_setup"), actor->session_setup, inherited, nullptr,
                          connection);
        if (actor->script)
            append_script(json_add_array(object, "script"), actor->script, inherited, actor->variables,
                          connection);
    }
}

static void set_directives(json_object *root, const Scenario *scenario)
{
    json_object *invariants = json_add_array(root, "invariants");
    json_object *allowed = json_add_array(root, "allowed");
    json_object *permutations = json_add_array(root, "permutations");
    SourceLocation location;
    const char *change;

    for (unsigned i = 0; i < scenario->invariants->len; i++) {
        const ScenarioInvariant *invariant = scenario->invariants->pdata[i];
        json_object *object = json_append_object(invariants);

        json_set_text(object, "name", invariant->name);
        json_set_text(object, "sql", script_get_source(invariant->script, 0));
    }
    for (unsigned i = 0; i < scenario->allowed->len; i++)
        json_object_array_add(allowed, json_object_new_string(scenario->allowed->pdata[i]));
    for (unsigned i = 0; i < scenario->permutations->len; i++) {
        const GArray *permutation = scenario->permutations->pdata[i];
        json_object *steps = json_add_array(json_append_object(permutations), "steps");

        for (unsigned j = 0; j < permutation->len; j++) {
            PermutationStep step = g_array_index(permutation, PermutationStep, j);
            g_autofree char *text = g_strdup_printf("%d:%s", step.actor, step.step);

            json_object_array_add(steps, json_object_new_string(text));
        }
    }
    json_object_object_add(root, "attempts", json_object_new_int(scenario->max_attempts));
    if (scenario_find_cluster_change(scenario, &location, &change)) {
        json_set_text(root, "cluster_change", change);
        set_location(root, location);
    }
}

static bool print_scenario(const Scenario *scenario, const char *conninfo, bool creates_roles,
                           double timeout_s, GError **error)
{
    g_autoptr(PGconn) connection = conninfo ? PQconnectdb(conninfo) : nullptr;
    g_autoptr(GHashTable) inherited = nullptr;
    deadline_set_timeout_flag(timeout_s);

    gint64 deadline = g_get_monotonic_time() + (gint64)(timeout_s * G_USEC_PER_SEC);

    if (connection) {
        inherited =
            (creates_roles ? setup_run_creating_roles : setup_run)(scenario, connection, deadline, error);
        if (!inherited)
            return false;
    }

    json_object *root = json_object_new_object();
    json_object *setup = json_add_array(root, "setup");

    for (unsigned i = 0; i < scenario->setup->len && !connection; i++)
        append_script(setup, scenario->setup->pdata[i], nullptr, nullptr, nullptr);
    append_actors(json_add_array(root, "actors"), scenario, inherited, conninfo);
    set_directives(root, scenario);
    puts(json_object_to_json_string(root));
    json_object_put(root);
    return true;
}

int main(int argc, char **argv)
{
    static ScenarioFlags flags;
    static char *conninfo;
    static gboolean creates_roles; /* as on a temporary server */
    static double timeout_s = 600;
    static const GOptionEntry options[] = {
        {"dbname", 'd', 0, G_OPTION_ARG_STRING, &conninfo, nullptr, nullptr},
        {"create-roles", 0, 0, G_OPTION_ARG_NONE, &creates_roles, nullptr, nullptr},
        {"timeout", 0, 0, G_OPTION_ARG_DOUBLE, &timeout_s, nullptr, nullptr},
        {"setup", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.setup_files, nullptr, nullptr},
        {"invariant", 0, 0, G_OPTION_ARG_STRING_ARRAY, &flags.invariants, nullptr, nullptr},
        {"allow", 0, 0, G_OPTION_ARG_STRING_ARRAY, &flags.allowed, nullptr, nullptr},
        {"actor", 0, 0, G_OPTION_ARG_STRING_ARRAY, &flags.commands, nullptr, nullptr},
        {"retry", 0, 0, G_OPTION_ARG_INT, &flags.max_attempts, nullptr, nullptr},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    g_autoptr(GError) error = nullptr;
    g_autoptr(Scenario) scenario = nullptr;

    g_option_context_add_main_entries(context, options, nullptr);
    if (g_option_context_parse(context, &argc, &argv, &error))
        scenario = scenario_load(argc > 1 ? argv[1] : nullptr, &flags, &error);
    if (scenario && print_scenario(scenario, conninfo, creates_roles, timeout_s, &error))
        return 0;
    fprintf(stderr, "%s\n", error->message);
    return g_error_matches(error, TANGLE_ERROR, TANGLE_ERROR_TIMEOUT) ? 3 : 2;
}
