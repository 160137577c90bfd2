/* Logs the cutoff in a comparison such as "to_char(now(), 'HH24MI')::int < 1700". */
#include "generated_values.h"

#include <math.h>

#include "access/xact.h"
#include "utils/builtins.h"

/* The latest result of to_char() in the current step that has the form HH24MI or HH24MISS. */
static struct {
    int value;
    int digit_count; /* 0 for none */
} time_of_day_number;

void time_numbers_begin_step(void)
{
    time_of_day_number.digit_count = 0;
}

void note_formatted_time(FunctionCallInfo fcinfo, Datum result)
{
    const char *format = text_to_cstring(PG_GETARG_TEXT_PP(1));

    if (pg_strcasecmp(format, "HH24MI") == 0 || pg_strcasecmp(format, "HH24MISS") == 0) {
        time_of_day_number.value = (int)strtol(TextDatumGetCString(result), nullptr, 10);
        time_of_day_number.digit_count = (int)(strlen(format) - strlen("24"));
    }
}

bool has_time_of_day_number(FunctionCallInfo comparison)
{
    return time_of_day_number.digit_count > 0 && comparison->flinfo && comparison->flinfo->fn_expr;
}

static int64 convert_number_to_time(int number)
{
    int digits = time_of_day_number.digit_count == 4 ? number * 100 : number;

    return digits / 10'000 * USECS_PER_HOUR + digits / 100 % 100 * USECS_PER_MINUTE +
           digits % 100 * USECS_PER_SEC;
}

void log_number_cutoff(double left, double right)
{
    double cutoff = left == time_of_day_number.value ? right : right == time_of_day_number.value ? left : -1;
    int64 unit_us = convert_number_to_time(1);
    TimestampTz now = GetCurrentTransactionStartTimestamp();
    TimestampTz midnight = now - now % unit_us - convert_number_to_time(time_of_day_number.value);

    /* "<" changes at the start of that unit, and "<=" at its end. */
    for (int offset = 0; offset < 2 && cutoff >= 0 && cutoff < pow(10, time_of_day_number.digit_count);
         offset++)
        log_daily_cutoff(midnight + convert_number_to_time((int)cutoff) + offset * unit_us);
}
