/* Formats the text that all report formats of `pgtangle logs` share. The caller owns every result that is
 * not const. */
#pragma once

#include "command/logs/analyze/summary.h"
#include "waitgraph/advice.h"

typedef struct {
    const char *key;          /* in JSON: "lock_waits" */
    const char *noun;         /* "lock wait" */
    const char *heading;      /* "Lock waits" */
    const char *label_prefix; /* before the number of a group */
} KindLabels;

const KindLabels *logs_get_kind_labels(IncidentKind kind);

/* Returns "15 deadlocks, 2 serialization failures, ...". */
[[nodiscard]] char *logs_format_totals(const Summary *summary);

/* Returns "2 files, 2027-01-04 17:54:10 UTC to ...", with the range of --since and --until. */
[[nodiscard]] char *logs_format_input_range(const Summary *summary);

/* Returns the note above the groups of `kind`, such as how many incidents are not listed, or nullptr. */
[[nodiscard]] char *logs_format_kind_note(const Summary *summary, IncidentKind kind, const GPtrArray *groups,
                                          guint shown_count);

/* Returns how many groups to show. `max_groups` is the limit, or 0 for none. */
guint logs_count_shown_groups(const GPtrArray *groups, int max_groups);

[[nodiscard]] char *logs_format_title(const Group *group);
Advice logs_get_advice(const Group *group);

/* A line of text, optionally followed by a statement. The sample owns `sql` and `location`. */
typedef struct {
    char *text;
    const char *sql;
    const char *location;
} ReportLine;

/* Returns alternating labels and values: the group's cause, times, tables and so on. */
[[nodiscard]] GStrv logs_list_attributes(const Group *group);

/* Returns an array of ReportLine that describes a sample other than a deadlock. */
[[nodiscard]] GArray *logs_describe_sample(const IncidentSample *sample);

/* Returns a ReportLine for each statement. Beyond `max_count` statements, one line replaces those in the
 * middle. */
[[nodiscard]] GArray *logs_describe_transaction(const Transaction *transaction, guint max_count);

/* Returns the hints about settings that would add evidence to the groups. */
[[nodiscard]] GStrv logs_list_hints(const Summary *summary);
