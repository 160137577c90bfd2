#include "engine/oracle/number_spread.h"

constexpr guint64 MIN_WIDE_VALUE_COUNT = 100'000;

static guint64 find_common_divisor(guint64 first, guint64 second)
{
    return second == 0 ? first : find_common_divisor(second, first % second);
}

void number_spread_add(NumberSpread *spread, guint64 number)
{
    spread->has_non_numeric_sample |= number == 0;
    spread->minimum = spread->maximum ? MIN(spread->minimum, number) : number;
    spread->maximum = MAX(spread->maximum, number);
    spread->common_divisor = find_common_divisor(number, spread->common_divisor);
}

bool number_spread_is_narrow(const NumberSpread *spread)
{
    return !spread->has_non_numeric_sample &&
           (spread->maximum - spread->minimum) / spread->common_divisor < MIN_WIDE_VALUE_COUNT;
}
