/* Synchronous queries that report failures as GError. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGconn, PQfinish)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

/* Runs one or more statements. Returns the last result, which the caller owns, or nullptr if one failed.
 * It times out after query_get_default_timeout(), as query_wait_for_result() does. */
[[nodiscard]] PGresult *query_fetch_rows(PGconn *connection, const char *sql, GError **error);

/* As query_fetch_rows(), for printf-formatted SQL whose result is not needed. The caller must quote user
 * input. */
bool query_run(PGconn *connection, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Returns --timeout in seconds, but at least 10 minutes: copying or dropping a database can take long, and
 * cleanup must still run after --timeout has expired. */
double query_get_default_timeout(void);

/* Completes a PQsend...() call whose return value was `is_sent`. Returns the last result, which the caller
 * owns and which may be a failure. Returns nullptr and sets *error if there is no result. After
 * `timeout_seconds` it cancels the statement, shuts down the socket and sets TANGLE_ERROR_TIMEOUT. */
[[nodiscard]] PGresult *query_wait_for_result(PGconn *connection, bool is_sent, double timeout_seconds,
                                              GError **error);

/* Returns true if the connection is closed, or if `result` is a FATAL error, which can arrive before libpq
 * sees the connection close. */
bool query_is_connection_lost(PGconn *connection, const PGresult *result);

/* Sets *error from a failed `result`, which may be nullptr, or from a lost connection. Returns false. */
bool query_fail(PGconn *connection, const PGresult *result, GError **error);

gint64 query_get_int(const PGresult *result, int row, int column);
double query_get_double(const PGresult *result, int row, int column);
bool query_get_bool(const PGresult *result, int row, int column);

/* Returns nullptr for SQL NULL. `result` owns the text. */
const char *query_get_text(const PGresult *result, int row, int column);
