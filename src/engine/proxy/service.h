/* The process of --service, which keeps running between runs. */
#pragma once

#include "engine/proxy/background.h"
#include "engine/proxy/programs.h"

typedef struct {
    const ProgramFlags *flags;
    Process *process; /* nullptr while the service is stopped */
    Background *background;
    Trace *trace; /* of the latest run; a reference, or nullptr */
} Service;

/* Starts the service unless it is running, and waits until it is ready. Otherwise calls
 * background_observe(). */
[[nodiscard]] bool service_begin_run(Service *service, Proxy *proxy, Trace *trace, GError **error);

/* Calls background_observe_end() if the service is running, and restores the database. */
[[nodiscard]] bool service_end_search(Service *service, Proxy *proxy, GError **error);

/* Fails if the service has exited. It must have been started. */
[[nodiscard]] bool service_check(const Service *service, GError **error);

/* Releases the service's advisory locks, or stops it if a request or a transaction is still in progress. */
[[nodiscard]] bool service_end_run(Service *service, Proxy *proxy, bool have_requests_ended, GError **error);

void service_stop(Service *service, Proxy *proxy);
