/* Correlates log entries into incidents. An incident may produce many entries, and is counted once. */
#pragma once

#include "command/logs/analyze/incident_analyzer.h"

typedef struct IncidentCorrelator IncidentCorrelator;

/* `analyzer` must outlive the result. */
[[nodiscard]] IncidentCorrelator *correlator_new(IncidentAnalyzer *analyzer);
void correlator_free(IncidentCorrelator *correlator);

void correlator_add_entry(IncidentCorrelator *correlator, const LogEntry *entry);

/* Counts the last error of a client, and each "detected deadlock" entry that still has no error as a deadlock
 * that an EXCEPTION block caught. Call it when no further line is imminent, as at the end of a file. */
void correlator_flush_detections(IncidentCorrelator *correlator);

/* Does the same, and also ends every open wait. */
void correlator_finish(IncidentCorrelator *correlator);

/* Returns an IncidentSample for each open wait that no earlier call returned. The caller owns the
 * array. */
[[nodiscard]] GPtrArray *correlator_describe_new_waits(IncidentCorrelator *correlator);
