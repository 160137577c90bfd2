/* Splits the text of a simple Query into statements where the server would. How the server reads the text
 * depends on the session's standard_conforming_strings and client_encoding when the Query arrives. */
#pragma once

#include "engine/proxy/server_parameters.h"

typedef struct SimpleQuery SimpleQuery;

/* Returns a copy of `sql`, of the same length, in which sql/lexer.h finds the tokens that a session with
 * `parameters` finds in `sql`. The caller owns it. */
[[nodiscard]] char *sql_make_lexable(const char *sql, const ServerParameters *parameters);

/* Copies `sql`. There is no current statement until simple_query_advance(). */
[[nodiscard]] SimpleQuery *simple_query_new(const char *sql, const ServerParameters *parameters);
void simple_query_free(SimpleQuery *query);

/* Returns true if the text is sent as several statements. */
bool simple_query_is_split(const SimpleQuery *query);

/* Makes the whole text one statement. Call it before simple_query_advance(). */
void simple_query_disable_splitting(SimpleQuery *query);

bool simple_query_has_next(const SimpleQuery *query);

/* Moves to the next statement, which must exist. Returns its text as sql_make_lexable() gives it, with its
 * comments. The caller owns the result. */
[[nodiscard]] char *simple_query_advance(SimpleQuery *query);

/* Discards the statements after the current one. */
void simple_query_abort(SimpleQuery *query);

/* Returns the current statement as it must be sent to a session that now has `parameters`, which an earlier
 * statement of the Query may have changed. The caller owns it. */
[[nodiscard]] char *simple_query_get_statement(const SimpleQuery *query, const ServerParameters *parameters);

/* Returns the number of characters before the current statement. */
guint simple_query_get_position(const SimpleQuery *query);
