/* An asynchronous connection. The caller sends a request and collects its results as they arrive, so it can
 * watch other connections and a deadline in the meantime. */
#pragma once

#include "pg/connection/deadline.h"
#include "pg/connection/query.h"

typedef struct {
    PGconn *connection;
    GPtrArray *results;    /* PGresult: received so far for the last request */
    const char *copy_data; /* input for COPY ... FROM stdin; the caller owns it */
    int pending_statement_count;
    int pending_sync_count;
} Session;

/* Takes ownership of `connection`. The caller owns the session. */
[[nodiscard]] Session *session_new(PGconn *connection);

/* Cancels any running statement, and closes the connection. */
void session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

/* Each of the next six functions starts a request and discards the results of the previous one. */

/* Sends a simple query, which may contain several statements. */
bool session_send(Session *session, const char *sql, GError **error);

/* Pipelines the nullptr-terminated `statements`. Each runs in its own transaction, unless one is open. */
bool session_send_each(Session *session, const char *const *statements, GError **error);

/* Executes the prepared statement `name`, with parameters and results in binary format. */
bool session_send_prepared_binary(Session *session, const char *name, int parameter_count,
                                  const char *const *values, const int *lengths, GError **error);

/* Sends one statement whose only parameter has the OID `type`, and `length` bytes in binary format. */
bool session_send_binary_parameter(Session *session, const char *sql, Oid type, const char *value, int length,
                                   GError **error);

/* Sends one statement, whose implicit transaction stays open until session_send_sync(). */
bool session_send_uncommitted(Session *session, const char *sql, GError **error);
bool session_send_sync(Session *session, GError **error);

/* Reads the available input without blocking, and sets *is_complete if the whole response has arrived.
 * Returns false if the connection is lost. */
bool session_receive(Session *session, bool *is_complete, GError **error);

/* Waits for the whole response. Sets TANGLE_ERROR_TIMEOUT at `deadline`, which must derive from --timeout. */
bool session_wait_for_response(Session *session, gint64 deadline, GError **error);

/* Sends `sql` and waits for the response. Returns false also if a statement failed. */
bool session_run(Session *session, const char *sql, gint64 deadline, GError **error);

/* Returns true until the response to the current request is complete. */
bool session_is_busy(const Session *session);

/* Returns the request's first failed result, else its last result, else nullptr. The session owns it. */
const PGresult *session_get_result(const Session *session);
