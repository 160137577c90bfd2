/* Assertions that several C tests share. */
#pragma once

#include "pg/connection/query.h"

/* Asserts that `sql` succeeds, and that its first value is `expected`. */
static inline void assert_query_value(PGconn *connection, const char *sql, const char *expected)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(PGresult) result = query_fetch_rows(connection, sql, &error);

    g_assert_no_error(error);
    g_assert_cmpstr(query_get_text(result, 0, 0), ==, expected);
}
