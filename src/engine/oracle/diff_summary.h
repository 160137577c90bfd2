/* Lists the changed rows of a run, for a finding's evidence. */
#pragma once

#include "engine/trace/database_diff.h"

/* Appends a few lines for each table to `lines`, which owns them. `table_names` has interned names, or is
 * nullptr for all tables. Where rows or columns must be omitted, those are the ones that are equal in
 * `other_diff`, which may be nullptr. */
void diff_summary_add(GPtrArray *lines, const DatabaseDiff *diff, const DatabaseDiff *other_diff,
                      const GPtrArray *table_names);
