/* Programs as the actors of a scenario. */
#pragma once

#include "engine/proxy/process.h"
#include "engine/proxy/recording_set.h"
#include "engine/scheduler/actor_driver.h"

typedef struct {
    GStrv setup_commands;       /* --setup-command */
    char *service;              /* --service, or nullptr */
    char *ready;                /* --ready */
    double late_work_seconds;   /* --late-work: the longest wait for statements after a response */
    GStrv allowed_destinations; /* --allow-connect */
    gboolean no_recordings;     /* --no-recordings */

    /* Unless it is nullptr, this receives the output of pg_dump after the setup commands. */
    GString *dump;
    const char *bindir; /* --pg-bindir, which locates pg_dump */

    /* Unless it is nullptr, this starts each actor but a migration in place of its command. The actor must
     * log in at that port.
     */
    Process *(*start_actor)(void *context, int actor, int proxy_port, const char *proxy_password,
                            GError **error);
    void *start_context;

    /* For each actor, the recordings that it shares with other actors and searches, or nullptr. */
    RecordingSet *recording_sets[MAX_ACTORS];
} ProgramFlags;

/* Runs the setup commands in `database`. This is a SandboxOptions.prepare whose context is ProgramFlags. */
[[nodiscard]] bool programs_set_up(const SandboxOptions *options, const char *database, GError **error);

/* Returns the driver of program actors, which the caller owns. `flags` is ProgramFlags, and must outlive it.
 */
[[nodiscard]] ActorDriver *program_driver_new(Sandbox *sandbox, void *flags);
