#include "engine/proxy/idle_detector.h"

constexpr gint64 POLL_INTERVAL_US = 150;

/* After this long without I/O a process counts as idle, because a JIT thread or a busy loop never sleeps. */
constexpr gint64 SLEEP_TIMEOUT_US = 100'000;

bool idle_detector_is_idle(const IdleDetector *detector, const ProxyListener *listener)
{
    return detector->last_idle_time > listener->last_activity_time;
}

void idle_detector_poll(IdleDetector *detector, const ProxyListener *listener, const Process *process)
{
    gint64 now = g_get_monotonic_time();

    if (detector->last_sleep_time > listener->last_activity_time ||
        now - listener->last_activity_time > SLEEP_TIMEOUT_US)
        detector->last_idle_time = now;
    else if (process_is_asleep(process))
        detector->last_sleep_time = now;
}

gint64 idle_detector_get_next_poll_time(const IdleDetector *detector, const ProxyListener *listener)
{
    if (detector->last_sleep_time > listener->last_activity_time)
        return 0;
    return g_get_monotonic_time() + POLL_INTERVAL_US;
}
