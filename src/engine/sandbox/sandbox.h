/* A scratch database that contains a scenario's setup, and is restored to it after each run. */
#pragma once

#include "engine/sandbox/observer.h"
#include "engine/trace/database_diff.h"
#include "pg/connection/session.h"
#include "pg/server/server.h"
#include "scenario/scenario.h"
#include "sql/control.h"

/* How the module generates the values of SQL actors. */
typedef struct {
    int tick_ms;            /* of the logical clock; 0 for 1 ms */
    ClockRollover rollover; /* to the next minute, day or other period, during each run */
    RandomMode random_mode;
    RandomSeeds random_seeds;
    int hash_seed; /* seeds the hash tables of programs; 0 for a random seed, except in a replay */
} ValueSettings;

typedef struct SandboxOptions {
    const ServerOptions *server_options; /* of the temporary server that sandbox_open() starts */
    Server *server;                      /* set by the sandbox in its own copy of the options */
    const Scenario *scenario;
    const char *template_database; /* a database of that server to copy, or nullptr */
    const char *role;              /* --role, or nullptr */
    Isolation isolation;           /* --isolation, or ISOLATION_UNSPECIFIED */
    gint64 deadline;               /* of everything that the sandbox does (g_get_monotonic_time) */
    ValueSettings values;

    /* Runs in the new database before the scenario's setup; may be nullptr. */
    bool (*prepare)(const struct SandboxOptions *options, const char *database, GError **error);
    void *context;
} SandboxOptions;

typedef struct {
    SandboxOptions options;
    char *database;
    Session *control;      /* a superuser's connection, which holds no lock between calls */
    GHashTable *variables; /* the psql variables that the setup has set */
    Observer *observer;    /* nullptr unless the sandbox owns a server with the module */
    gint64 start_time;     /* when the setup ended, as a TimestampTz: the start of each run's logical clock */
    SetupExpiryTimes expiry_times; /* the timestamps of the near future that the setup has computed */
    int generation;                /* increases when the actors' connections must be replaced */
    GHashTable *routine_names;     /* see sandbox_has_routine() */
    const GArray *program_patch;   /* see engine/proxy/program_patch.h; borrowed, and usually nullptr */
} Sandbox;

/* Starts a temporary server with the module, runs the setup and saves the image. */
[[nodiscard]] Sandbox *sandbox_open(const SandboxOptions *options, GError **error);

/* Runs the setup in a new scratch database of `server`, which must outlive the sandbox. Such a sandbox has no
 * observer and cannot be restored or cloned. */
[[nodiscard]] Sandbox *sandbox_open_on_server(const SandboxOptions *options, Server *server, GError **error);

void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

/* Adds `count` sandboxes with identical data to `clones`, each with a server of its own. `sandbox` must be
 * restored and have no actor connected, since its server is restarted. After a failure it can only be freed.
 */
[[nodiscard]] bool sandbox_clone(Sandbox *sandbox, int count, GPtrArray *clones, GError **error);

/* Connects `control` to `database`. */
[[nodiscard]] bool sandbox_connect_control(Sandbox *sandbox, GError **error);

/* Restores the setup's state, and returns how the data differed from it. No actor may be in a transaction.
 * The caller owns the result. `is_catalog_changed` may be nullptr. */
[[nodiscard]] DatabaseDiff *sandbox_restore(Sandbox *sandbox, bool *is_catalog_changed, GError **error);

/* Runs `sql` as the superuser, and makes the result the state that later runs start from. No run may be
 * in progress. After a failure the sandbox can only be freed. */
[[nodiscard]] bool sandbox_change_data(Sandbox *sandbox, const char *sql, GError **error);

/* Terminates a backend whose statement will never complete. The next restore waits for its exit. */
[[nodiscard]] bool sandbox_terminate_backend(Sandbox *sandbox, int pid, GError **error);

/* Returns a connection for an actor. `settings` are as for server_connect, and override the sandbox's own.
 * With `exposes_socket`, the caller may use its socket directly. */
[[nodiscard]] PGconn *sandbox_connect(Sandbox *sandbox, const char *const *settings, bool exposes_socket,
                                      GError **error);

/* Returns the statement that gives a connection the role of --role, or nullptr. The caller owns it. */
[[nodiscard]] char *sandbox_build_role_statement(const Sandbox *sandbox);

/* Returns true if the setup created a function or procedure with this name. */
bool sandbox_has_routine(const Sandbox *sandbox, const char *name);
