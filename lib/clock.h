/* Monotonic time, in microseconds. */
#pragma once

#include <stdint.h>

typedef int64_t Microseconds;
constexpr Microseconds MILLISECOND = 1'000;
constexpr Microseconds SECOND = 1'000 * MILLISECOND;

Microseconds pgt_get_time(void);

/* Rounds to the nearest microsecond. */
Microseconds pgt_seconds_to_us(double seconds);

/* Sleeps for `duration` or until `deadline`, whichever ends first. */
void pgt_sleep(Microseconds duration, Microseconds deadline);

/* Returns `deadline`, or one second from now if that is later, so that cleanup can run after a timeout. */
Microseconds pgt_get_cleanup_deadline(Microseconds deadline);
