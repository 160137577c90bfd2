/* Gives all backends their times from one logical clock, so that a schedule has the same times in each run.
 */
#include "generated_values.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

static TimestampTz transaction_time; /* 0 until the transaction has been given one */
static TimestampTz statement_time;
static bool is_transaction_time_new;
static bool is_transaction_time_used;
static bool is_transaction_time_logged; /* as a use that is not internal; see time_calls.c */
static bool has_planned_time_keyword;
static uint32 tick_count;

void logical_clock_reset(void)
{
    has_planned_time_keyword = false;
    tick_count = 0;
}

void logical_clock_begin_step(void)
{
    statement_time = 0;
    is_transaction_time_new = false;
}

void logical_clock_end_transaction(void)
{
    transaction_time = 0;
    is_transaction_time_used = is_transaction_time_logged = false;
}

TransactionTimeState get_transaction_time_state(void)
{
    return (TransactionTimeState){is_transaction_time_new, is_transaction_time_used};
}

uint32 get_tick_count(void)
{
    return tick_count;
}

static TimestampTz advance_clock(void)
{
    TimestampTz *clock = &observer_memory->clock;

    apply_rollover(++tick_count);
    return *clock = has_option(OBSERVE_REAL_CLOCK) ? Max(*clock + 1, GetCurrentTimestamp())
                                                   : *clock + observer_memory->clock_tick_us;
}

void log_time_used(ValueSource source)
{
    if (source != SOURCE_TRANSACTION_TIME || !is_transaction_time_logged)
        observer_log((Record){.kind = RECORD_TIME_USED, .mode = source}, nullptr, 0);
    is_transaction_time_used |= source == SOURCE_TRANSACTION_TIME;
    is_transaction_time_logged |= source == SOURCE_TRANSACTION_TIME;
}

static void log_time_call(FunctionCallInfo fcinfo, ValueSource source)
{
    if (!log_internal_time_call(fcinfo, source))
        log_time_used(source);
    is_transaction_time_used |= source == SOURCE_TRANSACTION_TIME;
}

void apply_logical_clock(void)
{
    observer_synchronize();

    TimestampTz now = statement_time == 0 || transaction_time == 0 ? advance_clock() : 0;

    is_transaction_time_new |= transaction_time == 0;
    if (statement_time == 0)
        statement_time = supply_value(SOURCE_STATEMENT_TIME, InvalidOid, now);
    if (transaction_time == 0)
        transaction_time = supply_value(SOURCE_TRANSACTION_TIME, InvalidOid, now);
    SetParallelStartTimestamps(transaction_time, GetCurrentStatementStartTimestamp());
    /* CURRENT_TIMESTAMP calls no function, and a cached plan may contain it. */
    if (has_planned_time_keyword && execution_context.depth > 0)
        log_time_used(SOURCE_TRANSACTION_TIME);
}

static Datum get_transaction_time(FunctionCallInfo fcinfo, PGFunction original)
{
    apply_logical_clock();
    log_time_call(fcinfo, SOURCE_TRANSACTION_TIME);
    return original(fcinfo);
}

static Datum parse_time(FunctionCallInfo fcinfo, PGFunction original)
{
    const char *literal = PG_GETARG_CSTRING(0) ? PG_GETARG_CSTRING(0) : "";
    bool is_now = strcasestr(literal, "now");
    bool names_day =
        strcasestr(literal, "today") || strcasestr(literal, "tomorrow") || strcasestr(literal, "yesterday");

    if (is_now || names_day) {
        apply_logical_clock();
        log_time_used(SOURCE_TRANSACTION_TIME);
    }
    if (names_day || (is_now && fcinfo->flinfo && fcinfo->flinfo->fn_oid == F_DATE_IN))
        log_day_period();
    return original(fcinfo);
}

static Datum get_statement_time(FunctionCallInfo fcinfo, [[maybe_unused]] PGFunction original)
{
    apply_logical_clock();
    log_time_call(fcinfo, SOURCE_STATEMENT_TIME);
    PG_RETURN_TIMESTAMPTZ(statement_time);
}

TimestampTz read_clock(void)
{
    observer_reach_point(POINT_VALUE);

    TimestampTz time = supply_value(SOURCE_CLOCK_TIME, InvalidOid, advance_clock());

    observer_reach_point(POINT_AFTER);
    return time;
}

static Datum get_clock_time([[maybe_unused]] FunctionCallInfo fcinfo, [[maybe_unused]] PGFunction original)
{
    PG_RETURN_TIMESTAMPTZ(read_clock());
}

static Datum format_clock_time([[maybe_unused]] FunctionCallInfo fcinfo, [[maybe_unused]] PGFunction original)
{
    return DirectFunctionCall2(timestamptz_to_char, TimestampTzGetDatum(read_clock()),
                               CStringGetTextDatum("Dy Mon DD HH24:MI:SS.US YYYY TZ"));
}

void note_time_keyword(void)
{
    apply_logical_clock();
    has_planned_time_keyword = true;
    log_time_used(SOURCE_TRANSACTION_TIME);
}

#define CLOCK_BUILTINS(X)                                                                                    \
    X(now, get_transaction_time)                                                                             \
    X(timestamptz_in, parse_time)                                                                            \
    X(timestamp_in, parse_time)                                                                              \
    X(timetz_in, parse_time)                                                                                 \
    X(time_in, parse_time)                                                                                   \
    X(date_in, parse_time)                                                                                   \
    X(statement_timestamp, get_statement_time)                                                               \
    X(clock_timestamp, get_clock_time)                                                                       \
    X(timeofday, format_clock_time)

CLOCK_BUILTINS(DEFINE_REPLACEMENT)

void logical_clock_init(void)
{
    static const BuiltinPatch patches[] = {CLOCK_BUILTINS(LIST_REPLACEMENT)};

    patch_builtins(patches, lengthof(patches));
}
