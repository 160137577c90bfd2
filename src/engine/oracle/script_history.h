/* The rules for a script's failures that need no data from the server module, and so apply to `stress` too.
 * Invalid SQL is an error of class 42, such as a syntax error or an unknown name. */
#pragma once

#include "engine/oracle/finding.h"

/* What an actor's steps so far have shown. Initialize it with zeros. */
typedef struct {
    bool has_failed;
    const Step *unhandled_failure; /* the latest */
    const char *script_warning;    /* the first */
} ScriptHistory;

/* Returns true if the actor's next step failed, and not merely as the consequence of an earlier failure. */
bool script_history_is_new_failure(const ScriptHistory *history, const Step *step);

/* Adds the actor's next step. Its script warning becomes a note, unless a failure explains it. */
void script_history_add_step(ScriptHistory *history, const Step *step, Findings *findings);

/* Sets TANGLE_ERROR_INPUT for the actor's next step, whose SQL is invalid in every serial order. Returns
 * false. */
bool script_history_reject_invalid_sql(const ScriptHistory *history, const Step *step, GError **error);

bool step_has_sqlstate(const Step *step, const char *prefix);
bool trace_has_invalid_sql_at(const Trace *trace, SourceLocation location);

/* Adds the note that `step` fails in a serial order too. */
void findings_add_serial_failure(Findings *findings, const Step *step);
