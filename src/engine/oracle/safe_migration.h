/* Writes the safe form of a migration's statement. The statement's text only selects the advice; whether it
 * is unsafe has been observed. The results have a fix and perhaps an example, and no explanation. */
#pragma once

#include "engine/trace/operation.h"
#include "waitgraph/advice.h"

/* `table` is the quoted name of the operation's table. `is_earlier_lock` is true if an earlier statement of
 * the transaction took the lock. */
[[nodiscard]] Advice safe_migration_advise_long_lock(const WholeTableOperation *operation, const char *table,
                                                     bool is_earlier_lock);

/* `sql` makes traffic fail with `sqlstate`, which may be nullptr. */
[[nodiscard]] Advice safe_migration_advise_schema_change(const char *sql, const char *sqlstate);
