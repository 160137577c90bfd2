#include "result.h"

#include <stdio.h>
#include <string.h>

const char *pgtangle_outcome_name(PgtangleOutcome outcome)
{
    static const char *const names[PGTANGLE_OUTCOME_COUNT] = {
        [PGTANGLE_FAILED] = "failed",
        [PGTANGLE_COMMITTED] = "committed",
        [PGTANGLE_ROLLED_BACK] = "rolled_back",
        [PGTANGLE_EXHAUSTED] = "exhausted",
        [PGTANGLE_PAST_DEADLINE] = "past_deadline",
        [PGTANGLE_UNKNOWN] = "unknown",
    };

    return (unsigned)outcome < PGTANGLE_OUTCOME_COUNT ? names[outcome] : "invalid";
}

/* Copies `text` without trailing newlines, truncated to `size` at a UTF-8 character boundary. */
static void copy_text(char *target, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;

    while (length > 0 && ((text[length] & 0xC0) == 0x80 || text[length - 1] == '\n'))
        length--;
    snprintf(target, size, "%.*s", (int)length, text ? text : "");
}

PgtangleResult pgt_make_result(PgtangleOutcome outcome, const char *sqlstate, const char *message)
{
    PgtangleResult result = {.outcome = outcome};

    copy_text(result.sqlstate, sizeof result.sqlstate, sqlstate);
    copy_text(result.message, sizeof result.message, message);
    return result;
}

PgtangleResult pgt_make_failure(const PGconn *conn, const PGresult *error)
{
    const char *sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    if (!sqlstate)
        return pgt_make_result(PGTANGLE_FAILED,
                               PQstatus(conn) == CONNECTION_OK ? SQLSTATE_INTERNAL_ERROR
                                                               : SQLSTATE_CONNECTION_FAILURE,
                               PQerrorMessage(conn));
    PgtangleResult result =
        pgt_make_result(PGTANGLE_FAILED, sqlstate, PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY));
    copy_text(result.constraint, sizeof result.constraint,
              PQresultErrorField(error, PG_DIAG_CONSTRAINT_NAME));
    return result;
}

bool pgt_is_success(const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    return status != PGRES_FATAL_ERROR && status != PGRES_BAD_RESPONSE && status != PGRES_PIPELINE_ABORTED;
}

bool pgt_has_sqlstate(const PGresult *result, const char *sqlstate)
{
    const char *actual = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    return actual && strcmp(actual, sqlstate) == 0;
}

bool pgt_has_value(const PGresult *result, int column, const char *expected)
{
    return PQntuples(result) == 1 && strcmp(PQgetvalue(result, 0, column), expected) == 0;
}

bool pgt_is_true(const PGresult *result, int column)
{
    return pgt_has_value(result, column, "t");
}
