#include "engine/proxy/warm_start.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hooks/snapshot/protocol.h"

/* A snapshot fixes what the program has chosen at random so far, so the command is first run MIN_COLD_STARTS
 * times. */
constexpr int MIN_COLD_STARTS = 3;

/* Consecutive runs use different snapshots, so that a recording is confirmed by two processes. */
constexpr int TEMPLATE_COUNT = 2;

constexpr gint64 MIN_CPU_TIME_US = 100'000;
constexpr int COPY_TIMEOUT_MS = 5'000;
constexpr int STATUS_COUNT = 256;

/* The process of a snapshot, which forks the copies. */
typedef struct {
    pid_t pid; /* 0 if there is none */
    int socket;
    char *output; /* of the original, before the snapshot */
    char *error_output;
} Template;

typedef struct {
    Template templates[TEMPLATE_COUNT];
    int template_count; /* the number accepted so far */
    int pending_socket; /* to the current process, if it may take a snapshot; else -1 */
    int cold_start_count;
    int copy_count;
    gint64 cpu_time_us; /* of the latest cold process */
    bool has_connected; /* in any run, before the first move */
    bool has_unordered_sets;
    bool is_copy;
    bool is_preloaded; /* the current process has the snapshot library, as a copy or as an original */
    bool is_disabled;
    bool has_status_without_preload[STATUS_COUNT]; /* indexed by exit status */
    /* The exit status of a preloaded process, which the next one must repeat without the library; or 0. */
    int unconfirmed_status;
} WarmActor;

struct WarmStarts {
    Proxy *proxy;
    WarmActor actors[MAX_ACTORS];
};

WarmStarts *warm_starts_new(Proxy *proxy)
{
    WarmStarts *starts = g_new0(WarmStarts, 1);

    starts->proxy = proxy;
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        starts->actors[actor].pending_socket = -1;
    return starts;
}

static void clear_template(Template *template)
{
    if (template->pid > 0) {
        kill(template->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(template->pid, nullptr, 0));
        close(template->socket);
    }
    g_free(template->output);
    g_free(template->error_output);
    *template = (Template){};
}

/* Returns 0 if no valid pid has arrived by `timeout_ms`. */
static pid_t receive_pid(int socket, int timeout_ms)
{
    pid_t pid = 0;

    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){socket, POLLIN, 0}, 1, timeout_ms)) > 0 &&
                   recv(socket, &pid, sizeof pid, 0) == sizeof pid
               ? MAX(pid, 0)
               : 0;
}

/* Returns the template that the current process has forked, if any. */
static Template take_pending_template(WarmActor *actor)
{
    Template template = {actor->pending_socket < 0 ? 0 : receive_pid(actor->pending_socket, 0),
                         .socket = actor->pending_socket};

    if (!template.pid && actor->pending_socket >= 0)
        close(actor->pending_socket);
    actor->pending_socket = -1;
    return template;
}

static void discard_pending_template(WarmActor *actor)
{
    Template template = take_pending_template(actor);

    clear_template(&template);
}

static void discard_templates(WarmActor *actor)
{
    discard_pending_template(actor);
    for (int i = 0; i < TEMPLATE_COUNT; i++)
        clear_template(&actor->templates[i]);
    actor->template_count = 0;
}

static void disable_actor(WarmActor *actor)
{
    actor->is_disabled = true;
    discard_templates(actor);
}

void warm_starts_discard_snapshots(WarmStarts *starts)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        discard_templates(&starts->actors[actor]);
}

void warm_starts_disable(WarmStarts *starts)
{
    for (int actor = 0; actor < MAX_ACTORS; actor++)
        disable_actor(&starts->actors[actor]);
}

void warm_starts_free(WarmStarts *starts)
{
    warm_starts_disable(starts);
    g_free(starts);
}

static bool send_streams(int socket, const int streams[SNAPSHOT_STREAM_COUNT])
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(SNAPSHOT_STREAM_COUNT * sizeof(int))] = {};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    header->cmsg_len = CMSG_LEN(SNAPSHOT_STREAM_COUNT * sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), streams, SNAPSHOT_STREAM_COUNT * sizeof(int));
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

/* Returns nullptr on any failure. */
static Process *start_copy(Proxy *proxy, int actor, const Template *template)
{
    int output[2] = {-1, -1};
    int error_output[2] = {-1, -1};
    pid_t pid = pipe2(output, O_CLOEXEC) == 0 && pipe2(error_output, O_CLOEXEC) == 0 &&
                        send_streams(template->socket, (int[]){output[1], error_output[1]})
                    ? receive_pid(template->socket, COPY_TIMEOUT_MS)
                    : 0;

    close(output[1]);
    close(error_output[1]);
    if (!pid) {
        close(output[0]);
        close(error_output[0]);
        return nullptr;
    }
    setpgid(pid, pid);

    Process *process = proxy_adopt_process(proxy, actor, pid, (int[]){output[0], error_output[0]});

    if (process) {
        g_string_append(process->output, template->output);
        g_string_append(process->error_output, template->error_output);
    }
    return process;
}

