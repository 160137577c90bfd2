/* Logs when the result of rounding the current time, as with date_trunc() or CURRENT_DATE, would next change.
 * A period is the unit of that rounding, such as a minute or a day. A rollover makes one period end during a
 * run. */
#include "generated_values.h"

#include <math.h>

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

/* A run starts this long before the period ends, so a lease of less than a second expires then. */
constexpr int64 START_BEFORE_ROLLOVER_US = 990'000;

constexpr int MAX_LOGGED_CALL_SITES = 32;
constexpr size_t MAX_SEARCHED_TEXT_SIZE = 1024;

/* A field such as the hour returns to its value after at most this many changes. */
constexpr int MAX_CYCLE_LENGTH = 60;

static const struct {
    const char *unit;
    int64 max_length_us;
} periods[PERIOD_COUNT] = {
    [PERIOD_MILLISECOND] = {"second", USECS_PER_MILLISECOND},
    [PERIOD_SECOND] = {"second", USECS_PER_SEC},
    [PERIOD_MINUTE] = {"minute", USECS_PER_MINUTE},
    [PERIOD_HOUR] = {"hour", USECS_PER_HOUR},
    [PERIOD_DAY] = {"day", USECS_PER_DAY + USECS_PER_HOUR},
    [PERIOD_WEEK] = {"week", 7 * USECS_PER_DAY + USECS_PER_HOUR},
    [PERIOD_MONTH] = {"month", 31 * USECS_PER_DAY + USECS_PER_HOUR},
    [PERIOD_YEAR] = {"year", 367 * USECS_PER_DAY},
};

/* The call sites of the current step whose periods have been logged. */
static const void *logged_call_sites[MAX_LOGGED_CALL_SITES];
static int logged_call_site_count;

void clock_rollovers_begin_step(void)
{
    time_numbers_begin_step();
    logged_call_site_count = 0;
}

/* Periods are those of UTC. */
static TimestampTz find_period_start(Period period, TimestampTz time)
{
    return DatumGetTimestamp(DirectFunctionCall2(timestamp_trunc, CStringGetTextDatum(periods[period].unit),
                                                 TimestampGetDatum(time)));
}

static TimestampTz find_period_end(Period period, TimestampTz time)
{
    return find_period_start(period, find_period_start(period, time) +
                                         Max(periods[period].max_length_us, USECS_PER_SEC));
}

void apply_rollover(uint32 tick_number)
{
    ObserverMemory *memory = observer_memory;
    ClockRollover rollover = memory->rollover;

    if (!rollover.period)
        return;
    if (memory->rollover_time == 0) {
        int64 offset_us = rollover.offset_ms * USECS_PER_MILLISECOND;

        memory->rollover_time =
            find_period_end(rollover.period, memory->clock + START_BEFORE_ROLLOVER_US - offset_us) +
            offset_us;
        memory->clock = memory->rollover_time - START_BEFORE_ROLLOVER_US;
    }
    if (rollover.actor == observer_slot->actor && rollover.tick_number == tick_number &&
        !(observer_slot->step_options & STEP_IS_INVARIANT)) {
        memory->clock = Max(memory->clock, memory->rollover_time);
        observer_log((Record){.kind = RECORD_SLEEP}, nullptr, 0);
    }
}

/* `end` is a time of the clock at which some result changes. */
static void log_period(Period period, TimestampTz end)
{
    observer_log((Record){.kind = RECORD_TIME_ROUNDED,
                          .mode = period,
                          .first = (end - find_period_start(period, end)) / USECS_PER_MILLISECOND},
                 nullptr, 0);
}

/* A call of a function that rounds the time among its arguments. */
typedef struct {
    FunctionCallInfo fcinfo;
    PGFunction function;
    int index; /* of that argument */
    int16 result_length;
    bool is_result_by_value;
    PGFunction convert; /* makes that argument from a timestamptz; nullptr if it is a timestamp itself */
} RoundingCall;

static bool have_same_result(const RoundingCall *call, Timestamp first, Timestamp second)
{
    Datum *argument = &call->fcinfo->args[call->index].value;
    Datum original_argument = *argument;
    Datum results[2];

    for (int i = 0; i < 2; i++) {
        *argument = TimestampGetDatum(i == 0 ? first : second);
        *argument = call->convert ? DirectFunctionCall1(call->convert, *argument) : *argument;
        results[i] = call->function(call->fcinfo);
    }
    *argument = original_argument;
    return datumIsEqual(results[0], results[1], call->is_result_by_value, call->result_length);
}

