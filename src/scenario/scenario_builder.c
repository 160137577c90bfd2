#include "scenario/scenario_builder.h"

#include <string.h>

#include "scenario/script_items.h"
#include "scenario/variables.h"

Script *scenario_add_setup(Scenario *scenario)
{
    Script *script = script_new();

    g_ptr_array_add(scenario->setup, script);
    return script;
}

ScenarioActor *scenario_add_actor(Scenario *scenario, const char *name, SourceLocation location,
                                  GError **error)
{
    for (unsigned i = 0; i < scenario->actors->len; i++) {
        const ScenarioActor *other = scenario->actors->pdata[i];

        if (strcmp(other->name, name) == 0) {
            error_set_at_location(error, location, "give each actor a unique name",
                                  "there is already an actor \"%s\", on line %d", name, other->location.line);
            return nullptr;
        }
    }
    if (scenario->actors->len == SCENARIO_MAX_ACTORS) {
        error_set_at_location(
            error, location, "keep those that touch the same rows; most races need only two or three",
            "a scenario has at most %d actors, and \"%s\" exceeds that limit", SCENARIO_MAX_ACTORS, name);
        return nullptr;
    }

    ScenarioActor *actor = g_new0(ScenarioActor, 1);

    *actor = (ScenarioActor){
        .name = g_utf8_make_valid(name, -1), .location = location, .variables = variables_new()};
    g_ptr_array_add(scenario->actors, actor);
    return actor;
}

static const ScenarioInvariant *find_invariant(const Scenario *scenario, const char *name)
{
    for (unsigned i = 0; i < scenario->invariants->len; i++) {
        const ScenarioInvariant *invariant = scenario->invariants->pdata[i];

        if (strcmp(invariant->name, name) == 0)
            return invariant;
    }
    return nullptr;
}

ScenarioInvariant *scenario_add_invariant(Scenario *scenario, const char *name, SourceLocation location,
                                          GError **error)
{
    const ScenarioInvariant *other = *name ? find_invariant(scenario, name) : nullptr;

    if (other) {
        error_set_at_location(error, location, "give each invariant a unique name",
                              "there is already an invariant \"%s\", on line %d", name, other->location.line);
        return nullptr;
    }

    ScenarioInvariant *invariant = g_new0(ScenarioInvariant, 1);

    *invariant = (ScenarioInvariant){g_utf8_make_valid(name, -1), location, script_new()};
    g_ptr_array_add(scenario->invariants, invariant);
    return invariant;
}

bool scenario_add_invariant_sql(Scenario *scenario, const char *sql, SourceLocation location, GError **error)
{
    g_autofree char *name = g_strstrip(g_strdup(sql));

    if (find_invariant(scenario, name))
        return true;
    return script_add_block(scenario_add_invariant(scenario, name, location, error)->script, sql, location,
                            nullptr, error);
}

static bool is_sqlstate(const char *word)
{
    /* Requires a digit, so that a misspelled five-letter kind is not accepted as a SQLSTATE. */
    return strlen(word) == 5 && strspn(word, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 5 &&
           strpbrk(word, "0123456789");
}

bool scenario_add_allowed_findings(Scenario *scenario, const char *list, SourceLocation location,
                                   GError **error)
{
    static const char *const kinds[] = {"deadlock", "invariant", "error", "anomaly",
                                        "stuck",    "blocking",  nullptr};
    static const char hint[] =
        "name deadlock, invariant, error, anomaly, stuck, blocking, or a SQLSTATE such as 40001";
    g_auto(GStrv) entries = g_strsplit_set(list, ", \t", -1);
    unsigned initial_count = scenario->allowed->len;

    for (char **word = entries; *word; word++) {
        g_autofree char *kind = g_ascii_strdown(*word, -1);
        g_autofree char *sqlstate = g_ascii_strup(*word, -1);

        if (g_strv_contains(kinds, kind))
            g_ptr_array_add(scenario->allowed, g_steal_pointer(&kind));
        else if (is_sqlstate(sqlstate))
            g_ptr_array_add(scenario->allowed, g_steal_pointer(&sqlstate));
        else if (**word)
            return error_set_at_location(error, location, hint,
                                         "\"%s\" is neither a finding kind nor a SQLSTATE", *word);
    }
    return scenario->allowed->len > initial_count ||
           error_set_at_location(error, location, hint, "the list of allowed findings is empty");
}
