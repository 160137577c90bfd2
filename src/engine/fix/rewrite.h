/* Changes to the text of one statement, which may contain psql variables or parameters. Each function returns
 * the new text, which the caller owns, or nullptr if it does not apply. All have the type StatementRewriter.
 */
#pragma once

/* Appends `clause` to each SELECT that reads `table` and can lock its rows. */
[[nodiscard]] char *rewrite_add_locking_clause(const char *sql, const char *table, const char *clause);

/* Adds "OF table" to the locking clause of a join. */
[[nodiscard]] char *rewrite_restrict_locking_clause(const char *sql, const char *table, const char *);

/* Replaces each occurrence of `phrase`, which is as for sql_tokens_match(). */
[[nodiscard]] char *rewrite_replace_phrase(const char *sql, const char *phrase, const char *replacement);

/* Adds ON CONFLICT DO NOTHING to an INSERT into `table`. */
[[nodiscard]] char *rewrite_ignore_conflict(const char *sql, const char *table, const char *);

/* Sorts the rows of an INSERT into `table`, or orders a locking SELECT of it by the SQL list `key`. */
[[nodiscard]] char *rewrite_sort_rows(const char *sql, const char *table, const char *key);

/* Sets the isolation level of a BEGIN, or changes the level that another statement sets. */
[[nodiscard]] char *rewrite_set_isolation(const char *sql, const char *level, const char *);

/* Makes an UPDATE independent of `select`, an earlier query of the same rows whose columns became variables.
 * Their expressions replace those variables, and join the WHERE clause if the script text `between` the two
 * statements tests them with \if. */
[[nodiscard]] char *rewrite_make_atomic(const char *sql, const char *select, const char *between);
