#include "engine/proxy/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/traceback.h"
#include "hooks/snapshot/protocol.h"

constexpr int KEPT_BYTES = 32768; /* of the start of the output, and of its end */
constexpr guint MAX_TAIL_LINES = 30;

/* The time between SIGTERM and SIGKILL, in which a command such as "docker run" stops what it has started. */
constexpr int TERMINATE_TIMEOUT_MS = 1000;

constexpr int PIDFD_INDEX = PROCESS_DESCRIPTOR_COUNT - 1;

static void close_descriptor(Process *process, int index)
{
    if (process->descriptors[index] >= 0)
        close(process->descriptors[index]);
    process->descriptors[index] = -1;
}

/* Returns true if the pipe may hold more data. */
static bool read_pipe(Process *process, int index)
{
    GString *text = index == 0 ? process->output : process->error_output;
    char bytes[KEPT_BYTES];
    ssize_t byte_count = read(process->descriptors[index], bytes, sizeof bytes);

    if (byte_count == 0)
        close_descriptor(process, index);
    g_string_append_len(text, bytes, MAX(byte_count, 0));
    if (text->len > 4 * KEPT_BYTES && !process->keeps_all_output)
        g_string_insert(g_string_erase(text, KEPT_BYTES, (gssize)text->len - 2 * KEPT_BYTES), KEPT_BYTES,
                        "\n...\n");
    return byte_count == sizeof bytes;
}

void process_read_output(Process *process)
{
    for (int i = 0; i < PIDFD_INDEX; i++) {
        for (int read_count = 0; read_count < 32 && read_pipe(process, i); read_count++)
            continue;
    }
}

/* The group is killed before its leader is reaped, while its id cannot be reused. */
static void reap_process(Process *process)
{
    int status = 0;
    struct rusage usage = {};

    kill(-process->pid, SIGKILL);
    watchdog_unregister_group(process->watchdog, process->pid);
    TEMP_FAILURE_RETRY(wait4(process->pid, &status, 0, &usage));
    process->cpu_time_us = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * G_USEC_PER_SEC +
                           usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    process->exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    process->has_exited = true;
    process_read_output(process);
    for (int i = 0; i < PROCESS_DESCRIPTOR_COUNT; i++)
        close_descriptor(process, i);
}

typedef struct {
    const char *command;
    char **environment;
    int snapshot_socket;
    int output_pipe[2];
    int error_pipe[2];
    pid_t pid;
    int error_number; /* of posix_spawn() */
} SpawnRequest;

