/* Analyzes the trace of a lone run: a run of one operation, as the actor 0, with no other actor. */
#pragma once

#include "command/scan/operation.h"
#include "engine/trace/trace.h"

/* The caller owns the result. */
[[nodiscard]] Footprint *footprint_from_trace(const Trace *trace);

/* Returns a hash of `sql` without its values. */
guint64 footprint_hash_query(const char *sql);

/* Returns true if one operation modifies a table that the other accesses. */
bool footprints_conflict(const Footprint *first, const Footprint *second);

/* Returns true if each operation modifies a table that the other accesses, as in a deadlock or a write skew.
 */
bool footprints_conflict_mutually(const Footprint *first, const Footprint *second);

/* Returns true if the two operations have so many statements that their search is slow. */
bool footprints_are_long(const Footprint *first, const Footprint *second);

typedef enum : guint8 {
    STATES_EQUAL,
    STATES_SIMILAR, /* the tables have equal row counts */
    STATES_DIFFERENT,
} StateComparison;

/* Compares the schemas, and the tables that `footprint` accesses. */
StateComparison footprint_compare_states(const Footprint *footprint, const DatabaseState *first,
                                         const DatabaseState *second);

/* Fails unless the run ended, attempted all the writes of the operation's test, and had an error only if the
 * test had one. */
[[nodiscard]] bool trace_check_lone_run(const Trace *trace, const ScanOperation *operation, GError **error);

/* Returns true if each statement of `actor` that was completed before `last_move` has the result that it has
 * in `lone_run`. */
bool trace_has_results_of_lone_run(const Trace *trace, int actor, int last_move, const Trace *lone_run);
