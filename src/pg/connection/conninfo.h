/* Reads and builds libpq connection strings. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

/* Returns a conninfo for the same server address, role and password as the open `connection`. It depends on
 * no environment variable or service file. The caller owns it. */
[[nodiscard]] char *conninfo_from_connection(PGconn *connection);

/* Returns the value of `keyword` in `conninfo`, or nullptr. A `conninfo` that does not parse is taken as a
 * database name. The caller owns the value. */
[[nodiscard]] char *conninfo_get_value(const char *conninfo, const char *keyword);

/* Returns a copy of the value of `keyword` in `options`, or nullptr. Frees `options`, which may be nullptr.
 */
[[nodiscard]] char *conninfo_options_take_value(PQconninfoOption *options, const char *keyword);

/* Returns true if `conninfo` has gssencmode=require. */
bool conninfo_requires_gss_encryption(const char *conninfo);

/* Appends keyword='value', escaped. */
void conninfo_append(GString *conninfo, const char *keyword, const char *value);

/* Appends "-c name=value", escaped, to a value for libpq's "options" parameter. */
void conninfo_options_append(GString *options, const char *name, const char *value);
