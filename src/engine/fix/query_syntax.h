/* Finds the clauses of a statement that may contain psql variables. Indexes are those of query_tokenize(),
 * and a range excludes its end. */
#pragma once

#include "sql/clause.h"

/* As sql_tokenize(), with one SQL_PARAMETER token for each variable reference. */
[[nodiscard]] GArray *query_tokenize(const char *sql);

/* Returns the text from the first token of the range to its last. The caller owns it. */
[[nodiscard]] char *query_copy_range(const GArray *tokens, int first, int end);

/* Returns `sql` with `replacement` in place of the range, or after the token before an empty range. The
 * caller owns it. */
[[nodiscard]] char *query_replace_range(const char *sql, const GArray *tokens, int first, int end,
                                        const char *replacement);

/* One SELECT, without its subqueries. A clause that is absent starts at `end`. */
typedef struct {
    int start;
    int from;
    int from_end;
    int where_end; /* equal to `from_end` without a WHERE */
    int order;
    int limit;
    int locking;
    int end;
    bool is_lockable; /* it has a FROM, and no aggregate, DISTINCT, grouping or set operation */
} SelectBlock;

/* Finds the next SELECT after block->start, which must be -1 at first. Returns false if there is none. */
bool query_next_select(const GArray *tokens, SelectBlock *block);

/* Returns the index of the name by which the FROM list in the range refers to `table`, or -1. Sets
 * *item_count to the number of its tables and subqueries. */
int query_find_table(const GArray *tokens, int first, int end, const char *table, int *item_count);

/* Returns a SELECT that locks the rows of `table` which the UPDATE, DELETE, MERGE or locking SELECT `sql`
 * locks, in the order of the SQL list `key` unless that is nullptr. Returns nullptr for any other statement.
 * The caller owns the result. */
[[nodiscard]] char *query_build_row_lock(const char *sql, const char *table, const char *key,
                                         const char *locking_clause);

/* Finds a condition such as lower(email) = lower('X'). The caller owns *expression, which has no table name,
 * and *value. */
bool query_find_expression_key(const char *sql, char **expression, char **value);

/* Appends to `arguments` the text of the arguments of each call of `function`. */
void query_list_arguments(const char *sql, const char *function, GPtrArray *arguments);
