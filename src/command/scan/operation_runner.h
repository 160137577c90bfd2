/* Runs operations on the engine of check: one alone, or two in every order that matters. One temporary server
 * is reused for all states with the same schema. */
#pragma once

#include "command/scan/operation.h"
#include "engine/search/search.h"

typedef struct {
    SearchOptions
        search; /* the limits of each search; `sandbox` has the server and the deadline of the scan */
    ScenarioFlags scenario; /* the faults and the migration */
    GStrv allowed_destinations;
} RunnerOptions;

/* Returns true if each operation is searched against a migration, and not against other operations. */
bool runner_options_have_migration(const RunnerOptions *options);

typedef struct OperationRunner OperationRunner;

/* `options` must outlive the runner. */
[[nodiscard]] OperationRunner *operation_runner_new(const RunnerOptions *options);
void operation_runner_free(OperationRunner *runner);

/* With `runs_code`, the following calls run each operation's code, and otherwise its recorded SQL. */
void operation_runner_set_runs_code(OperationRunner *runner, bool runs_code);

/* Runs `first`, and then `second` unless that is nullptr, on `state`, with RunOptions.records_details.
 * Returns the trace, which the caller owns. */
[[nodiscard]] Trace *operation_runner_run_serially(OperationRunner *runner, const ScanOperation *first,
                                                   const ScanOperation *second, const DatabaseState *state,
                                                   GError **error);

/* The search of one pair. It is reference-counted. */
typedef struct {
    const ScanOperation *operations[2];
    const DatabaseState *state;
    bool runs_code; /* the actors were the operations' code */
    char *script;   /* otherwise, the text of the actors */
    Scenario *scenario;
    Search *search;
} PairSearch;

typedef struct {
    int max_runs;              /* the limit of RunnerOptions applies too */
    bool skips_shrinking;      /* of the findings' schedules */
    bool obeys_absence_checks; /* recorded SQL ends if its Footprint.absence_check finds something */
} PairLimits;

/* Searches the pair on the state of `second`, which may equal `first`. With a migration they must be equal,
 * and the migration is the second actor. */
[[nodiscard]] PairSearch *operation_runner_search(OperationRunner *runner, const ScanOperation *first,
                                                  const ScanOperation *second, PairLimits limits,
                                                  GError **error);
void pair_search_unref(PairSearch *pair);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PairSearch, pair_search_unref)
