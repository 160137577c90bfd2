/* Recognizes the statements of a pg_dump file that depend on the server that was dumped. */
#pragma once

#include <libpq-fe.h>

/* Returns true for the statement with which pg_dump clears search_path. It can be skipped: a dump qualifies
 * every name, whereas the setup statements after it do not. */
bool dump_clears_search_path(const char *sql);

/* Returns true if `sql` concerns owners, privileges, tablespaces, the schema public, or settings and
 * statistics that only newer servers have. */
bool dump_depends_on_server(const char *sql);

/* Returns true if `failure`, the result of `sql`, occurred only because this is not the dumped server, so
 * that the setup can skip the statement. */
bool dump_is_ignorable_failure(const char *sql, const PGresult *failure);

/* Returns the name of the missing role that caused `failure`, or nullptr if it has another cause. The caller
 * owns the name. */
[[nodiscard]] char *dump_get_missing_role(const char *sql, const PGresult *failure);
