/* Decodes and builds the messages that a server sends. */
#pragma once

#include "pg/wire/frontend.h"

/* Returns the field with the PG_DIAG `code` of an ErrorResponse or NoticeResponse, or nullptr. `message` is a
 * Message, and the result points into it. */
const char *backend_get_field(const void *message, char code);

/* Appends an ErrorResponse of severity FATAL. */
void backend_build_fatal(GByteArray *out, const char *sqlstate, const char *text);

/* Appends a copy of an ErrorResponse or NoticeResponse, with `offset` added to its statement position. */
void backend_append_with_position_offset(GByteArray *out, const Message *message, guint offset);

/* A RowDescription. */
typedef struct {
    GPtrArray *names;
    GArray *types; /* guint32 OIDs */
} Columns;

[[nodiscard]] Columns *backend_read_columns(const Message *message);
void columns_free(Columns *columns);

/* Returns the values of a DataRow as text, with nullptr for SQL NULL. `columns` may be nullptr. The caller
 * owns the array. */
[[nodiscard]] GPtrArray *backend_read_row(const Message *message, const Columns *columns,
                                          IntegerList formats);
