/* A confined shell command in its own process group. The group is killed when the command exits. */
#pragma once

#include <poll.h>

#include "confinement/confinement.h"
#include "pg/server/watchdog.h"

/* The descriptors to poll for a process: its stdout, its stderr and its pidfd. */
constexpr int PROCESS_DESCRIPTOR_COUNT = 3;

typedef struct {
    Watchdog *watchdog;
    Confinement *confinement;
    pid_t pid;
    int descriptors[PROCESS_DESCRIPTOR_COUNT]; /* -1 once closed */
    GString *output;                           /* stdout; the middle of a very long one is omitted */
    GString *error_output;                     /* stderr, likewise */
    bool keeps_all_output;                     /* nothing is omitted */
    bool is_attached;                          /* see process_attach() */
    bool has_exited;
    int exit_status;    /* as a shell reports it */
    gint64 cpu_time_us; /* once it has exited */
} Process;

/* Runs `command` with /bin/sh. `watchdog` and `confinement` must outlive the result, which the caller owns.
 * `environment` must have a tag of watchdog_register_tag(). The process inherits `snapshot_socket` as
 * SNAPSHOT_SOCKET, unless it is -1. */
[[nodiscard]] Process *process_start(Watchdog *watchdog, Confinement *confinement, const char *command,
                                     char **environment, int snapshot_socket, GError **error);

/* Takes over a child that leads its own process group, and the pipes from its stdout and stderr. Ends it on
 * error. */
[[nodiscard]] Process *process_adopt(Watchdog *watchdog, Confinement *confinement, pid_t pid,
                                     const int pipes[2], GError **error);

/* Reads what the process has written to stdout and stderr so far. */
void process_read_output(Process *process);

/* Returns a Process that represents one task inside the running process `pid`, whose messages other threads
 * of pgtangle relay. It takes ownership of `socket`, and exits when process_send_exit() is called on its
 * peer. It never sends a signal. */
[[nodiscard]] Process *process_attach(int socket, pid_t pid, Confinement *confinement);
void process_send_exit(int socket, guint8 exit_status, const char *error_output);

/* Terminates the process if it still runs, and frees it. */
void process_free(Process *process);

/* Handles an event that poll reported for `descriptors[index]`. */
void process_handle_event(Process *process, int index);

/* Returns true if no thread of the process or of its descendants is runnable. */
bool process_is_asleep(const Process *process);

/* Returns true if every thread of the process and of its descendants is in a system call without a timeout.
 */
bool process_is_blocked_indefinitely(const Process *process);

/* Returns ":\n" and stderr as traceback_shorten() prints it, or else stdout; "" if both are empty. The caller
 * owns the string. */
[[nodiscard]] char *process_get_output_tail(const Process *process);
