/* Describes runs by their features. A feature is a hash of a branch that one actor has taken, of the number
 * of rows that a statement has written, or of two statements that use one object. Each function adds those of
 * `trace` to the set `features`. */
#pragma once

#include "engine/trace/trace.h"

/* Returns the actors that have a new statement, error or kind of operation. */
ActorSet features_add_branches(GHashTable *features, const Trace *trace);

/* Returns the actors with a statement that has written a new number of rows, among the runs with this
 * `schedule_number`. */
ActorSet features_add_row_counts(GHashTable *features, const Trace *trace, guint schedule_number);

/* Returns true if two actors' statements share a lock or a column's value for the first time, or if an
 * invariant is broken for the first time. */
bool features_add_conflicts(GHashTable *features, const Trace *trace);

/* Returns the actors with a new text or predicate for a scan of several rows that another actor's write may
 * affect. The rows that such a scan selects are not known. */
ActorSet features_add_contended_scans(GHashTable *features, const Trace *trace);
