/* A script is SQL with psql's variables and conditionals. A cursor yields its statements one at a time. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>
#include <stdint.h>

#include "scenario/source_location.h"

typedef struct Script Script;

typedef struct {
    char *sql;                     /* with variables expanded; no leading comments, no final semicolon */
    SourceLocation location;       /* of its first token */
    int index;                     /* identifies it within the script; the same in every run */
    const char *step;              /* the .spec step that it belongs to; else nullptr */
    bool shares_message_with_next; /* the next statement is sent in the same message: one .spec step or block,
                                      or "\;" */
    const char *copy_data;         /* the lines after COPY ... FROM stdin; else nullptr */
    bool is_row_count_tested; /* :ROW_COUNT follows before the next statement, or an \if follows its \gset */
    /* Bit sets that track data flow through \gset. A statement that ends in \gset has bit `index % 64`. */
    guint64 result_bit;    /* this statement's bit, or 0 without \gset */
    guint64 row_count_bit; /* the same bit if `is_row_count_tested`, or else 0 */
    guint64 input_bits;    /* the statements whose results are in `sql`, directly or through \set */
} Statement;

typedef struct ScriptCursor ScriptCursor;

/* Returns a cursor at the start of `script`, which must outlive it. Its variables are copied from `inherited`
 * and then from `variables`; both may be nullptr. */
[[nodiscard]] ScriptCursor *script_cursor_new(const Script *script, GHashTable *inherited,
                                              GHashTable *variables);

/* Returns a cursor with the same position and variables. To retry a transaction, continue from a copy that
 * was made before script_cursor_next returned the transaction's first statement. */
[[nodiscard]] ScriptCursor *script_cursor_copy(const ScriptCursor *cursor);
void script_cursor_free(ScriptCursor *cursor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ScriptCursor, script_cursor_free)

/* Executes meta-commands up to the next statement and returns it, or nullptr at the end of the script. The
 * statement is valid until the next call. */
const Statement *script_cursor_next(ScriptCursor *cursor);

/* Moves to the first statement of the .spec step named `step`, because a permutation may skip, repeat or
 * reorder steps. If `step` is nullptr, moves to the session's teardown, or to the end if there is none. */
void script_cursor_seek_step(ScriptCursor *cursor, const char *step);

/* Returns true if the next statement does not depend on the result of the current one, provided that it
 * succeeds. The caller may then fetch it before that result arrives, and needs to report only the last
 * result. */
bool script_cursor_can_run_ahead(const ScriptCursor *cursor);

/* Reports the result of the current statement: sets ERROR, SQLSTATE and ROW_COUNT, and stores the row of a
 * \gset. After a failure, the statements joined to it are skipped. It may be called a second time if the
 * statement's implicit commit fails. */
void script_cursor_report_result(ScriptCursor *cursor, const PGresult *result);

/* Returns the first non-fatal psql error since the last call, such as a \gset with no row or an \if on a
 * value that is not a boolean, or nullptr. The caller owns the error, which has a location and a hint. */
[[nodiscard]] GError *script_cursor_take_warning(ScriptCursor *cursor);

/* Returns the table of variable names and values. The cursor owns it. */
GHashTable *script_cursor_get_variables(const ScriptCursor *cursor);

/* Return the number of statements on all branches, and the unexpanded text and location of each. */
int script_get_statement_count(const Script *script);
const char *script_get_source(const Script *script, int index);
SourceLocation script_get_location(const Script *script, int index);
