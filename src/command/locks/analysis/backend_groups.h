/* Groups backends that differ only in their pids, times and statement values, to report them as one entry. */
#pragma once

#include "command/locks/analysis/lock_analysis.h"

/* Splits sibling `nodes` into groups, each a GPtrArray of BlockingTreeNode, in the order of their first
 * members. A node that has children or is in a cycle gets its own group; with `is_expanded`, every node does.
 * The caller owns the array. */
[[nodiscard]] GPtrArray *backend_groups_build(const GPtrArray *nodes, bool is_expanded);

/* Returns the group's statement as backend_format_query() does, or nullptr if it has none. It is always
 * masked if the members' statements differ. The caller owns the string. */
[[nodiscard]] char *backend_group_format_query(const GPtrArray *group, bool show_values);