/* Returns the first whole millisecond after `time`, which is one too, that has another result; or DT_NOEND.
 */
static Timestamp find_next_change(const RoundingCall *call, Timestamp time)
{
    int64 distance_us = USECS_PER_MILLISECOND;

    for (; have_same_result(call, time, time + distance_us); distance_us *= 2) {
        if (distance_us > periods[PERIOD_YEAR].max_length_us)
            return DT_NOEND;
    }

    Timestamp change = time + distance_us;

    while ((distance_us /= 2) >= USECS_PER_MILLISECOND)
        change -= have_same_result(call, time, change - distance_us) ? 0 : distance_us;
    return change;
}

static Period find_period_for_length(int64 length_us)
{
    Period period = PERIOD_MILLISECOND;

    while (period < PERIOD_YEAR && length_us > periods[period].max_length_us)
        period++;
    return period;
}

/* Returns true if `time` may be CURRENT_DATE, converted in some time zone. */
static bool is_start_of_today(Timestamp time)
{
    return time % (15 * USECS_PER_MINUTE) == 0 && time > observer_memory->clock - 2 * USECS_PER_DAY &&
           time < observer_memory->clock + USECS_PER_DAY;
}

/* Returns how far `time` lies from the reading of the clock that it is computed from. */
static int64 compute_clock_offset(Timestamp time)
{
    int64 shift_us = time - GetCurrentTransactionStartTimestamp();

    if (is_start_of_today(time))
        return 0;
    if (shift_us % USECS_PER_SEC == 0)
        return shift_us;
    return (int64)rint((double)(time - observer_memory->clock) / USECS_PER_MINUTE) * USECS_PER_MINUTE;
}

/* Logs the next change of the result. For a field such as the hour, which a query may compare with any value,
 * `logs_whole_cycle` logs each change of its cycle. */
static void log_result_changes(const RoundingCall *call, bool logs_whole_cycle)
{
    Timestamp time = call->convert ? GetCurrentTransactionStartTimestamp()
                                   : DatumGetTimestamp(call->fcinfo->args[call->index].value);
    int64 shift_us = compute_clock_offset(time);
    Timestamp changes[MAX_CYCLE_LENGTH + 1] = {find_next_change(call, time - time % USECS_PER_MILLISECOND)};

    changes[1] = changes[0] == DT_NOEND ? DT_NOEND : find_next_change(call, changes[0]);
    if (changes[1] == DT_NOEND)
        return;

    Period period = find_period_for_length(changes[1] - changes[0]);

    if (period == PERIOD_MILLISECOND) {
        log_period(period, 0);
        /* The query may round an exact result itself, as in "floor(extract(epoch FROM now()) / 60)". */
        if (!have_same_result(call, changes[0] + 1, changes[0] + 2)) {
            log_period(PERIOD_MINUTE, 0);
            log_period(PERIOD_DAY, 0);
        }
        return;
    }
    for (int count = 2; logs_whole_cycle && period < PERIOD_YEAR && count <= MAX_CYCLE_LENGTH; count++) {
        changes[count] = find_next_change(call, changes[count - 1]);
        if (changes[count] == DT_NOEND)
            break;
        if (!have_same_result(call, changes[0], changes[count]))
            continue;
        for (int i = 0; i < count; i++)
            log_period(find_period_for_length(changes[count] - changes[0]), changes[i] - shift_us);
        return;
    }
    log_period(period, changes[0] - shift_us);
}

/* The clock starts at a whole second, and its ticks are whole milliseconds. A literal rarely has a fraction,
 * and a time of the setup has microseconds. */
static bool is_clock_time(Timestamp time)
{
    int64 max_shift_us = 2 * periods[PERIOD_YEAR].max_length_us;

    return !has_option(OBSERVE_REAL_CLOCK) && !observer_memory->rollover.period &&
           time > observer_memory->clock - max_shift_us && time < observer_memory->clock + max_shift_us &&
           ((time % USECS_PER_MILLISECOND == 0 && time % USECS_PER_SEC != 0) || is_start_of_today(time));
}

