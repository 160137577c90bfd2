/* Attributes each statement on a service's shared connections to the actor whose request caused it. Here a
 * request is an actor's call to the service, such as one HTTP request. See README.md. */
#pragma once

#include "engine/proxy/background.h"

typedef struct Dispatch Dispatch;

/* The arguments must outlive the result. */
[[nodiscard]] Dispatch *dispatch_new(Proxy *proxy, Background *background);
void dispatch_free(Dispatch *dispatch);

/* `trace` must stay valid until dispatch_end_run(). */
void dispatch_begin_run(Dispatch *dispatch, Trace *trace);
void dispatch_end_run(Dispatch *dispatch);

/* Makes the actor's request the active one. `process` has just been started, and must stay valid until
 * dispatch_end_run(). */
void dispatch_begin_request(Dispatch *dispatch, int actor, const Process *process);

/* Call it after each proxy_poll(), with that call's `has_progressed`. Returns true if any state changed. It
 * sets *next_poll_time if it needs another call by a certain time. */
bool dispatch_advance(Dispatch *dispatch, const Process *service, bool has_progressed,
                      gint64 *next_poll_time);

/* Returns true if the service may still send statements for `actor` before any other actor is scheduled. */
bool dispatch_is_request_active(const Dispatch *dispatch, int actor);

/* Returns true if the actor's request is queued in the service while another has an incomplete statement, or
 * while all requests are queued. */
bool dispatch_is_request_blocked(const Dispatch *dispatch, int actor);

/* Notes that `actor` waits outside the server, and makes no request meanwhile. */
void dispatch_deactivate(Dispatch *dispatch, int actor);

/* Returns true if a request has used two connections at once, in any run. It can then exhaust a pool. */
bool dispatch_has_nested_connections(const Dispatch *dispatch);

/* Implements ActorDriver.get_pool_use. */
unsigned dispatch_get_pool_use(const Dispatch *dispatch, int actor);
