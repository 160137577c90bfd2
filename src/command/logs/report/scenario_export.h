/* Writes the reconstructed transactions of a deadlock as a scenario for `pgtangle check`. */
#pragma once

#include "command/logs/analyze/incident_sample.h"

/* Sets `sample->scenario`, or else `sample->rejection_reason`. Call it before sample_mask(). Values become
 * placeholders unless `keeps_values`; passwords are never kept. */
void scenario_export_write(IncidentSample *sample, bool keeps_values);