static bool is_new_call_site(const void *site)
{
    observer_synchronize();
    for (int i = 0; i < logged_call_site_count; i++) {
        if (logged_call_sites[i] == site)
            return false;
    }
    if (logged_call_site_count == MAX_LOGGED_CALL_SITES)
        return false;
    logged_call_sites[logged_call_site_count++] = site;
    /* The periods of the further calls are unknown, and most end together with a year. */
    if (logged_call_site_count == MAX_LOGGED_CALL_SITES)
        log_period(PERIOD_YEAR, 0);
    return true;
}

static Datum round_argument(FunctionCallInfo fcinfo, PGFunction original, int index, bool logs_whole_cycle)
{
    Datum result = original(fcinfo);
    RoundingCall call = {fcinfo, original, .index = index};

    if (fcinfo->flinfo && !fcinfo->isnull && is_clock_time(PG_GETARG_TIMESTAMP(index)) &&
        is_new_call_site(fcinfo->flinfo)) {
        get_typlenbyval(get_func_rettype(fcinfo->flinfo->fn_oid), &call.result_length,
                        &call.is_result_by_value);
        log_result_changes(&call, logs_whole_cycle);
    }
    return result;
}

static Datum round_first_argument(FunctionCallInfo fcinfo, PGFunction original)
{
    return round_argument(fcinfo, original, 0, false);
}

static Datum round_second_argument(FunctionCallInfo fcinfo, PGFunction original)
{
    return round_argument(fcinfo, original, 1, false);
}

static Datum format_time(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = round_argument(fcinfo, original, 0, true);

    if (!fcinfo->isnull && is_clock_time(PG_GETARG_TIMESTAMP(0)))
        note_formatted_time(fcinfo, result);
    return result;
}

static Datum extract_field(FunctionCallInfo fcinfo, PGFunction original)
{
    return round_argument(fcinfo, original, 1, true);
}

/* Logs the changes of the transaction's time when it is cast to a date, or else rounded to `precision`. */
static void log_cast_changes(bool is_date, int32 precision)
{
    LOCAL_FCINFO(fcinfo, 2);

    InitFunctionCallInfoData(*fcinfo, nullptr, 2, InvalidOid, nullptr, nullptr);
    fcinfo->args[0] = (NullableDatum){TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()), false};
    fcinfo->args[1] = (NullableDatum){Int32GetDatum(precision), false};
    if (is_clock_time(PG_GETARG_TIMESTAMP(0)))
        log_result_changes(&(RoundingCall){fcinfo, is_date ? timestamptz_date : timestamptz_scale, 0,
                                           sizeof(Datum), .is_result_by_value = true},
                           false);
}

void log_keyword_period(const SQLValueFunction *keyword)
{
    if (keyword->op == SVFOP_CURRENT_DATE ||
        (keyword->typmod >= 0 && keyword->typmod < MAX_TIMESTAMP_PRECISION))
        log_cast_changes(keyword->op == SVFOP_CURRENT_DATE, keyword->typmod);
}

void log_day_period(void)
{
    log_cast_changes(true, -1);
}

/* A script may store now() in a variable, and cast that text. */
static Datum parse_date(FunctionCallInfo fcinfo, PGFunction original)
{
    if (PG_GETARG_CSTRING(0) && strchr(PG_GETARG_CSTRING(0), '.') &&
        is_new_call_site((const void *)original)) {
        apply_logical_clock();
        log_day_period();
    }
    return original(fcinfo);
}

/* Extracts a field from a date or a time of day, which `convert` makes from a timestamptz. */
static Datum extract_converted_field(FunctionCallInfo fcinfo, PGFunction original, PGFunction convert)
{
    Datum result = original(fcinfo);
    TimestampTz now = GetCurrentTransactionStartTimestamp();
    RoundingCall call = {fcinfo, original, .index = 1, .convert = convert};

    if (fcinfo->flinfo && !fcinfo->isnull && is_clock_time(now) &&
        DirectFunctionCall1(convert, TimestampTzGetDatum(now)) == PG_GETARG_DATUM(1) &&
        is_new_call_site(&fcinfo->flinfo->fn_extra)) {
        get_typlenbyval(get_func_rettype(fcinfo->flinfo->fn_oid), &call.result_length,
                        &call.is_result_by_value);
        log_result_changes(&call, true);
    }
    return result;
}

static Datum extract_time_field(FunctionCallInfo fcinfo, PGFunction original)
{
    return extract_converted_field(fcinfo, original, timestamptz_time);
}

