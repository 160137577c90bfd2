/* Formats parameter and column values as text. The caller owns every returned string. */
#pragma once

#include "pg/wire/message.h"

/* Returns true if this module knows the binary format of the type with this OID. */
bool value_can_decode(guint32 type);

/* Returns the value in the server's text format, with times in UTC, or nullptr for SQL NULL. `type` is an
 * OID, or 0 if unknown. A binary value that cannot be decoded is formatted like a bytea. */
[[nodiscard]] char *value_format_text(Datum value, guint32 type, bool is_binary);

/* Returns the value as an SQL literal. */
[[nodiscard]] char *value_format_literal(Datum value, guint32 type, bool is_binary);
