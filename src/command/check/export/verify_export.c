#include "command/check/export/verify_export.h"

#include <glib/gstdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/output_file.h"
#include "engine/search/search.h"

#define NONDETERMINISM_HINT                                                                                  \
    "use fixed values in the scenario instead of random values, clocks or server-generated ids"

/* The result of one step of the .spec file. */
typedef struct {
    const Step *statement; /* the step's last statement */
    const char *sqlstate;
    bool waits;
} StepOutcome;

static Scenario *load_spec_text(const char *spec, GError **error)
{
    g_autofree char *path = nullptr;
    int fd = g_file_open_tmp("pgtangle-export-XXXXXX.spec", &path, error);

    if (fd < 0)
        return nullptr;
    close(fd);

    Scenario *scenario = output_file_write(path, spec, strlen(spec), 0600, error)
                             ? scenario_load(path, &(ScenarioFlags){}, error)
                             : nullptr;

    g_unlink(path);
    return scenario;
}

static StepOutcome get_step_outcome(const Trace *trace, const char *name)
{
    StepOutcome outcome = {.sqlstate = ""};

    for (guint i = 0; i < trace->timeline->len; i++) {
        const TimelineEntry *entry = &g_array_index(trace->timeline, TimelineEntry, i);

        if (g_strcmp0(entry->step->name, name) != 0)
            continue;
        outcome.statement = entry->step->kind == STEP_STATEMENT ? entry->step : outcome.statement;
        outcome.sqlstate = *outcome.sqlstate ? outcome.sqlstate : entry->step->failure.sqlstate;
        outcome.waits |= entry->kind == ENTRY_WAITING;
    }
    return outcome;
}

static const char *describe_outcome(const char *sqlstate, const Step *step)
{
    return *sqlstate ? sqlstate : step && step->tag ? step->tag : "no result";
}

/* `likely_cause` is an earlier step that committed early or returned different rows in this run, or nullptr.
 */
static bool set_difference_error(const ExportedStep *likely_cause, SourceLocation location,
                                 const char *difference, GError **error)
{
    g_autofree char *location_text = source_location_format(location);

    if (!likely_cause)
        return error_set_at_location(error, location, NONDETERMINISM_HINT,
                                     "in the verification run of the .spec file, %s", difference);
    if (likely_cause->commits_early)
        return error_set_at_location(
            error, likely_cause->source->location, "\"pgtangle replay\" can enforce that schedule",
            "isolationtester cannot delay the commit of a statement that must run outside BEGIN; at %s, %s",
            location_text, difference);
    return error_set_at_location(
        error, likely_cause->source->location, NONDETERMINISM_HINT,
        "this statement returns other values in each run, and a .spec file has no variables to "
        "carry them; at %s, %s",
        location_text, difference);
}

static bool compare_traces(const ExportedSteps *exported_steps, const Trace *original, const Verdict *verdict,
                           GError **error)
{
    const ExportedStep *likely_cause = nullptr;
    SourceLocation location = {};

    for (guint i = 0; i < exported_steps->list->len; i++) {
        const ExportedStep *exported = &g_array_index(exported_steps->list, ExportedStep, i);
        const Step *source = exported->source;

        if (!source)
            continue;

        StepOutcome outcome = get_step_outcome(verdict->replayed, exported->name);
        const char *expected_sqlstate = exported->is_deferred_checks ? "" : source->failure.sqlstate;
        const char *expected = describe_outcome(expected_sqlstate, source);
        const char *actual = describe_outcome(outcome.sqlstate, outcome.statement);
        bool has_tags = (source->kind == STEP_STATEMENT && !exported->is_deferred_checks) ||
                        *expected_sqlstate || *outcome.sqlstate;
        g_autofree char *difference =
            g_strdup_printf("the statement gave %s instead of %s", actual, expected);

        location = source->location;
        if (has_tags && strcmp(expected, actual) != 0)
            return set_difference_error(likely_cause, location, difference, error);
        if (outcome.waits != exported->waits)
            return set_difference_error(
                likely_cause, location,
                exported->waits ? "the statement did not wait" : "the statement waited", error);
        if (!likely_cause && (exported->commits_early ||
                              (outcome.statement && outcome.statement->rows_hash != source->rows_hash)))
            likely_cause = exported;
    }
    for (guint i = 0; i < original->invariants->len; i++) {
        if (g_array_index(original->invariants, InvariantResult, i).holds !=
            g_array_index(verdict->replayed->invariants, InvariantResult, i).holds)
            return set_difference_error(likely_cause, location,
                                        "an invariant had the opposite result after this step", error);
    }
    return true;
}

bool verify_export(const char *spec, const ExportedSteps *exported_steps, const Trace *trace,
                   const ServerOptions *server_options, gint64 deadline, GError **error)
{
    g_autoptr(Scenario) scenario = load_spec_text(spec, error);

    if (!scenario)
        return false;

    g_autoptr(GArray) no_moves = g_array_new(FALSE, FALSE, sizeof(Move));
    SearchOptions options = {
        .sandbox = {.server_options = server_options, .scenario = scenario, .deadline = deadline},
        .schedule = &(Schedule){no_moves, .permutation = 0}};
    g_autoptr(Search) search = search_run(&options, error);

    if (!search) {
        g_prefix_error(error, "in the verification run of the .spec file: ");
        return false;
    }
    if (!search_get_verdict(search)->replayed)
        return error_set(error, TANGLE_ERROR_TIMEOUT, nullptr,
                         "the verification run of the .spec file did not finish: %s",
                         search_get_verdict(search)->interruption);
    return compare_traces(exported_steps, trace, search_get_verdict(search), error);
}
