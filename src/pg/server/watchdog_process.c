#include "pg/server/watchdog_process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg/server/account.h"
#include "pg/server/process_tree.h"
#include "pg/server/scratch.h"
#include "pg/server/temporary_directory.h"
#include "pg/server/watchdog.h"

constexpr int MAX_PACKET_BYTES = 128 * 1024;
constexpr int TOOL_EXIT_TIMEOUT_MS = 5000;
constexpr int SERVER_EXIT_TIMEOUT_MS = 30;
constexpr int KILL_TIMEOUT_MS = 10;
constexpr int MAX_KILL_ROUNDS = 100;

typedef struct {
    GHashTable *groups;    /* process group ids */
    char *environment_tag; /* the NAME=value of watchdog_register_tag(), or nullptr */
    GPtrArray *paths;
    GStrv databases;    /* conninfo and prefix, or nullptr */
    pid_t launched_pid; /* 0 once it has exited */
    LaunchKind launched_kind;
    GHashTable *reaped_pids; /* the children that have exited */
    int sigchld_fd;
} CleanupList;

static bool switch_to_server_account(void)
{
    const Account *account = account_get();

    return !account->is_fallback_user ||
           (setgroups(0, nullptr) == 0 && setgid(account->gid) == 0 && setuid(account->uid) == 0);
}

/* The user's environment must not affect the server, or the cached cluster would depend on it. */
static GStrv make_server_environment(void)
{
    static const char *const inherited_names[] = {"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD",
                                                  "NSS_WRAPPER_PASSWD", "NSS_WRAPPER_GROUP"};
    GStrv environment = g_strdupv((char *[]){"LC_ALL=C", "TZ=UTC", nullptr});

    for (size_t i = 0; i < G_N_ELEMENTS(inherited_names); i++) {
        if (g_getenv(inherited_names[i]))
            environment =
                g_environ_setenv(environment, inherited_names[i], g_getenv(inherited_names[i]), true);
    }
    return environment;
}

