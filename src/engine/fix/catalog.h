/* The tables that some runs use, as the sandbox's system catalogs describe them. */
#pragma once

#include "engine/sandbox/sandbox.h"
#include "engine/trace/trace.h"

typedef struct {
    const char *name;
    const char *sql_name; /* quoted where necessary */
    int number;
    bool is_key;      /* part of the primary key, or else of the first unique index */
    bool is_unique;   /* part of any unique index */
    bool is_category; /* a boolean, an enum or a status, whose values many unrelated rows share */
} Column;

/* A table, with all its partitions. */
typedef struct {
    const char *sql_name; /* quoted and qualified where necessary */
    const char *name;
    int parent_count;   /* the other tables that its foreign keys refer to */
    bool is_referenced; /* by a foreign key */
    GArray *columns;    /* Column */
    char *key;          /* the key columns as a SQL list; nullptr without a key */

    /* The workload sets these. */
    ActorSet accessors; /* they read, write or lock it */
    ActorSet writers;   /* they write it, or lock it or its rows */
    guint64 updated_columns;
    bool is_in_conflict; /* a finding's race or wait is on it */
} Table;

typedef struct {
    GPtrArray *tables;          /* Table, those with fewer parents first */
    GHashTable *tables_by_oid;  /* also by the oids of partitions */
    GHashTable *relation_names; /* oid -> the SQL name of that table or partition */
    GStringChunk *strings;
} Catalog;

/* Reads the tables of the operations of `traces`. One that the setup did not create is left out. */
[[nodiscard]] Catalog *catalog_read(Sandbox *sandbox, const GPtrArray *traces, GError **error);
void catalog_free(Catalog *catalog);

/* These return nullptr for an unknown relation. */
Table *catalog_get_table(const Catalog *catalog, guint32 relation);
const char *catalog_get_relation_name(const Catalog *catalog, guint32 relation);

/* Returns true if rows of `child` may belong to rows of `parent`: by a foreign key, or by a column such as
 * order_id for the table shop_orders. */
bool table_may_be_parent(const Table *parent, const Table *child);

/* Returns true if a value of the column selects rows that belong together, as an id or an email address does,
 * so that a lock on it does not block work on other rows. */
bool column_identifies_rows(const Column *column, const Table *table);
