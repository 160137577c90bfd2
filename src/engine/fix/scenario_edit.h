/* Applies a candidate to the text of the scenario file, and keeps everything else as it is. */
#pragma once

#include "engine/fix/candidate.h"

/* The candidate must be applicable, and the workload must have a text. The caller owns the result. */
[[nodiscard]] char *scenario_edit_apply(const Workload *workload, const Candidate *candidate);
