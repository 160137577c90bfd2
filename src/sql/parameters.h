/* Substitutes values for the parameters $1, $2 and so on. */
#pragma once

#include "sql/lexer.h"

/* Appends the value of parameter `number` to `out`, or returns false to leave the parameter unchanged. */
typedef bool SqlParameterWriter(GString *out, guint64 number, const SqlToken *parameter,
                                gconstpointer values);

/* Returns `sql` with each parameter replaced by `write`, which receives `values`. The caller owns it. */
[[nodiscard]] char *sql_fill_parameters(const char *sql, SqlParameterWriter *write, gconstpointer values);