static void add_file_actions(posix_spawn_file_actions_t *actions, const SpawnRequest *request)
{
    constexpr int SPARE_DESCRIPTOR = STDERR_FILENO + 1;
    bool has_socket = request->snapshot_socket >= 0;

    posix_spawn_file_actions_adddup2(actions, request->output_pipe[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(actions, request->error_pipe[1], STDERR_FILENO);
    if (has_socket)
        posix_spawn_file_actions_adddup2(actions, request->snapshot_socket, SPARE_DESCRIPTOR);
    posix_spawn_file_actions_addclosefrom_np(actions, SPARE_DESCRIPTOR + has_socket);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (has_socket) {
        posix_spawn_file_actions_adddup2(actions, SPARE_DESCRIPTOR, SNAPSHOT_SOCKET);
        posix_spawn_file_actions_addclose(actions, SPARE_DESCRIPTOR);
    }
}

/* Unlike fork(), posix_spawn() takes no longer as the search's memory grows. */
static void spawn_shell(void *context)
{
    SpawnRequest *request = context;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all_signals;

    sigfillset(&all_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    add_file_actions(&actions, request);
    request->error_number = posix_spawn(
        &request->pid, "/bin/sh", &actions, &attributes,
        (char *[]){(char *)"/bin/sh", (char *)"-c", (char *)request->command, nullptr}, request->environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
}

Process *process_start(Watchdog *watchdog, Confinement *confinement, const char *command, char **environment,
                       int snapshot_socket, GError **error)
{
    SpawnRequest request = {command, environment, snapshot_socket, {-1, -1}, .error_pipe = {-1, -1}};

    if (pipe2(request.output_pipe, O_CLOEXEC) == 0 && pipe2(request.error_pipe, O_CLOEXEC) == 0)
        confinement_run(confinement, spawn_shell, &request);
    else
        request.error_number = errno;
    close(request.output_pipe[1]);
    close(request.error_pipe[1]);
    if (request.error_number) {
        close(request.output_pipe[0]);
        close(request.error_pipe[0]);
        error_set(error, TANGLE_ERROR_SERVER, "see the limits that \"ulimit -a\" shows",
                  "could not start a program: %s", g_strerror(request.error_number));
        return nullptr;
    }
    /* Until this call, the watchdog finds the process by the tag in its environment. */
    watchdog_register_group(watchdog, request.pid);
    return process_adopt(watchdog, confinement, request.pid,
                         (int[]){request.output_pipe[0], request.error_pipe[0]}, error);
}

Process *process_adopt(Watchdog *watchdog, Confinement *confinement, pid_t pid, const int pipes[2],
                       GError **error)
{
    Process *process = g_memdup2(&(Process){watchdog, confinement, pid, .descriptors = {pipes[0], pipes[1]}},
                                 sizeof(Process));

    process->output = g_string_new(nullptr);
    process->error_output = g_string_new(nullptr);
    for (int i = 0; i < PIDFD_INDEX; i++)
        fcntl(process->descriptors[i], F_SETFL, O_NONBLOCK);
    process->descriptors[PIDFD_INDEX] = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (process->descriptors[PIDFD_INDEX] >= 0)
        return process;
    error_set(error, TANGLE_ERROR_SERVER, "see the limits that \"ulimit -a\" shows",
              "could not open a pidfd for a program: %s", g_strerror(errno));
    process_free(process);
    return nullptr;
}

Process *process_attach(int socket, pid_t pid, Confinement *confinement)
{
    Process process = {.confinement = confinement,
                       .pid = pid,
                       .descriptors = {-1, -1, [PIDFD_INDEX] = socket},
                       .output = g_string_new(nullptr),
                       .error_output = g_string_new(nullptr),
                       .is_attached = true};

    return g_memdup2(&process, sizeof process);
}

void process_send_exit(int socket, guint8 exit_status, const char *error_output)
{
    struct iovec parts[] = {{&exit_status, 1}, {(char *)error_output, MIN(strlen(error_output), KEPT_BYTES)}};

    sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)}, MSG_NOSIGNAL);
}

static void receive_exit(Process *process)
{
    guint8 exit_status = EXIT_FAILURE;

    recv(process->descriptors[PIDFD_INDEX], &exit_status, 1, 0);
    fcntl(process->descriptors[PIDFD_INDEX], F_SETFL, O_NONBLOCK);
    read_pipe(process, PIDFD_INDEX);
    close_descriptor(process, PIDFD_INDEX);
    process->exit_status = exit_status;
    process->has_exited = true;
}

void process_free(Process *process)
{
    if (process->is_attached) {
        close_descriptor(process, PIDFD_INDEX);
    } else if (!process->has_exited) {
        kill(-process->pid, SIGTERM);
        poll(&(struct pollfd){process->descriptors[PIDFD_INDEX], POLLIN, 0}, 1, TERMINATE_TIMEOUT_MS);
        reap_process(process);
    }
    g_string_free(process->output, TRUE);
    g_string_free(process->error_output, TRUE);
    g_free(process);
}

void process_handle_event(Process *process, int index)
{
    g_assert(index >= 0 && index < PROCESS_DESCRIPTOR_COUNT);
    if (process->is_attached)
        receive_exit(process);
    else if (index == PIDFD_INDEX)
        reap_process(process);
    else
        read_pipe(process, index);
}

/* Sets `text` to "" if the thread has exited. */
static void read_thread_file(const char *task_directory, const char *thread, const char *name, char *text,
                             gsize size)
{
    g_autofree char *path = g_build_filename(task_directory, thread, name, nullptr);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t byte_count = fd < 0 ? 0 : read(fd, text, size - 1);

    text[MAX(byte_count, 0)] = '\0';
    if (fd >= 0)
        close(fd);
}

/* Returns true if `test` accepts the file `name` of every thread of `pid` and of its descendants. */
static bool test_threads(gint64 pid, const char *name, bool (*test)(const char *text))
{
    g_autofree char *task_directory = g_strdup_printf("/proc/%" G_GINT64_FORMAT "/task", pid);
    g_autoptr(GDir) threads = g_dir_open(task_directory, 0, nullptr);
    char text[4096];

    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        read_thread_file(task_directory, thread, name, text, sizeof text);
        if (!test(text))
            return false;
        read_thread_file(task_directory, thread, "children", text, sizeof text);
        for (char *cursor = text; g_ascii_isdigit(*cursor); cursor += *cursor == ' ') {
            if (!test_threads(g_ascii_strtoll(cursor, &cursor, 10), name, test))
                return false;
        }
    }
    return true;
}

static bool is_thread_asleep(const char *stat_text)
{
    const char *after_name = strrchr(stat_text, ')');

    return !after_name || !(g_str_has_prefix(after_name, ") R") || g_str_has_prefix(after_name, ") D"));
}

/* `syscall_text` has the number of the current system call, and then its arguments. */
static bool is_call_without_timeout(const char *syscall_text)
{
    guint64 fields[6] = {};
    char *cursor = (char *)syscall_text;

    if (!g_ascii_isdigit(*cursor))
        return false;
    for (guint i = 0; i < G_N_ELEMENTS(fields); i++)
        fields[i] = g_ascii_strtoull(cursor, &cursor, 0);
    switch (fields[0]) {
    case SYS_read:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_openat:
    case SYS_wait4:
    case SYS_waitid:
        return true;
    case SYS_ppoll:
        return fields[3] == 0;
    case SYS_futex:
        return fields[4] == 0;
    case SYS_pselect6:
        return fields[5] == 0;
#ifdef SYS_poll
    case SYS_poll:
        return (int)fields[3] < 0;
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return (int)fields[4] < 0;
    default:
        return false;
    }
}

bool process_is_blocked_indefinitely(const Process *process)
{
    return test_threads(process->pid, "syscall", is_call_without_timeout);
}

static bool are_other_own_threads_asleep(void)
{
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, nullptr);
    char text[4096];

    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        read_thread_file("/proc/self/task", thread, "stat", text, sizeof text);
        if (g_ascii_strtoll(thread, nullptr, 10) != gettid() && !is_thread_asleep(text))
            return false;
    }
    return true;
}

/* A scan is not atomic: a thread may wake one that was already scanned, and then sleep. So it is done twice.
 */
bool process_is_asleep(const Process *process)
{
    unsigned activity_counter = confinement_get_activity_counter(process->confinement);

    for (int scan = 0; scan < 2 && !process->has_exited; scan++) {
        if (!test_threads(process->pid, "stat", is_thread_asleep) ||
            (process->is_attached && !are_other_own_threads_asleep()))
            return false;
    }
    return process->has_exited || confinement_is_idle_since(process->confinement, activity_counter);
}

char *process_get_output_tail(const Process *process)
{
    const GString *text = process->error_output->len > 0 ? process->error_output : process->output;
    g_autofree char *tail = traceback_shorten(text->str, MAX_TAIL_LINES);

    return g_strconcat(*tail ? ":\n" : "", tail, nullptr);
}
