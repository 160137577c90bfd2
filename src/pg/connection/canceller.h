/* Cancels running statements. No function here blocks indefinitely on a server that does not respond. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

/* For a connection that stays in use afterwards. */
constexpr gint64 CANCEL_TIMEOUT_US = 10 * G_TIME_SPAN_SECOND;

/* For a connection that is about to be closed. */
constexpr gint64 CANCEL_ON_CLOSE_TIMEOUT_US = 2 * G_TIME_SPAN_SECOND;

/* Sends a cancel request for the statement that `connection` is running, and waits for the server to accept
 * it. Returns false after `timeout_us`. The socket of `connection` is then shut down, because the request
 * could still arrive and cancel a later statement. */
bool connection_cancel(PGconn *connection, gint64 timeout_us);

/* A background thread that enforces a deadline on blocking libpq calls. */
typedef struct Canceller Canceller;

/* From `deadline` (g_get_monotonic_time) on, repeatedly cancels whatever `connection` runs. If the canceller
 * is still not stopped a second later, it shuts down the socket. The caller must call canceller_stop(). */
[[nodiscard]] Canceller *canceller_start(PGconn *connection, gint64 deadline);
void canceller_stop(Canceller *canceller);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Canceller, canceller_stop)
