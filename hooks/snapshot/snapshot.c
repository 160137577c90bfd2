/* Takes a snapshot of the program at its first connection to the proxy, and starts copies from it. See
 * README.md. */
#include "snapshot.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr int RESTORE_FAILURE_STATUS = 125;

/* In a copy, the pid of the original process; otherwise 0. getpid() returns it, because libraries drop their
 * connections when the pid changes. */
static pid_t original_pid;

static pid_t get_real_pid(void)
{
    return (pid_t)syscall(SYS_getpid);
}

EXPORTED pid_t getpid(void)
{
    return original_pid && get_real_pid() == getpgrp() ? original_pid : get_real_pid();
}

EXPORTED int kill(pid_t pid, int number)
{
    return (int)syscall(
        SYS_kill, original_pid && abs(pid) == original_pid ? pid / original_pid * getpgrp() : pid, number);
}

/* V8 excludes its heap from fork(). Fails if some memory is writable and shared. */
static bool prepare_memory(void)
{
    char *line = proc_read_file("/proc/self/maps");

    for (; line && *line; line = strchr(line, '\n') + 1) {
        unsigned long start = strtoul(line, &line, 16);
        unsigned long end = strtoul(line + 1, &line, 16);

        if (strncmp(line, " rw-s", strlen(" rw-s")) == 0)
            return false;
        syscall(SYS_madvise, start, end - start, MADV_DOFORK);
    }
    return line;
}

/* Runs no atfork handler. The new process is a child of pgtangle, which therefore gets its exit status. */
static pid_t fork_sibling(void)
{
    return (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, nullptr, nullptr, nullptr, nullptr);
}

static void report_pid(pid_t pid)
{
    send(SNAPSHOT_SOCKET, &pid, sizeof pid, MSG_NOSIGNAL);
}

static bool receive_streams(int streams[SNAPSHOT_STREAM_COUNT])
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(SNAPSHOT_STREAM_COUNT * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};

    if (TEMP_FAILURE_RETRY(recvmsg(SNAPSHOT_SOCKET, &message, 0)) != 1 || !CMSG_FIRSTHDR(&message))
        return false;
    memcpy(streams, CMSG_DATA(CMSG_FIRSTHDR(&message)), SNAPSHOT_STREAM_COUNT * sizeof(int));
    return true;
}

/* The template's loop. It returns only in a copy. */
static void serve_copies(void)
{
    int streams[SNAPSHOT_STREAM_COUNT];

    setpgid(0, 0);
    descriptors_release();
    while (receive_streams(streams)) {
        pid_t pid = fork_sibling();

        if (pid == 0 &&
            !(setpgid(0, 0) == 0 && descriptors_recreate(streams) && clock_restore() && threads_recreate()))
            _exit(RESTORE_FAILURE_STATUS);
        for (int i = 0; i < SNAPSHOT_STREAM_COUNT; i++)
            close(streams[i]);
        if (pid == 0)
            return;
        report_pid(pid);
    }
    _exit(0);
}

static void take_snapshot(int proxy_socket)
{
    pid_t own_pid = get_real_pid();
    sigset_t all_signals;
    sigset_t original_mask;

    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &original_mask);
    /* This also looks up a symbol, which takes a lock that a suspended thread could hold. */
    if (clock_save()) {
        pid_t pid =
            threads_suspend() && descriptors_save(proxy_socket) && prepare_memory() ? fork_sibling() : -1;

        if (pid == 0) {
            serve_copies();
            original_pid = own_pid;
        } else if (pid > 0) {
            report_pid(pid);
        }
        threads_resume();
    }
    close(SNAPSHOT_SOCKET);
    pthread_sigmask(SIG_SETMASK, &original_mask, nullptr);
}

/* A snapshot is taken only in the main thread of the actor's top-level process. */
static bool is_snapshot_point(const struct sockaddr *address, socklen_t size)
{
    const char *port = getenv("PGTANGLE_PROXY_PORT");
    int type = 0;

    return port && address && size >= sizeof(struct sockaddr_in) && address->sa_family == AF_INET &&
           ntohs(((const struct sockaddr_in *)(const void *)address)->sin_port) ==
               strtol(port, nullptr, 10) &&
           gettid() == getpgrp() &&
           getsockopt(SNAPSHOT_SOCKET, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_SEQPACKET;
}

EXPORTED int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    static bool has_tried;

    if (!has_tried && is_snapshot_point(address.__sockaddr__, size)) {
        has_tried = true;
        take_snapshot(descriptor);
    }
    return NEXT_DEFINITION(connect)(descriptor, address, size);
}
