/* One fully analyzed incident, which represents its group in the report. */
#pragma once

#include "command/logs/analyze/deadlock.h"
#include "command/logs/analyze/edge.h"
#include "command/logs/analyze/transaction.h"
#include "waitgraph/cause.h"

/* Bit flags for the information that the log lacks. Each selects a hint in data/advice/logs.txt. */
typedef enum : guint8 {
    MISSING_SERVER_LOG = 1,
    MISSING_VERBOSITY = 2,
    MISSING_WAIT_LINES = 4,
    MISSING_STATEMENTS = 8,
    MISSING_NAMES = 16,
} MissingEvidence;

typedef struct {
    WaitGraph *graph;
    /* WaitEdge. For a deadlock, the cycle starting at the victim. For a wait, that wait, then the wait for
     * the root blocker if that is another one. For a failed statement, its one wait, whose holder is
     * unknown. */
    GPtrArray *edges;
    GPtrArray *transactions;    /* Transaction, for each process whose statements were logged */
    Diagnosis diagnosis;        /* deadlocks only */
    Tristate is_single_row;     /* deadlocks only: all members wait for the same row */
    const char *advice_section; /* other incidents: the section of data/advice/logs.txt */
    int intermediate_count;     /* waits only: waiting processes between it and its root blocker */
    WaitNode *root;             /* waits only, or nullptr; its query is the last one that it ran */
    unsigned missing_evidence;
    char *location;
    double score;                 /* a group keeps the sample with the highest score */
    char *scenario;               /* from scenario_export_write(), or nullptr */
    const char *rejection_reason; /* why `scenario` is nullptr: an "unsaveable" section of the advice */
    int placeholder_count;        /* distinct values that the scenario replaces */
} IncidentSample;

/* These take ownership of `transactions`, which is nullptr if the log was not scanned for them. `names` may
 * be nullptr. The caller owns the result. */
[[nodiscard]] IncidentSample *sample_new_for_deadlock(const Deadlock *deadlock, const Position *position,
                                                      GPtrArray *transactions, RelationNames *names);
[[nodiscard]] IncidentSample *sample_new_for_wait(const LockWait *wait, GPtrArray *transactions,
                                                  RelationNames *names);

/* `wait` is the failed statement's lock wait, or nullptr. */
[[nodiscard]] IncidentSample *sample_new_for_failure(const LogEntry *entry, const char *advice_section,
                                                     const LockWait *wait, GPtrArray *transactions,
                                                     RelationNames *names);
void sample_free(IncidentSample *sample);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IncidentSample, sample_free)

/* Returns true if two deadlocks with one fingerprint can belong to one group: their causes are equal, or
 * one diagnosis is uncertain because it lacks evidence that the other has. */
bool sample_is_compatible(const IncidentSample *a, const IncidentSample *b);

/* Returns the names of the tables involved, possibly with duplicates. The caller owns them. */
[[nodiscard]] GStrv sample_list_relations(const IncidentSample *sample);

/* Masks the application's values in every statement and edge. Call it before the sample is displayed. */
void sample_mask(IncidentSample *sample, MaskScope scope);

/* Returns the approximate memory use in bytes. */
size_t sample_estimate_size(const IncidentSample *sample);