/* Each field of a date changes at the end of a year, except for its week. */
static Datum extract_date_field(FunctionCallInfo fcinfo, PGFunction original)
{
    if (llabs(PG_GETARG_DATEADT(1) - observer_memory->clock / USECS_PER_DAY) <= 1 &&
        is_new_call_site(fcinfo->flinfo)) {
        log_period(PERIOD_WEEK, find_period_start(PERIOD_WEEK, 0));
        log_period(PERIOD_YEAR, 0);
    }
    return extract_converted_field(fcinfo, original, timestamptz_date);
}

/* In `pattern`, 0 stands for any digit. */
static bool matches_digit_pattern(const char *characters, const char *pattern)
{
    for (; *pattern; pattern++, characters++) {
        if (*pattern == '0' ? !isdigit((unsigned char)*characters) : *pattern != *characters)
            return false;
    }
    return true;
}

void log_daily_cutoff(TimestampTz time)
{
    time = (time + USECS_PER_MILLISECOND - 1) / USECS_PER_MILLISECOND * USECS_PER_MILLISECOND;
    if (is_new_call_site((const void *)(uintptr_t)time)) /* NOLINT(performance-no-int-to-ptr) */
        log_period(PERIOD_DAY, time);
}

/* Logs when the current time of day passes the other operand. An operand that has whole milliseconds and a
 * fraction is another reading of the clock. */
static void log_time_of_day_cutoff(const TimeADT operands[static 2])
{
    TimestampTz now = GetCurrentTransactionStartTimestamp();
    TimeADT local_time =
        is_clock_time(now) ? DatumGetTimeADT(DirectFunctionCall1(timestamptz_time, TimestampTzGetDatum(now)))
                           : -1;

    for (int i = 0; local_time >= 0 && i < 2; i++) {
        TimeADT cutoff = operands[1 - i];
        /* The query may have converted the time to another zone. */
        int64 shift_us =
            (int64)rint((double)(operands[i] - local_time) / USECS_PER_MINUTE) * USECS_PER_MINUTE;

        if (operands[i] % USECS_PER_MILLISECOND == 0 &&
            llabs(operands[i] - local_time - shift_us) < USECS_PER_SEC && operands[i] % USECS_PER_SEC != 0 &&
            (cutoff % USECS_PER_SEC == 0 || cutoff % USECS_PER_MILLISECOND != 0)) {
            log_daily_cutoff(now + cutoff - local_time - shift_us);
            log_daily_cutoff(now - local_time - shift_us);
        }
    }
}

static Datum compare_times_of_day(FunctionCallInfo fcinfo, PGFunction original)
{
    if (fcinfo->flinfo && fcinfo->flinfo->fn_expr)
        log_time_of_day_cutoff((TimeADT[]){PG_GETARG_TIMEADT(0), PG_GETARG_TIMEADT(1)});
    return original(fcinfo);
}

static Datum compare_time_ranges(FunctionCallInfo fcinfo, PGFunction original)
{
    for (int i = 0; i < 4; i++) {
        const NullableDatum *first = &fcinfo->args[i / 2];
        const NullableDatum *second = &fcinfo->args[2 + i % 2];

        if (!first->isnull && !second->isnull)
            log_time_of_day_cutoff(
                (TimeADT[]){DatumGetTimeADT(first->value), DatumGetTimeADT(second->value)});
    }
    return original(fcinfo);
}

static Datum compare_zoned_times_of_day(FunctionCallInfo fcinfo, PGFunction original)
{
    const TimeTzADT *first = PG_GETARG_TIMETZADT_P(0);
    const TimeTzADT *second = PG_GETARG_TIMETZADT_P(1);

    if (fcinfo->flinfo && fcinfo->flinfo->fn_expr)
        log_time_of_day_cutoff((TimeADT[]){first->time + first->zone * USECS_PER_SEC,
                                           second->time + second->zone * USECS_PER_SEC});
    return original(fcinfo);
}

/* A cutoff such as "current_date + time '17:00'" recurs each day. */
static Datum add_time_to_date(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = original(fcinfo);
    TimestampTz now = GetCurrentTransactionStartTimestamp();

    if (is_clock_time(now) && !DATE_NOT_FINITE(PG_GETARG_DATEADT(0)) &&
        is_start_of_today(PG_GETARG_DATEADT(0) * USECS_PER_DAY) &&
        DatumGetTimestamp(result) % USECS_PER_SEC == 0)
        log_daily_cutoff(DatumGetTimestampTz(DirectFunctionCall1(timestamp_timestamptz, result)));
    return result;
}

