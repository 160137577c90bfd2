#include "scenario/fault_kind.h"

#define KINDS_HINT "name rollback, disconnect, lost-commit or all"

constexpr unsigned ALL_FAULT_KINDS = FAULT_BIT(FAULT_KIND_COUNT) - FAULT_BIT(FAULT_ROLLBACK);

const char *fault_kind_get_name(FaultKind kind)
{
    static const char *const names[FAULT_KIND_COUNT] = {[FAULT_ROLLBACK] = "rollback",
                                                        [FAULT_DISCONNECT] = "disconnect",
                                                        [FAULT_LOST_COMMIT] = "lost-commit"};

    g_assert(kind < FAULT_KIND_COUNT);
    return names[kind];
}

FaultKind fault_kind_parse(const char *name)
{
    g_autofree char *hyphenated_name = g_strdelimit(g_strdup(name), "_", '-');

    for (FaultKind kind = FAULT_ROLLBACK; kind < FAULT_KIND_COUNT; kind++) {
        if (g_ascii_strcasecmp(hyphenated_name, fault_kind_get_name(kind)) == 0)
            return kind;
    }
    return FAULT_NONE;
}

bool scenario_add_fault_kinds(Scenario *scenario, const char *list, SourceLocation location, GError **error)
{
    g_auto(GStrv) entries = g_strsplit_set(list, ", \t", -1);
    unsigned kinds = 0;

    for (char **entry = entries; *entry; entry++) {
        FaultKind kind = fault_kind_parse(*entry);

        if (kind != FAULT_NONE)
            kinds |= FAULT_BIT(kind);
        else if (g_ascii_strcasecmp(*entry, "all") == 0)
            kinds |= ALL_FAULT_KINDS;
        else if (**entry)
            return error_set_at_location(error, location, KINDS_HINT, "there is no fault \"%s\"", *entry);
    }
    scenario->fault_kinds |= kinds;
    return kinds || error_set_at_location(error, location, KINDS_HINT, "the list of faults is empty");
}

bool scenario_apply_fault_flags(Scenario *scenario, const ScenarioFlags *flags, GError **error)
{
    SourceLocation limit_location = {"--max-faults", 0};
    gint64 max_faults = 1;

    for (char **list = flags->faults; list && *list; list++) {
        if (!scenario_add_fault_kinds(scenario, *list, (SourceLocation){"--fault", 0}, error))
            return false;
    }
    if (flags->max_faults &&
        !g_ascii_string_to_signed(flags->max_faults, 10, 1, MAX_FAULTS, &max_faults, nullptr))
        return error_set_at_location(error, limit_location,
                                     "give the number of faults in one run, as in --max-faults 2",
                                     "\"%s\" is not a number from 1 to %d", flags->max_faults, MAX_FAULTS);
    scenario->max_faults = (int)max_faults;
    return !flags->max_faults || scenario->fault_kinds ||
           error_set_at_location(error, limit_location, "add --fault KIND, or a line -- @fault KIND",
                                 "%s has no fault to inject", scenario->path);
}
