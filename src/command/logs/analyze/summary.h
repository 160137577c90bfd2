/* The incidents found in the logs, in groups and in bounded memory. The incidents of a group have the same
 * kind and fingerprint: a hash that ignores the values in their statements. */
#pragma once

#include "command/logs/analyze/histogram.h"
#include "command/logs/analyze/incident_sample.h"

typedef enum : guint8 {
    INCIDENT_DEADLOCK,
    INCIDENT_CAUGHT_DEADLOCK, /* a deadlock with no error in the log, as when a function catches it */
    INCIDENT_SERIALIZATION,
    INCIDENT_WAIT,
    INCIDENT_TIMEOUT,
    INCIDENT_KIND_COUNT,
} IncidentKind;

typedef enum : guint8 {
    WAIT_ACQUIRED,
    WAIT_CANCELLED,
    WAIT_UNENDED, /* the log does not show its end */
} WaitOutcome;

constexpr int GROUP_MAX_ROOTS = 8;

/* What a report shows of a group. Only the functions below change it. */
typedef struct {
    IncidentKind kind;
    gint64 count;
    TimeSpan span;
    Histogram histogram;
    GPtrArray *relations, *applications, *databases; /* sorted names, limited to the first few seen */
    IncidentSample *sample;

    /* Lock waits only. The sample is one of the longest. */
    double total_ms; /* of all its waits */
    double longest_ms;
    gint64 unended_count;   /* with no end in the log; their duration runs to their last entry */
    gint64 cancelled_count; /* ended by an error */
    struct {
        int pid;
        gint64 wait_count;    /* a lower bound */
    } roots[GROUP_MAX_ROOTS]; /* the root blockers, most frequent first */

    gint64 reported_count; /* `count` when --follow last displayed the group */
} Group;

typedef struct {
    gint64 totals[INCIDENT_KIND_COUNT];
    gint64 dropped_counts[INCIDENT_KIND_COUNT]; /* incidents in groups that the memory limit dropped */
    gint64 waits_in_deadlocks;                  /* these belong to no wait group */
    Histogram histograms[INCIDENT_KIND_COUNT];
    Histogram axis;      /* has the buckets that cover all histograms and the logs, but no counts */
    TimeSpan span;       /* of the logs */
    gint64 change_count; /* incremented whenever a count changes */
    int file_count;
} SummaryCounts;

typedef struct {
    LogTime since, until; /* zeroed for no limit */
    bool is_masked;       /* the values in statements are hidden: --values was not given */
} SummaryOptions;

typedef struct Summary Summary;

[[nodiscard]] Summary *summary_new(const SummaryOptions *options);
void summary_free(Summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Summary, summary_free)

const SummaryOptions *summary_get_options(const Summary *summary);
const SummaryCounts *summary_get_counts(const Summary *summary);

/* Returns true if `time` may be within `since` and `until`, or is missing. */
bool summary_includes_time(const Summary *summary, const LogTime *time);

/* Adds a note if `since` and `until` could not be applied exactly, or select nothing. */
void summary_add_time_range_notes(Summary *summary);

/* Extends the time span of the logs to include `time`. */
void summary_extend_span(Summary *summary, const LogTime *time);

/* Returns the start of a bucket of `axis`. */
LogTime summary_get_bucket_time(const Summary *summary, int bucket);

/* Counts an incident in the totals. */
void summary_count_incident(Summary *summary, IncidentKind kind, const LogTime *time);

void summary_count_wait_in_deadlock(Summary *summary);
void summary_count_file(Summary *summary);

/* Returns the group of the last incident with `signature`, or nullptr. Incidents with equal signatures have
 * the same diagnosis, so this avoids analyzing them again. */
Group *summary_find_by_signature(const Summary *summary, guint64 signature);

/* Returns the group for an incident, and creates it if necessary. It may free other groups, so the caller
 * must keep no Group pointer across this call. */
Group *summary_find_or_add_group(Summary *summary, IncidentKind kind, guint64 fingerprint, guint64 signature,
                                 const IncidentSample *sample);

/* Takes ownership of `sample`. Call it on a new group before any other use of the summary. */
void summary_set_sample(Summary *summary, Group *group, IncidentSample *sample);

void summary_count_in_group(Summary *summary, Group *group, const LogTime *time);

/* Adds `name`, which may be nullptr, to one of a group's name lists. */
void group_add_name(GPtrArray *names, const char *name);

/* Adds the duration, outcome and root blocker of `wait`. */
void group_add_wait(Group *group, const LockWait *wait, WaitOutcome outcome);

/* Sets `reported_count` to `count`. */
void group_mark_reported(Group *group);

/* Returns the groups of every kind, in no particular order. `summary` owns the array. */
const GPtrArray *summary_get_all_groups(const Summary *summary);

/* Returns the groups of `kind`, most frequent first. The caller owns the array; `summary` owns the
 * groups. */
[[nodiscard]] GPtrArray *summary_list_groups(const Summary *summary, IncidentKind kind);

/* Returns the problems with the input, as strings. `summary` owns the array. */
const GPtrArray *summary_get_notes(const Summary *summary);
void summary_add_note(Summary *summary, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool summary_has_incidents(const Summary *summary);
