/* The schema, rows and session settings that a test has at one moment, including its uncommitted rows. */
#pragma once

#include "command/scan/suite/suite_run.h"

typedef struct {
    const char *qualified_name; /* quoted and interned */
    const char *name;           /* likewise */
    gint64 row_count;
    char *insert_sql; /* an interned GRefString, so equal contents have equal pointers */
} TableState;

typedef struct {
    char *schema;       /* the output of pg_dump, as an interned GRefString */
    GArray *tables;     /* TableState: those with rows */
    char *epilogue;     /* sets the sequences and refreshes the materialized views; an interned GRefString */
    GBytes *parameters; /* for a startup packet */
} DatabaseState;

/* Keeps the dump of each schema. It may be used by several threads at once. */
typedef struct SchemaCache SchemaCache;

/* `bindir` is --pg-bindir, which may be nullptr, and must outlive the cache. */
[[nodiscard]] SchemaCache *schema_cache_new(const char *bindir);
void schema_cache_free(SchemaCache *cache);

/* Reads the state that `connection` sees, before it sends `next_sql`. The caller owns the result. */
[[nodiscard]] DatabaseState *database_state_read(SuiteRun *run, SuiteConnection *connection,
                                                 const char *next_sql, SchemaCache *cache, gint64 deadline,
                                                 GError **error);
void database_state_free(DatabaseState *state);

/* Returns nullptr if the table has no rows. `name` is interned, and may be qualified or not. */
const TableState *database_state_find_table(const DatabaseState *state, const char *name);

/* Returns the SQL that turns the rows of `previous` into those of `state`. `previous` has the same schema, or
 * is nullptr for empty tables. The caller owns the result. */
[[nodiscard]] char *database_state_format_change(const DatabaseState *previous, const DatabaseState *state);

/* Makes the sequences continue after the highest existing ids, so that equal fixtures get equal ids in every
 * test. Requires `connection->accepts_query`. */
void database_rewind_sequences(SuiteConnection *connection);
