/* Hashes statements so that those from one call site of an application are equal, whatever their
 * values. */
#pragma once

#include "command/logs/input/slice.h"

/* Returns a hash that ignores values, the lengths of lists, comments, white space and letter case. */
guint64 fingerprint_compute(Slice sql);

/* Returns true if a statement in a deadlock's DETAIL may have been truncated at the default
 * track_activity_query_size. */
bool fingerprint_may_be_truncated(Slice sql);

/* Returns the fingerprint of `sql` up to its first value, which is all that two truncated statements are
 * certain to share. */
guint64 fingerprint_compute_prefix(Slice sql);
