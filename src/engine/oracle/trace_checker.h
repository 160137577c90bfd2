/* Turns traces into findings: each new violation is shrunk, confirmed by a replay, and explained. */
#pragma once

#include "engine/oracle/oracle.h"

typedef struct {
    Oracle *oracle;
    int permutation; /* the index of the listed permutation that the traces follow, or -1 */
    bool shrinks;    /* and calls oracle_run_hazard_test(); false for a user's schedule */
    bool skips_shrinking;
    bool skips_confirmation; /* as in SearchOptions */
    bool checks_only_waits;
} TraceChecker;

/* A finding is kept even if the call fails while it is shrunk or confirmed. */
[[nodiscard]] bool trace_checker_check(const TraceChecker *checker, Trace *trace, GError **error);

/* Checks a deadlock in a statement with very many rows, before trace_checker_check() makes slow serial runs.
 */
[[nodiscard]] bool trace_checker_check_long_deadlock(const TraceChecker *checker, Trace *trace,
                                                     GError **error);
