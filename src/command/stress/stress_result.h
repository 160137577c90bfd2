/* The accumulated results of one scenario at one isolation level. A round is one execution of all actors. */
#pragma once

#include "command/stress/transaction_stats.h"
#include "engine/oracle/finding.h"
#include "scenario/scenario.h"

/* A statement at which a finding occurred: a deadlock's victim, a failed statement or one that is blocked
 * forever. */
typedef struct {
    int actor;
    StepId statement_id;
    char *location;
    char *sql; /* the text at its first occurrence */
    gint64 count;
} FailingStatement;

/* A finding, with the number of rounds in which it occurred. */
typedef struct {
    FindingKind kind;
    guint64 key;
    const char *invariant; /* the invariant's name, or nullptr; the scenario owns it */
    char *sqlstate;        /* or nullptr */
    char *title;
    bool is_note; /* it does not fail the run */
    bool is_allowed;
    gint64 round_count;
    gint64 last_round;     /* the last round in which it occurred, counted from 1 */
    GPtrArray *statements; /* FailingStatement */
} StressFinding;

/* A class of rounds that `check` would consider the same outcome. */
typedef struct {
    guint64 digest;      /* from outcome_hash() */
    guint64 final_state; /* a hash of the data alone */
    bool has_deadlock;
    GPtrArray *steps; /* strings that describe the steps of the first such round */
    gint64 round_count;
} Outcome;

typedef struct {
    const Scenario *scenario;
    Isolation isolation; /* from --isolation, or ISOLATION_UNSPECIFIED */
    bool is_retry_added; /* the scenario has no @retry, and --isolation added one */
    int deadlock_timeout_ms;

    gint64 round_count;
    gint64 failing_round_count;
    gint64 overlapping_round_count; /* rounds in which the actors did not run one after another */
    gint64 run_time_us;             /* excludes restoring the data and checking the trace */
    gint64 start_time;              /* of the first round */
    TransactionStats total;
    TransactionStats actors[MAX_ACTORS];
    GPtrArray *findings;  /* StressFinding */
    Findings *notes;      /* holds only the notes that are not counted per round */
    GHashTable *outcomes; /* digest -> Outcome; nullptr without --list-outcomes */
    char *interruption;   /* why the rounds ended early, or nullptr */
} StressResult;

/* `scenario` must outlive the result, which the caller owns. */
[[nodiscard]] StressResult *stress_result_new(const Scenario *scenario, Isolation isolation,
                                              bool lists_outcomes);
void stress_result_free(StressResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StressResult, stress_result_free)

/* Counts one round. `violations` is the result of round_checker_check() for `trace`. */
void stress_result_add_round(StressResult *result, const Trace *trace, const GArray *violations,
                             bool is_strict);

/* Sorts the findings, their statements and the durations. Call it after the last round. */
void stress_result_sort(StressResult *result);

/* Returns the commits per second of `stats`, which is the total or one actor's. */
double stress_result_get_commit_rate(const StressResult *result, const TransactionStats *stats);

/* Returns "pass", "fail" or "incomplete". */
const char *stress_result_get_verdict(const StressResult *result);