static void execute_program(const char *input_path, const char *log_path, char **argv)
{
    int log_fd = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    sigset_t empty_set;

    dup2(open(input_path, O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log_fd, STDOUT_FILENO);
    dup2(log_fd, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    sigemptyset(&empty_set);
    sigprocmask(SIG_SETMASK, &empty_set, nullptr);
    /* PDEATHSIG stops the program if the watchdog is killed. It is set last because setuid resets it. */
    if (chdir("/") == 0 && switch_to_server_account() && prctl(PR_SET_PDEATHSIG, SIGQUIT) == 0)
        execve(argv[0], argv, make_server_environment());
    dprintf(STDERR_FILENO, "could not run %s: %s\n", argv[0], g_strerror(errno));
    _exit(EXIT_FAILURE);
}

static void report_exit(CleanupList *cleanup, int status)
{
    cleanup->launched_pid = 0;
    send(WATCHDOG_SOCKET_FD, &status, sizeof status, MSG_NOSIGNAL);
}

static void execute_command(CleanupList *cleanup, WatchdogCommand command, char **strings)
{
    switch (command.kind) {
    case COMMAND_REGISTER_GROUP:
        if (command.argument > 1)
            g_hash_table_add(cleanup->groups, GINT_TO_POINTER(command.argument));
        break;
    case COMMAND_UNREGISTER_GROUP:
        g_hash_table_remove(cleanup->groups, GINT_TO_POINTER(command.argument));
        break;
    case COMMAND_REGISTER_TAG:
        cleanup->environment_tag = g_strdup(strings[0]);
        break;
    case COMMAND_REGISTER_PATH:
        g_ptr_array_add(cleanup->paths, g_strdup(strings[0]));
        break;
    case COMMAND_REGISTER_DATABASES:
        cleanup->databases = g_strdupv(strings);
        break;
    case COMMAND_UNREGISTER_DATABASES:
        g_clear_pointer(&cleanup->databases, g_strfreev);
        break;
    case COMMAND_LAUNCH:
        cleanup->launched_kind = command.argument;
        cleanup->launched_pid = fork();
        if (cleanup->launched_pid == 0)
            execute_program(strings[0], strings[1], strings + 2);
        if (cleanup->launched_pid < 0)
            report_exit(cleanup, -1);
        break;
    }
}

/* Returns false once the socket has closed. */
static bool receive_command(CleanupList *cleanup)
{
    static char packet[MAX_PACKET_BYTES];
    ssize_t size = recv(WATCHDOG_SOCKET_FD, packet, sizeof packet - 1, 0);
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    WatchdogCommand command;

    /* ECONNRESET means that the peer closed without reading a reply. Commands may still be queued. */
    if (size < (ssize_t)sizeof command)
        return size < 0 && errno == ECONNRESET;
    memcpy(&command, packet, sizeof command);
    for (char *string = packet + sizeof command; string < packet + size; string += strlen(string) + 1)
        g_ptr_array_add(strings, string);
    g_ptr_array_add(strings, nullptr);
    execute_command(cleanup, command, (char **)strings->pdata);
    return true;
}

/* Reaps the children that have exited. Returns true if any remain. */
static bool reap_children(CleanupList *cleanup)
{
    struct signalfd_siginfo ignored;
    pid_t pid;
    int status;

    while (read(cleanup->sigchld_fd, &ignored, sizeof ignored) > 0) {
    }
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        g_hash_table_add(cleanup->reaped_pids, GINT_TO_POINTER(pid));
        if (pid == cleanup->launched_pid)
            report_exit(cleanup, status);
    }
    return pid == 0;
}

static bool wait_for_children(CleanupList *cleanup, int timeout_ms)
{
    gint64 deadline = g_get_monotonic_time() / 1000 + timeout_ms;

    while (reap_children(cleanup)) {
        gint64 remaining_ms = deadline - g_get_monotonic_time() / 1000;

        if (remaining_ms <= 0)
            return false;
        poll(&(struct pollfd){.fd = cleanup->sigchld_fd, .events = POLLIN}, 1, (int)remaining_ms);
    }
    return true;
}

/* A postmaster that was killed leaves its System V segment. */
static void remove_shared_memory(const CleanupList *cleanup)
{
    struct shm_info usage;
    int highest = shmctl(0, SHM_INFO, (struct shmid_ds *)&usage);

    for (int i = 0; i <= highest; i++) {
        struct shmid_ds segment;
        int id = shmctl(i, SHM_STAT_ANY, &segment);

        if (id >= 0 && segment.shm_nattch == 0 &&
            g_hash_table_contains(cleanup->reaped_pids, GINT_TO_POINTER(segment.shm_cpid)))
            shmctl(id, IPC_RMID, nullptr);
    }
}

static void stop_launched_program(CleanupList *cleanup)
{
    bool is_tool = cleanup->launched_kind == LAUNCH_TOOL;
    int timeout_ms = is_tool ? TOOL_EXIT_TIMEOUT_MS : SERVER_EXIT_TIMEOUT_MS;

    if (cleanup->launched_pid)
        kill(cleanup->launched_pid, is_tool ? SIGTERM : SIGQUIT);
    /* This process is a subreaper, so the children of a killed child become its own. */
    for (; !wait_for_children(cleanup, timeout_ms); timeout_ms = KILL_TIMEOUT_MS)
        process_tree_kill_children();
    remove_shared_memory(cleanup);
}

static void run_cleanup(CleanupList *cleanup)
{
    g_autoptr(GList) groups = g_hash_table_get_keys(cleanup->groups);

    for (const GList *group = groups; group; group = group->next)
        kill(-GPOINTER_TO_INT(group->data), SIGKILL);
    for (int round = 0; cleanup->environment_tag && round < MAX_KILL_ROUNDS &&
                        process_tree_kill_tagged(cleanup->environment_tag);
         round++)
        g_usleep(1000);
    stop_launched_program(cleanup);
    for (guint i = 0; i < cleanup->paths->len; i++)
        temporary_directory_remove(cleanup->paths->pdata[i]);
    if (cleanup->databases)
        scratch_drop_all(cleanup->databases[0], cleanup->databases[1]);
}

void watchdog_process_run(void)
{
    sigset_t sigchld_set;

    sigemptyset(&sigchld_set);
    sigaddset(&sigchld_set, SIGCHLD);
    /* Backends have their own sessions. As a subreaper, this process inherits them if the postmaster dies. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    CleanupList cleanup = {
        .groups = g_hash_table_new(nullptr, nullptr),
        .paths = g_ptr_array_new(),
        .reaped_pids = g_hash_table_new(nullptr, nullptr),
        .sigchld_fd = signalfd(-1, &sigchld_set, SFD_NONBLOCK | SFD_CLOEXEC),
    };
    struct pollfd events[] = {{.fd = WATCHDOG_SOCKET_FD, .events = POLLIN},
                              {.fd = cleanup.sigchld_fd, .events = POLLIN}};
    do {
        poll(events, G_N_ELEMENTS(events), -1);
        reap_children(&cleanup);
    } while (!events[0].revents || receive_command(&cleanup));
    run_cleanup(&cleanup);
}
