/* A search in progress. Private to this directory. */
#pragma once

#include "engine/oracle/trace_checker.h"
#include "engine/search/clock_rollovers.h"
#include "engine/search/fault_search.h"
#include "engine/search/key_order.h"
#include "engine/search/random_seeds.h"
#include "engine/search/search.h"

struct Search {
    SearchOptions options;
    Verdict verdict;
    Sandbox *sandbox;
    Runner *runner;
    gint64 start_time;
    gint64 setup_duration_us;
    Symmetry symmetry;
    int preemption_count; /* of the latest run's task */
    guint reported_finding_count;
    bool is_partial;            /* other shards search the rest */
    unsigned coverage_gaps;     /* of all runs */
    KeyOrderDetector key_order; /* for the current ValueSettings */
    ClockUses clock_uses;       /* of all runs */
    SeedSampler
        *seed_sampler; /* during the search of SQL actors with the default ValueSettings; else nullptr */
    char *key_order_message;   /* why the verdict cannot be a pass, or nullptr */
    FaultSearch *fault_search; /* nullptr during a replay */
    FaultSet faults;        /* of every run of this exploration; their actors are not symmetric to others */
    int fault_set_count;    /* the sets that have been explored */
    bool checks_only_waits; /* in the search with the current ValueSettings */
    bool has_pruned_deadlocks;
    bool has_explored_bounds; /* it has spent its share of the time on Verdict.preemption_bound */
    bool has_many_runs;       /* an exploration has reached LONG_SEARCH_RUNS */
};

/* search_budget.c */

/* Counts a run, and checks it for findings. */
[[nodiscard]] bool search_check_trace(Search *search, const TraceChecker *checker, Trace *trace,
                                      GError **error);

/* Returns the used fraction, from 0 to 1, of the time between the end of the setup and the deadline. */
double search_get_used_time_share(const Search *search);

/* Returns how many more runs the budget allows. For 0 it sets *error. */
guint search_count_remaining_runs(const Search *search, GError **error);

/* strategy.c */

/* Runs every schedule that can have a distinct outcome. */
[[nodiscard]] bool search_explore(Search *search, const TraceChecker *checker, GError **error);

/* replay.c */

[[nodiscard]] bool search_replay(Search *search, const TraceChecker *checker, const Schedule *schedule,
                                 GError **error);

/* coverage.c */

/* Adds what the search itself has left out to the verdict's scope. */
void search_describe_scope(Search *search);
