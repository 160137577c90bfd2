/* The oracle's rules for a migration and its traffic, which is the other actors. See "Migrations" in
 * README.md. */
#pragma once

#include "engine/oracle/oracle_private.h"

/* Which of the oracle's other checks are skipped for one trace. */
typedef struct {
    ActorSet examined_actors; /* their failures need no further examination */
    bool skips_invariants;    /* the outcome is then skipped too */
} MigrationVerdict;

/* Appends the violations that the migration causes to oracle->violations. Without a migration, it only adds
 * notes on the DDL that can block. Fails with TANGLE_ERROR_INPUT if the migration fails without any traffic.
 */
[[nodiscard]] bool oracle_examine_migration(Oracle *oracle, const Trace *trace, MigrationVerdict *verdict,
                                            GError **error);

/* Returns true if the migration is a member of the deadlock of `victim`, and its lock_timeout would have
 * ended it before the server's deadlock check. */
bool deadlock_ends_by_migration_timeout(const Trace *trace, const Step *victim);

/* Sets *probe to the trace of an extra run that tries to cause the lock wait of a Hazard (blocking.h) of
 * `trace`, or to nullptr if all were tried. The caller owns it. */
[[nodiscard]] bool oracle_run_hazard_test(Oracle *oracle, const Trace *trace, Trace **probe, GError **error);

/* Adds the notes on whole-table work under a lock for which no traffic waited in any run. */
void oracle_note_untested_locks(Oracle *oracle);

/* migration_failures.c */

/* Sets the members of `verdict` that follow from failures. */
[[nodiscard]] bool oracle_examine_migration_failures(Oracle *oracle, const Trace *trace,
                                                     MigrationVerdict *verdict, GError **error);
