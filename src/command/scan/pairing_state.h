/* The search of all pairs, in progress. Private to this directory. */
#pragma once

#include "command/scan/pairing.h"
#include "command/scan/rerun.h"

constexpr int MAX_NOTES_OF_ONE_KIND = 10;

/* Each counter has one value for each `key_hash`: the hash of the fingerprint, functions or operations that
 * its comment names. */
typedef enum : guint8 {
    COUNT_SELF_PAIRS,                /* for a fingerprint: its pairs of an operation with itself */
    COUNT_PAIRS,                     /* for two functions */
    COUNT_CONSIDERED_PAIRS,          /* likewise, with those that were then not searched */
    COUNT_DISSIMILAR_PAIRS,          /* for two functions: those on a state with other row counts */
    COUNT_FINDINGS,                  /* for two functions, which may be equal */
    COUNT_AFTER_FINDING,             /* for a function: the weighted count of its pairs after its finding */
    COUNT_UNFINISHED,                /* for a function: its unfinished pairs of an operation with itself */
    COUNT_UNFINISHED_FINGERPRINT,    /* likewise, for a fingerprint */
    COUNT_UNFINISHED_DISTINCT_PAIRS, /* for two functions: their unfinished pairs of two operations */
    COUNT_NOTES,                     /* for two functions */
    COUNT_CALLABLE_PAIRS,            /* for two operations: nonzero if both were callable at the same time */
} Counter;

/* A pair that a later round searches again. */
typedef struct {
    const ScanOperation *operations[2]; /* those of the inventory; the state is the second one's */
    bool runs_code;                     /* its actors are the code, and not the recorded SQL */
    int run_count;                      /* in its latest search; 0 if it has had none */
    bool is_counted;                    /* in ScanResult.pair_count */
} PendingPair;

typedef struct {
    const PairingOptions *options;
    ScanResult *result;
    OperationRunner *runner;
    Rerun *rerun;              /* of the first round; nullptr once it has ended */
    GPtrArray *searched;       /* ScanOperation: those that write or lock when they run alone */
    GArray *unfinished_pairs;  /* PendingPair: those that have reached the run limit of a round */
    GArray *unconfirmed_pairs; /* PendingPair: those that were never both callable, and have an unconfirmed
                                  finding */
    GHashTable *counts;        /* the hash of a Counter and a `key_hash` -> count */
    int round;                 /* from 1 */
    int note_count;            /* for pairs that were not searched to the end */
    int deferred_count;        /* of the pairs and operations that wait until a finding is fixed */
    guint dissimilar_count;    /* the sum of COUNT_DISSIMILAR_PAIRS */
    bool has_migration;
    GError *migration_error; /* why no search with the migration could begin */
} Pairing;

/* pair_checker.c */

/* Adds `increment` to a counter, and returns its previous value. */
guint pairing_add_to_counter(Pairing *pairing, Counter counter, guint64 key_hash, guint increment);

/* Returns the `key_hash` of a counter for two functions, in any order. */
guint64 pairing_hash_functions(const ScanOperation *first, const ScanOperation *second);

/* Returns true if a pair of these operations' functions has a finding that defers their other pairs. */
bool pairing_has_finding(Pairing *pairing, const ScanOperation *first, const ScanOperation *second);

bool pairing_has_timed_out(const Pairing *pairing);
void pairing_show_progress(const Pairing *pairing);

/* Returns true if `operation`, alone on `state`, gets the row counts of its footprint. */
bool pairing_check_row_counts(Pairing *pairing, const ScanOperation *operation, const DatabaseState *state);

typedef struct {
    int run_count;
    bool is_counted;    /* in ScanResult.pair_count */
    bool is_unfinished; /* it has reached `max_runs`, and --max-runs is higher; the caller must keep a
                           PendingPair */
    bool has_candidate; /* it has an unconfirmed finding that is not accepted, and no confirmed one */
    bool has_conflict;  /* it has more than one schedule, or that is unknown */
} PairOutcome;

/* Searches the pair on the state of `second`, and adds its findings and counts to the result. --max-runs
 * applies too. */
PairOutcome pairing_check_pair(Pairing *pairing, const ScanOperation *first, const ScanOperation *second,
                               int max_runs);

/* Makes the scan incomplete. The first line of `reason` becomes part of a note. */
void pairing_record_interruption(Pairing *pairing, const ScanOperation *first, const ScanOperation *second,
                                 const char *reason);

/* later_rounds.c */

/* Searches `unconfirmed_pairs` with their code. Then searches `unfinished_pairs` in rounds with increasing
 * run limits, and records those that remain as interrupted. No round begins once *suite_error is set, by the
 * caller or by rerun_finish(). */
void pairing_run_later_rounds(Pairing *pairing, GError **suite_error);