/* Returns a command with which the shell replaces itself by the program, or nullptr unless `command` runs
 * just one program. The caller owns the string. */
static char *build_exec_command(const char *command)
{
    g_auto(GStrv) arguments = nullptr;

    if (strpbrk(command, ";&|<>`(\n") || !g_shell_parse_argv(command, nullptr, &arguments, nullptr))
        return nullptr;
    for (char **argument = arguments; *argument; argument++) {
        /* As an argument of env, an assignment is expanded by other rules. */
        if (strchr(*argument, '=') && !strpbrk(*argument, "$~*?["))
            continue;

        g_autofree char *path = g_find_program_in_path(*argument);

        return path ? g_strconcat(argument == arguments ? "exec " : "exec env ", command, nullptr) : nullptr;
    }
    return nullptr;
}

Process *warm_starts_start_process(WarmStarts *starts, int actor, const char *command, bool is_cold,
                                   GError **error)
{
    WarmActor *state = &starts->actors[actor];
    int sockets[2] = {-1, -1};

    state->is_copy = !is_cold && !state->is_disabled && !state->unconfirmed_status &&
                     state->template_count >= TEMPLATE_COUNT && state->cold_start_count >= MIN_COLD_STARTS;
    state->is_preloaded = state->is_copy;
    if (state->is_copy) {
        Process *copy =
            start_copy(starts->proxy, actor, &state->templates[state->copy_count++ % TEMPLATE_COUNT]);

        if (copy)
            return copy;
        state->is_copy = false;
        disable_actor(state);
    }
    state->cold_start_count++;

    g_autofree char *exec_command =
        !state->is_disabled && !state->unconfirmed_status && state->cpu_time_us >= MIN_CPU_TIME_US
            ? build_exec_command(command)
            : nullptr;

    state->is_preloaded = exec_command && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0;
    if (!state->is_preloaded)
        return proxy_start_process(starts->proxy, actor, command, error);

    Process *process = proxy_start_with_snapshot(starts->proxy, actor, exec_command, sockets[1], error);

    close(sockets[1]);
    state->pending_socket = sockets[0];
    return process;
}

/* The sets and maps of Node.js and Ruby keep the order of insertion, and psql has none. */
static bool has_ordered_sets(pid_t pid)
{
    g_autofree char *link_path = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *executable = g_file_read_link(link_path, nullptr);
    g_autofree char *name = g_path_get_basename(executable ? executable : "");
    g_autofree char *children_path = g_strdup_printf("/proc/%d/task/%d/children", pid, pid);
    g_autofree char *children = nullptr;
    char *end = nullptr;

    /* The command's shell may wait for the program as its only child. */
    if (g_str_has_suffix(name, "sh") && g_file_get_contents(children_path, &children, nullptr, nullptr)) {
        pid_t child_pid = (pid_t)g_ascii_strtoll(children, &end, 10);

        return child_pid > 0 && strcmp(end, " ") == 0 && has_ordered_sets(child_pid);
    }
    return g_str_has_prefix(name, "node") || g_str_has_prefix(name, "ruby") || strcmp(name, "psql") == 0;
}

void warm_starts_accept_snapshot(WarmStarts *starts, int actor, Process *process)
{
    WarmActor *state = &starts->actors[actor];
    Template template = take_pending_template(state);

    if (!state->has_connected && process && !process->is_attached)
        state->has_unordered_sets = !has_ordered_sets(process->pid);
    state->has_connected = true;
    if (!template.pid)
        return;

    Template *oldest = &state->templates[state->template_count++ % TEMPLATE_COUNT];

    /* The original's group is killed when it exits, which may precede the template's own setpgid(). */
    setpgid(template.pid, template.pid);
    process_read_output(process);
    template.output = g_strdup(process->output->str);
    template.error_output = g_strdup(process->error_output->str);
    clear_template(oldest);
    *oldest = template;
}

bool warm_starts_is_copy(const WarmStarts *starts, int actor)
{
    return starts->actors[actor].is_copy;
}

bool warm_starts_has_new_set_order(const WarmStarts *starts, int actor)
{
    return starts->actors[actor].has_unordered_sets && !starts->actors[actor].is_copy;
}

bool warm_starts_end_process(WarmStarts *starts, int actor, const Process *process, const Trace *trace)
{
    WarmActor *state = &starts->actors[actor];
    int status = process->exit_status % STATUS_COUNT;

    discard_pending_template(state);
    if (!process->has_exited)
        return true;
    /* Some programs refuse to start with a preloaded library, such as those built with AddressSanitizer. */
    if (state->is_preloaded && !trace->process_results[actor].has_connected) {
        disable_actor(state);
        return false;
    }
    if (!state->is_preloaded && state->unconfirmed_status && state->unconfirmed_status != status)
        disable_actor(state);
    state->has_status_without_preload[status] |= !state->is_preloaded;
    state->unconfirmed_status = state->has_status_without_preload[status] ? 0 : status;
    if (!state->is_copy)
        state->cpu_time_us = process->cpu_time_us;
    return !state->unconfirmed_status;
}
