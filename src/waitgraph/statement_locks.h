/* Infers from its text alone what a statement locks. This is a heuristic for explaining a wait that occurred;
 * it cannot prove that no wait is possible. */
#pragma once

#include "waitgraph/wait_graph.h"

typedef enum {
    VERB_OTHER,
    VERB_SELECT,
    VERB_INSERT,
    VERB_UPDATE,
    VERB_DELETE,
    VERB_MERGE,
    VERB_TABLE_COMMAND, /* DDL, LOCK, TRUNCATE or maintenance */
} Verb;

typedef struct {
    Verb verb;
    char *table;          /* the target table, without its schema; or nullptr */
    char *key;            /* the equalities that select its rows, as "id=1" or "a='x', b=$2"; or nullptr */
    RowLockMode row_lock; /* on existing rows */
    Tristate locks_many_rows;     /* TRISTATE_NO means only that it resembles a lookup by key */
    bool is_upsert;               /* ON CONFLICT DO UPDATE */
    bool is_sorted;               /* an ORDER BY determines the order in which it locks the rows */
    bool has_multiple_statements; /* the text has more than one statement that can lock rows */
} StatementLocks;

/* If `sql` has several statements, WITH queries or locking subqueries, describes the last one that locks
 * `table`, or else the last one that locks anything. Both arguments may be nullptr. The caller must call
 * statement_locks_clear().
 */
[[nodiscard]] StatementLocks statement_locks_infer(const char *sql, const char *table);
void statement_locks_clear(StatementLocks *locks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StatementLocks, statement_locks_clear)

/* Returns the innermost statement quoted in a CONTEXT message, or nullptr. `context` may be nullptr. The
 * caller owns the string. */
[[nodiscard]] char *context_extract_statement(const char *context);

/* Returns true if `context` quotes one of the internal queries that enforce a foreign key. */
bool context_is_foreign_key(const char *context);

/* Like context_extract_statement(), but returns nullptr for a foreign key's internal query. */
[[nodiscard]] char *context_extract_user_statement(const char *context);

/* Describes the statement that requests the edge's lock: the one inside a trigger or function if the CONTEXT
 * quotes it. The caller must call statement_locks_clear(). */
[[nodiscard]] StatementLocks statement_locks_infer_for_edge(const WaitEdge *edge);
