/* Detects that a program will send nothing more until it receives a response. With one connection that holds
 * once it has sent a request. With several it holds only once the kernel shows the process as sleeping. */
#pragma once

#include "engine/proxy/proxy.h"

/* Zero-initialize it. Times are those of g_get_monotonic_time(). */
typedef struct {
    gint64 last_sleep_time; /* when the process was last seen sleeping */
    gint64 last_idle_time;  /* when it was last detected idle */
} IdleDetector;

/* Returns true if the process was detected idle after the last activity on `listener`. */
bool idle_detector_is_idle(const IdleDetector *detector, const ProxyListener *listener);

/* Call it after a proxy_poll() that made no progress. Detection takes two calls: the first sees `process`
 * sleeping, and the proxy_poll() before the second reads whatever it had sent until then. */
void idle_detector_poll(IdleDetector *detector, const ProxyListener *listener, const Process *process);

/* Returns the time at which idle_detector_poll() is due, or 0 if it is due now. */
gint64 idle_detector_get_next_poll_time(const IdleDetector *detector, const ProxyListener *listener);
