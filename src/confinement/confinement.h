/* Allows child processes to connect only to sockets that they bound, or that are on an allow
 * list. README.md describes the mechanism.
 *
 * All functions but confinement_free may be called from several threads at once. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct Confinement Confinement;

/* `allowed_destinations` holds the values of --allow-connect, and may be nullptr. Fails if one is invalid, or
 * if the kernel cannot confine a process. */
[[nodiscard]] Confinement *confinement_new(const char *const *allowed_destinations, GError **error);

/* In a confined process that still runs, every system call with a socket address then fails with ENOSYS. */
void confinement_free(Confinement *confinement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Confinement, confinement_free)

/* Adds 127.0.0.1:`port` to the allow list. */
void confinement_allow_loopback_port(Confinement *confinement, int port);

/* Calls `spawn` on the confined thread, and waits for it to return. The processes that it starts are
 * confined, with all their descendants. */
void confinement_run(Confinement *confinement, void (*spawn)(void *context), void *context);

/* Fails once a connection has been denied, with an error that names the first one and --allow-connect. A
 * denial is recorded before the denied call returns. */
[[nodiscard]] bool confinement_check(Confinement *confinement, GError **error);

/* Returns a descriptor that is readable once confinement_check fails. The confinement owns it. */
int confinement_get_denial_fd(const Confinement *confinement);

/* A process that waits for a policy decision has the state S (sleeping) in /proc. To distinguish that from
 * sleep, get the counter, inspect the process, and then call confinement_is_idle_since, which returns true if
 * no call waited in between. */
unsigned confinement_get_activity_counter(const Confinement *confinement);
bool confinement_is_idle_since(const Confinement *confinement, unsigned activity_counter);

/* Called on the supervisor thread while thread `pid` is suspended in a denied call, so it must not wait for
 * another confined call. `destination` is nullptr if it is unknown. */
typedef void DenialHandler(void *context, pid_t pid, const char *destination);

/* From now on every attempt to reach a socket that no confined process has bound is a denial, even at a
 * closed port or a name server, and is passed to `handler`. */
void confinement_enable_strict_mode(Confinement *confinement, DenialHandler *handler, void *context);

/* Undoes confinement_enable_strict_mode. */
void confinement_disable_strict_mode(Confinement *confinement);
