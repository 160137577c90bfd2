#include "engine/search/clock_rollovers.h"

#include "base/hash.h"

static void add_period(ClockUses *uses, ClockRollover rollover)
{
    if (!uses->periods)
        uses->periods = g_array_new(FALSE, FALSE, sizeof(ClockRollover));
    for (guint i = 0; i < uses->periods->len; i++) {
        const ClockRollover *other = &g_array_index(uses->periods, ClockRollover, i);

        if (other->period == rollover.period && other->offset_ms == rollover.offset_ms)
            return;
    }
    g_array_append_val(uses->periods, rollover);
}

static gpointer get_position_key(int actor, guint32 tick_number)
{
    return GSIZE_TO_POINTER((gsize)tick_number * MAX_ACTORS + actor);
}

void clock_uses_add_run(ClockUses *uses, const Trace *trace)
{
    g_autoptr(GHashTable) counts_by_statement = nullptr;

    uses->has_durations |= trace->uses_durations;
    /* The end of a second is also a delay of nearly that length. */
    if (trace->uses_durations)
        add_period(uses, (ClockRollover){.period = PERIOD_SECOND});
    for (guint i = 0; trace->rounded_periods && i < trace->rounded_periods->len; i++)
        add_period(uses, g_array_index(trace->rounded_periods, ClockRollover, i));
    for (guint i = 0; i < trace->generated_values->len; i++) {
        const GeneratedValue *value = &g_array_index(trace->generated_values, GeneratedValue, i);

        if (!value->is_used || !generated_value_is_time(value))
            continue;
        if (!uses->positions)
            uses->positions = g_hash_table_new(nullptr, nullptr);
        if (!counts_by_statement)
            counts_by_statement = g_hash_table_new(nullptr, nullptr);

        guint count =
            GPOINTER_TO_UINT(g_hash_table_lookup(counts_by_statement, HASH_KEY(value->statement_id))) + 1;

        g_hash_table_insert(counts_by_statement, HASH_KEY(value->statement_id), GUINT_TO_POINTER(count));
        if (count <= MAX_ROLLOVERS_PER_STATEMENT)
            g_hash_table_add(uses->positions, get_position_key(value->actor, value->tick_number));
        else
            uses->has_omitted_times = true;
    }
}

void clock_uses_add_expiry_times(ClockUses *uses, const SetupExpiryTimes *expiry_times)
{
    bool may_have_other_expiry_time =
        expiry_times->last_clock_time != 0 && (expiry_times->has_fractional_shift || uses->has_durations);

    for (int i = 0; i < expiry_times->count + may_have_other_expiry_time; i++)
        add_period(uses, (ClockRollover){.period = PERIOD_SETUP_EXPIRY, .offset_ms = i});
}

void clock_uses_clear(ClockUses *uses)
{
    g_clear_pointer(&uses->periods, g_array_unref);
    g_clear_pointer(&uses->positions, g_hash_table_unref);
}

static gint compare_positions(gconstpointer a, gconstpointer b)
{
    const ClockRollover *first = a;
    const ClockRollover *second = b;

    return first->actor != second->actor
               ? first->actor - second->actor
               : (first->tick_number > second->tick_number) - (first->tick_number < second->tick_number);
}

/* Returns a ClockRollover without a period for each position. The search
 * may have reached a position with only one of several interchangeable actors. */
static GArray *list_positions(const ClockUses *uses, const Symmetry *symmetry)
{
    GArray *positions = g_array_new(FALSE, FALSE, sizeof(ClockRollover));
    g_autoptr(GHashTable) listed_keys = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GList) keys = uses->positions ? g_hash_table_get_keys(uses->positions) : nullptr;

    for (const GList *key = keys; key; key = key->next) {
        gsize actor = GPOINTER_TO_SIZE(key->data) % MAX_ACTORS;
        ClockRollover position = {.actor = symmetry->representatives[actor],
                                  .tick_number = GPOINTER_TO_SIZE(key->data) / MAX_ACTORS};

        if (g_hash_table_add(listed_keys, get_position_key(position.actor, position.tick_number)))
            g_array_append_val(positions, position);
    }
    g_array_sort(positions, compare_positions);
    return positions;
}

GArray *clock_uses_list_rollovers(const ClockUses *uses, const Symmetry *symmetry)
{
    GArray *rollovers = g_array_new(FALSE, FALSE, sizeof(ClockRollover));
    g_autoptr(GArray) positions = list_positions(uses, symmetry);

    for (guint i = 0; positions->len > 0 && uses->periods && i < uses->periods->len; i++) {
        ClockRollover rollover = g_array_index(uses->periods, ClockRollover, i);

        if (rollover.period == PERIOD_MILLISECOND) {
            g_array_append_val(rollovers, rollover);
            continue;
        }
        for (guint j = 0; j < positions->len; j++) {
            rollover.actor = g_array_index(positions, ClockRollover, j).actor;
            rollover.tick_number = g_array_index(positions, ClockRollover, j).tick_number;
            g_array_append_val(rollovers, rollover);
        }
    }
    return rollovers;
}
