/* Searches a scenario for findings: runs the schedules that the explorer chooses, and has the oracle check
 * each. */
#pragma once

#include "engine/dpor/explorer.h"
#include "engine/oracle/finding.h"

typedef struct Verdict Verdict;

typedef struct {
    int run_count;
    int finding_count;
    int preemption_count; /* of the schedules that are being run */
    gint64 duration_us;   /* without the setup */
} SearchProgress;

constexpr int NO_PREEMPTION_BOUND = -1;

typedef struct {
    SandboxOptions sandbox; /* its deadline is the search's */

    /* Creates the driver for programs, with the sandbox's context; nullptr for scripts. Programs use one job.
     */
    ActorDriver *(*create_driver)(Sandbox *sandbox, void *context);

    /* A runner from search_take_runner(), for a scenario with the same setup, or nullptr to start a server.
     * The search takes ownership. */
    Runner *runner;
    bool keeps_runner; /* the server stays up for search_take_runner() */

    const Schedule *schedule; /* the only one to run; nullptr to search */
    bool is_exhaustive;
    bool is_strict; /* --strict */
    bool has_pauses;
    bool fails_fast;    /* it ends at the first confirmed finding that fails the check */
    bool reports_bound; /* it spends part of a short timeout on Verdict.preemption_bound */
    bool limits_preemptions;
    int max_preemptions;
    Shard shard;
    bool skips_token_samples; /* the scripts are recordings, which cannot branch on a UUID */
    bool is_fix_trial;        /* of a fix; it skips runner_wait_for_late_work() and key_order_sample() */
    bool skips_shrinking;     /* a finding's schedule is not minimized */
    bool skips_confirmation;  /* a finding is not shrunk, and is replayed only if it is an anomaly */
    bool lists_outcomes;      /* it fills Verdict.outcomes and Verdict.final_states */
    bool lists_classes;       /* outcomes are equal up to a permutation of interchangeable actors */
    bool keeps_equal_states;  /* each is explored again, for measurements */
    unsigned disabled_rules;  /* bit i for DependenceRule i */
    int max_runs;             /* 0 for no limit */
    int max_pauses;           /* in one run of an exhaustive search; 0 for no limit */
    int *idle_jobs;           /* shared by all searches, and changed atomically; may be nullptr */

    /* Called after each run, from the search's own thread; may be nullptr. */
    void (*progress)(void *listener, SearchProgress progress);

    /* Called likewise for each finding that fails the check, once it is confirmed; may be nullptr. */
    void (*report)(void *listener, const Verdict *verdict, Finding *finding);
    void *listener;
} SearchOptions;

struct Verdict {
    const Scenario *scenario;
    Isolation isolation; /* from --isolation, or ISOLATION_UNSPECIFIED */
    int server_version;
    Findings *findings;
    GPtrArray *scope;   /* Note: what a complete search has left out */
    char *interruption; /* why the search is not complete, perhaps with a line "HINT: ..."; else nullptr */
    int run_count;      /* without serial runs and replays */

    /* A search that is incomplete or limited has covered all schedules with up to this many preemptions. */
    int preemption_bound;

    gint64 duration_us;
    Trace *replayed;          /* the run of SearchOptions.schedule */
    GHashTable *outcomes;     /* the hash of each run's outcome; nullptr unless lists_outcomes is set */
    GHashTable *final_states; /* likewise, of its data alone */
};

typedef struct Search Search;

/* Starts a temporary server, searches, and stops it. Returns nullptr for bad input or a lost server. A budget
 * that runs out is no error. */
[[nodiscard]] Search *search_run(const SearchOptions *options, GError **error);

/* The search owns the verdict. */
const Verdict *search_get_verdict(const Search *search);

/* Returns the runner of a search with `keeps_runner`, or nullptr if a run was interrupted, which leaves the
 * database unrestored. The caller must pass it to another search or to search_close_runner(). */
[[nodiscard]] Runner *search_take_runner(Search *search);

/* Starts a temporary server, runs the setup, and returns a runner for the scenario. */
[[nodiscard]] Runner *search_open_runner(const SearchOptions *options, GError **error);

/* Frees the runner and stops its server. */
void search_close_runner(Runner *runner);

void search_free(Search *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Search, search_free)
