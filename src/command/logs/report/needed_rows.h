/* Writes the part of a saved scenario's setup that adds the rows that its statements need. A log has no
 * schema, so this only chooses values; data/saved/rows.sql completes the rows when the scenario runs. */
#pragma once

#include "command/logs/report/row_conditions.h"

/* Returns the SQL, which the caller owns, or nullptr if no row is needed. */
[[nodiscard]] char *needed_rows_format_sql(const RowConditions *rows);
