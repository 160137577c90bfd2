/* Assigns each incident (a deadlock, lock wait, serialization failure or lock timeout) to a group. An
 * incident is analyzed in full only if it may start a new group or replace its group's sample: the incident
 * that the report shows for the group. */
#pragma once

#include "command/logs/analyze/backward_scan.h"
#include "command/logs/analyze/summary.h"

/* All pointers are borrowed. */
typedef struct {
    Summary *summary;
    BackwardScan *backward_scan;
    LogFormat format;      /* of the file being read */
    RelationNames *names;  /* or nullptr */
    bool writes_scenarios; /* the sample of each deadlock group gets a scenario */
} IncidentAnalyzer;

/* `entry` is the error, or nullptr for a deadlock that an EXCEPTION block caught. */
void incident_analyzer_add_deadlock(IncidentAnalyzer *analyzer, const Deadlock *deadlock,
                                    const LogEntry *entry);

/* Adds a finished wait. The caller has already counted it with summary_count_incident(). */
void incident_analyzer_add_wait(IncidentAnalyzer *analyzer, const LockWait *wait, WaitOutcome outcome);

/* Adds a serialization failure or lock timeout. `wait` is the failed statement's lock wait, or nullptr. */
void incident_analyzer_add_failure(IncidentAnalyzer *analyzer, const LogEntry *entry,
                                   MessageKind message_kind, const LockWait *wait);

/* Returns a masked sample for a wait that is still open. The caller owns it. */
[[nodiscard]] IncidentSample *incident_analyzer_describe_wait(IncidentAnalyzer *analyzer,
                                                              const LockWait *wait);
