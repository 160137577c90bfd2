/* A scenario: the setup, actors and invariants from a .sql or .spec file. It is immutable after loading, so
 * threads may share it. */
#pragma once

#include <glib.h>

#include "scenario/script.h"

constexpr int SCENARIO_MIN_ACTORS = 2;
constexpr int SCENARIO_MAX_ACTORS = 8;

typedef struct {
    char *name; /* letters, digits, "_" and "-"; a .spec session may have any name */
    SourceLocation location;
    Script *script;        /* nullptr for a program; for a .spec session, its steps and then its teardown */
    Script *session_setup; /* a .spec session's setup, run before any step of any actor; else nullptr */
    GHashTable *variables; /* name -> value, from its @actor line */
    char *command;         /* a program's shell command (only --actor sets it), or nullptr */
    bool is_migration;     /* it comes from --migration or --migration-command, and is the last actor */
} ScenarioActor;

typedef struct {
    char *name;
    SourceLocation location;
    Script *script; /* one statement */
} ScenarioInvariant;

/* One step of a listed permutation: all statements of that actor whose `step` is this name. */
typedef struct {
    int actor;
    const char *step;
} PermutationStep;

typedef struct {
    char *path;            /* as given on the command line; without a scenario file, the first --setup file */
    char *title;           /* --name, or else `path` */
    GPtrArray *setup;      /* Script, run in order on one connection */
    GPtrArray *actors;     /* ScenarioActor */
    GPtrArray *invariants; /* ScenarioInvariant */
    GPtrArray *permutations; /* GArray of PermutationStep; empty if all schedules are searched */
    GPtrArray *allowed;      /* finding kinds in lower case, SQLSTATEs in upper case */
    GPtrArray *input_paths;  /* every file that was read: --setup, the scenario, \i and \copy */
    int max_attempts;        /* maximum attempts for each transaction; 1 without @retry */
    unsigned fault_kinds;    /* FAULT_BIT() of each FaultKind to inject */
    int max_faults;          /* in one run */
    GStringChunk *strings;   /* storage for step names and the file names of locations */
} Scenario;

/* What the command line adds to every scenario. */
typedef struct {
    GStrv setup_files;       /* --setup: run before the scenario's own setup */
    char *title;             /* --name, or nullptr */
    GStrv invariants;        /* --invariant */
    GStrv allowed;           /* --allow; each may be a list with commas or spaces */
    GStrv commands;          /* --actor */
    int max_attempts;        /* --retry; 0 if not given */
    GStrv faults;            /* --fault; each may be a list with commas or spaces */
    char *max_faults;        /* --max-faults, or nullptr */
    GStrv migration_files;   /* --migration: run in order, as one actor */
    char *migration_command; /* --migration-command */
} ScenarioFlags;

/* Reads the scenario at `path` and applies `flags`, which may be nullptr. `path` is nullptr if the flags
 * define the whole scenario. The caller owns the result. Returns nullptr and sets `error` on invalid input.
 */
[[nodiscard]] Scenario *scenario_load(const char *path, const ScenarioFlags *flags, GError **error);

/* As scenario_load(), with `text` in place of the contents of `path` unless it is nullptr. `text` is as
 * source_file_read() returns it. */
[[nodiscard]] Scenario *scenario_load_text(const char *path, const char *text, const ScenarioFlags *flags,
                                           GError **error);
void scenario_free(Scenario *scenario);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scenario, scenario_free)

/* Returns the name of the actor with index `actor`. The scenario owns it. */
const char *scenario_get_actor_name(const Scenario *scenario, int actor);
/* Returns the index of the migration's actor, or -1 if there is none. */
int scenario_get_migration_actor(const Scenario *scenario);
/* Returns true if at least one actor is a program. The others may be SQL scripts. */
bool scenario_has_programs(const Scenario *scenario);

/* Returns true if a statement would outlive a scratch database (ALTER SYSTEM, roles, other databases,
 * tablespaces, subscriptions, COPY to a server file), even inside a DO block or a function body. Then
 * `location` and the static `description` are set for the first such statement. */
bool scenario_find_cluster_change(const Scenario *scenario, SourceLocation *location,
                                  const char **description);
