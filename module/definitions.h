/* The parts of the schema of which an update can be lost, or a duplicate be created: tables, views, columns,
 * enum labels, rules, routines, constraints, indexes, triggers, policies, column defaults, comments, and the
 * attributes that object_attributes.c lists.
 */
#pragma once

#include "postgres.h"

#include "access/htup.h"
#include "utils/relcache.h"

typedef struct {
    const char *object; /* such as "view public.totals" */
    const char *text;
} Definition;

/* Returns the OIDs of the system catalogs that hold definitions. */
List *list_definition_catalogs(void);

/* `tuple` is a row of one of those catalogs, and current. Returns false if it is no definition, or that of a
 * temporary object. The strings are allocated in the current memory context. */
bool read_definition(Relation catalog, HeapTuple tuple, Definition *definition);

/* Likewise for the attributes of the row's object. */
bool read_attributes(Relation catalog, HeapTuple tuple, Definition *definition);

/* Returns a Definition for each pair of these relations that have the same columns in different orders. The
 * order alone is no definition, but "INSERT INTO a SELECT * FROM b" relies on its being equal. */
List *list_column_order_conflicts(const List *relation_oids);

/* The rest is shared by definitions.c and object_attributes.c. */
List *list_attribute_catalogs(void);

/* Returns the sorted entries of an ACL, which may be 0. Those of `owner` are left out, since the first GRANT
 * adds them. */
List *list_privileges(Datum column, Oid owner);

/* Appends the oid of an object that is older than the run. It shows when two objects exchange their names. */
List *append_preexisting_oid(List *clauses, Oid object);

/* Sorts `strings` in place, and joins them with spaces. */
char *join_sorted(List *strings);
