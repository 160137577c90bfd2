/* Round trips that end by a deadline even if the server or the network does not respond. */
#pragma once

#include <libpq-fe.h>

#include "clock.h"

typedef struct {
    const char *sql;
    /* If set, `sql` is prepared under this name. Without `sql`, that statement is executed. */
    const char *statement_name;
    int value_count;
    const char *const *values;
    bool is_simple;   /* internal SQL without values: use the cheaper simple protocol if it is sent alone */
    PGresult *result; /* set by pgt_run_round_trip, or nullptr if none arrived; the caller clears it */
    bool is_queued;   /* set by pgt_queue_request */
    bool was_nonblocking; /* the connection's mode before pgt_queue_request */
} Request;

/* Puts `request` in libpq's output buffer. The caller must pass it first to the next pgt_run_round_trip.
 * Until then the connection is in pipeline mode, in which libpq rejects PQexec and the other synchronous
 * calls. Returns false if the connection is broken. */
[[nodiscard]] bool pgt_queue_request(PGconn *conn, Request *request);

/* Sends `requests`, none of which may be COPY, and reads their results. At `deadline` it cancels the running
 * statement, and disconnects if that has no effect. Returns false if it reached the deadline. */
bool pgt_run_round_trip(PGconn *conn, Request *requests, int count, Microseconds deadline);

/* Runs internal SQL without values in one round trip. The caller clears the result, which may be nullptr. */
[[nodiscard]] PGresult *pgt_run_command(PGconn *conn, const char *sql, Microseconds deadline);

/* Shuts the socket down, so that the server releases the session's locks. `conn` becomes CONNECTION_BAD. */
void pgt_disconnect(PGconn *conn);

/* Waits for one of the poll() `events` on `fd`. Returns false at `deadline`. */
bool pgt_wait_for_socket(int fd, short events, Microseconds deadline);
