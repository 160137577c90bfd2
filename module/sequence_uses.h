/* Tracks each sequence's values and calls of setval() through one run. */
#pragma once

#include "postgres.h"

#include "nodes/parsenodes.h"

bool is_sequence_descending(Oid sequence);

void note_sequence_value(Oid sequence, int64 value);

/* The arguments are those of setval(). */
void note_sequence_set(Oid sequence, int64 value, bool is_called);

/* Call it after the statement has succeeded. RESTART counts as a setval(). */
void note_sequence_altered(const AlterSeqStmt *statement);
void note_sequences_restarted(const TruncateStmt *statement);

/* Returns true if a setval() of this run rules out that the sequence now returns `value`. */
bool is_sequence_set_beyond(Oid sequence, int64 value);

typedef struct {
    Oid sequence;
    const char *state;
} SequenceState;

/* Returns a SequenceState for each sequence that was set to before a value which it had returned, or that was
 * set and returned no value. Any other state depends on the gaps that rollbacks leave. Ends the run. */
List *take_sequence_states(void);
