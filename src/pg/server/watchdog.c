#include "pg/server/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "pg/server/watchdog_process.h"

/* A child created by fork alone could not use libpq, since another thread may have held a lock. So this
 * executable is run again under the names below, which "pkill pgtangle" does not match. */
#define OWN_EXECUTABLE "/proc/self/exe"
#define WATCHDOG_NAME "tangle-watchdog"

static const struct {
    int signal_number;
    const char *waiter_name; /* argv[0] of the process that waits for the watchdogs after this signal */
} fatal_signals[] = {
    {SIGINT, "tangle-sigint"},
    {SIGTERM, "tangle-sigterm"},
    {SIGHUP, "tangle-sighup"},
    {SIGPIPE, "tangle-sigpipe"},
};

struct Watchdog {
    pid_t pid;
    int socket;
    GMutex lock; /* protects the members below */
    bool has_exited;
    bool has_succeeded;
};

/* Every watchdog holds the write end. It is global because the signal handler needs it. */
static int liveness_pipe[2] = {-1, -1};

static void wait_for_watchdogs_and_raise(int signal_number)
{
    sigset_t empty_set;
    char byte;

    sigemptyset(&empty_set);
    sigprocmask(SIG_SETMASK, &empty_set, nullptr);
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {
    }
    raise(signal_number);
    _exit(128 + signal_number); /* pid 1 of a container is not killed by its own signal */
}

/* Runs before main, so that any executable linked with this file can be its own watchdog. */
__attribute__((constructor)) static void dispatch_by_program_name(void)
{
    if (strcmp(program_invocation_name, WATCHDOG_NAME) == 0) {
        prctl(PR_SET_NAME, WATCHDOG_NAME);
        watchdog_process_run();
        _exit(0);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++) {
        if (strcmp(program_invocation_name, fatal_signals[i].waiter_name) == 0)
            wait_for_watchdogs_and_raise(fatal_signals[i].signal_number);
    }
}

/* Replaces this process by one that waits for the watchdogs. exec ends the other threads before they can
 * report the server's shutdown as a result, and closes the watchdogs' sockets. The pid stays the same, so the
 * parent keeps waiting. */
static void handle_fatal_signal(int signal_number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++) {
        if (fatal_signals[i].signal_number == signal_number && dup2(liveness_pipe[0], STDIN_FILENO) >= 0)
            execve(OWN_EXECUTABLE, (char *[]){(char *)fatal_signals[i].waiter_name, nullptr}, environ);
    }
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/* Moves `fd` above the numbers to which the watchdog's descriptors are duplicated. It could have one of them
 * if stdin or stdout is closed. */
static int move_to_high_descriptor(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, WATCHDOG_LIVENESS_FD + 1);

    close(fd);
    return moved;
}

static bool has_disposition(int signal_number, sighandler_t disposition)
{
    struct sigaction action;

    return sigaction(signal_number, nullptr, &action) == 0 && action.sa_handler == disposition;
}

static bool initialize_once(void)
{
    static GMutex lock;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);

    if (liveness_pipe[0] >= 0)
        return true;
    if (pipe2(liveness_pipe, O_CLOEXEC) != 0)
        return false;
    liveness_pipe[0] = move_to_high_descriptor(liveness_pipe[0]);
    liveness_pipe[1] = move_to_high_descriptor(liveness_pipe[1]);
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++) {
        struct sigaction action = {.sa_handler = handle_fatal_signal};

        sigfillset(&action.sa_mask);
        if (has_disposition(fatal_signals[i].signal_number, SIG_DFL))
            sigaction(fatal_signals[i].signal_number, &action, nullptr);
    }
    /* If this disposition was inherited, it would discard the exit status of every child. */
    if (has_disposition(SIGCHLD, SIG_IGN))
        signal(SIGCHLD, SIG_DFL);
    return true;
}

/* Returns 0 or an errno value. The watchdog runs with all signals blocked, so that it still cleans up after a
 * SIGTERM to every process of a service. */
static int spawn_watchdog(int socket, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t full_set;

    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, socket, WATCHDOG_SOCKET_FD);
    posix_spawn_file_actions_adddup2(&files, liveness_pipe[1], WATCHDOG_LIVENESS_FD);
    posix_spawn_file_actions_addclosefrom_np(&files, WATCHDOG_LIVENESS_FD + 1);
    sigfillset(&full_set);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &full_set);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    int error_number =
        posix_spawn(pid, OWN_EXECUTABLE, &files, &attributes, (char *[]){WATCHDOG_NAME, nullptr}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error_number;
}

static Watchdog *fail_to_start(int error_number, GError **error)
{
    error_set(error, TANGLE_ERROR_SERVER,
              "check that /proc is mounted, and the limits that \"ulimit -a\" shows",
              "could not start the cleanup process: %s", g_strerror(error_number));
    return nullptr;
}

