/* Lets the server decode binary parameters of the types that pg/wire does not know: enums, domains, ranges
 * and those of extensions. */
#pragma once

#include "pg/connection/session.h"
#include "pg/wire/message.h"

/* Returns `value`, which is binary and not NULL, as a SQL literal with a cast to `type`. Returns nullptr if
 * `session`, which must be idle, cannot decode it by `deadline`, as for a type that is not yet committed. The
 * caller owns the result. */
[[nodiscard]] char *binary_literal_fetch(Session *session, gint64 deadline, Datum value, guint32 type);
