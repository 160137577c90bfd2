/* Decides whether a group of backends has stalled: every one is idle or blocked, and neither the deadlock
 * detector, a timeout nor another backend can end a wait. The reports call the blocked actors of a stall
 * *stuck*. The decision uses the server's lock waits, never elapsed time. */
#pragma once

#include "engine/scheduler/waits.h"

/* The process id that pg_blocking_pids() reports for a prepared transaction. */
constexpr int PREPARED_TRANSACTION_PID = 0;

typedef struct {
    bool is_busy;     /* a request is in progress; an idle backend is assumed to stay idle */
    bool has_timeout; /* a timeout may end its statement or its session */
} BackendActivity;

/* Returns true if the backends have stalled, and false if that is uncertain. `waits` and `activities` have
 * one element for each backend. The server reads the waits one after another, so one sample can show a state
 * that never existed: the caller must confirm a stall with a second sample. */
bool stall_detect(const Wait *waits, const BackendActivity *activities, int backend_count);

/* Returns the index in `waits` of the backend with `pid`, or -1. */
int stall_find_backend(const Wait *waits, int backend_count, int pid);
