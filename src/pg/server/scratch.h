/* A Scratch creates and drops the scratch (temporary) databases on one server, whose names share a prefix.
 * Several threads may use it to create and drop them at once. */
#pragma once

#include "pg/connection/query.h"

typedef struct Scratch Scratch;

/* Takes ownership of `connection`, which is nullptr or was opened with `conninfo` and has `prefix` as its
 * application_name. On a temporary server checkpoints are cheap, and nothing is dropped at the end. */
[[nodiscard]] Scratch *scratch_new(PGconn *connection, const char *conninfo, const char *prefix,
                                   bool is_temporary_server);

/* Drops the remaining databases. Returns true if all are known to be gone. */
[[nodiscard]] bool scratch_free(Scratch *scratch);

/* These implement server_create_database and server_drop_database. `locale_clauses` are added to CREATE
 * DATABASE, and may be nullptr. */
[[nodiscard]] char *scratch_create(Scratch *scratch, const char *template_name, const char *locale_clauses,
                                   GError **error);
void scratch_drop(Scratch *scratch, const char *name);

/* Cleans up after a process that has died: terminates its connections and drops its databases. */
void scratch_drop_all(const char *conninfo, const char *prefix);

/* Finishes the pending drops and closes the connections, before a restart of the server. Not thread-safe. */
void scratch_close_connections(Scratch *scratch);

/* Keeps a new `scratch`, on a clone of the server of `original`, from reusing a name. Not thread-safe. */
void scratch_reserve_names(Scratch *scratch, const Scratch *original);
