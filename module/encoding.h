/* pgtangle reads names and values as UTF-8, whatever the encoding of the database. */
#pragma once

#include "postgres.h"

#include "mb/pg_wchar.h"

/* Returns `text` or a palloc'd copy. SQL_ASCII has no known encoding, so its bytes are kept. */
static inline const char *convert_to_utf8(const char *text)
{
    return GetDatabaseEncoding() == PG_SQL_ASCII || GetDatabaseEncoding() == PG_UTF8
               ? text
               : pg_server_to_any(text, (int)strlen(text), PG_UTF8);
}
