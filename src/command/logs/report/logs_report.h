/* Appends the report of `pgtangle logs` in each format. `max_groups` limits the groups of each kind; 0 shows
 * all. */
#pragma once

#include "command/logs/analyze/summary.h"
#include "render/cycle_text.h"

void logs_text_append(GString *out, const Summary *summary, int max_groups, const TextLayout *layout);

/* For --follow: appends the groups that have grown since either text function last showed them, new groups
 * in full. `waits` has an IncidentSample for each wait that is still open. */
void logs_text_append_updates(GString *out, const Summary *summary, const GPtrArray *waits,
                              const TextLayout *layout);

/* Appends one line, with every group. */
void logs_json_append(GString *out, const Summary *summary);

void logs_html_append(GString *out, const Summary *summary, int max_groups);
