/* The findings and notes of a search. */
#pragma once

#include "engine/oracle/write_coverage.h"
#include "engine/scheduler/schedule.h"
#include "waitgraph/advice.h"

typedef enum {
    FINDING_DEADLOCK,
    FINDING_INVARIANT,
    FINDING_ERROR,
    FINDING_ANOMALY,
    FINDING_STUCK,
    FINDING_BLOCKING,
} FindingKind;

/* The cause of a violation that a migration is responsible for. */
typedef enum : guint8 {
    MIGRATION_NO_CAUSE,
    MIGRATION_LOCK_QUEUE,    /* Violation.step is the migration's waiting step */
    MIGRATION_LONG_LOCK,     /* Violation.step is its step with the whole-table operation */
    MIGRATION_SCHEMA_CHANGE, /* Violation.actor is the traffic that fails */
    MIGRATION_FAILURE,       /* the migration fails, and succeeds without traffic */
} MigrationCause;

/* One way in which a run failed. Runs that fail in the same way have the same key. */
typedef struct {
    FindingKind kind;
    guint64 key;
    const Step *step;     /* the deadlock's victim, the failed step or the stuck one; else nullptr */
    int invariant;        /* the index of the broken invariant */
    int actor;            /* the actor that failed */
    bool occurs_serially; /* a serial order breaks the invariant too */
    bool is_results_only; /* some serial order has the same data and notifications */
    MigrationCause migration_cause;
    const struct SerialRun *serial; /* the run to compare with, or nullptr; the oracle owns it */
} Violation;

typedef enum : guint8 {
    FIX_UNTRIED,
    FIX_VERIFIED,  /* the scenario passes with it */
    FIX_NOT_FOUND, /* every candidate failed, and Advice.fix is nullptr */
} FixStatus;

typedef struct {
    Violation violation; /* in `trace`; its `serial` is nullptr */
    Trace *trace;
    Schedule schedule;
    int last_move;     /* later moves do not matter to the violation */
    bool is_confirmed; /* the trace is a replay */
    bool is_note;      /* it does not fail the check */
    bool is_allowed;
    bool is_already_printed; /* the user has seen it before the search ended */
    const char *invariant;   /* its name, which the scenario owns */
    const char *sqlstate;    /* or nullptr */
    const char *cause;
    char *title;
    Advice advice;
    FixStatus fix_status;      /* of advice.fix */
    GPtrArray *evidence;       /* lines of text */
    GPtrArray *involved_steps; /* of a finding that a migration causes; else nullptr */
    WaitGraph *graph;          /* of a deadlock */
    GPtrArray *cycle;
} Finding;

/* Information for the user that has no schedule. */
typedef struct {
    const char *kind;
    char *message;
} Note;

typedef struct {
    GPtrArray *findings;
    GPtrArray *notes;
    GHashTable *keys;              /* of both */
    WriteCoverage *write_coverage; /* of all runs, over all listed permutations */
} Findings;

void note_free(gpointer note);

[[nodiscard]] Findings *findings_new(void);
void findings_free(Findings *findings);

/* Takes ownership of `message`. Of the notes with one kind and key, the first is kept. */
void findings_add_note(Findings *findings, const char *kind, guint64 key, char *message);
bool findings_has_note(const Findings *findings, const char *kind, guint64 key);

/* Returns true if `finding` adds nothing to another of the findings. */
bool findings_subsume(const Findings *findings, const Finding *finding);

/* Removes each finding that another one subsumes, and sorts the rest by kind. */
void findings_deduplicate_and_sort(Findings *findings);

int findings_count_failing(const Findings *findings);

/* Returns true for an anomaly that no replay reproduced. It neither fails the check nor lets it pass. */
bool finding_is_unconfirmed(const Finding *finding);

/* Sets is_allowed and is_note from the finding's kind and SQLSTATE. */
void finding_set_severity(Finding *finding, const Scenario *scenario, bool is_strict);

/* Returns true if the scenario allows this kind or SQLSTATE. `name` may be nullptr. */
bool finding_name_is_allowed(const Scenario *scenario, const char *name);

const char *finding_get_kind_name(FindingKind kind);
