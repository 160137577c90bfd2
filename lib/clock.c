#include "clock.h"

#include <sys/param.h>
#include <time.h>

Microseconds pgt_get_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

Microseconds pgt_seconds_to_us(double seconds)
{
    return (Microseconds)(seconds * 1e7 + 5) / 10;
}

void pgt_sleep(Microseconds duration, Microseconds deadline)
{
    Microseconds end_time = pgt_get_time() + duration;

    end_time = MIN(end_time, deadline);
    for (Microseconds remaining; (remaining = end_time - pgt_get_time()) > 0;)
        nanosleep(&(struct timespec){.tv_sec = remaining / SECOND, .tv_nsec = remaining % SECOND * 1000},
                  nullptr);
}

Microseconds pgt_get_cleanup_deadline(Microseconds deadline)
{
    Microseconds earliest_deadline = pgt_get_time() + SECOND;

    return MAX(deadline, earliest_deadline);
}
