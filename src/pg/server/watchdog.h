/* A second process that cleans up after this one, however this one ends.
 *
 * Each resource is registered before it is created. The watchdog cleans up when its socket closes: at
 * watchdog_finish, or when this process dies. It has its own session, so no signal to our process group
 * reaches it, and it holds none of our files open. Once a watchdog has started, SIGINT, SIGTERM, SIGHUP and
 * SIGPIPE end this process only after every watchdog has finished, unless they are handled or ignored.
 *
 * All functions but watchdog_finish may be called from several threads at once. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct Watchdog Watchdog;

[[nodiscard]] Watchdog *watchdog_start(GError **error);

/* Waits until the cleanup is complete, and frees `watchdog`, which may be nullptr. */
void watchdog_finish(Watchdog *watchdog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watchdog, watchdog_finish)

/* Registers a process group, which the cleanup kills. */
void watchdog_register_group(Watchdog *watchdog, pid_t group_id);

/* A GSpawnChildSetupFunc whose argument is a Watchdog. The child becomes the leader of a new process group,
 * and registers it before exec, so there is no interval in which the cleanup would miss it. */
void watchdog_enter_registered_group(void *watchdog);

/* Unregisters a process group that has ended, because its id may be reused. */
void watchdog_unregister_group(Watchdog *watchdog, pid_t group_id);

/* Registers the processes that inherit `assignment` (NAME=value, with a random value) in their environment,
 * so that they are killed even after leaving their process group. */
void watchdog_register_tag(Watchdog *watchdog, const char *assignment);

/* Registers a file or directory, which is removed after the processes have ended. */
void watchdog_register_path(Watchdog *watchdog, const char *path);

/* Register and unregister the arguments for a call of scratch_drop_all. */
void watchdog_register_databases(Watchdog *watchdog, const char *conninfo, const char *prefix);
void watchdog_unregister_databases(Watchdog *watchdog);

typedef enum : guint8 {
    LAUNCH_TOOL,   /* such as initdb; gets time to exit, so that it can remove its own shared memory */
    LAUNCH_SERVER, /* is shut down immediately */
} LaunchKind;

/* Makes the watchdog run a PostgreSQL program as the server's account, reading `input_path` and appending to
 * `log_path`. Its descendants and shared memory are cleaned up too. The previous program must have exited. */
void watchdog_launch(Watchdog *watchdog, LaunchKind kind, const char *input_path, const char *log_path,
                     const char *const *argv);

/* Returns true if the launched program has exited, or exits within `timeout_us` (-1 for no limit).
 * `has_succeeded` may be nullptr. */
bool watchdog_wait(Watchdog *watchdog, int timeout_us, bool *has_succeeded);
