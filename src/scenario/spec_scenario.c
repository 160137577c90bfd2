#include "scenario/spec_scenario.h"

#include <string.h>

#include "scenario/scenario_builder.h"
#include "scenario/script_items.h"
#include "scenario/spec_file.h"
#include "scenario/spelling.h"
#include "sql/split.h"

static bool add_block(Script *script, SpecBlock block, const char *path, const char *step, GError **error)
{
    return !block.sql || script_add_block(script, block.sql, (SourceLocation){path, block.line}, step, error);
}

static bool add_session(Scenario *scenario, const SpecSession *session, const char *path, GError **error)
{
    ScenarioActor *actor =
        scenario_add_actor(scenario, session->name, (SourceLocation){path, session->line}, error);

    if (!actor)
        return false;
    actor->script = script_new();
    actor->session_setup = session->setup.sql ? script_new() : nullptr;
    if (!add_block(actor->session_setup, session->setup, path, nullptr, error))
        return false;
    for (unsigned i = 0; i < session->steps->len; i++) {
        const SpecStep *step = session->steps->pdata[i];

        if (!add_block(actor->script, step->block, path,
                       g_string_chunk_insert_const(scenario->strings, step->name), error))
            return false;
    }
    return add_block(actor->script, session->teardown, path, nullptr, error);
}

static void add_permutation(Scenario *scenario, const GArray *spec_permutation, int first_actor)
{
    GArray *permutation = g_array_new(FALSE, FALSE, sizeof(PermutationStep));

    for (unsigned i = 0; i < spec_permutation->len; i++) {
        const SpecStep *step = g_array_index(spec_permutation, SpecPermutationStep, i).step;
        const char *sql = step->block.sql;
        PermutationStep entry = {first_actor + step->session,
                                 g_string_chunk_insert_const(scenario->strings, step->name)};

        if (sql_split_next(sql, sql + strlen(sql)).start)
            g_array_append_val(permutation, entry);
    }
    g_ptr_array_add(scenario->permutations, permutation);
}

/* Reads an "# invariant:" comment, and rejects misspellings: an ignored invariant would turn a failure into a
 * pass. */
static bool read_comment(Scenario *scenario, const char *comment, SourceLocation location, GError **error)
{
    g_autofree char *normalized = spelling_replace_no_break_spaces(comment, strlen(comment));
    const char *text = normalized + strspn(normalized, "# \t");
    bool has_at_sign = *text == '@';

    text += has_at_sign;

    g_autofree char *label = g_strndup(text, strcspn(text, ": \t"));
    const char *rest = text + strlen(label) + strspn(text + strlen(label), " \t");
    SqlToken next = sql_scan_token(rest, rest + strlen(rest));

    if (*rest == ':' && spelling_is_within_distance(label, "invariant", 0))
        return scenario_add_invariant_sql(scenario, rest + 1, location, error);
    if ((*rest == ':' || has_at_sign || sql_token_is(&next, "select")) &&
        spelling_is_within_distance(label, "invariant", 1))
        return error_set_at_location(error, location, "did you mean # invariant: SQL?",
                                     "this comment looks like an invariant, but its syntax is wrong");
    if (has_at_sign &&
        (spelling_is_within_distance(label, "retry", 0) || spelling_is_within_distance(label, "allow", 0)))
        return error_set_at_location(error, location, "use the flags --retry and --allow",
                                     "a .spec file has no @%s", label);
    return true;
}

bool spec_scenario_read(Scenario *scenario, const char *path, const char *text, GError **error)
{
    g_autoptr(SpecFile) spec = text ? spec_file_parse(path, text, error) : spec_file_read(path, error);
    int first_actor = (int)scenario->actors->len;

    if (!spec)
        return false;
    g_ptr_array_add(scenario->input_paths, g_strdup(path));
    for (unsigned i = 0; i < spec->setups->len; i++) {
        if (!add_block(scenario_add_setup(scenario), g_array_index(spec->setups, SpecBlock, i), path, nullptr,
                       error))
            return false;
    }
    for (unsigned i = 0; i < spec->sessions->len; i++) {
        if (!add_session(scenario, spec->sessions->pdata[i], path, error))
            return false;
    }
    for (unsigned i = 0; i < spec->comments->len; i++) {
        const SpecComment *comment = &g_array_index(spec->comments, SpecComment, i);

        if (!read_comment(scenario, comment->text, (SourceLocation){path, comment->line}, error))
            return false;
    }
    for (unsigned i = 0; i < spec->permutations->len; i++)
        add_permutation(scenario, spec->permutations->pdata[i], first_actor);
    return true;
}