/* Likewise "date_trunc('day', now()) + interval '17 hours'". */
static Datum add_interval_to_day(FunctionCallInfo fcinfo, PGFunction original)
{
    Datum result = original(fcinfo);
    TimestampTz now = GetCurrentTransactionStartTimestamp();

    if (is_start_of_today(PG_GETARG_TIMESTAMPTZ(0)) && is_clock_time(now) &&
        PG_GETARG_INTERVAL_P(1)->time % USECS_PER_SEC == 0 &&
        !TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(result)) && DatumGetTimestampTz(result) > 0)
        log_daily_cutoff(DatumGetTimestampTz(result));
    return result;
}

/* Returns the minutes since midnight of a text that begins as "17:30" does, or -1. */
static int parse_minute_of_day(Datum datum)
{
    const text *value = (const text *)DatumGetPointer(datum);

    if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value) ||
        VARSIZE_ANY_EXHDR(value) < strlen("00:00") || !matches_digit_pattern(VARDATA_ANY(value), "00:00"))
        return -1;

    const char *digits = VARDATA_ANY(value);

    return (digits[0] - '0') * 600 + (digits[1] - '0') * 60 + (digits[3] - '0') * 10 + digits[4] - '0';
}

/* A cutoff may be compared with the result of to_char(). */
static Datum compare_time_texts(FunctionCallInfo fcinfo, PGFunction original)
{
    int minutes[] = {parse_minute_of_day(PG_GETARG_DATUM(0)), parse_minute_of_day(PG_GETARG_DATUM(1))};
    TimestampTz now = GetCurrentTransactionStartTimestamp();

    for (int i = 0; i < 2 && minutes[0] >= 0 && minutes[1] >= 0 && is_clock_time(now); i++) {
        TimeADT local_time = DatumGetTimeADT(DirectFunctionCall1(timestamptz_time, TimestampTzGetDatum(now)));

        /* "<" changes at the start of that minute, and "<=" at its end. */
        for (int offset = 0; offset < 2 && minutes[i] == local_time / USECS_PER_MINUTE; offset++)
            log_daily_cutoff(now - local_time + (minutes[1 - i] + offset) * USECS_PER_MINUTE);
    }
    return original(fcinfo);
}

/* Any part of the text may be used, and each shorter period ends together with a year. The output of a result
 * row has no expression. */
static Datum cast_time_to_text(FunctionCallInfo fcinfo, PGFunction original)
{
    if (fcinfo->flinfo && fcinfo->flinfo->fn_expr && is_clock_time(PG_GETARG_TIMESTAMP(0)) &&
        is_new_call_site(fcinfo->flinfo))
        log_period(PERIOD_YEAR, 0);
    return original(fcinfo);
}

/* The input function applies the precision of a column, as for jsonb_populate_record() and COPY. */
static Datum parse_rounded_time(FunctionCallInfo fcinfo, PGFunction original)
{
    int32 precision = PG_NARGS() > 2 ? PG_GETARG_INT32(2) : -1;

    if (precision >= 0 && precision < MAX_TIMESTAMP_PRECISION && PG_GETARG_CSTRING(0) &&
        strchr(PG_GETARG_CSTRING(0), '.') && is_new_call_site(fcinfo->flinfo)) {
        apply_logical_clock();
        log_cast_changes(false, precision);
    }
    return original(fcinfo);
}

/* Returns true if the first MAX_SEARCHED_TEXT_SIZE bytes of `value` contain a time of day with a fraction, as
 * a time of the clock has in every DateStyle and in JSON. */
static bool contains_time_text(const text *value)
{
    static const char pattern[] = "00:00:00.0";
    const char *characters = VARDATA_ANY(value);
    size_t size = Min(VARSIZE_ANY_EXHDR(value), MAX_SEARCHED_TEXT_SIZE);

    for (size_t start = 0; start + strlen(pattern) <= size; start++) {
        if (matches_digit_pattern(characters + start, pattern))
            return true;
    }
    return false;
}

