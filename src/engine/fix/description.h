/* Describes a candidate to the user, from data/fix. The caller owns each result. */
#pragma once

#include "engine/fix/candidate.h"

/* Returns one paragraph on one line. For a program it includes the change in the terms of its ORM, if that is
 * recognized. */
[[nodiscard]] char *description_summarize(const Candidate *candidate, const Workload *workload);

/* Returns the added and changed statements, one a line, each with a comment that says where it goes. */
[[nodiscard]] char *description_list_edits(const Candidate *candidate, const Workload *workload);
