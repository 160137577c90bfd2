/* Observes the work whose duration grows with the size of a table, and what a migration's DDL can affect. See
 * README.md. */
#pragma once

#include "observer.h"

/* migration.c */

void migration_observation_init(void);

static inline bool is_migration(void)
{
    return observer_slot && observer_slot->is_observed && observer_slot->step_options & STEP_IS_MIGRATION;
}

/* Returns true for a user's table that existed before the run's first utility statement, except those in
 * which migration tools record their progress. */
bool is_existing_table(Relation relation);

/* Returns true while a migration executes DDL whose catalog changes matter only to the users of the relations
 * that it locks, and to statements that fail without them. */
bool is_in_confined_ddl(void);

/* Returns true while a migration executes a CONCURRENTLY command that no other actor can wait for. */
bool is_in_uncontended_ddl(void);

/* Returns the flags that describe the timeout of a lock request that begins now. */
RequestFlag get_migration_timeout_flags(void);

/* migration_plan.c */

/* How many rows of a large table a scan reads, in ascending order. */
typedef enum : uint8 {
    EXTENT_LOOKUP, /* those with given keys */
    EXTENT_BATCH,  /* a range of keys, a list of keys, or the rows up to a LIMIT */
    EXTENT_SEARCH, /* all, until enough satisfy a filter */
    EXTENT_WHOLE,
} ScanExtent;

typedef void ScanVisitor(QueryDesc *query, Relation relation, ScanExtent extent);

void migration_planning_init(void);

/* Calls `visit` for each scan of an existing table in a query that has been started. */
void visit_existing_table_scans(QueryDesc *query, ScanVisitor *visit);

/* migration_loop.c */

/* Returns true if the current query is inside a PL/pgSQL loop, and its outermost loop never commits. */
bool is_in_loop_without_commit(void);

/* intercept_routine.c */

/* Returns the PLpgSQL_execstate of each running routine, the outermost first. */
List *list_running_routines(void);
