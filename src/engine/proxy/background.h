/* Separates a service's own statements, as from a poller or a heartbeat, from those of its requests, and
 * detects *late work*: statements that a request causes after its run. See "Background statements" in
 * README.md. Statements are given by their identities. */
#pragma once

#include "engine/proxy/proxy.h"

typedef struct Background Background;

/* `max_delay_us` is the value of --late-work. */
[[nodiscard]] Background *background_new(gint64 max_delay_us);
void background_free(Background *background);

/* Call it when the service has started at `start_time`, and is ready. Briefly serves its statements, to
 * detect a fast poller. */
[[nodiscard]] bool background_observe_startup(Background *background, Proxy *proxy, gint64 start_time,
                                              GError **error);

/* Serves what the service has sent since the last run, and observes it for as long as that run has made
 * necessary. Late work raises the timeout and the revision below, or is RUN_ERROR_INCOMPLETE. */
[[nodiscard]] bool background_observe(Background *background, Proxy *proxy, GError **error);

/* Likewise after the last run of a search, for `max_delay_us`. Unless it raises the revision, it fails with
 * RUN_ERROR_INCOMPLETE if earlier late work has not become a step of any run. */
[[nodiscard]] bool background_observe_end(Background *background, Proxy *proxy, GError **error);

/* Returns how long after its response a request is known to continue; 0 unless late work was seen. */
gint64 background_get_late_work_timeout(const Background *background);

/* Returns a number that increases whenever the runs so far may have missed late work. */
int background_get_revision(const Background *background);

void background_begin_run(Background *background, Trace *trace);

/* Returns true if the statement is known to be the service's own. */
bool background_contains(const Background *background, guint64 identity);

/* Notes that the statement has become a step of a request, and whether it followed that request's response.
 */
void background_add_step(Background *background, guint64 identity, bool follows_response);

/* Fails with RUN_ERROR_RESCHEDULE if a step of the run may not have come from a request. */
[[nodiscard]] bool background_end_run(Background *background, GError **error);
