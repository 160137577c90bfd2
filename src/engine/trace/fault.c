#include "engine/trace/fault.h"

static guint64 get_sort_key(Fault fault)
{
    return (guint64)fault.actor << 56 | (guint64)fault.step_number << 40 | (guint64)fault.commit_number << 8 |
           fault.kind;
}

bool fault_set_contains(const FaultSet *set, Fault fault)
{
    for (int i = 0; i < set->count; i++) {
        if (get_sort_key(set->faults[i]) == get_sort_key(fault))
            return true;
    }
    return false;
}

void fault_set_add(FaultSet *set, Fault fault)
{
    if (fault_set_contains(set, fault))
        return;
    g_assert(set->count < MAX_FAULTS);

    int index = set->count++;

    for (; index > 0 && get_sort_key(set->faults[index - 1]) > get_sort_key(fault); index--)
        set->faults[index] = set->faults[index - 1];
    set->faults[index] = fault;
}

char *fault_set_format(const FaultSet *set, const Scenario *scenario)
{
    GString *text = g_string_new(nullptr);

    for (int i = 0; i < set->count; i++) {
        Fault fault = set->faults[i];

        g_string_append_printf(text, "%s%s=", i > 0 ? "," : "", fault_kind_get_name(fault.kind));
        g_string_append_uri_escaped(text, scenario_get_actor_name(scenario, fault.actor), nullptr, TRUE);
        g_string_append_printf(text, ":%d", fault.step_number);
        if (fault.commit_number > 0)
            g_string_append_printf(text, "@commit%u", fault.commit_number);
    }
    return g_string_free(text, FALSE);
}
