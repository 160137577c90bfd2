/* Classifies the race that a run shows, from which reads did not see which committed writes. */
#pragma once

#include "engine/oracle/finding.h"

/* A member that does not apply is nullptr. */
typedef struct {
    /* "lost_update", "write_skew", "read_skew", "non_repeatable_read", "phantom" or "unknown", until
     * race_refine_cause() */
    const char *cause;

    const Operation *read;  /* it did not see `write` */
    const Operation *write; /* of another actor */
    const Operation
        *dependent_operation; /* the reader's write, later read or key conflict that completes the pattern */
    bool is_key_conflict;     /* `dependent_operation` failed on the row that `write` inserted */

    const Operation *read_after_wait; /* it reads that table after a wait, under a snapshot from before it */
    bool is_between_transactions;     /* no two transactions overlap */

    /* Both use their transaction's start time. The transaction of `late_clock_user` begins after that of
     * `early_clock_user`, and commits before that step ends. */
    const Step *early_clock_user;
    const Step *late_clock_user;

    /* Set by race_refine_cause(): the step that changes the catalog, fails a try-lock or generates the
     * earlier value, and the step that generates the later one. */
    const Step *first_step;
    const Step *second_step;
} Race;

/* The result points into `trace`. The time is linear in the number of operations. */
Race race_classify(const Trace *trace, const Violation *violation);
