#include "engine/scheduler/run_memory.h"

#include "base/error.h"

static gint compare_keys(gconstpointer a, gconstpointer b, gpointer)
{
    guint64 first = ((const ReplayedValue *)a)->key;
    guint64 second = ((const ReplayedValue *)b)->key;

    return (first > second) - (first < second);
}

static bool store_replayed_values(ObserverMemory *memory, const GArray *values, GError **error)
{
    memory->replayed_count = 0;
    if (!values)
        return true;
    if (values->len > OBSERVER_MAX_REPLAYED_VALUES) {
        g_set_error(error, RUN_ERROR, RUN_ERROR_INCOMPLETE,
                    "a run generated more than %u sequence values and times", OBSERVER_MAX_REPLAYED_VALUES);
        return false;
    }
    for (guint i = 0; i < values->len; i++) {
        const GeneratedValue *value = &g_array_index(values, GeneratedValue, i);

        memory->replayed[i] =
            (ReplayedValue){observer_get_replay_key(value->statement_id, value->source, value->sequence),
                            value->value, .sequence = value->sequence};
    }
    /* The sort is stable, so the values of one key keep their order. */
    g_qsort_with_data(memory->replayed, (gint)values->len, sizeof(ReplayedValue), compare_keys, nullptr);
    memory->replayed_count = values->len;
    return true;
}

/* A run starts this long before one of the SetupExpiryTimes, and jumps this far beyond it. */
constexpr gint64 EXPIRY_MARGIN_US = 10'000;

static bool start_before_expiry(ObserverMemory *memory, const SetupExpiryTimes *expiry_times, GError **error)
{
    if (memory->rollover.offset_ms == expiry_times->count && expiry_times->last_clock_time != 0) {
        /* The times of the logical clock are whole milliseconds. */
        gint64 setup_time = expiry_times->last_clock_time / G_TIME_SPAN_MILLISECOND * G_TIME_SPAN_MILLISECOND;

        memory->clock = setup_time + EXPIRY_MARGIN_US;
        memory->rollover_time = setup_time + G_TIME_SPAN_SECOND - EXPIRY_MARGIN_US;
        return true;
    }
    if (memory->rollover.offset_ms >= expiry_times->count)
        return error_set(error, TANGLE_ERROR_INPUT,
                         "replay the schedule with the setup that it was found with",
                         "--schedule: new-deadline refers to deadline %d, and the setup has %d",
                         (int)MIN(memory->rollover.offset_ms + 1, G_MAXINT), expiry_times->count);
    memory->clock = expiry_times->times[memory->rollover.offset_ms] - EXPIRY_MARGIN_US;
    memory->rollover_time = memory->clock + 2 * EXPIRY_MARGIN_US;
    return true;
}

bool run_memory_begin(Sandbox *sandbox, const RunOptions *options, const Tracking *tracking, GError **error)
{
    ObserverMemory *memory = observer_get_memory(sandbox->observer);
    bool has_programs = scenario_has_programs(sandbox->options.scenario);
    /* Any run of programs may raise the note on a long transaction, which names the locked rows. */
    bool has_labels = options->records_details || has_programs;
    bool has_points = options->events && options->events->has_pauses;

    memory->run_number++;
    memory->clock = has_programs
                        ? 0
                        : sandbox->start_time + options->clock_skew.start_offset_ms * G_TIME_SPAN_MILLISECOND;
    memory->rollover = sandbox->options.values.rollover;
    memory->rollover_time = 0;
    if (memory->rollover.period == PERIOD_SETUP_EXPIRY &&
        !start_before_expiry(memory, &sandbox->expiry_times, error))
        return false;
    memory->clock_tick_us = memory->rollover.period
                                ? 1
                                : MAX(1, MAX(options->clock_skew.tick_ms, sandbox->options.values.tick_ms)) *
                                      G_TIME_SPAN_MILLISECOND;
    memory->random_mode = sandbox->options.values.random_mode;
    memory->random_seeds = sandbox->options.values.random_seeds;
    memset(&memory->random_uses, 0, offsetof(RandomUses, draws));
    memory->derived_count = 0;
    memory->slept_us = memory->min_timeout_us = 0;
    memory->is_catalog_modified = false;
    memory->tracked_relations = tracking->relations;
    memory->options = (has_points ? OBSERVE_POINTS : 0) |
                      (has_points || !options->events ? OBSERVE_YIELDS : 0) |
                      (tracking->has_transaction_ids ? OBSERVE_TRANSACTION_IDS : 0) |
                      (has_labels ? OBSERVE_REPORT_TEXT : 0) |
                      (has_programs ? OBSERVE_REAL_CLOCK | OBSERVE_RESULT_ORDER : 0);
    memory->options |=
        (scenario_get_migration_actor(sandbox->options.scenario) >= 0 ? OBSERVE_MIGRATION : 0) |
        (tracking->has_heavyweight_try_lock ? OBSERVE_LOCK_RELEASE : 0) |
        (tracking->has_contended_ddl ? OBSERVE_CONCURRENT_DDL : 0);
    memory->first_new_oid = 0;
    return store_replayed_values(memory, options->replayed_values, error);
}

void run_memory_end(Sandbox *sandbox, Tracking *required_tracking)
{
    ObserverMemory *memory = observer_get_memory(sandbox->observer);

    required_tracking->requires_all_waits |=
        memory->min_timeout_us > 0 && memory->slept_us >= memory->min_timeout_us;
    for (guint32 i = 0; i < MIN(memory->slot_limit, OBSERVER_SLOT_COUNT); i++) {
        if (memory->slots[i].state == SLOT_EXECUTING) {
            memory->slots[i].is_observed = false;
            memory->slots[i].log_size = 0;
        }
    }
}

ObserverSlot *run_memory_observe_control(Sandbox *sandbox)
{
    ObserverSlot *slot = observer_find_slot(sandbox->observer, PQbackendPID(sandbox->control->connection));

    observer_get_memory(sandbox->observer)->options &= ~(OBSERVE_REPORT_TEXT | OBSERVE_RESULT_ORDER);
    if (slot) {
        slot->step_number++;
        slot->step_options = STEP_HAS_NO_POINTS | STEP_IS_INVARIANT;
        slot->is_observed = true;
    }
    return slot;
}
