/* A change that may fix a finding, as edits to the actors' statements. */
#pragma once

#include "engine/fix/workload.h"
#include "engine/proxy/program_patch.h"

typedef enum : guint8 {
    EDIT_INSERT, /* `sql` runs before the statement */
    EDIT_APPEND, /* `sql` runs after it */
    EDIT_REPLACE,
    EDIT_DELETE,
} EditKind;

typedef struct {
    EditKind kind;
    const CodeStatement *statement;
    char *sql; /* with its terminator, unless it is a replacement */

    /* For EDIT_APPEND: the statement that opened what `sql` closes. `sql` follows each \endif whose \if is
     * between the two. */
    const CodeStatement *opening_statement;

    /* For EDIT_REPLACE: how `sql` was derived, since the proxy sees a statement before its values are bound.
     */
    StatementRewriter *rewrite;
    char *target; /* this and `argument` are the parameters of `rewrite`, such as a table and a clause */
    char *argument;
} Edit;

typedef struct {
    const char *strategy; /* a static name, and a part of data/fix/strategies.txt */
    GArray *edits;        /* Edit, in the order in which those of one statement apply */
    char *setup_sql;      /* a statement to add to the setup, or nullptr */
    bool adds_retry;
    char *table; /* these two are for the description, and may be nullptr */
    char *key;
} Candidate;

/* The attempts that `adds_retry` allows. */
constexpr int CANDIDATE_MAX_ATTEMPTS = 5;

#define GLOBAL_LOCK_STRATEGY "global_lock"

/* `table` may be nullptr. */
[[nodiscard]] Candidate *candidate_new(const char *strategy, const Table *table);
void candidate_free(Candidate *candidate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Candidate, candidate_free)

/* Returns a copy without the edits of `code`. */
[[nodiscard]] Candidate *candidate_copy_without(const Candidate *candidate, const ActorCode *code);

void candidate_insert(Candidate *candidate, const CodeStatement *statement, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void candidate_append(Candidate *candidate, const CodeStatement *statement,
                      const CodeStatement *opening_statement, const char *sql);
void candidate_delete(Candidate *candidate, const CodeStatement *statement);

/* Applies `rewrite` after any earlier replacement of the statement. Returns true if it changed the text. */
bool candidate_rewrite(Candidate *candidate, const CodeStatement *statement, StatementRewriter *rewrite,
                       const char *target, const char *argument);

/* Makes the unit one transaction block, at the isolation level `level` unless that is nullptr. Call it before
 * inserting a statement into the unit. */
void candidate_wrap_in_transaction(Candidate *candidate, const TransactionUnit *unit, const char *level);

/* Returns true if the candidate inserts a statement that begins with `prefix`. */
bool candidate_inserts_statement(const Candidate *candidate, const char *prefix);

/* Returns true if a later replacement of the same statement includes the edit at `index`. */
bool candidate_is_edit_superseded(const Candidate *candidate, guint index);

/* Returns false if there is no edit, or one that neither the scenario file nor the proxy can make. */
bool candidate_is_applicable(const Candidate *candidate, const Workload *workload);

/* Appends a PatchEntry for each edit of a program. The entries borrow from the candidate. */
void candidate_add_patch_entries(const Candidate *candidate, GArray *patch);
