/* Builds a PgtangleResult, and inspects a PGresult. */
#pragma once

#include "pgtangle.h"

#define SQLSTATE_SERIALIZATION_FAILURE "40001"
#define SQLSTATE_DEADLOCK "40P01"
#define SQLSTATE_COMPLETION_UNKNOWN "40003"
#define SQLSTATE_INSUFFICIENT_PRIVILEGE "42501"
#define SQLSTATE_INTERNAL_ERROR "XX000"
#define SQLSTATE_UNIQUE_VIOLATION "23505"
#define SQLSTATE_CANCELED "57014"
#define SQLSTATE_CONNECTION_FAILURE "08006"
#define SQLSTATE_RESOLUTION_UNKNOWN "08007"
#define SQLSTATE_INVALID_PARAMETER "22023"
#define SQLSTATE_ACTIVE_TRANSACTION "25001"
#define SQLSTATE_FAILED_TRANSACTION "25P02"
#define SQLSTATE_INVALID_TERMINATION "2D000"
#define SQLSTATE_NOT_SUPPORTED "0A000"
#define SQLSTATE_OUT_OF_MEMORY "53200"
#define SQLSTATE_UNDEFINED_STATEMENT "26000"
#define SQLSTATE_DUPLICATE_STATEMENT "42P05"

/* Copies `sqlstate` and `message`, truncated to fit. Either may be nullptr. */
PgtangleResult pgt_make_result(PgtangleOutcome outcome, const char *sqlstate, const char *message);

/* Returns a PGTANGLE_FAILED result for the server error in `error`. If `error` is nullptr or has no SQLSTATE,
 * the result describes libpq's error on `conn`. */
PgtangleResult pgt_make_failure(const PGconn *conn, const PGresult *error);

/* Returns false for an error, for a statement that an aborted pipeline skipped, and for nullptr. */
bool pgt_is_success(const PGresult *result);

/* Returns true if `result` is a server error with this SQLSTATE. */
bool pgt_has_sqlstate(const PGresult *result, const char *sqlstate);

/* Returns true if `result` has exactly one row, whose value in `column` is `expected`. */
bool pgt_has_value(const PGresult *result, int column, const char *expected);

/* Returns true if `result` has exactly one row, whose boolean in `column` is true. */
bool pgt_is_true(const PGresult *result, int column);
