/* A program's prepared statements, and portals that bind them to values. Both are reference-counted. */
#pragma once

#include "engine/sandbox/sandbox.h"
#include "pg/wire/backend.h"
#include "scenario/source_location.h"

typedef struct {
    char *sql;                 /* without the comments before and after it */
    SourceLocation location;   /* from the tags in its comments; the file is interned, or nullptr */
    guint64 identity;          /* a hash that ignores values and generated names */
    bool keeps_block_open;     /* for a COMMIT or ROLLBACK: it has TO SAVEPOINT or AND CHAIN */
    bool needs_explicit_block; /* the server rejects it in an implicit transaction */
    bool is_preparable;        /* without values, it has the same result in a Parse as in a Query */
    GArray *parameter_types;   /* guint32 OIDs */
    Columns *columns;          /* nullptr until the server has described them */
} PreparedStatement;

typedef struct {
    PreparedStatement *prepared;
    char *sql; /* with the parameters replaced by literals */
    IntegerList result_formats;
} Portal;

/* Analyzes the first statement in `text`. */
[[nodiscard]] PreparedStatement *prepared_new(const char *text);
void prepared_unref(PreparedStatement *prepared);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PreparedStatement, prepared_unref)

/* Copies the OIDs in `types`. */
void prepared_set_types(PreparedStatement *prepared, IntegerList types);

/* Takes a new reference to `prepared`. `bind` is nullptr for a statement that is not bound to values. The
 * control connection of `sandbox`, unless that is nullptr, decodes binary values of unknown types. */
[[nodiscard]] Portal *portal_new(PreparedStatement *prepared, const Command *bind, const Sandbox *sandbox);
[[nodiscard]] Portal *portal_new_from_sql(const char *text);
Portal *portal_ref(Portal *portal);
void portal_unref(Portal *portal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Portal, portal_unref)