Watchdog *watchdog_start(GError **error)
{
    int socket_pair[2];
    pid_t pid;

    if (!initialize_once() || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, socket_pair) != 0)
        return fail_to_start(errno, error);

    int parent_fd = move_to_high_descriptor(socket_pair[0]);
    int child_fd = move_to_high_descriptor(socket_pair[1]);
    int error_number = spawn_watchdog(child_fd, &pid);
    close(child_fd);
    if (error_number) {
        close(parent_fd);
        return fail_to_start(error_number, error);
    }

    Watchdog *watchdog = g_new0(Watchdog, 1);
    watchdog->pid = pid;
    watchdog->socket = parent_fd;
    g_mutex_init(&watchdog->lock);
    return watchdog;
}

void watchdog_finish(Watchdog *watchdog)
{
    if (!watchdog)
        return;
    shutdown(watchdog->socket, SHUT_WR);
    TEMP_FAILURE_RETRY(waitpid(watchdog->pid, nullptr, 0));
    close(watchdog->socket);
    g_mutex_clear(&watchdog->lock);
    g_free(watchdog);
}

/* Async-signal-safe, so it may be called between fork and exec. */
static void send_packet(const Watchdog *watchdog, const void *packet, size_t size)
{
    TEMP_FAILURE_RETRY(send(watchdog->socket, packet, size, MSG_NOSIGNAL));
}

static void send_command(const Watchdog *watchdog, WatchdogCommand command, const char *const *strings)
{
    g_autoptr(GString) packet = g_string_new_len((const char *)&command, sizeof command);

    for (int i = 0; strings[i]; i++)
        g_string_append_len(packet, strings[i], strlen(strings[i]) + 1);
    send_packet(watchdog, packet->str, packet->len);
}

void watchdog_unregister_group(Watchdog *watchdog, pid_t group_id)
{
    send_packet(watchdog, &(WatchdogCommand){COMMAND_UNREGISTER_GROUP, group_id}, sizeof(WatchdogCommand));
}

void watchdog_register_group(Watchdog *watchdog, pid_t group_id)
{
    send_packet(watchdog, &(WatchdogCommand){COMMAND_REGISTER_GROUP, group_id}, sizeof(WatchdogCommand));
}

void watchdog_enter_registered_group(void *watchdog)
{
    setpgid(0, 0);
    watchdog_register_group(watchdog, getpid());
}

void watchdog_register_tag(Watchdog *watchdog, const char *assignment)
{
    send_command(watchdog, (WatchdogCommand){COMMAND_REGISTER_TAG, 0}, (const char *[]){assignment, nullptr});
}

void watchdog_register_path(Watchdog *watchdog, const char *path)
{
    send_command(watchdog, (WatchdogCommand){COMMAND_REGISTER_PATH, 0}, (const char *[]){path, nullptr});
}

void watchdog_register_databases(Watchdog *watchdog, const char *conninfo, const char *prefix)
{
    send_command(watchdog, (WatchdogCommand){COMMAND_REGISTER_DATABASES, 0},
                 (const char *[]){conninfo, prefix, nullptr});
}

void watchdog_unregister_databases(Watchdog *watchdog)
{
    send_packet(watchdog, &(WatchdogCommand){COMMAND_UNREGISTER_DATABASES, 0}, sizeof(WatchdogCommand));
}

void watchdog_launch(Watchdog *watchdog, LaunchKind kind, const char *input_path, const char *log_path,
                     const char *const *argv)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&watchdog->lock);

    g_strv_builder_add_many(builder, input_path, log_path, nullptr);
    g_strv_builder_addv(builder, (const char **)argv);

    g_auto(GStrv) strings = g_strv_builder_end(builder);
    watchdog->has_exited = false;
    send_command(watchdog, (WatchdogCommand){COMMAND_LAUNCH, kind}, (const char *const *)strings);
}

bool watchdog_wait(Watchdog *watchdog, int timeout_us, bool *has_succeeded)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&watchdog->lock);
    struct timespec timeout = {timeout_us / G_USEC_PER_SEC, timeout_us % G_USEC_PER_SEC * 1000};
    struct pollfd reply = {.fd = watchdog->socket, .events = POLLIN};

    if (!watchdog->has_exited &&
        TEMP_FAILURE_RETRY(ppoll(&reply, 1, timeout_us < 0 ? nullptr : &timeout, nullptr)) != 0) {
        int status;

        watchdog->has_exited = true;
        watchdog->has_succeeded = recv(watchdog->socket, &status, sizeof status, 0) > 0 && status == 0;
    }
    if (has_succeeded)
        *has_succeeded = watchdog->has_exited && watchdog->has_succeeded;
    return watchdog->has_exited;
}
