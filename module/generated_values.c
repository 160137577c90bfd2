/* Logs the values that the server generates, or replaces them by those of another run, which the controller
 * supplies. */
#include "generated_values.h"

#include "sequence_uses.h"
#include "utils/builtins.h"

void generated_values_init(void)
{
    logical_clock_init();
    setup_expiry_times_init();
    clock_rollovers_init();
    random_values_init();
    random_uses_init();
    sequence_values_init();
    transaction_ids_init();
}

void generated_values_reset(void)
{
    logical_clock_reset();
    random_values_reset();
    sequence_values_reset();
}

void generated_values_begin_step(void)
{
    logical_clock_begin_step();
    clock_plans_begin_step();
    clock_rollovers_begin_step();
    random_values_begin_step();
}

bool find_replayed_value(ValueSource source, Oid sequence, int64 *value)
{
    uint64 key = observer_get_replay_key(observer_slot->statement_id, source, sequence);
    ReplayedValue *entries = observer_memory->replayed;
    uint32 count = observer_memory->replayed_count;
    uint32 first = 0;

    for (uint32 end = count; first < end;) {
        uint32 middle = first + (end - first) / 2;

        if (entries[middle].key < key)
            first = middle + 1;
        else
            end = middle;
    }

    uint32 index = first < count ? first + entries[first].consumed_count : count;

    if (index >= count || entries[first].key != key || entries[index].key != key)
        return false;
    entries[first].consumed_count++;
    *value = entries[index].value;
    return true;
}

int64 log_generated_value(ValueSource source, Oid sequence, int64 value)
{
    observer_log((Record){.kind = RECORD_VALUE,
                          .mode = source,
                          .flags = source == SOURCE_SEQUENCE && sequence != TRANSACTION_ID_SEQUENCE &&
                                   is_sequence_descending(sequence),
                          .relation = sequence,
                          .number = get_tick_count(),
                          .first = value,
                          .second = Max(DatumGetUInt32(DirectFunctionCall1(hashint8, Int64GetDatum(value))),
                                        VALUE_HASH_NULL + 1)},
                 nullptr, 0);
    return value;
}

int64 supply_value(ValueSource source, Oid sequence, int64 new_value)
{
    find_replayed_value(source, sequence, &new_value);
    return log_generated_value(source, sequence, new_value);
}
