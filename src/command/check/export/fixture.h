/* A scenario's setup and invariants as plain SQL, with variables and conditionals resolved. */
#pragma once

#include "engine/trace/trace.h"
#include "pg/server/server.h"
#include "scenario/scenario.h"

typedef struct {
    GPtrArray *setups;     /* the text of each block */
    GPtrArray *invariants; /* each on one line */
    GPtrArray *drops;      /* statements that undo the setup, to be run in reverse order */
} Fixture;

/* Runs the setup in a scratch database, to record the statements that it sends. `fixture` must be zeroed, and
 * must be cleared afterwards even on failure. */
[[nodiscard]] bool fixture_build(Fixture *fixture, const Scenario *scenario,
                                 const ServerOptions *server_options, gint64 deadline, GError **error);

/* Adds a DROP to `fixture` if `sql` creates an object that cannot have existed before. */
void fixture_record_creation(Fixture *fixture, const char *sql);

void fixture_clear(Fixture *fixture);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fixture, fixture_clear)
