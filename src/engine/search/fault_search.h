/* Searches a scenario once without faults, and once for each set of faults that can change an outcome. The
 * explorer sees a deterministic system each time. docs/faults.md says why no outcome is lost. */
#pragma once

#include "engine/oracle/trace_checker.h"
#include "engine/search/search.h"

typedef struct FaultSearch FaultSearch;

/* Checks all schedules of checker->permutation, with and without the scenario's faults. */
[[nodiscard]] bool fault_search_run(Search *search, const TraceChecker *checker, GError **error);

/* Plans the sets that add one fault to those of `trace`. */
void fault_search_plan_sets(FaultSearch *fault_search, const Trace *trace);

/* Returns each FaultSet that is planned so far, from the empty one. The array grows during the search. */
const GArray *fault_search_get_sets(const FaultSearch *fault_search);

/* Returns the message of the scope kind "faults". The caller owns it. */
[[nodiscard]] char *fault_search_describe_scope(const Search *search);
