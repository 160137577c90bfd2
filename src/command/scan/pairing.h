/* Chooses the pairs of operations, and searches them. */
#pragma once

#include "command/scan/scan_result.h"

typedef struct {
    SuiteOptions suite;
    RunnerOptions runner;
    guint shard_index; /* from 0 */
    guint shard_count;
    int first_round_runs;                 /* the limit on the runs of each pair */
    bool runs_later_rounds_after_finding; /* the later rounds are searched even if the scan fails */
    bool finds_all;                       /* a function that has a finding is searched like any other */
} PairingOptions;

/* Runs the suite again, and searches the operations of `result->inventory`. A timeout is not an error:
 * it sets `result->interruption`. */
[[nodiscard]] bool pairing_search_operations(const PairingOptions *options, ScanResult *result,
                                             GError **error);
