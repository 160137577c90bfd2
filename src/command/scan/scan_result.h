/* The result of a scan: one finding for each root cause, and what was covered. */
#pragma once

#include "command/check/report/check_entry.h"
#include "command/scan/inventory.h"
#include "command/scan/operation_runner.h"

typedef struct {
    char *id;                     /* as in "race shop/services.py:award_points"; it has no line number */
    char *display_name;           /* the names of the functions at fault */
    GStrv functions;              /* the parts of `id` that name them, sorted */
    SourceFrame location;         /* in the first of them; `file` is nullptr if it is unknown */
    char *saved_path;             /* from --save-directory, or nullptr */
    char *operations_description; /* sentences that name the two operations and their tests */
    PairSearch *pair;
    Finding *finding;  /* owned by `pair` */
    bool is_confirmed; /* otherwise it is a candidate that was neither reproduced nor ruled out */
    bool is_decidable; /* it was seen only in recorded SQL, of calls whose code can confirm or refute it */
    bool is_accepted;  /* the baseline lists it */
} ScanFinding;

typedef struct {
    Inventory *inventory;        /* nullptr if the first run did not end */
    GPtrArray *operation_copies; /* ScanOperation: those of the later rounds */
    GHashTable *baseline;        /* the set of accepted ids, or nullptr */
    GPtrArray *findings;         /* ScanFinding */
    GPtrArray *notes;            /* Note */
    char *interruption;          /* why the scan stopped early, or nullptr */
    int operation_count;         /* those that ran alone on their state */
    int recorded_count;          /* of those, the ones whose code could not be repeated */
    int unsearched_count;        /* operations that could not be searched */
    int pair_count;              /* those searched to the end, or to a finding */
    int interrupted_count;       /* the other pairs whose search began */
    int run_count;
    gint64 duration_us;
} ScanResult;

void scan_result_init(ScanResult *result);
void scan_result_clear(ScanResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ScanResult, scan_result_clear)

/* Adds a finding of `pair`, unless its root cause is known. Returns the result's entry for that cause. */
const ScanFinding *scan_result_add_finding(ScanResult *result, PairSearch *pair, Finding *finding,
                                           bool is_confirmed);

/* Removes the unconfirmed findings of these two operations, if their code can decide them. */
void scan_result_remove_candidates(ScanResult *result, const ScanOperation *first,
                                   const ScanOperation *second);

/* Removes the findings that another one explains, and sorts the rest, worst first. */
void scan_result_merge_findings(ScanResult *result);

/* `kind` must be static. */
void scan_result_add_note(ScanResult *result, const char *kind, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Counts the findings that the baseline does not accept. */
int scan_result_count_findings(const ScanResult *result, bool is_confirmed);

/* Returns true if every selected operation and pair was searched. */
bool scan_result_is_complete(const ScanResult *result);

CheckResult scan_result_get_verdict(const ScanResult *result);
