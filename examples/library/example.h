/* Helpers for the examples, which connect through the PG* variables. */
#pragma once

#include <pgtangle.h>
#include <stdio.h>
#include <stdlib.h>

/* Runs one transaction and returns the exit status. A deliberate rollback, as for "sold out", is a normal
 * result and exits with 0. */
static inline int run_example(const PgtangleOptions *options, PgtangleBody *body, void *data)
{
    PGconn *conn = PQconnectdb("");
    PgtangleResult result = pgtangle_run(conn, options, body, data);

    PQfinish(conn);
    if (result.outcome == PGTANGLE_COMMITTED || result.outcome == PGTANGLE_ROLLED_BACK)
        return 0;
    fprintf(stderr, "%s: %s (%s)\n", pgtangle_outcome_name(result.outcome), result.message, result.sqlstate);
    return 1;
}

static inline void print_line(void *text)
{
    puts(text);
}

/* The callback may run again, so the message is printed only after the commit. */
static inline PgtangleDecision commit_with_message(PgtangleTx *tx, const char *text)
{
    pgtangle_after_commit(tx, print_line, (void *)text, NULL);
    return PGTANGLE_COMMIT;
}

/* Returns true if `result` is one row with the value true. A failed query gives false. */
static inline bool is_true(const PGresult *result)
{
    return PQntuples(result) == 1 && *PQgetvalue(result, 0, 0) == 't';
}

static inline int print_usage(const char *text)
{
    fprintf(stderr, "usage: %s\n", text);
    return 2;
}
