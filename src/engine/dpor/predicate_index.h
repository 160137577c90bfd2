/* Finds the known predicates that a written row satisfies, in time that does not grow with the number of
 * predicates. Each predicate has an object (see Access), which its scans read and the matching writes change.
 */
#pragma once

#include "engine/dpor/dependence_facts.h"

typedef struct PredicateIndex PredicateIndex;

/* `evaluates_rechecks` is false only in the test of RULE_RECHECK. */
[[nodiscard]] PredicateIndex *predicate_index_new(MatchFunction *match, void *context,
                                                  bool evaluates_rechecks);
void predicate_index_free(PredicateIndex *index);

/* Adds a copy of the predicate of `scan`, and returns its object. Sets
 * *is_new if that changes the results of the next two functions. */
guint64 predicate_index_add(PredicateIndex *index, const LateAccess *scan, bool *is_new);

/* Appends an access for each predicate of another actor whose result the commit of `change` may alter. */
void predicate_index_find_readers(PredicateIndex *index, const RowChange *change, int writer,
                                  GArray *accesses);

/* Appends an access for each predicate whose scan depends on where the step `step_id` places the new version
 * of `change`. */
void predicate_index_find_ordered_scans(PredicateIndex *index, const RowChange *change, StepId step_id,
                                        GArray *accesses);
