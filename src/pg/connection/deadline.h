/* Waits on sockets until a deadline, and reports timeouts. A deadline is a g_get_monotonic_time() value. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

typedef enum : guint8 {
    INPUT_READY,
    INPUT_TIMED_OUT,
    INPUT_CONNECTION_LOST, /* PQerrorMessage() has the cause */
} InputStatus;

/* Records the value of --timeout for error messages. Call it before starting any thread. */
void deadline_set_timeout_flag(double seconds);

/* Returns the value of --timeout in seconds, or 0 if the command has not recorded one. */
double deadline_get_timeout_flag(void);

/* Sets TANGLE_ERROR_TIMEOUT for a wait that reached the deadline of --timeout. Returns false. */
bool deadline_fail_timeout(GError **error);

/* Sets TANGLE_ERROR_TIMEOUT for a wait that lasted `timeout_seconds`. Returns false. */
bool deadline_fail_after(double timeout_seconds, GError **error);

/* Blocks until one of `sockets` is readable or a signal arrives. Returns false if `deadline` comes first. */
bool sockets_wait_for_input(const int *sockets, int socket_count, gint64 deadline);

/* Blocks until `socket` has one of the poll() `events`. Returns false if `deadline` comes first. */
[[nodiscard]] bool socket_wait_for_events(int socket, short events, gint64 deadline);

/* Reads from the server until PQgetResult() can be called without blocking. */
[[nodiscard]] InputStatus connection_wait_for_input(PGconn *connection, gint64 deadline);
