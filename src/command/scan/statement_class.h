/* What a statement may do, as far as its text shows. This selects operations; their search observes the rest.
 */
#pragma once

#include "sql/lexer.h"

typedef enum : guint8 {
    STATEMENT_CONTROL, /* of the transaction or the session, or a query of the catalog */
    STATEMENT_READ,
    STATEMENT_WRITE, /* it writes, locks, or calls a routine that may */
    STATEMENT_RESET, /* DDL, TRUNCATE, or a DELETE without a condition: it belongs to a migration or a cleanup
                      */
} StatementClass;

/* `tokens` are from sql_tokenize(). */
StatementClass statement_classify(const GArray *tokens);

/* Returns a hash of the statement's verb and table, or of its first words if it names none. */
guint64 statement_hash_target(const GArray *tokens);

/* Adds `hash` to `set`, an array of guint64, unless it is there. Returns true if it was added. */
bool hash_set_add(GArray *set, guint64 hash);

/* Returns a hash of the elements of such a set, in any order. */
guint64 hash_set_sum(const GArray *set);
