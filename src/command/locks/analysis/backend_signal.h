/* Cancels or terminates a backend. No other code of `locks`, `doctor` or `metrics` changes a server. */
#pragma once

#include "command/locks/analysis/actions.h"
#include "pg/connection/monitor_connection.h"

/* Returns a statement that signals `backend` only if it is still the same process in the same transaction:
 * pids are reused, and a pooled connection is reused by other clients. `method` must be REMEDIATION_CANCEL or
 * REMEDIATION_TERMINATE. The caller owns the string. */
char *backend_signal_build_statement(const Backend *backend, RemediationMethod method);

/* Runs such a statement. Returns false and sets `error` if it fails or if the backend's transaction has
 * changed. */
bool backend_signal_send(MonitorConnection *connection, const char *statement, GError **error);
