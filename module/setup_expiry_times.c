/* Records the timestamps of the near future that the setup computes, such as the expiry of a lease. */
#include "generated_values.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/timestamp.h"

/* A smaller interval in a setup usually just orders its rows. */
constexpr int64 MIN_EXPIRY_INTERVAL_US = 100'000;

static void add_expiry_time(TimestampTz time)
{
    SetupExpiryTimes *expiry_times = &observer_memory->setup_expiry_times;

    for (int i = 0; i < expiry_times->count; i++) {
        if (llabs(expiry_times->times[i] - time) < USECS_PER_MILLISECOND)
            return;
    }
    if (expiry_times->count < MAX_SETUP_EXPIRY_TIMES)
        expiry_times->times[expiry_times->count++] = time;
}

void record_stored_expiry_times(TupleTableSlot *slot)
{
    for (int i = 0; observer_slot && !observer_slot->is_observed && i < slot->tts_tupleDescriptor->natts;
         i++) {
        Oid type = TupleDescAttr(slot->tts_tupleDescriptor, i)->atttypid;
        bool is_null = true;
        Timestamp time = type == TIMESTAMPTZOID || type == TIMESTAMPOID
                             ? DatumGetTimestamp(slot_getattr(slot, i + 1, &is_null))
                             : 0;

        if (is_null || time < GetCurrentTransactionStartTimestamp() + MIN_EXPIRY_INTERVAL_US)
            continue;

        TimestampTz now = GetCurrentTimestamp();

        if (time > now && time <= now + USECS_PER_SEC)
            add_expiry_time(time);
    }
}

/* Returns false unless `time` is the current time plus a short `interval`, and has been recorded. */
static bool record_expiry_time(TimestampTz time, const Interval *interval)
{
    SetupExpiryTimes *expiry_times = &observer_memory->setup_expiry_times;

    if (interval->month != 0 || interval->day != 0 || interval->time < MIN_EXPIRY_INTERVAL_US ||
        interval->time > USECS_PER_SEC || expiry_times->count >= MAX_SETUP_EXPIRY_TIMES ||
        time < GetCurrentTransactionStartTimestamp() + interval->time ||
        time > GetCurrentTimestamp() + interval->time)
        return false;
    add_expiry_time(time);
    return true;
}

static Datum record_setup_clock_read(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = original(fcinfo);
    SetupExpiryTimes *expiry_times = &observer_memory->setup_expiry_times;

    expiry_times->last_clock_time = Max(expiry_times->last_clock_time, DatumGetTimestampTz(result));
    return result;
}

/* CURRENT_TIMESTAMP calls no function, so any computation with a time counts as a use of the clock. */
static Datum record_setup_time_computation(FunctionCallInfo fcinfo, PGFunction original)
{
    SetupExpiryTimes *expiry_times = &observer_memory->setup_expiry_times;

    expiry_times->last_clock_time = Max(expiry_times->last_clock_time, GetCurrentTransactionStartTimestamp());
    return original(fcinfo);
}

/* A shift adds an interval to a time, or subtracts one. */
static Datum record_setup_interval_arithmetic(FunctionCallInfo fcinfo, PGFunction original)
{
    const Interval *interval = PG_GETARG_INTERVAL_P(1);
    Datum result = record_setup_time_computation(fcinfo, original);
    SetupExpiryTimes *expiry_times = &observer_memory->setup_expiry_times;

    /* A random interval has microseconds. */
    if (!record_expiry_time(DatumGetTimestampTz(result), interval))
        expiry_times->has_fractional_shift |=
            llabs(interval->time % USECS_PER_SEC) >= MIN_EXPIRY_INTERVAL_US &&
            interval->time % USECS_PER_MILLISECOND == 0;
    return result;
}

/* Unlike those of DEFINE_REPLACEMENT, these handlers run in a backend that is not observed, such as the
 * setup's. */
#define DEFINE_SETUP_REPLACEMENT(name, handler)                                                              \
    static PGFunction original_##name;                                                                       \
    static Datum replace_##name(PG_FUNCTION_ARGS)                                                            \
    {                                                                                                        \
        return is_observing() || !observer_memory ? original_##name(fcinfo)                                  \
                                                  : handler(fcinfo, original_##name);                        \
    }

#define SETUP_BUILTINS(X)                                                                                    \
    X(now, record_setup_clock_read)                                                                          \
    X(statement_timestamp, record_setup_clock_read)                                                          \
    X(clock_timestamp, record_setup_clock_read)                                                              \
    X(extract_timestamp, record_setup_time_computation)                                                      \
    X(extract_timestamptz, record_setup_time_computation)                                                    \
    X(timestamp_part, record_setup_time_computation)                                                         \
    X(timestamptz_part, record_setup_time_computation)                                                       \
    X(timestamp_pl_interval, record_setup_interval_arithmetic)                                               \
    X(timestamp_mi_interval, record_setup_interval_arithmetic)                                               \
    X(timestamptz_pl_interval, record_setup_interval_arithmetic)                                             \
    X(timestamptz_mi_interval, record_setup_interval_arithmetic)

SETUP_BUILTINS(DEFINE_SETUP_REPLACEMENT)

void setup_expiry_times_init(void)
{
    static const BuiltinPatch patches[] = {SETUP_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
