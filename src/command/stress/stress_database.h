/* The database in which the rounds and the serial runs execute, each starting from the setup's data. A
 * temporary server restores it from an image. The user's server has no module, so each run gets a copy. */
#pragma once

#include "engine/sandbox/sandbox.h"

/* The session setting that is "on" once the session has committed a row change. It may miss a write, as by
 * TRUNCATE or before a RESET ALL, but never reports one that was rolled back. */
#define WRITE_MARKER_SETTING "pgtangle_stress.has_written"

typedef struct StressDatabase StressDatabase;

/* Runs the setup on `server`, which must outlive the result, or on a temporary server if that is nullptr. */
[[nodiscard]] StressDatabase *stress_database_open(const SandboxOptions *options, Server *server,
                                                   GError **error);
void stress_database_free(StressDatabase *database);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StressDatabase, stress_database_free)

/* The sandbox's control connection is open until the first stress_database_start_run(), and during a run. */
Sandbox *stress_database_get_sandbox(const StressDatabase *database);

/* Returns true if each run has its own database, so that no connection can be reused. */
bool stress_database_is_copied(const StressDatabase *database);

/* Returns false if some table could not be given the trigger that sets WRITE_MARKER_SETTING. */
bool stress_database_marks_all_writes(const StressDatabase *database);

/* Provides the setup's data, with each sequence advanced by `sequence_offset` values where its range allows.
 */
[[nodiscard]] bool stress_database_start_run(StressDatabase *database, int sequence_offset, GError **error);

/* Returns how the run changed the data; the caller owns that. No actor may be in a transaction. */
[[nodiscard]] DatabaseDiff *stress_database_finish_run(StressDatabase *database, GError **error);