/* A part of a time's text is rounded to some period. Each shorter one ends together with a year. */
static Datum slice_text(FunctionCallInfo fcinfo, PGFunction original)
{
    const text *value = (const text *)PG_GETARG_POINTER(0);

    if (!VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value) && contains_time_text(value) &&
        is_new_call_site(fcinfo->flinfo))
        log_period(PERIOD_YEAR, 0);
    return original(fcinfo);
}

#define ROUNDING_BUILTINS(X)                                                                                 \
    X(timestamp_date, round_first_argument)                                                                  \
    X(timestamp_scale, round_first_argument)                                                                 \
    X(timestamp_time, round_first_argument)                                                                  \
    X(timestamptz_time, round_first_argument)                                                                \
    X(timestamp_to_char, format_time)                                                                        \
    X(timestamptz_date, round_first_argument)                                                                \
    X(timestamptz_scale, round_first_argument)                                                               \
    X(timestamptz_to_char, format_time)                                                                      \
    X(timestamptz_timetz, round_first_argument)                                                              \
    X(timestamp_bin, round_second_argument)                                                                  \
    X(timestamp_trunc, round_second_argument)                                                                \
    X(timestamptz_bin, round_second_argument)                                                                \
    X(timestamptz_trunc, round_second_argument)                                                              \
    X(timestamptz_trunc_zone, round_second_argument)                                                         \
    X(timestamp_part, extract_field)                                                                         \
    X(timestamptz_part, extract_field)                                                                       \
    X(extract_timestamp, extract_field)                                                                      \
    X(extract_timestamptz, extract_field)                                                                    \
    X(extract_date, extract_date_field)                                                                      \
    X(extract_time, extract_time_field)                                                                      \
    X(time_part, extract_time_field)                                                                         \
    X(time_lt, compare_times_of_day)                                                                         \
    X(time_le, compare_times_of_day)                                                                         \
    X(time_gt, compare_times_of_day)                                                                         \
    X(time_ge, compare_times_of_day)                                                                         \
    X(time_mi_time, compare_times_of_day)                                                                    \
    X(overlaps_time, compare_time_ranges)                                                                    \
    X(timetz_lt, compare_zoned_times_of_day)                                                                 \
    X(timetz_le, compare_zoned_times_of_day)                                                                 \
    X(timetz_gt, compare_zoned_times_of_day)                                                                 \
    X(timetz_ge, compare_zoned_times_of_day)                                                                 \
    X(datetime_timestamp, add_time_to_date)                                                                  \
    X(date_pl_interval, add_time_to_date)                                                                    \
    X(timestamptz_pl_interval, add_interval_to_day)                                                          \
    X(text_lt, compare_time_texts)                                                                           \
    X(text_le, compare_time_texts)                                                                           \
    X(text_gt, compare_time_texts)                                                                           \
    X(text_ge, compare_time_texts)                                                                           \
    X(timestamp_out, cast_time_to_text)                                                                      \
    X(timestamptz_out, cast_time_to_text)                                                                    \
    X(date_in, parse_date)                                                                                   \
    X(timestamp_in, parse_rounded_time)                                                                      \
    X(timestamptz_in, parse_rounded_time)                                                                    \
    X(time_in, parse_rounded_time)                                                                           \
    X(timetz_in, parse_rounded_time)                                                                         \
    X(split_part, slice_text)                                                                                \
    X(textregexsubstr, slice_text)                                                                           \
    X(textregexreplace_noopt, slice_text)                                                                    \
    X(textregexreplace, slice_text)                                                                          \
    X(regexp_match_no_flags, slice_text)                                                                     \
    X(regexp_match, slice_text)                                                                              \
    X(regexp_matches, slice_text)                                                                            \
    X(regexp_matches_no_flags, slice_text)                                                                   \
    X(regexp_split_to_array_no_flags, slice_text)                                                            \
    X(regexp_substr_no_start, slice_text)                                                                    \
    X(regexp_substr_no_n, slice_text)                                                                        \
    X(regexp_substr, slice_text)                                                                             \
    X(text_to_array, slice_text)                                                                             \
    X(varchar, slice_text)                                                                                   \
    X(bpchar, slice_text)                                                                                    \
    X(text_left, slice_text)                                                                                 \
    X(text_substr, slice_text)

ROUNDING_BUILTINS(DEFINE_REPLACEMENT)

void clock_rollovers_init(void)
{
    static const BuiltinPatch patches[] = {ROUNDING_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
