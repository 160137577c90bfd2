/* The watchdog process itself, and the protocol with which watchdog.c controls it. */
#pragma once

#include <sys/types.h>

/* Commands arrive on this socket, and the wait status of each launched program is sent back as an int. */
constexpr int WATCHDOG_SOCKET_FD = 3;

/* The write end of a pipe that is only held open: end of file tells a reader that all watchdogs have exited.
 */
constexpr int WATCHDOG_LIVENESS_FD = 4;

typedef enum : int {
    COMMAND_REGISTER_GROUP,
    COMMAND_UNREGISTER_GROUP,
    COMMAND_REGISTER_TAG,       /* NAME=value */
    COMMAND_REGISTER_PATH,      /* path */
    COMMAND_REGISTER_DATABASES, /* conninfo, prefix */
    COMMAND_UNREGISTER_DATABASES,
    COMMAND_LAUNCH, /* input path, log path, argv... */
} WatchdogCommandKind;

/* A packet is a WatchdogCommand followed by the strings listed above, each ending in a zero byte. */
typedef struct {
    WatchdogCommandKind kind;
    int argument; /* the process group id, or the LaunchKind */
} WatchdogCommand;

/* Executes commands until the socket closes, and then cleans up. */
void watchdog_process_run(void);
