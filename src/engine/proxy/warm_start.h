/* Starts an actor from a snapshot of its process, once it has loaded its code. See "Warm starts" in
 * README.md. */
#pragma once

#include "engine/proxy/proxy.h"

typedef struct WarmStarts WarmStarts;

/* `proxy` must outlive the result. */
[[nodiscard]] WarmStarts *warm_starts_new(Proxy *proxy);

/* Ends the snapshots' processes. */
void warm_starts_free(WarmStarts *starts);

/* Like proxy_start_process() for an actor. With `is_cold`, it runs `command` even if there is a snapshot. */
[[nodiscard]] Process *warm_starts_start_process(WarmStarts *starts, int actor, const char *command,
                                                 bool is_cold, GError **error);

/* Call it once the actor's process has connected, if no step has been scheduled yet. Keeps the snapshot that
 * it has taken. */
void warm_starts_accept_snapshot(WarmStarts *starts, int actor, Process *process);

/* Returns true if the actor's current process is a copy of a snapshot. */
bool warm_starts_is_copy(const WarmStarts *starts, int actor);

/* Returns true if that process may iterate over a set in an order of its own. */
bool warm_starts_has_new_set_order(const WarmStarts *starts, int actor);

/* Ends the snapshots' processes; later runs take new snapshots. */
void warm_starts_discard_snapshots(WarmStarts *starts);

/* Makes every later start run the command, without a snapshot. */
void warm_starts_disable(WarmStarts *starts);

/* Call it before the actor's process is stopped. Returns false if the run must be repeated, because a process
 * with the snapshot library has ended in a way that none without it has. */
bool warm_starts_end_process(WarmStarts *starts, int actor, const Process *process, const Trace *trace);
